"""States a convolution as matrix products, for any mainloop to run."""

import itertools
from collections.abc import Callable, Container, Sequence
from math import prod
from typing import NamedTuple

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.core.layout import Dims
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, LINE_BYTES
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.gemm.gemm import Factor, Gemm, is_strided, stride_of
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix, float_format, integer_types
from dnnl.engines.cuda.schedules.implicit_gemm.factors import Patches, TapMatrices
from dnnl.engines.cuda.schedules.implicit_gemm.images import (
    Images,
    channels_last,
    folded,
    is_foldable,
    pixel_dims,
)
from dnnl.engines.cuda.schedules.implicit_gemm.taps import Phases, Taps, phases_of
from dnnl.engines.cuda.schedules.implicit_gemm.views import (
    View,
    buffer_of,
    byte_stride,
    first_byte,
    in_place,
    packed,
    packing,
)
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel, with_temporaries
from dnnl.engines.cuda.schedules.rowwise.passes import pass_kernels
from dnnl.ir.convolution import WeightsGradient
from dnnl.ir.dot import Dot
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.values import Value, leaves, load, operands_of, scalar, substituted

_MAX_LAUNCHES = 64

Loader = Patches | TapMatrices


class Mainloop(NamedTuple):
    types: tuple[DataType, DataType]  # of the data, and of the other factor
    step_bytes: Callable[[int], int]  # for channels of so many bytes, what they are padded to
    transposable: Container[int]  # the sizes of elements that need not lie along K
    kernels: Callable[[Gemm, Loader, Loader], list[Kernel]]
    few_rows: int = 0  # up to so many output channels are better rows than columns
    # From a weights' gradient's batches, rows, columns and K: how many parts of K to make batches
    # of. A reduction then adds them up.
    splits: Callable[[int, int, int, int], int] = lambda *_: 1

    def tap_pitch(self, channels: int) -> int:
        size = ITEM_SIZES[self.types[0]]
        return round_up(channels, self.step_bytes(channels * size) // size)


def _dot(conv: ConvFusion, depth: int) -> Dot:
    """It only stands for the sums, in an epilogue."""
    return Dot(conv.node.type, conv.node.args, depth, conv.node.may_round_to)


def tensor_core_types(conv: ConvFusion) -> tuple[DataType, DataType]:
    if conv.node.type is DataType.s32:
        return integer_types(*conv.node.args)
    return (float_format(_dot(conv, 0), *conv.node.args),) * 2


def implicit_gemm(conv: ConvFusion, mainloop: Mainloop) -> list[Kernel]:
    node, phases, data_type = conv.node, phases_of(conv.node), mainloop.types[0]
    require(0 not in (*node.data_dims, *node.result_dims), "there is nothing to multiply")
    require(prod(map(len, phases)) <= _MAX_LAUNCHES, "its strides split it into too many phases")
    if is_foldable(conv, phases[-1][0].taps, data_type):
        images = folded(conv, phases[-1][0].taps, data_type)
    else:
        images = channels_last(conv, node.args[0], node.data_dims, data_type)
    if isinstance(node, WeightsGradient):
        return [*images.packing, *_gradient(conv, mainloop, images, [it for (it,) in phases])]
    fusion, last = conv.fusion, []
    if not _is_plain(conv):
        sums = packed("sums", fusion.dims, node.type, [[1], pixel_dims(fusion.dims)])
        fusion, last = fusion.storing({sums: node}), _finishing(conv, sums)
    products = (_product(conv, fusion, mainloop, images, it) for it in itertools.product(*phases))
    return [*images.packing, *itertools.chain(*products), *last]


def _is_plain(conv: ConvFusion) -> bool:
    """Whether strides describe the epilogue's operands. Other layouts are left to a map."""
    outputs = conv.fusion.outputs
    return all(map(is_strided, [*outputs, *operands_of(leaves(outputs.values(), [conv.node]))]))


def _finishing(conv: ConvFusion, sums: Operand) -> list[Kernel]:
    stored: dict[Value, Value] = {conv.node: load(sums)}
    outputs = {each: substituted(value, stored) for each, value in conv.fusion.outputs.items()}
    kernels = pass_kernels(conv.fusion.storing(outputs), conv.gpu, conv.misalignment)
    return with_temporaries(kernels, buffer_of(sums))


def _patches(
    mainloop: Mainloop, images: Images, phases: Sequence[Phases], is_k_major: bool
) -> Patches:
    taps = [each.taps for each in reversed(phases)]
    if images.folded_pitch:
        taps[0] = Taps(taps[0].results, taps[0].results)
    return Patches(*images[:4], taps, mainloop.tap_pitch(images.channels), is_k_major)


def _gemm(
    conv: ConvFusion,
    fusion: Fusion,
    dot: Dot,
    rows: Sequence[int],
    columns: Sequence[int],
    batches: Sequence[int],
) -> Gemm:
    """For its sizes and its epilogue, from the fusion's dims that make up each size."""
    a, b = (Factor(dot, fusion.dims, each, 0, batches) for each in (rows, columns))
    return Gemm(fusion, dot, a, b, conv.gpu, conv.misalignment)


def _product(
    conv: ConvFusion, fusion: Fusion, mainloop: Mainloop, images: Images, phases: Sequence[Phases]
) -> list[Kernel]:
    """Its rows are pixels, and its columns are output channels for each of some phases."""
    node, rank = conv.node, len(phases)
    widths, results = (it.width for it in phases), (it.taps.results for it in phases)
    view = View(
        (node.images, node.groups, node.out_channels, *widths, *results),
        [
            (0, {0: 1}),
            (0, {1: node.out_channels, 2: 1}),
            *((it.result, {d: 1, d + rank: it.result_step}) for d, it in enumerate(phases, 3)),
        ],
    )
    if not all(each.taps.length for each in phases):
        untouched = view.of_fusion(fusion, {node: scalar(0, node.type)})
        return pass_kernels(untouched, conv.gpu, conv.misalignment)
    patches = _patches(mainloop, images, phases, is_k_major=True)
    weights, dot = _weights(conv, mainloop, images, phases), _dot(conv, patches.columns)
    fusion = view.of_fusion(fusion, {node: dot})
    rows = [*reversed(range(3 + rank, 3 + 2 * rank)), 0]
    columns = [2, *reversed(range(3, 3 + rank))]
    along = next((dim for dim in rows if view.dims[dim] > 1), 0)
    are_pixels_closer = 0 < abs(stride_of(fusion.lead, along)) < abs(stride_of(fusion.lead, 2))
    if are_pixels_closer or weights.matrix.extent <= mainloop.few_rows:
        return mainloop.kernels(_gemm(conv, fusion, dot, columns, rows, [1]), weights, patches)
    return mainloop.kernels(_gemm(conv, fusion, dot, rows, columns, [1]), patches, weights)


def _weights(
    conv: ConvFusion, mainloop: Mainloop, images: Images, phases: Sequence[Phases]
) -> TapMatrices:
    node, rank, data_type = conv.node, len(phases), mainloop.types[1]
    widths, lengths = (it.width for it in phases), (it.taps.length for it in phases)
    view = View(
        (
            node.groups,
            node.out_channels,
            images.folded_pitch or node.in_channels,
            *widths,
            *lengths,
        ),
        [
            *((0, {dim: 1}) for dim in range(3)),
            *((it.weight, {d: 1, d + rank: it.weight_step}) for d, it in enumerate(phases, 3)),
        ],
    )
    value, dims = view.of_value(node.args[1]), view.dims
    lines, depth = [1, *reversed(range(3, 3 + rank))], [2]
    batches = [[dim] for dim in reversed(range(3 + rank, 3 + 2 * rank))] + [[0]]
    if images.folded_pitch:
        depth += batches.pop(0)
    layouts = [[depth, lines, *batches]]
    if ITEM_SIZES[data_type] in mainloop.transposable:
        layouts.append([lines, depth, *batches])
    kernels: list[Kernel] = []
    for axes in layouts:
        if operand := in_place(value, dims, data_type, axes, conv.misalignment):
            break
    else:
        axes = layouts[0]
        operand = packed("packed weights", dims, data_type, axes)
        kernels = packing(operand, value, conv.gpu, conv.misalignment)
    batch_axes = [(dims[dim], byte_stride(operand, [dim]) or 0) for (dim,) in batches]
    matrix = _matrix(operand, axes, axes[0] is depth, batch_axes, kernels)
    taps = prod(extent for extent, _ in batch_axes[:-1])
    return TapMatrices(matrix, taps, images.channels, mainloop.tap_pitch(images.channels))


def _volume(dims: Dims, axis: Sequence[int]) -> int:
    return prod(dims[dim] for dim in axis)


def _matrix(
    operand: Operand,
    axes: Sequence[Sequence[int]],
    is_k_major: bool,
    batch_axes: Sequence[tuple[int, int]],
    kernels: Sequence[Kernel],
) -> Matrix:
    """Of an operand that has runs along the first axis, at a pitch along the second."""
    run, runs = (_volume(operand.dims, each) for each in axes[:2])
    pitch = byte_stride(operand, axes[1]) or round_up(
        run * ITEM_SIZES[operand.desc.data_type], ACCESS_BYTES
    )
    extent, start = runs if is_k_major else run, first_byte(operand)
    return Matrix(buffer_of(operand), is_k_major, extent, start, pitch, batch_axes, kernels)


def _gradient(
    conv: ConvFusion, mainloop: Mainloop, images: Images, phases: Sequence[Phases]
) -> list[Kernel]:
    """Its rows are output channels, its columns are the im2col matrix's, and its K is pixels."""
    node, size = conv.node, ITEM_SIZES[mainloop.types[1]]
    require(size in mainloop.transposable, f"it cannot sum {mainloop.types[1]} over pixels")
    patches = _patches(mainloop, images, phases, is_k_major=False)
    splits = mainloop.splits(node.groups, node.out_channels, patches.columns, patches.rows)
    depth = round_up(ceil_div(patches.rows, splits), LINE_BYTES // size)
    splits, dot = ceil_div(patches.rows, depth), _dot(conv, depth)

    other = channels_last(conv, node.args[1], node.result_dims, mainloop.types[1], is_matrix=True)
    axes, groups = [[1], pixel_dims(node.result_dims)], [(node.groups, other.group_pitch * size)]
    matrix = _matrix(other.operand, axes, False, groups, other.packing)
    gradient = TapMatrices(matrix._replace(extent=other.channels), 1, patches.rows, splits * depth)

    rank, has_padding = len(node.weights_dims), patches.tap_pitch != node.in_channels
    columns = [2, *reversed(range(3, rank))]
    if splits == 1 and not has_padding and not images.folded_pitch and _is_plain(conv):
        outputs = {it: substituted(value, {node: dot}) for it, value in conv.fusion.outputs.items()}
        gemm = _gemm(conv, conv.fusion.storing(outputs), dot, [1], columns, [0])
        return mainloop.kernels(gemm, gradient, patches)

    lengths = (each.length for each in reversed(patches.taps))
    dims = node.groups, node.out_channels, patches.tap_pitch, *lengths, splits
    sums = packed("partial sums", dims, node.type, [columns, [1, 0, rank]])
    gemm = _gemm(conv, Fusion(dims, {sums: dot}), dot, [1], columns, [0, rank])
    indices = [(0, {dim: 1}) for dim in range(len(dims))]
    if images.folded_pitch:
        indices[2], indices[-2] = (0, {2: 1, rank - 1: images.folded_pitch}), (0, {})
    parts = View((*node.weights_dims, splits), indices).of_operand(sums)
    totals = conv.summed(parts, conv.fusion, node)
    return [*with_temporaries(mainloop.kernels(gemm, gradient, patches), buffer_of(sums)), *totals]
