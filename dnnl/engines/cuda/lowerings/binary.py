"""Binary."""

from dnnl.core.data_type import exact_arithmetic
from dnnl.core.enums import Algorithm, Arg, forward_function
from dnnl.engines.cuda.lowerings.attributes import scaled, with_post_ops
from dnnl.engines.cuda.lowerings.lowering import POINTWISE, Arguments, implementations, scheduled
from dnnl.ir.values import Value, call, where
from dnnl.primitives.binary import BinaryOp


def _lower(problem: BinaryOp, args: Arguments) -> dict[int, Value]:
    exact = exact_arithmetic([problem.src0.data_type, problem.src1.data_type])
    arithmetic = exact if problem.is_exact else problem.float_arithmetic
    a, b = (scaled(args.load(arg, arithmetic), args, arg) for arg in (Arg.SRC_0, Arg.SRC_1))
    if problem.algorithm is Algorithm.binary_select:
        result = where(args.load(Arg.SRC_2), a, b)
    else:
        result = call(forward_function(problem.algorithm), a, b)
    return {Arg.DST: with_post_ops(result, args)}


implementations[BinaryOp] = scheduled(_lower, POINTWISE)
