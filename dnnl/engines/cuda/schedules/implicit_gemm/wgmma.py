"""Plans conv_wgmma.cuh, for sm_90."""

from functools import partial

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.core.symbolic import search
from dnnl.engines.cuda.driver.properties import LINE_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.wgmma import wgmma_kernels
from dnnl.engines.cuda.schedules.gemm.wgmma_cost import WgmmaShape
from dnnl.engines.cuda.schedules.implicit_gemm.factors import Patches
from dnnl.engines.cuda.schedules.implicit_gemm.mainloop import Gathered, Mainloop, tensor_core_types
from dnnl.engines.cuda.schedules.implicit_gemm.products import implicit_gemm
from dnnl.engines.cuda.schedules.implicit_gemm.tuning import ImplicitGemmTuning
from dnnl.engines.cuda.schedules.implicit_gemm.zero_points import without_zero_points
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import Convolved

_HEADER = "schedules/implicit_gemm/conv_wgmma.cuh"
_WIDEST = 320  # columns of a tile, whose weights must lie along K
_MAX_COORDINATE = 2**31 - 2**20  # a tile may overhang


@conv_schedule
def conv_wgmma(conv: ConvFusion) -> list[Kernel]:
    require(conv.gpu.architecture == 90, "it needs wgmma of sm_90a")
    before, conv = without_zero_points(conv)
    data, other = (each.type for each in conv.node.args)
    is_fp8 = {data, other} <= {DataType.f8_e4m3, DataType.f8_e5m2}
    types = (data, other) if is_fp8 else tensor_core_types(conv)
    is_widest = isinstance(conv.node, Convolved) and _wants_widest(conv.node.out_channels)
    transposable, splits = [] if is_widest else [2], partial(_splits, conv.gpu)
    mainloop = Mainloop(types, lambda _: LINE_BYTES, transposable, _kernels, 0, splits)
    return [*before, *implicit_gemm(conv, mainloop)]


def _kernels(gemm: Gemm, a: Gathered, b: Gathered) -> list[Kernel]:
    (patches,) = (each for each in (a, b) if isinstance(each, Patches))
    channels, pitch = patches.channels, patches.tap_pitch
    is_full = channels >= gemm.gpu.tuning(ImplicitGemmTuning).min_step_share * pitch
    require(is_full, f"{channels} channels would leave its steps of {pitch} empty")
    require(max(patches.rows, patches.columns) < _MAX_COORDINATE, "it is too large for TMA")
    # The weights are 0 there, but the next group's data may be infinite.
    is_apart = patches.groups == 1 or channels == pitch or not patches.is_k_major
    require(is_apart, f"its steps of {pitch} channels would reach into the next group")
    shapes = _shapes(gemm, b) if patches.is_k_major else _gradient_shapes(gemm.rows)
    *packing, kernel = wgmma_kernels(_HEADER, gemm, a, b, shapes)
    sizes = kernel.max_offset, patches.rows, patches.columns
    return [*packing, attrs.evolve(kernel, max_offset=max(sizes))]


def _shapes(gemm: Gemm, b: Gathered) -> list[WgmmaShape]:
    """None leaves the choice to matmul."""
    if ITEM_SIZES[b.data_type] == 1 or gemm.columns <= 64:
        return []
    shapes = [WgmmaShape(*it, False) for it in [(64, 64), (64, 128), (128, 128)]]
    shapes += [WgmmaShape(*it, True) for it in [(128, 192), (128, 256), (256, 128)]]
    if b.is_k_major and _wants_widest(gemm.columns):
        shapes.append(WgmmaShape(128, _WIDEST, True))
    return shapes


def _wants_widest(columns: int) -> bool:
    """Diffusion models have such widths, which leave much of other large tiles empty."""
    return columns <= 2 * _WIDEST and columns % _WIDEST == 0


def _gradient_shapes(rows: int) -> tuple[WgmmaShape, ...]:
    own = 64 if rows <= 64 else 128
    return tuple(WgmmaShape(own, columns, own > 64) for columns in (128, 192, 256))


def _splits(gpu: DeviceProperties, batches: int, rows: int, columns: int, depth: int) -> int:
    sizes, tuning = (batches, rows, columns, ceil_div(depth, 64)), gpu.tuning(ImplicitGemmTuning)
    return tuning.splits or _best_splits(sizes, gpu.multiprocessors, tuning)[0]


@search
def _best_splits(
    sizes: tuple[int, int, int, int], multiprocessors: int, tuning: ImplicitGemmTuning
) -> tuple[int]:
    """The mainloop can split K by itself, but one block then adds up a whole tile."""
    batches, rows, columns, steps = sizes
    options = []
    for height, width, _ in _gradient_shapes(rows):
        tiles = batches * ceil_div(rows, height) * ceil_div(columns, width)
        step = max(height * width / 32, (height + width) * LINE_BYTES / 55)
        for splits in {1, max(min(multiprocessors // tiles, steps), 1)}:
            cycles = ceil_div(tiles * splits, multiprocessors) * ceil_div(steps, splits) * step
            if splits > 1:
                cycles += 4000 + splits * batches * rows * columns * 4 / 900
            options.append((cycles, splits))
    return (min(options)[1],)
