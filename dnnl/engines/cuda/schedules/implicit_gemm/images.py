"""Brings images into the channels-last form that tensor cores take. Plans padded_rows.cuh."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.layout import Dims, Layout
from dnnl.core.memory_desc import describe
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Pointer, Struct
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, THREADS
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.gemm.gemm import is_strided, ordered_space, stride_of
from dnnl.engines.cuda.schedules.implicit_gemm.taps import DimTaps
from dnnl.engines.cuda.schedules.implicit_gemm.views import (
    Reindexing,
    in_place,
    packed,
    packing,
)
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.engines.cuda.schedules.space import SCALAR
from dnnl.ir.operands import Operand
from dnnl.ir.values import Load, Value, leaves, load, operands_of


class Images(NamedTuple):
    """Each group of each pixel starts on 16 bytes."""

    operand: Operand  # (N, C, spatial...)
    groups: int
    channels: int  # of a group
    group_pitch: int  # channels from a group to the next
    packing: Sequence[Kernel] = ()
    # If this is not 0, a pixel is a whole row of taps, each of which takes so many channels.
    folded_pitch: int = 0


def pixel_dims(dims: Dims) -> list[int]:
    """From the innermost."""
    return [*reversed(range(2, len(dims))), 0]


def channels_last(
    conv: ConvFusion, value: Value, dims: Dims, data_type: DataType, is_matrix: bool = False
) -> Images:
    """With `is_matrix`, one stride walks all the pixels."""
    (images, total, *spatial), groups, pixels = dims, conv.node.groups, pixel_dims(dims)
    axes = [[1], pixels] if is_matrix else [[1], *([dim] for dim in pixels)]
    channels, name = total // groups, f"packed {operands_of(leaves([value]))[0].name}"
    pitch = round_up(channels, ACCESS_BYTES // ITEM_SIZES[data_type]) if groups > 1 else channels
    if pitch == channels:
        if operand := in_place(value, dims, data_type, axes, conv.misalignment):
            return Images(operand, groups, channels, pitch)
        operand = packed(name, dims, data_type, axes)
        kernels = packing(operand, value, conv.gpu, conv.misalignment)
        return Images(operand, groups, channels, pitch, kernels)

    def split(step: int) -> Reindexing:
        rest = [(0, {dim + 1: 1}) for dim in range(2, len(dims))]
        indices = (0, {0: 1}), (0, {1: step, 2: 1}), *rest
        return Reindexing((images, groups, channels, *spatial), indices)

    operand = packed(name, (images, groups * pitch, *spatial), data_type, axes)
    used, grouped = split(pitch).of_operand(operand), split(channels).of_value(value)
    kernels = packing(used, grouped, conv.gpu, conv.misalignment)
    return Images(operand, groups, channels, pitch, kernels)


def is_foldable(conv: ConvFusion, row: DimTaps, data_type: DataType) -> bool:
    """Whether the data has so few channels that a whole row of taps is better taken as one."""
    node = conv.node
    has_few = node.in_channels * ITEM_SIZES[data_type] <= ACCESS_BYTES
    return has_few and node.groups == 1 and not node.is_transposed and row.step == 1 < row.length


def folded(conv: ConvFusion, row: DimTaps, data_type: DataType) -> Images:
    """In channels-last rows, the taps of a window lie together, and so pass for its channels.

    These wide pixels overlap, and are only a view. Each must start on 16 bytes and find its
    padding in memory, for which the data may need a copy.
    """
    value, dims = conv.node.args[0], conv.node.data_dims
    per_access = ACCESS_BYTES // ITEM_SIZES[data_type]
    pitch = round_up(dims[1], per_access // gcd(row.stride, per_access))
    wide = dims[0], row.length * pitch, *dims[2:-1], row.results
    axes = [[1], *([dim] for dim in pixel_dims(dims))]

    def overlapping(rows: Operand, first: int) -> Operand:
        strides = [stride_of(rows, dim) for dim in range(len(dims))]
        strides[1], strides[-1] = 1, row.stride * pitch
        layout = Layout(wide, tuple(strides), (), rows.desc.offset + first * pitch)
        return Operand(rows.name, describe(layout, rows.desc.data_type), view_of=rows.buffer)

    is_inside = 0 <= row.first <= row.source - row.span
    if is_inside and pitch == dims[1] and isinstance(value, Load) and is_strided(value.operand):
        own, last = value.operand, len(dims) - 1
        if own.dims == dims and stride_of(own, last) == pitch and stride_of(own, 1) in (0, 1):
            view = load(overlapping(own, row.first))
            if operand := in_place(view, wide, data_type, axes, conv.misalignment):
                return Images(operand, 1, wide[1], wide[1], (), pitch)
    padded = dims[0], pitch, *dims[2:-1], row.span
    rows = packed("padded data", padded, data_type, [[1, len(dims) - 1], *axes[2:]])
    copy = _padded_rows(conv, rows, row.first)
    return Images(overlapping(rows, 0), 1, wide[1], wide[1], [copy], pitch)


def _padded_rows(conv: ConvFusion, rows: Operand, first: int) -> Kernel:
    value, dims, data_type = conv.node.args[0], conv.node.data_dims, rows.desc.data_type
    inputs, per_access = leaves([value]), ACCESS_BYTES // ITEM_SIZES[data_type]
    space = ordered_space(operands_of(inputs), dims, [1, *pixel_dims(dims)], conv.misalignment)
    per_row = ceil_div(rows.dims[1] * rows.dims[-1], per_access)
    vecs = dims[0] * prod(dims[2:-1]) * per_row
    parameter = Struct(
        "PaddedRows",
        (data_type, int(rows.dims[1])),
        Pointer(rows.buffer),
        FastDivmod(per_row),
        *map(Index, (vecs, first, dims[-1], dims[1])),
        space.inputs(inputs, SCALAR),
        functor(inputs, [value]),
    )
    return Kernel(
        "schedules/implicit_gemm/padded_rows.cuh",
        parameter,
        ceil_div(vecs, THREADS),
        max(space.max_offset, vecs * per_access),
        f"{dims[1]} channels as {rows.dims[1]}",
        temporaries=[rows.buffer],
    )
