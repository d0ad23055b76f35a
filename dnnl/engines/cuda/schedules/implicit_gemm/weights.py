"""Finds the weights of some phases as a matrix for each tap, where they lie or else packed."""

from collections.abc import Sequence
from math import prod

import attrs

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.layout import Dims
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix
from dnnl.engines.cuda.schedules.implicit_gemm.factors import TapMatrices
from dnnl.engines.cuda.schedules.implicit_gemm.images import Images
from dnnl.engines.cuda.schedules.implicit_gemm.mainloop import Mainloop
from dnnl.engines.cuda.schedules.implicit_gemm.taps import Phases
from dnnl.engines.cuda.schedules.implicit_gemm.views import (
    Axes,
    Reindexing,
    byte_stride,
    in_place,
    packed,
    packing,
    replaced,
)
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.operands import Operand
from dnnl.ir.values import Value, load


def weights_of(
    conv: ConvFusion, mainloop: Mainloop, images: Images, phases: Sequence[Phases]
) -> TapMatrices:
    node, rank = conv.node, len(phases)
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
    operand, axes, kernels = _found(conv, mainloop, value, dims, [depth, lines, *batches])
    batch_axes = [(dims[dim], byte_stride(operand, [dim]) or 0) for (dim,) in batches]
    matrix = matrix_of(operand, axes, axes[0] is depth, batch_axes, kernels)
    taps = prod(extent for extent, _ in batch_axes[:-1])
    return TapMatrices(matrix, taps, images.channels, mainloop.tap_pitch(images.channels))


def packed_once(conv: ConvFusion, mainloop: Mainloop) -> tuple[list[Kernel], ConvFusion]:
    """With weights in which each phase will find its own."""
    node, dims = conv.node, conv.node.weights_dims
    axes = [[2], [1], *([dim] for dim in reversed(range(3, len(dims)))), [0]]
    operand, _, kernels = _found(conv, mainloop, node.args[1], dims, axes)
    changed = attrs.evolve(node, args=(node.args[0], load(operand)))
    return kernels, attrs.evolve(conv, fusion=replaced(conv.fusion, node, changed), node=changed)


def _found(
    conv: ConvFusion, mainloop: Mainloop, value: Value, dims: Dims, axes: Axes
) -> tuple[Operand, Axes, list[Kernel]]:
    """The first axis is K. It changes places with the second if that saves packing."""
    data_type, swapped = mainloop.types[1], [axes[1], axes[0], *axes[2:]]
    for each in (axes, swapped) if ITEM_SIZES[data_type] in mainloop.transposable else (axes,):
        if operand := in_place(value, dims, data_type, each, conv.misalignment):
            return operand, each, []
    operand = packed("packed weights", dims, data_type, axes)
    return operand, axes, packing(operand, value, conv.gpu, conv.misalignment)


def matrix_of(
    operand: Operand,
    axes: Axes,
    is_k_major: bool,
    batch_axes: Sequence[tuple[int, int]],
    kernels: Sequence[Kernel],
) -> Matrix:
    """Of an operand that has runs along the first axis, at a pitch along the second."""
    run, runs = (prod(operand.dims[dim] for dim in axis) for axis in axes[:2])
    least = round_up(run * ITEM_SIZES[operand.desc.data_type], ACCESS_BYTES)
    pitch = byte_stride(operand, axes[1]) or least
    extent, start = runs if is_k_major else run, operand.first_byte
    return Matrix(operand.buffer, is_k_major, extent, start, pitch, batch_axes, kernels)
