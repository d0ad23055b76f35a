"""Reorder."""

from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg
from dnnl.engines.cuda.lowerings.attributes import finished
from dnnl.engines.cuda.lowerings.lowering import POINTWISE, Arguments, implementations, scheduled
from dnnl.engines.generic.cross_engine_reorder import CrossEngineReorder, require_one_engine
from dnnl.ir.values import Value
from dnnl.primitives.reorder import ReorderOp
from dnnl.runtime.implementation import Implementation


def _lower(problem: ReorderOp, args: Arguments) -> dict[int, Value]:
    require_one_engine(problem)
    if problem.only_converts:
        return {Arg.DST: args.load(Arg.SRC)}
    x = args.load(Arg.SRC, DataType.s64 if problem.is_exact else problem.float_arithmetic)
    if (zero_points := Arg.ATTR_ZERO_POINTS | Arg.SRC) in args:
        x = x - args.load(zero_points, x.type)
    x = finished(x, args)
    if (zero_points := Arg.ATTR_ZERO_POINTS | Arg.DST) in args:
        x = x + args.load(zero_points, x.type)
    return {Arg.DST: x}


implementations[ReorderOp] = [
    *scheduled(_lower, POINTWISE),
    Implementation("cuda:cross_engine", CrossEngineReorder),
]
