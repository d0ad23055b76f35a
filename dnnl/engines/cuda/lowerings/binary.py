"""Binary."""

from dnnl.core.data_type import DataType, exact_arithmetic
from dnnl.core.enums import Algorithm, Arg, forward_function
from dnnl.engines.cuda.lowerings.attributes import scaled, with_post_ops
from dnnl.engines.cuda.lowerings.integers import exact_at_unit_scales, exact_sum
from dnnl.engines.cuda.lowerings.lowering import POINTWISE, Arguments, implementations, scheduled
from dnnl.ir.values import Value, call, where
from dnnl.primitives.binary import BinaryOp


def _lower(problem: BinaryOp, args: Arguments) -> dict[int, Value]:
    def combined(a: Value, b: Value) -> Value:
        if problem.algorithm is Algorithm.binary_select:
            return where(args.load(Arg.SRC_2), a, b)
        return call(forward_function(problem.algorithm), a, b)

    def unscaled(arithmetic: DataType) -> Value:
        return combined(args.load(Arg.SRC_0, arithmetic), args.load(Arg.SRC_1, arithmetic))

    def exact() -> Value:
        arithmetic = exact_arithmetic([problem.src0.data_type, problem.src1.data_type])
        adds = problem.algorithm in (Algorithm.binary_add, Algorithm.binary_sub)
        return exact_sum(args, unscaled, arithmetic) if adds else unscaled(arithmetic)

    if problem.is_exact:
        return {Arg.DST: exact()}
    a, b = (scaled(args[arg], args, arg) for arg in (Arg.SRC_0, Arg.SRC_1))
    result = with_post_ops(combined(a, b), args)
    if problem.is_exact_at_unit_scales:
        result = exact_at_unit_scales(args, exact(), result)
    return {Arg.DST: result}


implementations[BinaryOp] = scheduled(_lower, POINTWISE)
