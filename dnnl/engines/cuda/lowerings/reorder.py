"""Reorder."""

from collections.abc import Callable

from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg
from dnnl.engines.cuda.lowerings.attributes import finished
from dnnl.engines.cuda.lowerings.integers import exact_at_unit_scales, exact_sum
from dnnl.engines.cuda.lowerings.lowering import POINTWISE, Arguments, implementations, scheduled
from dnnl.engines.generic.cross_engine_reorder import CrossEngineReorder, require_one_engine
from dnnl.ir.values import Value
from dnnl.primitives.reorder import ReorderOp
from dnnl.runtime.implementation import Implementation


def _lower(problem: ReorderOp, args: Arguments) -> dict[int, Value]:
    require_one_engine(problem)
    if problem.only_converts:
        return {Arg.DST: args.load(Arg.SRC)}

    def shifted(arithmetic: DataType, middle: Callable[[Value], Value] = lambda x: x) -> Value:
        x = args.load(Arg.SRC, arithmetic)
        if (zero_points := Arg.ATTR_ZERO_POINTS | Arg.SRC) in args:
            x = x - args.load(zero_points, arithmetic)
        x = middle(x)
        if (zero_points := Arg.ATTR_ZERO_POINTS | Arg.DST) in args:
            x = x + args.load(zero_points, arithmetic)
        return x

    if problem.is_exact:
        return {Arg.DST: exact_sum(args, shifted, DataType.s64)}
    result = shifted(problem.float_arithmetic, lambda x: finished(x, args))
    if problem.is_exact_at_unit_scales:
        result = exact_at_unit_scales(args, exact_sum(args, shifted, DataType.s64), result)
    return {Arg.DST: result}


implementations[ReorderOp] = [
    *scheduled(_lower, POINTWISE),
    Implementation("cuda:cross_engine", CrossEngineReorder),
]
