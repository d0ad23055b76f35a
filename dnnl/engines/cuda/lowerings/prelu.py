"""PReLU, forward and backward."""

from dnnl.core.enums import Arg
from dnnl.engines.cuda.lowerings.lowering import (
    POINTWISE,
    REDUCE,
    Arguments,
    implementations,
    scheduled,
)
from dnnl.ir.reducers import sum_of
from dnnl.ir.values import Value, call
from dnnl.primitives.prelu import PreluBackwardOp, PreluForwardOp


def _forward(problem: PreluForwardOp, args: Arguments) -> dict[int, Value]:
    return {Arg.DST: call("prelu", args[Arg.SRC], args[Arg.WEIGHTS])}


def _backward(problem: PreluBackwardOp, args: Arguments) -> dict[int, Value]:
    x, dy = args[Arg.SRC], args[Arg.DIFF_DST]
    shared = (dim for dim, n in enumerate(problem.src.dims) if n != problem.weights.dims[dim])
    return {
        Arg.DIFF_WEIGHTS: sum_of(call("prelu_diff_weights", dy, x), shared),
        Arg.DIFF_SRC: call("prelu_diff_src", dy, x, args[Arg.WEIGHTS]),
    }


implementations[PreluForwardOp] = scheduled(_forward, POINTWISE)
implementations[PreluBackwardOp] = scheduled(_backward, REDUCE)
