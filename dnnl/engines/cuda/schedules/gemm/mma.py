"""Plans gemm_mma.cuh for sm_80 and later, with the tiles for aligned factors."""

from collections.abc import Sequence

from dnnl.core.data_type import ITEM_BITS, DataType
from dnnl.core.errors import require
from dnnl.engines.cuda.driver.properties import LINE_BYTES
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.in_place import TRANSPOSABLE, InPlace
from dnnl.engines.cuda.schedules.gemm.in_place_tuning import InPlaceTuning
from dnnl.engines.cuda.schedules.gemm.matrix import Loader, Matrix, tensor_core_types
from dnnl.engines.cuda.schedules.gemm.mma_mainloop import DIRECT, MmaMainloop, MmaProduct
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.tiles import Tiles, TileShape
from dnnl.engines.cuda.schedules.kernel import Kernel

FEW_ROWS = 16
SLICES = 4  # the products that take a step's K


def step_of(data_type: DataType) -> int:
    """How much of K a step takes."""
    return 8 * LINE_BYTES // ITEM_BITS[data_type]


def require_mma(gemm: Gemm) -> None:
    require(gemm.gpu.architecture >= 80, "it needs cp.async and mma.sync of sm_80")
    require(gemm.depth > 0, "there is nothing to multiply")


@gemm_schedule
def gemm_mma(gemm: Gemm) -> list[Kernel]:
    require_mma(gemm)
    turned = gemm.oriented(0)
    in_place = InPlace.of(turned, tensor_core_types(turned))
    largest = max(gemm.gpu.tuning(InPlaceTuning).shapes, key=lambda it: it.rows * it.columns)
    # On sm_90, a product that repays a copy is gemm_wgmma's.
    if in_place and (gemm.gpu.architecture == 90 or not in_place.repays_a_copy(largest)):
        return in_place.kernels()
    gemm = gemm.oriented(FEW_ROWS)
    pairs = zip((gemm.a, gemm.b), tensor_core_types(gemm), strict=True)
    a, b = (Matrix.of(gemm, *each, TRANSPOSABLE) for each in pairs)
    depth = step_of(a.data_type)
    # The largest gives each warp 64 x 64 sums. With a smaller share, it would wait for ldmatrix.
    sizes = (FEW_ROWS, 128, 3), (64, 64, 3), (128, 128, 2) if gemm.columns > 64 else (128, 64, 3)
    shapes = [TileShape(rows, columns, depth, blocks) for rows, columns, blocks in sizes]
    return mma_kernels(DIRECT, gemm, a, b, shapes)


def mma_kernels(
    product: MmaProduct, gemm: Gemm, a: Loader, b: Loader, shapes: Sequence[TileShape]
) -> list[Kernel]:
    mainloop = MmaMainloop(product, gemm, a, b, Epilogue(gemm))

    def blocks_that_fit(shape: TileShape, stages: int) -> int:
        return gemm.gpu.resident_blocks(stages * mainloop.stage_bytes(shape))

    # Three stages hide a load's latency. A fourth is taken where it costs no block its place.
    fitted = [
        it._replace(blocks_per_sm=min(it.blocks_per_sm, blocks_that_fit(it, 3))) for it in shapes
    ]
    shape = (tiles := Tiles.best(gemm, fitted)).shape
    stages = 4 if blocks_that_fit(shape, 4) >= shape.blocks_per_sm else 3
    return mainloop.kernels(tiles, 2 if shape.rows >= shape.columns else 1, stages)
