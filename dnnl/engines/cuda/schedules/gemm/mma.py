"""Plans gemm_mma.cuh, for sm_80 and later."""

from collections.abc import Sequence

from dnnl.core.data_type import ITEM_BITS
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import LINE_BYTES, WARP
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue, staged_bytes
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix, tensor_core_types
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.tiles import Tiles, TileShape
from dnnl.engines.cuda.schedules.kernel import Kernel

_THREADS = 4 * WARP
_FEW_ROWS = 16
_MAX_STAGES = 4
_STAGES_BYTES = 96 << 10  # which every GPU with cp.async gives a block


def require_mma(gemm: Gemm) -> None:
    require(gemm.gpu.architecture >= 80, "it needs cp.async and mma.sync of sm_80")
    require(gemm.depth > 0, "there is nothing to multiply")


@gemm_schedule
def gemm_mma(gemm: Gemm) -> list[Kernel]:
    require_mma(gemm)
    gemm = gemm.oriented(_FEW_ROWS)
    a_type, b_type = tensor_core_types(gemm)
    a, b = Matrix.of(gemm, gemm.a, a_type), Matrix.of(gemm, gemm.b, b_type)
    depth = 8 * LINE_BYTES // ITEM_BITS[a_type]
    # With four warps, the largest gives each 64 x 64 sums: a smaller share waits for ldmatrix.
    sizes = (_FEW_ROWS, 128, 3), (64, 64, 3), (128, 128, 2)
    tiles = Tiles.best(gemm, [TileShape(rows, columns, depth, n) for rows, columns, n in sizes])
    warps_down = 1 if tiles.shape.rows == _FEW_ROWS else 2
    product = Struct("DirectProduct")
    return mma_kernels("schedules/gemm/gemm_mma.cuh", gemm, tiles, (a, b), product, warps_down)


def mma_kernels(
    header: str,
    gemm: Gemm,
    tiles: Tiles,
    matrices: Sequence[Matrix],
    product: Struct,
    warps_down: int,
    max_offset: int = 0,
) -> list[Kernel]:
    """`max_offset` bounds what the product reads by itself."""
    (a, b), epilogue = matrices, Epilogue(gemm)
    rows, columns, depth, blocks_per_sm = tiles.shape
    stage = (rows * ITEM_BITS[a.data_type] + columns * ITEM_BITS[b.data_type]) * depth // 8
    stages = min(_STAGES_BYTES // stage, _MAX_STAGES)
    parts = tiles.to_struct(), a.to_struct(), b.to_struct(), product, epilogue.to_struct()
    spans = (each.operand.desc.size for each in matrices)
    kernel = Kernel(
        header,
        Struct("GemmMma", (warps_down, stages), *parts),
        tiles.blocks,
        max(max_offset, epilogue.space.max_offset, gemm.depth, *spans),
        f"{a.data_type} by {b.data_type}, {tiles.note}, {stages} stages",
        max(stages * stage, staged_bytes(gemm, rows, columns)),
        tiles.scratch_bytes,
        tiles.counters_bytes,
        LaunchBounds(_THREADS, blocks_per_sm),
    )
    return [*a.packing, *b.packing, kernel]
