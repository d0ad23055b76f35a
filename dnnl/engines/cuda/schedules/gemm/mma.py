"""Plans gemm_mma.cuh, for sm_80 and later."""

from collections.abc import Sequence

from dnnl.core.data_type import ITEM_BITS, DataType
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import (
    ACCESS_BYTES,
    LINE_BYTES,
    RESERVED_SHARED_BYTES,
    WARP,
)
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue, staged_bytes
from dnnl.engines.cuda.schedules.gemm.gemm import Factor, Gemm
from dnnl.engines.cuda.schedules.gemm.matrix import Loader, Matrix, tensor_core_types
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.realign import together
from dnnl.engines.cuda.schedules.gemm.tiles import Tiles, TileShape
from dnnl.engines.cuda.schedules.gemm.tuning import GemmTuning
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel

FEW_ROWS = 16
SLICES = 4  # the products that take a step's K
_THREADS = 4 * WARP
_HEADER, _PRODUCT = "schedules/gemm/gemm_mma.cuh", Struct("DirectProduct")


def step_of(data_type: DataType) -> int:
    """How much of K a step takes."""
    return 8 * LINE_BYTES // ITEM_BITS[data_type]


def require_mma(gemm: Gemm) -> None:
    require(gemm.gpu.architecture >= 80, "it needs cp.async and mma.sync of sm_80")
    require(gemm.depth > 0, "there is nothing to multiply")


def with_fewest_rows(gemm: Gemm) -> Gemm:
    """As `Matrix.shifted` needs it, which takes only b."""
    return gemm.oriented(gemm.gpu.tuning(GemmTuning).max_shifted_uses)


def is_read_in_words(gemm: Gemm, types: Sequence[DataType]) -> bool:
    """Whether that spares a copy of a factor which would not repay one."""
    pairs = zip((gemm.a, gemm.b), types, strict=True)
    return any(Matrix.in_words(gemm, it, own) and _has_few_uses(gemm, it) for it, own in pairs)


def _has_few_uses(gemm: Gemm, factor: Factor) -> bool:
    tuning, uses = gemm.gpu.tuning(GemmTuning), gemm.uses_of(factor)
    lines = gemm.batches * factor.extent
    if uses > tuning.max_word_uses:
        return False
    if lines * gemm.depth < tuning.min_word_elements and gemm.depth > tuning.max_small_word_depth:
        return False
    if uses <= FEW_ROWS:
        return factor is gemm.b or gemm.depth >= uses * tuning.min_word_depth_per_column
    is_busy = lines >= gemm.gpu.multiprocessors * tuning.min_word_lines
    return is_busy or gemm.depth <= tuning.max_short_word_depth


@gemm_schedule
def gemm_mma(gemm: Gemm) -> list[Kernel]:
    require_mma(gemm)
    turned = with_fewest_rows(gemm)
    if shifted := Matrix.shifted(turned):
        a = Matrix.of(turned, turned.a, shifted.data_type)
        shape = TileShape(32, 128, step_of(a.data_type), 3)  # one, so that rows need few kernels
        return mma_kernels(_HEADER, turned, a, shifted, [shape], _PRODUCT)
    gemm = gemm.oriented(FEW_ROWS)
    a_type, b_type = tensor_core_types(gemm)
    in_words = is_read_in_words(gemm, (a_type, b_type))
    a, b = (
        (in_words and Matrix.in_words(gemm, *each)) or Matrix.of(gemm, *each, (16, 32))
        for each in ((gemm.a, a_type), (gemm.b, b_type))
    )
    depth = step_of(a_type)
    # The largest gives each warp 64 x 64 sums. With a smaller share, it would wait for ldmatrix.
    sizes = (FEW_ROWS, 128, 3), (64, 64, 3), (128, 128, 2) if gemm.columns > 64 else (128, 64, 3)
    shapes = [TileShape(rows, columns, depth, blocks) for rows, columns, blocks in sizes]
    return mma_kernels(_HEADER, gemm, a, b, shapes, _PRODUCT)


def mma_kernels(
    header: str,
    gemm: Gemm,
    a: Loader,
    b: Loader,
    shapes: Sequence[TileShape],
    product: Struct,
    max_offset: int = 0,
) -> list[Kernel]:
    """`max_offset` bounds what the product reads by itself."""
    is_shifted = isinstance(b, Matrix) and b.is_shifted

    def stage_bytes(shape: TileShape) -> int:
        bits = shape.rows * ITEM_BITS[a.data_type] + shape.columns * ITEM_BITS[b.data_type]
        runs = shape.columns if b.is_k_major else shape.depth
        return bits * shape.depth // 8 + is_shifted * runs * ACCESS_BYTES

    def blocks_that_fit(shape: TileShape, stages: int) -> int:
        return gemm.gpu.shared_bytes_per_sm // (stages * stage_bytes(shape) + RESERVED_SHARED_BYTES)

    # Three stages hide a load's latency. A fourth is taken where it costs no block its place.
    fitted = [
        it._replace(blocks_per_sm=min(it.blocks_per_sm, blocks_that_fit(it, 3))) for it in shapes
    ]
    if is_shifted:
        tiles = Tiles.filling(gemm, fitted[0], gemm.gpu.tuning(GemmTuning).shifted_depth_per_row)
    else:
        tiles = Tiles.best(gemm, fitted)
    shape, epilogue = tiles.shape, Epilogue(gemm)
    stages = 4 if blocks_that_fit(shape, 4) >= shape.blocks_per_sm else 3
    warps_down = 2 if shape.rows >= shape.columns else 1
    parts = tiles.to_struct(), a.to_struct(), b.to_struct(), product, epilogue.to_struct()
    sizes = a.operand.desc.size, b.operand.desc.size
    filled = min(stages, ceil_div(gemm.depth, shape.depth))  # a short K leaves room for more blocks
    kernel = Kernel(
        header,
        Struct("GemmMma", (warps_down, stages), *parts),
        tiles.blocks,
        max(max_offset, epilogue.space.max_offset, gemm.depth, *sizes),
        f"{a.data_type} by {b.data_type}, {tiles.note}, {stages} stages"
        + ", misaligned" * is_shifted
        + ", in words" * any(isinstance(it, Matrix) and it.is_in_words for it in (a, b)),
        max(filled * stage_bytes(shape), staged_bytes(gemm, shape.rows, shape.columns)),
        tiles.scratch_bytes,
        tiles.counters_bytes,
        LaunchBounds(_THREADS, shape.blocks_per_sm),
    )
    return [*together(*a.packing, *b.packing), kernel]
