"""Plans gemm_wgmma.cuh, for sm_90."""

from typing import NamedTuple

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.core.symbolic import gcd, search
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import Pointer, Struct, TensorLayout, TensorMap
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import WARP
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix, tensor_core_types
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.tiles import Tiles, TileShape
from dnnl.engines.cuda.schedules.gemm.tuning import WgmmaTuning
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel

_FP8 = {DataType.f8_e4m3, DataType.f8_e5m2}
_THREADS = 12 * WARP  # a producer's warpgroup, and two consumers'
_STEP_BYTES = 128  # of K: a row of the swizzle
# Beside the stages: a patch of sums for each consumer warp, the mbarriers, and room to align them.
_OTHER_BYTES = 8 * 16 * 64 * 4 + 256 + 1024
_MAX_DIM = 2**31 - 1024  # TMA's coordinates have 32 bits and a sign, and a tile may overhang
_MAX_STRIDE = 2**40


class _Shape(NamedTuple):
    """Of a block's tiles."""

    rows: int
    columns: int
    cluster: int
    is_cooperative: bool

    def tiles(self, batches: int, rows: int, columns: int) -> int:
        """How many there are, counting those of a cluster's blocks as one."""
        return batches * ceil_div(rows, self.rows * self.cluster) * ceil_div(columns, self.columns)


@gemm_schedule
def gemm_wgmma(gemm: Gemm) -> list[Kernel]:
    gpu, tuning = gemm.gpu, gemm.gpu.tuning(WgmmaTuning)
    require(gpu.architecture == 90, "it needs wgmma of sm_90a")
    require(gemm.depth > 0, "there is nothing to multiply")
    fewest = min(gemm.rows, gemm.columns)
    require(fewest >= tuning.min_lines, f"{fewest} rows or columns would leave its tiles empty")
    gemm = gemm.oriented(0)
    types = _types(gemm)
    depth = _STEP_BYTES // ITEM_SIZES[types[0]]
    steps, shapes = ceil_div(gemm.depth, depth), _shapes(tuning, types[0] in _FP8)
    sizes = gemm.batches, gemm.rows, gemm.columns
    require(
        shapes[0].tiles(*sizes) >= tuning.min_wave * gpu.multiprocessors,
        "its tiles would leave most multiprocessors idle, and it does not split K",
    )
    shape = shapes[_quickest(shapes, sizes, steps, gpu.multiprocessors, tuning)[0]]
    rows, columns, cluster, is_cooperative = shape
    a, b = Matrix.of(gemm, gemm.a, types[0]), Matrix.of(gemm, gemm.b, types[1])
    factors = _for_tma(a, gemm.depth, rows), _for_tma(b, gemm.depth, columns // cluster)
    tiles = Tiles(gemm, TileShape(rows * cluster, columns, depth, 1), may_split=False)
    clusters, epilogue = min(tiles.count, gpu.multiprocessors // cluster), Epilogue(gemm)
    stage = (rows + columns) * _STEP_BYTES
    stages = (gpu.max_shared_bytes - _OTHER_BYTES) // stage
    parts = *factors, tiles.to_struct(), epilogue.to_struct(), clusters, steps
    kernel = Kernel(
        "schedules/gemm/gemm_wgmma.cuh",
        Struct("GemmWgmma", (cluster, is_cooperative, stages), *parts),
        clusters * cluster,
        max(epilogue.space.max_offset, a.operand.desc.size // 16, b.operand.desc.size // 16),
        f"{a.data_type} by {b.data_type}, tiles of {rows}x{columns}x{depth}, {stages} stages, "
        + ("cooperative" if is_cooperative else "ping-pong")
        + (f", in clusters of {cluster}" if cluster > 1 else ""),
        stages * stage + _OTHER_BYTES,
        bounds=LaunchBounds(_THREADS, 1, cluster),
    )
    return [*a.packing, *b.packing, kernel]


def _types(gemm: Gemm) -> tuple[DataType, DataType]:
    own = gemm.a.value.type, gemm.b.value.type
    types = own if set(own) <= _FP8 else tensor_core_types(gemm)
    require(ITEM_SIZES[types[0]] <= 2, "it takes no TF32")
    return types


def _shapes(tuning: WgmmaTuning, promotes: bool) -> tuple[_Shape, ...]:
    """From the smallest. While one consumer promotes its sums, the other must be multiplying."""
    return (
        _Shape(64, 128, 1, False),
        _Shape(128, 128, tuning.cluster, promotes),
        _Shape(128, 256, tuning.cluster, True),
    )


@search
def _quickest(
    shapes: tuple[_Shape, ...],
    sizes: tuple[int, int, int],
    steps: int,
    multiprocessors: int,
    tuning: WgmmaTuning,
) -> tuple[int]:
    def time(number: int) -> float:
        shape = shapes[number]
        if not (clusters := multiprocessors // shape.cluster):
            return float("inf")
        waves = ceil_div(shape.tiles(*sizes), clusters)
        # Ping-pong hides every epilogue but the last, which has half the threads.
        epilogues = waves if shape.is_cooperative else 2
        work = waves * steps * tuning.step_costs[number] + epilogues * tuning.epilogue_steps
        return shape.rows * shape.columns * work

    return (min(range(len(shapes)), key=time),)


def _for_tma(matrix: Matrix, depth: int, lines: int) -> Struct:
    """All its batch dims become one, with a stride that divides theirs. `lines` make one load."""
    name, size = matrix.operand.name, ITEM_SIZES[matrix.data_type]
    inner, outer = (depth, matrix.extent) if matrix.is_k_major else (matrix.extent, depth)
    axes = [(extent, stride) for extent, stride in matrix.batch_axes if extent > 1]
    is_forwards = matrix.pitch >= inner * size and all(stride >= 0 for _, stride in axes)
    require(is_forwards, f"TMA cannot take the overlapping or negative strides of {name}")
    unit = gcd(*(stride for _, stride in axes)) or matrix.pitch * outer
    axes = [(extent, stride // unit) for extent, stride in axes]
    dims = inner, outer, 1 + sum((extent - 1) * step for extent, step in axes)
    fits = max(dims) <= _MAX_DIM and max(unit, matrix.pitch) < _MAX_STRIDE
    require(fits, f"{name} is too large for TMA")
    box = _STEP_BYTES // size, lines if matrix.is_k_major else _STEP_BYTES // size, 1
    layout = TensorLayout(size, dims, (matrix.pitch, unit), box)
    return Struct(
        "TmaMatrix",
        (matrix.data_type, matrix.is_k_major),
        TensorMap(Pointer(matrix.operand, matrix.start), layout),
        Indexer.over(axes).to_general_struct(),
    )
