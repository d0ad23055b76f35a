"""Plans conv_wgmma.cuh, for sm_90."""

from functools import partial

import attrs

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import require
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import describe
from dnnl.core.symbolic import search
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, LINE_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm, stride_of
from dnnl.engines.cuda.schedules.gemm.matrix import FP8
from dnnl.engines.cuda.schedules.gemm.tuning import WgmmaTuning
from dnnl.engines.cuda.schedules.gemm.wgmma import wgmma_kernels
from dnnl.engines.cuda.schedules.gemm.wgmma_cost import WgmmaShape
from dnnl.engines.cuda.schedules.implicit_gemm.factors import Patches
from dnnl.engines.cuda.schedules.implicit_gemm.images import pixel_dims
from dnnl.engines.cuda.schedules.implicit_gemm.mainloop import Gathered, Mainloop, tensor_core_types
from dnnl.engines.cuda.schedules.implicit_gemm.products import implicit_gemm
from dnnl.engines.cuda.schedules.implicit_gemm.taps import DimTaps
from dnnl.engines.cuda.schedules.implicit_gemm.tuning import ImplicitGemmTuning
from dnnl.engines.cuda.schedules.implicit_gemm.views import in_place
from dnnl.engines.cuda.schedules.implicit_gemm.zero_points import without_zero_points
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import Convolved
from dnnl.ir.operands import Operand
from dnnl.ir.values import load

_HEADER = "schedules/implicit_gemm/conv_wgmma.cuh"
_WIDEST = 320  # columns of a tile, whose weights must lie along K
_GRADIENT_SHAPES = [
    WgmmaShape(rows, columns, rows > 64) for rows in (64, 128) for columns in (64, 128, 192, 256)
]
_MAX_COORDINATE = 2**31 - 2**20  # a tile may overhang


@conv_schedule
def conv_wgmma(conv: ConvFusion) -> list[Kernel]:
    require(conv.gpu.architecture == 90, "it needs wgmma of sm_90a")
    before, conv = without_zero_points(conv)
    data, other = (each.type for each in conv.node.args)
    is_fp8 = {data, other} <= FP8
    types = (data, other) if is_fp8 else tensor_core_types(conv)
    is_widest = isinstance(conv.node, Convolved) and _wants_widest(conv.node.out_channels)
    transposable = [] if is_widest else [2]

    def splits(patches: Patches) -> int:
        return _gradient_plan(conv.gpu, conv.node.out_channels, patches)[1]

    mainloop = Mainloop(types, lambda _: LINE_BYTES, transposable, _kernels, 0, splits)
    return [*before, *implicit_gemm(conv, mainloop)]


def _kernels(gemm: Gemm, a: Gathered, b: Gathered) -> list[Kernel]:
    (patches,) = (each for each in (a, b) if isinstance(each, Patches))
    channels, pitch = patches.channels, patches.tap_pitch
    is_full = channels >= gemm.gpu.tuning(ImplicitGemmTuning).min_step_share * pitch
    is_full = is_full or patches.tap_count == 1
    require(is_full, f"{channels} channels would leave its steps of {pitch} empty")
    require(max(patches.rows, patches.columns) < _MAX_COORDINATE, "it is too large for TMA")
    # The weights are 0 there, but the next group's data may be infinite.
    is_apart = patches.groups == 1 or channels == pitch or not patches.is_k_major
    require(is_apart, f"its steps of {pitch} channels would reach into the next group")
    if patches.is_k_major:
        shapes, rows = _shapes(gemm, b), partial(_rows_for_tma, gemm) if a is patches else None
    else:
        shapes, rows = [_GRADIENT_SHAPES[_gradient_plan(gemm.gpu, gemm.rows, patches)[0]]], None
    *packing, kernel = wgmma_kernels(_HEADER, _tuned(gemm, patches), a, b, shapes, rows)
    sizes = kernel.max_offset, patches.rows, patches.columns
    return [*packing, attrs.evolve(kernel, max_offset=max(sizes))]


def _tuned(gemm: Gemm, patches: Patches) -> Gemm:
    gpu = gemm.gpu
    own = attrs.evolve(gpu.tuning(WgmmaTuning), l2_bytes=gpu.tuning(ImplicitGemmTuning).l2_bytes)
    if not patches.is_k_major:  # the weights' gradient has splits of its own, which fill the GPU
        own = attrs.evolve(own, max_cluster_join_area=0)
    return attrs.evolve(gemm, gpu=attrs.evolve(gpu, tunings=(own, *gpu.tunings)))


def _rows_for_tma(gemm: Gemm, operand: Operand, lines: int) -> Struct:
    """A phase's results, or an input of the epilogue, are an im2col matrix with one tap."""
    require(gemm.batches == 1, "a box would reach into the next group")
    *spatial, image = gemm.a.line_dims
    order = image, gemm.b.line_dims[0], *reversed(spatial)
    dims = tuple(gemm.columns if dim == order[1] else gemm.fusion.dims[dim] for dim in order)
    strides = tuple(1 if dim == order[1] else stride_of(operand, dim) for dim in order)
    desc = describe(Layout(dims, strides, (), operand.desc.offset), operand.desc.data_type)
    images, axes = attrs.evolve(operand, desc=desc), [[1], *([dim] for dim in pixel_dims(dims))]
    is_aligned = in_place(load(images), dims, desc.data_type, axes, gemm.misalignment)
    has_whole_accesses = gemm.columns * ITEM_SIZES[desc.data_type] % ACCESS_BYTES == 0
    require(bool(is_aligned) and has_whole_accesses, "its rows are misaligned")
    taps = [DimTaps(extent, extent) for extent in reversed(dims[2:])]
    patches = Patches(images, 1, gemm.columns, 0, taps, gemm.columns + _WIDEST)
    return patches.for_tma(0, lines)


def _shapes(gemm: Gemm, b: Gathered) -> list[WgmmaShape]:
    """With none, matmul's are taken."""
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


def _gradient_plan(gpu: DeviceProperties, outputs: int, patches: Patches) -> tuple[int, int]:
    """The number of a shape, and the parts of K."""
    sizes = patches.groups, outputs, patches.columns, patches.channels, ceil_div(patches.rows, 64)
    return _quickest(sizes, gpu.multiprocessors, gpu.tuning(ImplicitGemmTuning))


@search
def _quickest(
    sizes: tuple[int, ...], multiprocessors: int, tuning: ImplicitGemmTuning
) -> tuple[int, int]:
    """The mainloop can split K by itself, but one block then adds up a whole tile."""
    batches, rows, columns, channels, steps = sizes
    memory, options = batches * steps * (rows + channels) * LINE_BYTES / tuning.dram_bytes, []
    for number, (height, width, *_) in enumerate(_GRADIENT_SHAPES):
        tiles = batches * ceil_div(rows, height) * ceil_div(columns, width)
        # Each 64 rows read themselves and all the columns, and TMA writes both once.
        step = (height // 64 * (64 + width) + height + width) * tuning.line_cycles
        for splits in {1, max(min(multiprocessors // tiles, steps), 1)}:
            cycles = ceil_div(tiles * splits, multiprocessors) * ceil_div(steps, splits) * step
            partial_bytes = 4 * splits * batches * rows * columns
            adding = tuning.reduction_cycles + partial_bytes / tuning.partial_bytes
            options.append((max(cycles, memory) + adding * (splits > 1), cycles, number, splits))
    return min(options)[2:]
