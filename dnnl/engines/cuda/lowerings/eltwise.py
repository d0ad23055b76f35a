"""Eltwise, forward and backward."""

from dnnl.core.data_type import INTEGERS, ITEM_SIZES
from dnnl.core.enums import Algorithm, Arg, forward_function
from dnnl.core.post_ops import parameters_of
from dnnl.engines.cuda.lowerings.attributes import activated, results
from dnnl.engines.cuda.lowerings.lowering import POINTWISE, Arguments, implementations, scheduled
from dnnl.ir.values import Value, call
from dnnl.primitives.eltwise import EltwiseBackwardOp, EltwiseForwardOp

_MAX_QUICK_EXPONENT = 16


def _forward(problem: EltwiseForwardOp, args: Arguments) -> dict[int, Value]:
    x, function = args[Arg.SRC], problem.function
    # A narrow float cannot show the last bits of an f32, and leaves no time to find them.
    is_narrow = ITEM_SIZES[problem.dst.data_type] < 4 and problem.dst.data_type not in INTEGERS
    if function.algorithm is Algorithm.eltwise_pow and is_narrow and not problem.attr.post_ops:
        alpha, beta = parameters_of(function)
        if abs(beta) <= _MAX_QUICK_EXPONENT:
            return results(call("quick_pow", x, alpha, beta), args)
    return results(activated(x, function), args)


def _backward(problem: EltwiseBackwardOp, args: Arguments) -> dict[int, Value]:
    name = f"{forward_function(problem.algorithm)}_{'from_dst' if problem.reads_dst else 'diff'}"
    dy, data = args[Arg.DIFF_DST], args[problem.data_arg]
    return {Arg.DIFF_SRC: call(name, dy, data, *problem.parameters)}


implementations[EltwiseForwardOp] = scheduled(_forward, POINTWISE)
implementations[EltwiseBackwardOp] = scheduled(_backward, POINTWISE)
