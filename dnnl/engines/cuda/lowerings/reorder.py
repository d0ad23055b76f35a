"""Reorder."""

from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg
from dnnl.engines.cuda.lowerings.attributes import results, scaled
from dnnl.engines.cuda.lowerings.integers import exact_at_unit_scales, exact_sum
from dnnl.engines.cuda.lowerings.lowering import POINTWISE, Arguments, implementations, scheduled
from dnnl.engines.generic.cross_engine_reorder import CrossEngineReorder, require_one_engine
from dnnl.ir.values import Value
from dnnl.primitives.reorder import ReorderOp
from dnnl.runtime.implementation import Implementation


def _lower(problem: ReorderOp, args: Arguments) -> dict[int, Value]:
    require_one_engine(problem)
    if problem.only_converts:
        # Padding is stored as the zero of the result's type, and e8m0 has none.
        has_zero = problem.src.data_type is not DataType.e8m0
        return {Arg.DST: args.load(Arg.SRC, None if has_zero else problem.dst.data_type)}

    def shifted(arithmetic: DataType) -> Value:
        x, zero_points = args.load(Arg.SRC, arithmetic), Arg.ATTR_ZERO_POINTS | Arg.SRC
        return x - args.load(zero_points, arithmetic) if zero_points in args else x

    def unscaled(arithmetic: DataType) -> Value:
        x, zero_points = shifted(arithmetic), Arg.ATTR_ZERO_POINTS | Arg.DST
        return x + args.load(zero_points, arithmetic) if zero_points in args else x

    if problem.is_exact:
        return {Arg.DST: exact_sum(args, unscaled, DataType.s64)}
    outputs = results(scaled(shifted(problem.float_arithmetic), args, Arg.SRC), args)
    if problem.is_exact_at_unit_scales:
        exact = exact_sum(args, unscaled, DataType.s64)
        return {Arg.DST: exact_at_unit_scales(args, exact, outputs[Arg.DST])}
    return outputs


implementations[ReorderOp] = [
    *scheduled(_lower, POINTWISE),
    Implementation("cuda:cross_engine", CrossEngineReorder),
]
