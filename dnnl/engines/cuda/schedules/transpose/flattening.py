"""Takes the output's inner axes as one, so that a tile can cut them on its sectors.

A tile that takes short odd rows whole has ragged stores, and little room for an input's rows.
"""

from collections.abc import Mapping, Sequence
from math import prod

from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.driver.properties import SECTOR_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.axes import Axis, AxisSpace, contiguous
from dnnl.engines.cuda.schedules.pointwise.vector_map import streamed
from dnnl.engines.cuda.schedules.transpose.tuning import TransposeTuning
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand


class FlattenedSpace(AxisSpace):
    """Its first axis stands for so many of another's.

    Some inputs have `offsets` along it. Their strides there only say that it is their outermost.
    """

    def __init__(self, space: AxisSpace, count: int, offsets: Mapping[Operand, Indexer]) -> None:
        strides = dict(space.axes[0].strides)
        strides.update({each: 2 * space.tensors[each].span.length for each in offsets})
        first = Axis(prod(axis.extent for axis in space.axes[:count]), strides)
        super().__init__(space.tensors, [first, *space.axes[count:]], space.origins, {})
        self.offsets = offsets


def flattened(fusion: Fusion, space: AxisSpace, gpu: DeviceProperties) -> FlattenedSpace | None:
    """If the output's rows are odd. It leaves the inputs as long runs as it can."""
    axes, size = space.axes, space.tensors[fusion.lead].item_size
    tuning = gpu.tuning(TransposeTuning)
    if len(axes) < 3 or space.extents:
        return None
    row_bytes = axes[0].extent * size
    if row_bytes > tuning.max_flattened_row_bytes or row_bytes % SECTOR_BYTES == 0:
        return None
    turned = [it for it in streamed(space, fusion.inputs, gpu) if space.order_of(it)[:1] != [0]]
    for least in tuning.flattened_runs:
        runs = {each: _inner_axes(space, each, least) for each in turned}
        count = min((axis for run in runs.values() for axis in run), default=0)
        count = len(_contiguous(space, fusion.lead, range(count)))
        if (
            count > 1
            and prod(it.extent for it in axes[:count]) * size >= tuning.min_flattened_bytes
        ):
            return _flattened(space, count, runs)
    return None


def _flattened(
    space: AxisSpace, count: int, runs: Mapping[Operand, list[int]]
) -> FlattenedSpace | None:
    along = {
        each: Indexer.over((axis.extent, axis.strides[each]) for axis in space.axes[:count])
        for each in space.tensors
    }
    offsets = {each: indexer for each, indexer in along.items() if indexer.terms}
    is_loadable = all(runs.get(it) and _ascends(space, it) for it in offsets)
    return FlattenedSpace(space, count, offsets) if is_loadable else None


def _inner_axes(space: AxisSpace, operand: Operand, least: int) -> list[int]:
    """Those of a contiguous run of so many bytes, if it has one."""
    axes, run = _contiguous(space, operand, space.order_of(operand)), 1
    for count, number in enumerate(axes, 1):
        run *= space.axes[number].extent
        if run * space.tensors[operand].item_size >= least:
            return axes[:count]
    return []


def _contiguous(space: AxisSpace, operand: Operand, order: Sequence[int]) -> list[int]:
    strides = [axis.strides[operand] for axis in space.axes]
    return contiguous(order, strides, [axis.extent for axis in space.axes])


def _ascends(space: AxisSpace, operand: Operand) -> bool:
    return all(axis.strides[operand] >= 0 for axis in space.axes)
