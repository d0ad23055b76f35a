"""Plans gemm_weight_only_tma.cuh: many rows of floats by narrow weights, on sm_90."""

from dnnl.core.symbolic import search
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.multicast import ALONE
from dnnl.engines.cuda.schedules.gemm.narrow_weights import ENTRY_BYTES, NarrowWeights
from dnnl.engines.cuda.schedules.gemm.tiles import SplitK, join_cycles
from dnnl.engines.cuda.schedules.gemm.tuning import WeightOnlyTmaShape, WeightOnlyTmaTuning
from dnnl.engines.cuda.schedules.gemm.warp_epilogue import WarpEpilogue
from dnnl.engines.cuda.schedules.gemm.wgmma_cost import WgmmaShape, most_splits
from dnnl.engines.cuda.schedules.gemm.wgmma_mainloop import Product, WgmmaMainloop
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel

_COLUMNS, _A_DEPTH = 128, 64
_TRANSPOSING_BYTES = 2 * 32 * 64 * 4  # half a strip of each consumer's sums


def tma_kernels(gemm: Gemm, weights: NarrowWeights) -> list[Kernel]:
    tuning = gemm.gpu.tuning(WeightOnlyTmaTuning)
    sizes = gemm.batches, gemm.rows, gemm.columns, gemm.depth
    number, splits = _quickest(sizes, gemm.gpu.multiprocessors, tuning)
    own = tuning.shapes[number]
    shape = WgmmaShape(own.rows, _COLUMNS, is_cooperative=True, is_transposed=True)
    mainloop = _mainloop(gemm, weights, own.depth)
    kernel = mainloop.kernel(shape, ALONE, splits, _split_k_of(own, gemm.depth, tuning))
    return [*mainloop.packing, kernel]


def _split_k_of(shape: WeightOnlyTmaShape, depth: int, tuning: WeightOnlyTmaTuning) -> SplitK:
    if depth < tuning.min_split_depth:
        return SplitK.never
    return SplitK.in_memory if depth >= shape.min_memory_join_depth else SplitK.in_cluster


def _mainloop(gemm: Gemm, weights: NarrowWeights, depth: int) -> WgmmaMainloop:
    (a, b), groups = weights.factors(), depth // weights.group(depth)
    coefficients, count = weights.coefficients(groups)
    constants = weights.data_type, weights.can_fold, depth, _COLUMNS
    product = Product(
        "schedules/gemm/gemm_weight_only_tma.cuh",
        "DecompressingProduct",
        depth // _A_DEPTH,
        _TRANSPOSING_BYTES,
        groups * ENTRY_BYTES * weights.has_coefficients,
        lambda lines: Struct("TmaWeights", constants, lines, coefficients),
        count,
    )
    b = b._replace(box_bytes=depth * weights.bits // 8)
    return WgmmaMainloop(product, gemm, a, b, WarpEpilogue(gemm))


@search
def _quickest(
    sizes: tuple[int, int, int, int], wave: int, tuning: WeightOnlyTmaTuning
) -> tuple[int, int]:
    """The number of a shape, and the splits of the last wave's tiles."""
    (batches, rows, columns, depth), options = sizes, []
    for number, shape in enumerate(tuning.shapes):
        tiles = batches * ceil_div(rows, shape.rows) * ceil_div(columns, _COLUMNS)
        waves, last = (tiles - 1) // wave, (tiles - 1) % wave + 1
        steps, height = ceil_div(depth, shape.depth), min(rows, shape.rows)
        split_k = _split_k_of(shape, depth, tuning)
        room = tuning.max_split_waves * wave if split_k is SplitK.in_memory else wave
        most = min(most_splits(split_k, room, last), steps)
        for splits in {min(each, most) for each in tuning.splits}:
            split_waves = ceil_div(last * splits, wave)
            cycles = (waves * steps + split_waves * ceil_div(steps, splits)) * shape.step_cycles
            cycles += (waves + split_waves) * shape.tile_cycles
            if splits > 1 and split_k is SplitK.in_cluster:
                cycles += shape.rows * tuning.cluster_join_cycles
            elif splits > 1:
                cycles += join_cycles(splits, tuning.join_cycles, height * tuning.part_cycles)
                cycles += last * splits * height * tuning.writing_cycles / wave
            options.append((cycles, number, splits))
    return min(options)[1:]
