"""Finds the weights of some phases as a matrix for each tap, where they lie or else packed."""

from collections.abc import Sequence
from math import prod

from dnnl.core.data_type import ITEM_SIZES
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix
from dnnl.engines.cuda.schedules.implicit_gemm.factors import TapMatrices
from dnnl.engines.cuda.schedules.implicit_gemm.images import (
    Images,
)
from dnnl.engines.cuda.schedules.implicit_gemm.mainloop import Mainloop
from dnnl.engines.cuda.schedules.implicit_gemm.taps import Phases
from dnnl.engines.cuda.schedules.implicit_gemm.views import (
    Reindexing,
    buffer_of,
    byte_stride,
    first_byte,
    in_place,
    packed,
    packing,
)
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.operands import Operand


def weights_of(
    conv: ConvFusion, mainloop: Mainloop, images: Images, phases: Sequence[Phases]
) -> TapMatrices:
    node, rank, data_type = conv.node, len(phases), mainloop.types[1]
    widths, lengths = (it.width for it in phases), (it.taps.length for it in phases)
    channels = node.out_channels, images.folded_pitch or node.in_channels
    view = Reindexing(
        (node.groups, *channels, *widths, *lengths),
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
    matrix = matrix_of(operand, axes, axes[0] is depth, batch_axes, kernels)
    taps = prod(extent for extent, _ in batch_axes[:-1])
    return TapMatrices(matrix, taps, images.channels, mainloop.tap_pitch(images.channels))


def matrix_of(
    operand: Operand,
    axes: Sequence[Sequence[int]],
    is_k_major: bool,
    batch_axes: Sequence[tuple[int, int]],
    kernels: Sequence[Kernel],
) -> Matrix:
    """Of an operand that has runs along the first axis, at a pitch along the second."""
    run, runs = (prod(operand.dims[dim] for dim in axis) for axis in axes[:2])
    least = round_up(run * ITEM_SIZES[operand.desc.data_type], ACCESS_BYTES)
    pitch = byte_stride(operand, axes[1]) or least
    extent, start = runs if is_k_major else run, first_byte(operand)
    return Matrix(buffer_of(operand), is_k_major, extent, start, pitch, batch_axes, kernels)
