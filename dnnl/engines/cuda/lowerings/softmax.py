"""Softmax, forward and backward."""

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.enums import Arg
from dnnl.engines.cuda.lowerings.attributes import finished
from dnnl.engines.cuda.lowerings.lowering import ROWWISE, Arguments, implementations, scheduled
from dnnl.ir.reducers import MAXIMUM, reduce, sum_of
from dnnl.ir.values import Value, call
from dnnl.primitives.softmax import SoftmaxBackwardOp, SoftmaxForwardOp


def _exp(x: Value, result_type: DataType) -> Value:
    """A narrow result cannot show the last bits of an f32, and leaves less time to find them."""
    return call("quick_exp" if ITEM_SIZES[result_type] < 4 else "exp", x)


def _forward(problem: SoftmaxForwardOp, args: Arguments) -> dict[int, Value]:
    x, axes = args[Arg.SRC], [problem.axis]
    below_top = x - reduce(MAXIMUM, [x], axes)[0]
    weight = _exp(below_top, problem.dst.data_type)
    total = sum_of(weight, axes)
    y = below_top - call("log", total) if problem.is_log else weight * (1 / total)
    return {Arg.DST: finished(y, args)}


def _backward(problem: SoftmaxBackwardOp, args: Arguments) -> dict[int, Value]:
    y, dy, axes = args[Arg.DST], args[Arg.DIFF_DST], [problem.axis]
    if problem.is_log:
        return {Arg.DIFF_SRC: dy - _exp(y, problem.diff_src.data_type) * sum_of(dy, axes)}
    return {Arg.DIFF_SRC: (dy - sum_of(dy * y, axes)) * y}


implementations[SoftmaxForwardOp] = scheduled(_forward, ROWWISE)
implementations[SoftmaxBackwardOp] = scheduled(_backward, ROWWISE)
