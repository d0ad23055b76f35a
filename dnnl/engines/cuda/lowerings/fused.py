"""A graph's partition of maps and reductions. The form of its program decides the schedule."""

from collections.abc import Mapping
from functools import partial

from dnnl.core.errors import require
from dnnl.engines.cuda.driver.device import cuda_device
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.engines.cuda.lowerings.instructions import LoweredProgram
from dnnl.engines.cuda.lowerings.lowering import (
    POINTWISE,
    REDUCE,
    ROWWISE,
    SHORT_REDUCE,
    Arguments,
    implementations,
    starting_early,
)
from dnnl.engines.cuda.lowerings.normalization import channel_schedules
from dnnl.engines.cuda.plan import FusionPlan, Planner
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment
from dnnl.engines.cuda.schedules.rowwise.space import RowSpace
from dnnl.engines.cuda.schedules.rowwise.stages import RowStages
from dnnl.engines.cuda.schedules.rowwise.tuning import RowwiseTuning
from dnnl.graph.fused import FusedOp
from dnnl.ir.fusion import Fusion
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Implementation

_REDUCE = {name: it for name, it in (SHORT_REDUCE | REDUCE).items() if name != "cuda:reduce_atomic"}
_ON_CHIP, _IN_PASSES, _TILES = "cuda:rows_on_chip", "cuda:rows_in_passes", "cuda:channel_tiles"


def _rows_unless_channels(
    fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment, axes: tuple[int, ...]
) -> list[Kernel]:
    """Long rows that are not contiguous are a normalization's channels."""
    space = RowSpace(RowStages(fusion, axes), misalignment)
    is_short = space.stages.length <= gpu.tuning(RowwiseTuning).max_strided_row
    require(space.has_contiguous_rows or is_short, "its rows are long, and not contiguous")
    return ROWWISE[_ON_CHIP](fusion, gpu, misalignment, axes)  # type: ignore[call-arg]


def _channel_dims(problem: FusedOp) -> list[int]:
    """Those that a reduction keeps, and those along which a coefficient varies."""
    small = [each.dims for each in problem.tensors.values() if each.dims != problem.dims]
    small = [each for each in small if len(each) == len(problem.dims)]
    dims = range(len(problem.dims))
    return [it for it in dims if it not in problem.row_axes or any(own[it] != 1 for own in small)]


def _schedules(problem: FusedOp, first: str, is_choosy: bool) -> Mapping[str, Planner]:
    """From the first on. The others stand in for it where an address is misaligned."""
    require(bool(problem.row_axes) != (first in POINTWISE), "it is for another kind of partition")
    for family in (POINTWISE, _REDUCE):
        if first in family:
            return dict(list(family.items())[list(family).index(first) :])
    rows = {name: partial(each, axes=problem.row_axes) for name, each in ROWWISE.items()}  # type: ignore[call-arg]
    if first == _TILES:
        return {
            first: channel_schedules(*_channel_dims(problem))[first],
            _IN_PASSES: rows[_IN_PASSES],
        }
    if is_choosy:
        rows[_ON_CHIP] = partial(_rows_unless_channels, axes=problem.row_axes)
    return {first: rows[first], _IN_PASSES: rows[_IN_PASSES]}


def _plan(first: str, problem: FusedOp, engine: Engine, is_choosy: bool = False) -> FusionPlan:
    schedules, args = _schedules(problem, first, is_choosy), Arguments(problem)
    lowered = LoweredProgram(problem.program, args, problem.dims, in_one_pass=first != _ON_CHIP)
    # The schedules follow the first output, so one with all the dims must lead.
    order = sorted(lowered.outputs, key=lambda arg: problem.tensors[arg].dims != problem.dims)
    fusion = Fusion(problem.dims, {args.operand(it): lowered.outputs[it] for it in order}, True)
    if first == _TILES:
        axes = {each.axes for each in fusion.reductions}
        require(fusion.lead.dims == fusion.dims and len(axes) == 1, "it is no normalization")
        reloadable = [args.operand(it) for it in order if lowered.is_reloadable(it)]
        schedules = {**schedules, first: partial(schedules[first], reloadable=reloadable)}  # type: ignore[call-arg]
    by_operand = {operand: arg for arg, operand in args.operands.items()}
    by_operand |= dict.fromkeys(lowered.indexed, order[0])  # any address will do
    schedules = {name: partial(starting_early, each) for name, each in schedules.items()}
    return FusionPlan(fusion, by_operand, schedules, cuda_device(engine))


implementations[FusedOp] = [
    *(Implementation(name, partial(_plan, name)) for name in (*POINTWISE, *_REDUCE)),
    Implementation(_ON_CHIP, partial(_plan, _ON_CHIP, is_choosy=True)),
    *(Implementation(name, partial(_plan, name)) for name in (_TILES, _ON_CHIP, _IN_PASSES)),
]
