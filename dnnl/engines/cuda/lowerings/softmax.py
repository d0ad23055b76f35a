"""Softmax, forward and backward."""

import math
from functools import partial

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.enums import Arg
from dnnl.core.memory_desc import layout_of
from dnnl.engines.cuda.lowerings.attributes import results, scaled
from dnnl.engines.cuda.lowerings.lowering import ROWWISE, Arguments, implementations, scheduled
from dnnl.ir.reducers import MAXIMUM, Reducer, Values, reduce, sum_of
from dnnl.ir.values import Value, call, scalar, where
from dnnl.primitives.softmax import SoftmaxBackwardOp, SoftmaxForwardOp


def _exp(x: Value, result_type: DataType) -> Value:
    """A narrow result cannot show the last bits of an f32, and leaves less time to find them."""
    return call("quick_exp" if ITEM_SIZES[result_type] < 4 else "exp", x)


def _online(result_type: DataType) -> Reducer:
    """A maximum, and the sum of the exponentials below it."""

    def combine(a: Values, b: Values) -> Values:
        top, is_first = call("max", a[0], b[0]), call("ge", a[0], b[0])
        # Two maxima that are both infinite have no difference to take.
        gap = where(call("eq", a[0], b[0]), scalar(0, top.type), call("min", a[0], b[0]) - top)
        higher, lower = where(is_first, a[1], b[1]), where(is_first, b[1], a[1])
        return top, higher + lower * _exp(gap, result_type)

    return Reducer(combine, (-math.inf, 0))


def _forward(
    problem: SoftmaxForwardOp, args: Arguments, is_online: bool = False
) -> dict[int, Value]:
    """Online, one pass finds both statistics, which pays where each pass reads memory."""
    x, axes, result_type = args[Arg.SRC], [problem.axis], problem.dst.data_type
    if is_online:
        top, total = reduce(_online(result_type), [x, scalar(1, x.type)], axes)
        total = total + (top - top)  # NaN if the maximum is infinite, as in the other form
    else:
        (top,) = reduce(MAXIMUM, [x], axes)
        total = sum_of(_exp(x - top, result_type), axes)
    if problem.is_log:
        y = x - top - call("log", total)
    else:
        # A division compiles slowly, but without it rows that lie side by side would spill.
        is_inner = layout_of(problem.src).strides[problem.axis] == 1
        y = _exp(x - top, result_type) * (call("reciprocal", total) if is_inner else 1 / total)
    return results(scaled(y, args, Arg.SRC), args)


def _backward(problem: SoftmaxBackwardOp, args: Arguments) -> dict[int, Value]:
    y, dy, axes = args[Arg.DST], args[Arg.DIFF_DST], [problem.axis]
    if problem.is_log:
        return {Arg.DIFF_SRC: dy - _exp(y, problem.diff_src.data_type) * sum_of(dy, axes)}
    return {Arg.DIFF_SRC: (dy - sum_of(dy * y, axes)) * y}


implementations[SoftmaxForwardOp] = [
    scheduled(_forward, ROWWISE)[0],
    scheduled(partial(_forward, is_online=True), ROWWISE)[1],
]
implementations[SoftmaxBackwardOp] = scheduled(_backward, ROWWISE)
