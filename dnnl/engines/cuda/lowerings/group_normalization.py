"""Group normalization, with the channels indexed as a group and a channel within it."""

from collections.abc import Mapping
from functools import partial

from dnnl.core.enums import Arg, arg_name
from dnnl.core.errors import require
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import MemoryDesc, describe, layout_of
from dnnl.core.tags import Block
from dnnl.engines.cuda.lowerings import normalization as norm
from dnnl.engines.cuda.lowerings.lowering import (
    ROWWISE,
    Arguments,
    Lowering,
    implementations,
    lazy_schedules,
    scheduled,
)
from dnnl.ir.operands import AffineIndex, IndexMap, Operand
from dnnl.ir.values import Value
from dnnl.primitives.group_normalization import GroupNormBackwardOp, GroupNormForwardOp, GroupNormOp
from dnnl.runtime.implementation import Implementation


def _split(name: str, desc: MemoryDesc, groups: int, size: int) -> Operand:
    """Dim 1 becomes `groups` of `size`: in the layout itself, unless a block cuts a group."""
    layout, block = layout_of(desc), layout_of(desc).block_sizes[1]
    (batch, _, *spatial), (outer, stride, *inner) = layout.dims, layout.strides
    dims = batch, groups, size, *spatial
    if size % block == 0:
        strides, pieces = (size // block * stride, stride), None
    elif block % size == 0 and desc.inner_idxs.count(1) == 1:
        strides, pieces = (stride, stride), [Block(1, block // size), Block(2, size)]
    else:
        units = [[int(dim == each) for each in range(len(dims))] for dim in range(len(dims))]
        units[1:3] = [[0, size, 1, *[0] * len(spatial)]]
        return Operand(name, desc, IndexMap(dims, [AffineIndex(tuple(it)) for it in units]))
    blocks = [
        each
        for dim, extent in layout.blocks
        for each in (pieces if pieces and dim == 1 else [Block(dim + (dim > 0), extent)])
        if each.size > 1
    ]
    split = Layout(dims, (outer, *strides, *inner), tuple(blocks), layout.offset)
    return Operand(name, describe(split, desc.data_type))


def _grouped(lowering: Lowering, problem: GroupNormOp, args: Arguments) -> Mapping[int, Value]:
    for arg, desc in problem.tensors.items():
        is_per_channel = arg not in (Arg.MEAN, Arg.VARIANCE) and desc.dims[1] == problem.channels
        parts = problem.dims[1:3] if is_per_channel else (desc.dims[1], 1)
        args.operands[arg] = _split(arg_name(arg), desc, *parts)
    return lowering(problem, args)


def _by_rows(lowering: Lowering, problem: GroupNormOp, args: Arguments) -> Mapping[int, Value]:
    require(not problem.has_global_stats, "given statistics leave no reason to hold a row")
    has_sums = Arg.DIFF_SCALE in args or Arg.DIFF_SHIFT in args
    require(not has_sums, "diff_scale and diff_shift would take their own pass")
    return _grouped(lowering, problem, args)


def _implementations(by_rows: Lowering, by_channels: Lowering) -> list[Implementation]:
    on_chip = ROWWISE | lazy_schedules(rows_on_chip="channels.rows")
    return [
        scheduled(partial(_by_rows, by_rows), on_chip)[0],
        *scheduled(partial(_grouped, by_channels), norm.channel_schedules(0, 1, 2)),
    ]


implementations[GroupNormForwardOp] = _implementations(
    norm.forward_by_rows, norm.forward_by_channels
)
implementations[GroupNormBackwardOp] = _implementations(
    norm.backward_by_rows, norm.backward_by_channels
)
