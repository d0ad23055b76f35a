"""Plans gemm_wgmma.cuh, for sm_90."""

from collections.abc import Sequence

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import Declined, require
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.matrix import FP8, Loader, Matrix, tensor_core_types
from dnnl.engines.cuda.schedules.gemm.mma import FEW_ROWS, is_read_in_words, with_fewest_rows
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.tuning import WgmmaTuning
from dnnl.engines.cuda.schedules.gemm.warp_epilogue import RowsForTma, WarpEpilogue
from dnnl.engines.cuda.schedules.gemm.wgmma_cost import WgmmaShape, Work, quickest, split_k_of
from dnnl.engines.cuda.schedules.gemm.wgmma_mainloop import Product, WgmmaMainloop
from dnnl.engines.cuda.schedules.kernel import Kernel


@gemm_schedule
def gemm_wgmma(gemm: Gemm) -> list[Kernel]:
    require_wgmma(gemm)
    is_shifted = Matrix.shifted(with_fewest_rows(gemm)) is not None
    gemm = gemm.oriented(0)
    own = gemm.a.value.type, gemm.b.value.type
    is_fp8 = set(own) <= FP8  # which gemm_mma would have to widen
    types = own if is_fp8 else tensor_core_types(gemm)
    if is_shifted or (not is_fp8 and is_read_in_words(gemm, types)):
        raise Declined("TMA needs a misaligned factor copied, which its few uses would not repay")
    if own == types and ITEM_SIZES[own[0]] == 2 and _is_bound_by_stores(gemm):
        raise Declined("its tiles would wait for their few misaligned rows to be stored")
    a, b = Matrix.of(gemm, gemm.a, types[0]), Matrix.of(gemm, gemm.b, types[1])
    return wgmma_kernels("schedules/gemm/gemm_wgmma.cuh", gemm, a, b)


def _is_bound_by_stores(gemm: Gemm) -> bool:
    """Only of a batch, so that the rows of one matrix need few kernels."""
    tuning = gemm.gpu.tuning(WgmmaTuning)
    least = tuning.min_exposed_store_columns * gemm.gpu.multiprocessors
    is_brief = gemm.depth <= tuning.max_exposed_store_depth and gemm.rows <= FEW_ROWS
    is_many = gemm.batches > 1 and gemm.batches * gemm.columns >= least
    return is_brief and is_many and gemm.columns % 8 > 0


def require_wgmma(gemm: Gemm) -> None:
    require(gemm.gpu.architecture == 90, "it needs wgmma of sm_90a")
    require(gemm.depth > 0, "there is nothing to multiply")
    fewest, least = min(gemm.rows, gemm.columns), gemm.gpu.tuning(WgmmaTuning).min_lines
    require(fewest >= least, f"it takes at least {least} rows and columns")


def wgmma_kernels(
    header: str,
    gemm: Gemm,
    a: Loader,
    b: Loader,
    shapes: Sequence[WgmmaShape] = (),
    rows_for_tma: RowsForTma | None = None,
) -> list[Kernel]:
    """It takes the quickest of `shapes`, or else of those that suit a matmul."""
    gpu, tuning = gemm.gpu, gemm.gpu.tuning(WgmmaTuning)
    epilogue = WarpEpilogue(gemm, rows_for_tma)
    mainloop = WgmmaMainloop(Product(header), gemm, a, b, epilogue)
    steps = mainloop.steps
    shapes = [WgmmaShape(*it) for it in tuning.shapes] or shapes or _shapes(gemm, a, b, steps)
    a_pitch, b_pitch = (each.pitch if isinstance(each, Matrix) else 0 for each in (a, b))
    crowded = shapes if epilogue.has_whole_input else ()
    shallow = tuple(it for it in crowded if mainloop.shared_memory(it)[0] <= 3)
    sizes = gemm.batches, gemm.rows, gemm.columns, steps
    loads = (a_pitch, b_pitch), (not a.is_k_major, not b.is_k_major)
    has_bytes, promotes = ITEM_SIZES[a.data_type] == 1, a.data_type in FP8
    work = Work(*sizes, *loads, epilogue.cycles, shallow, has_bytes, promotes)
    number, sharers, splits = quickest(tuple(shapes), work, gpu.multiprocessors, tuning)
    shape = shapes[number]
    return mainloop.kernels(shape, sharers, splits, split_k_of(shape, work, tuning))


def _shapes(gemm: Gemm, a: Loader, b: Loader, steps: int) -> list[WgmmaShape]:
    """Few enough that any number of rows takes at most six kernels in all."""
    # While one consumer promotes its sums of fp8, the other must be multiplying. And with a long K
    # there is little epilogue to hide, but perhaps a join, which two consumers do in half the time.
    is_long = steps >= gemm.gpu.tuning(WgmmaTuning).min_split_steps
    square = WgmmaShape(128, 128, a.data_type in FP8 or is_long)
    usual = [WgmmaShape(64, 128, False), square, WgmmaShape(128, 256, True)]
    if ITEM_SIZES[a.data_type] == 1:
        return [*usual, *[WgmmaShape(128, 192, True)] * (a.data_type in FP8)]
    if gemm.columns <= 64:
        return [WgmmaShape(64, 64, False), WgmmaShape(128, 64, False)]
    if b.packing and gemm.b.value.type is not b.data_type:  # fewer rows have kernels of their own
        return usual[1:]
    if a.packing or b.packing:
        return [usual[0], WgmmaShape(128, 192, True), usual[2]]
    return [WgmmaShape(64, 64, False), WgmmaShape(128, 192, True), *usual]
