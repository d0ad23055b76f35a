"""What the lowerings share: a problem's arguments as operands, and the schedules by name."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import attrs

from dnnl.core.attr import host_scalars
from dnnl.core.attr_arguments import quantized_argument
from dnnl.core.data_type import PACKED, DataType
from dnnl.core.enums import arg_name
from dnnl.core.errors import require
from dnnl.core.forking import import_lazily
from dnnl.core.op import Op
from dnnl.core.quantization import has_dynamic_scales
from dnnl.core.registry import Registry
from dnnl.engines.cuda.driver.device import cuda_device
from dnnl.engines.cuda.plan import FusionPlan, Planner, Step
from dnnl.engines.cuda.schedules.kernel import Kernel, Schedule
from dnnl.ir.convolution import Convolution
from dnnl.ir.dot import Dot
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import IndexMap, Operand, broadcast_dims
from dnnl.ir.values import Load, Value, host_scalar, load, walk
from dnnl.ir.windows import Windowed
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Implementation


@cache
def _imported(module: str, name: str) -> Schedule:
    schedule: Schedule = getattr(import_lazily(f"dnnl.engines.cuda.{module}"), name)
    return schedule


def _lazily(module: str, name: str, *args: Any, **options: Any) -> list[Kernel]:
    return _imported(module, name)(*args, **options)


def lazy_schedules(**modules: str) -> dict[str, Schedule]:
    """Each is imported from its module when it is first tried, as most problems try only one."""
    return {
        f"cuda:{name}": partial(_lazily, f"schedules.{module}", name)
        for name, module in modules.items()
    }


def lazy_vendor(planner: str) -> Callable[..., list[Kernel]]:
    return partial(_lazily, f"vendor.{planner}", planner)


def pinned(schedule: Callable[..., list[Kernel]]) -> Schedule:
    """It then takes what it would otherwise leave to a faster one."""
    return partial(schedule, is_pinned=True)


def starting_early(schedule: Planner, *given: Any) -> list[Step]:
    """For kernels that follow each other closely, so that each hides its launch behind the last."""
    kernels = (each for each in schedule(*given) if isinstance(each, Kernel))
    return [attrs.evolve(it, bounds=it.bounds._replace(starts_early=True)) for it in kernels]


# The last of each takes any layouts.
POINTWISE = lazy_schedules(
    vector_map="pointwise.vector_map",
    tiled_map="transpose.tiled_map",
    plain_map="pointwise.vector_map",
)
SHORT_REDUCE = lazy_schedules(reduce_packs="reduce.short", reduce_tiles="reduce.short")
REDUCE = lazy_schedules(
    reduce_ordered="reduce.mainloop",
    reduce_atomic="reduce.mainloop",
    plain_reduce="reduce.mainloop",
)
ROWWISE = lazy_schedules(rows_on_chip="rowwise.rows", rows_in_passes="rowwise.passes")

implementations: Registry[Sequence[Implementation]] = Registry(__package__)


class Arguments:
    """A problem's arguments, by oneDNN's numbers."""

    def __init__(self, problem: Op) -> None:
        self.problem = problem
        self.operands: dict[int, Operand] = {}
        self.side_outputs: dict[int, Value] = {}  # what a graph's epilogue stores besides dst

    def __contains__(self, arg: int) -> bool:
        return arg in self.problem.tensors

    def __getitem__(self, arg: int) -> Value:
        """Its elements, in the problem's float arithmetic."""
        return self.load(arg).to(self.problem.float_arithmetic)

    def load(self, arg: int, data_type: DataType | None = None) -> Value:
        """Its elements, by default in their own type."""
        read = host_scalar if arg in host_scalars(self.problem.attr) else load
        stored = read(self.operand(arg))
        return stored.to(data_type or stored.type)

    def operand(self, arg: int) -> Operand:
        if arg not in self.operands:
            tensors, groups = self.problem.tensors, self.problem.tensor_groups.get(arg, ())
            covered = tensors[quantized_argument(arg)].dims if groups else ()
            self.operands[arg] = Operand(arg_name(arg), tensors[arg], None, groups, covered)
        return self.operands[arg]

    def index(self, arg: int, index_map: IndexMap) -> None:
        """Makes its loads and stores go through the map."""
        require(arg not in self.problem.tensor_groups, f"{arg_name(arg)} has groups")
        self.operands[arg] = Operand.mapped(arg_name(arg), self.problem.tensors[arg], index_map)


# Takes a problem and its arguments, and gives the value of each output. It may decline.
Lowering = Callable[[Any, Arguments], Mapping[int, Value]]


def scheduled(lowering: Lowering, schedules: Mapping[str, Planner]) -> list[Implementation]:
    """An implementation for each schedule."""
    return in_order(partial(_plan, lowering), schedules)


def in_order(
    plan: Callable[..., FusionPlan], schedules: Mapping[str, Planner]
) -> list[Implementation]:
    """`plan` takes a schedule with those that may stand in for it, a problem and an engine."""
    items = list(schedules.items())
    return [
        Implementation(name, partial(plan, dict(items[number:])))
        for number, name in enumerate(schedules)
    ]


def then_cudnn(
    listed: Callable[[Mapping[str, Planner]], list[Implementation]],
    schedules: Mapping[str, Planner],
    planner: str,
) -> list[Implementation]:
    """Only `impl=` gets as far as cuDNN. The schedules stand in for it where a call needs."""
    cudnn = {"cuda:cudnn": lazy_vendor(planner)}
    return [*listed(schedules), *listed({**cudnn, **schedules})[:1]]


def _plan(
    lowering: Lowering, schedules: Mapping[str, Planner], problem: Op, engine: Engine
) -> FusionPlan:
    args = Arguments(problem)
    results = {**lowering(problem, args), **args.side_outputs}
    outputs = {args.operand(arg): value for arg, value in results.items()}
    values = walk(outputs.values())
    if any(isinstance(each, Windowed | Dot | Convolution) for each in values):
        values = []  # as their terms have dims of their own
    loaded = (each.operand for each in values if isinstance(each, Load))
    fusion = Fusion(broadcast_dims([*outputs, *loaded]), outputs, problem.attr.deterministic)
    if fusion.lead.desc.data_type in PACKED or has_dynamic_scales(problem.attr.scales):
        staged = import_lazily("dnnl.engines.cuda.schedules.staged_outputs").with_staged_outputs
        schedules = {name: partial(staged, each) for name, each in schedules.items()}
    by_operand = {operand: arg for arg, operand in args.operands.items()}
    return FusionPlan(fusion, by_operand, schedules, cuda_device(engine))
