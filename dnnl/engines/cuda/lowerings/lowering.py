"""What the lowerings share: a problem's arguments as operands, and the schedules by name."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from dnnl.core.data_type import DataType
from dnnl.core.enums import arg_name
from dnnl.core.op import Op
from dnnl.core.registry import Registry
from dnnl.engines.cuda.driver.device import cuda_device
from dnnl.engines.cuda.plan import FusionPlan
from dnnl.engines.cuda.schedules.kernel import Schedule
from dnnl.engines.cuda.schedules.pointwise.vector_map import plain_map, vector_map
from dnnl.engines.cuda.schedules.reduce.mainloop import plain_reduce, reduce_atomic, reduce_ordered
from dnnl.engines.cuda.schedules.reduce.short import reduce_packs, reduce_tiles
from dnnl.engines.cuda.schedules.rowwise.passes import rows_in_passes
from dnnl.engines.cuda.schedules.rowwise.rows import rows_on_chip
from dnnl.engines.cuda.schedules.transpose.tiled_map import tiled_map
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import IndexMap, Operand
from dnnl.ir.values import Load, Value, load, walk
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Implementation

# The last of each takes any layouts.
POINTWISE = {
    "cuda:vector_map": vector_map,
    "cuda:tiled_map": tiled_map,
    "cuda:plain_map": plain_map,
}
SHORT_REDUCE = {"cuda:reduce_packs": reduce_packs, "cuda:reduce_tiles": reduce_tiles}
REDUCE = {
    "cuda:reduce_ordered": reduce_ordered,
    "cuda:reduce_atomic": reduce_atomic,
    "cuda:plain_reduce": plain_reduce,
}
ROWWISE = {"cuda:rows_on_chip": rows_on_chip, "cuda:rows_in_passes": rows_in_passes}

implementations: Registry[Sequence[Implementation]] = Registry(__package__)


class Arguments:
    """A problem's arguments, by oneDNN's numbers."""

    def __init__(self, problem: Op) -> None:
        self.problem = problem
        self.operands: dict[int, Operand] = {}

    def __contains__(self, arg: int) -> bool:
        return arg in self.problem.tensors

    def __getitem__(self, arg: int) -> Value:
        """Its elements, in the problem's float arithmetic."""
        return self.load(arg).to(self.problem.float_arithmetic)

    def load(self, arg: int, data_type: DataType | None = None) -> Value:
        """Its elements, by default in their own type."""
        stored = load(self.operand(arg))
        return stored.to(data_type or stored.type)

    def operand(self, arg: int) -> Operand:
        if arg not in self.operands:
            self.operands[arg] = Operand(arg_name(arg), self.problem.tensors[arg])
        return self.operands[arg]

    def index(self, arg: int, index_map: IndexMap) -> None:
        """Makes its loads and stores go through the map."""
        self.operands[arg] = Operand.mapped(arg_name(arg), self.problem.tensors[arg], index_map)


# Takes a problem and its arguments, and gives the value of each output. It may decline.
Lowering = Callable[[Any, Arguments], Mapping[int, Value]]


def scheduled(lowering: Lowering, schedules: Mapping[str, Schedule]) -> list[Implementation]:
    """An implementation for each schedule."""
    items = list(schedules.items())
    return [
        Implementation(name, partial(_plan, lowering, dict(items[number:])))
        for number, name in enumerate(schedules)
    ]


def _plan(
    lowering: Lowering, schedules: Mapping[str, Schedule], problem: Op, engine: Engine
) -> FusionPlan:
    args = Arguments(problem)
    outputs = {args.operand(arg): value for arg, value in lowering(problem, args).items()}
    loaded = (each.operand for each in walk(outputs.values()) if isinstance(each, Load))
    extents = zip(*(each.dims for each in (*outputs, *loaded)), strict=True)
    dims = tuple(next((n for n in each if n != 1), 1) for each in extents)
    fusion = Fusion(dims, outputs, problem.attr.deterministic)
    by_operand = {operand: arg for arg, operand in args.operands.items()}
    return FusionPlan(fusion, by_operand, schedules, cuda_device(engine))
