"""Plans gemm_wgmma.cuh, for sm_90."""

from collections.abc import Sequence

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import Declined, require
from dnnl.engines.cuda.driver.properties import SECTOR_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.in_place import InPlace, is_k_short
from dnnl.engines.cuda.schedules.gemm.in_place_tuning import InPlaceTuning
from dnnl.engines.cuda.schedules.gemm.matrix import FP8, Loader, Matrix, tensor_core_types
from dnnl.engines.cuda.schedules.gemm.multicast import Multicast
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.realign import is_realigning
from dnnl.engines.cuda.schedules.gemm.tuning import WgmmaTuning
from dnnl.engines.cuda.schedules.gemm.warp_epilogue import RowsForTma, WarpEpilogue
from dnnl.engines.cuda.schedules.gemm.wgmma_cost import (
    Multiprocessors,
    WgmmaShape,
    Work,
    quickest,
    quickest_cut,
    remainder,
    split_k_of,
)
from dnnl.engines.cuda.schedules.gemm.wgmma_mainloop import Product, WgmmaMainloop
from dnnl.engines.cuda.schedules.kernel import Kernel


@gemm_schedule
def gemm_wgmma(gemm: Gemm, is_pinned: bool = False) -> list[Kernel]:
    require_wgmma(gemm)
    gemm = gemm.oriented(0)
    own = gemm.a.value.type, gemm.b.value.type
    is_fp8 = set(own) <= FP8  # which gemm_mma would have to widen
    types = own if is_fp8 else tensor_core_types(gemm)
    a, b = Matrix.of(gemm, gemm.a, types[0]), Matrix.of(gemm, gemm.b, types[1])
    rival = None if is_pinned or is_fp8 else InPlace.of(gemm, types)
    return wgmma_kernels("schedules/gemm/gemm_wgmma.cuh", gemm, a, b, rival=rival, is_matmul=True)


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
    rival: InPlace | None = None,
    is_matmul: bool = False,
) -> list[Kernel]:
    """It takes the quickest of `shapes`, or else of those that suit a matmul.

    It declines if the `rival` is quicker still. A matmul may take two launches, and share its
    factors by multicast, which gained nothing in convolutions.
    """
    gpu, tuning = gemm.gpu, gemm.gpu.tuning(WgmmaTuning)
    epilogue = WarpEpilogue(gemm, rows_for_tma)
    mainloop = WgmmaMainloop(Product(header, may_share=is_matmul), gemm, a, b, epilogue)
    steps = mainloop.steps
    given = [WgmmaShape(*it) for it in tuning.shapes] or shapes
    shapes = tuple(given or _shapes(gemm, a, b, steps))
    # A convolution's pixels are gathered, which costs about as much as lines that start on sectors.
    a_pitch = a.pitch if isinstance(a, Matrix) else SECTOR_BYTES * a.is_k_major
    b_pitch = b.pitch if isinstance(b, Matrix) else 0
    crowded = shapes if epilogue.has_whole_input else ()
    shallow = tuple(it for it in crowded if mainloop.shared_memory(it)[0] <= 3)
    sizes = gemm.batches, gemm.rows, gemm.columns, steps
    has_bytes, promotes = ITEM_SIZES[a.data_type] == 1, a.data_type in FP8
    work = Work(
        *sizes,
        (a_pitch, b_pitch),
        (not a.is_k_major, not b.is_k_major),
        epilogue.cycles,
        shallow,
        has_bytes,
        promotes,
        is_matmul,
    )
    cycles, number, down, across, splits = quickest(shapes, work, Multiprocessors.of(gpu), tuning)
    if rival and rival.beats_wgmma(cycles):
        why = "needs no copy of misaligned factors" if rival.copy_cycles else "has smaller tiles"
        raise Declined(f"unless pinned, it leaves this to cuda:gemm_mma, which {why}")
    if is_matmul and (cut := _in_two(mainloop, shapes, work, gpu)):
        return [*mainloop.packing, *cut]
    split_k = split_k_of(shapes[number], work, tuning)
    return [
        *mainloop.packing,
        mainloop.kernel(shapes[number], Multicast(down, across), splits, split_k),
    ]


def _in_two(
    mainloop: WgmmaMainloop, shapes: tuple[WgmmaShape, ...], work: Work, gpu: DeviceProperties
) -> list[Kernel]:
    """No kernels, unless two are quicker than one."""
    tuning = gpu.tuning(WgmmaTuning)
    number, down, across, top, left = quickest_cut(shapes, work, Multiprocessors.of(gpu), tuning)
    if not (top or left):
        return []
    shape, sides = shapes[number], (top or work.rows, left or work.columns)
    first = mainloop.kernel(
        shape, Multicast(down, across), 1, split_k_of(shape, work, tuning), sides=sides
    )
    shapes, rest = remainder(shapes, work, top, left)
    _, number, down, across, splits = quickest(shapes, rest, Multiprocessors.of(gpu), tuning)
    split_k, sides = split_k_of(shapes[number], work, tuning), (rest.rows, rest.columns)
    return [
        first,
        mainloop.kernel(
            shapes[number], Multicast(down, across), splits, split_k, (top, left), sides
        ),
    ]


def _shapes(gemm: Gemm, a: Loader, b: Loader, steps: int) -> list[WgmmaShape]:
    """Few enough that up to 4096 rows take at most six kernels in all."""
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
        packed = [usual[0], WgmmaShape(128, 192, True), usual[2]]
        tuning = gemm.gpu.tuning(InPlaceTuning)
        is_realigned = any(map(is_realigning, [*a.packing, *b.packing]))
        if not is_realigned or gemm.batches > 1 or tuning.is_middling(gemm.columns):
            return packed
        # The one that these columns need least makes way for one of gemm_mma's.
        return packed[:2] if gemm.columns < tuning.middling_columns[0] else packed[1:]
    if is_k_short(gemm, a.data_type):  # gemm_mma has two more
        return usual
    return [WgmmaShape(64, 64, False), WgmmaShape(128, 192, True), *usual]
