"""Layer normalization, forward and backward."""

import math

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.enums import Arg
from dnnl.engines.cuda.lowerings.attributes import finished
from dnnl.engines.cuda.lowerings.lowering import ROWWISE, Arguments, implementations, scheduled
from dnnl.ir.reducers import sum_of
from dnnl.ir.values import Value, call, scalar, where
from dnnl.primitives.layer_normalization import NormBackwardOp, NormForwardOp, NormOp

# Times this, any f32 has a square that fits an f32, and one whose own square overflowed
# keeps its digits.
_SHRINK = 2.0**-80
_F32_RANGE = DataType.f32, DataType.bf16


def _mean(problem: NormOp, x: Value) -> Value:
    return sum_of(x, [problem.axis]) / problem.src.dims[-1]


def _given_centred(args: Arguments) -> Value:
    return args[Arg.SRC] - args[Arg.MEAN] if Arg.MEAN in args else args[Arg.SRC]


def _centred(problem: NormOp, x: Value) -> tuple[Value, Value]:
    """x less its mean, and that mean."""
    mean = _mean(problem, x)
    if ITEM_SIZES[problem.src.data_type] < ITEM_SIZES[x.type]:
        return x - mean, mean
    # The mean's own rounding is as large as the steps between the elements.
    residual = _mean(problem, x - mean)
    return x - mean - residual, call("refined", mean, residual)


def _variance(problem: NormOp, centred: Value) -> tuple[Value, Value]:
    """It is taken about the mean, so a large mean cannot cancel its digits. Also the factor."""
    variance = _mean(problem, centred * centred)
    factor = call("rsqrt", variance + problem.epsilon)
    if centred.type is not DataType.f32 or problem.src.data_type not in _F32_RANGE:
        return variance, factor
    shrunk = _mean(problem, call("square", centred * _SHRINK))
    overflowed = call("eq", variance, math.inf)
    variance = where(overflowed, shrunk * (1 / _SHRINK) * (1 / _SHRINK), variance)
    return variance, where(overflowed, call("quick_rsqrt", shrunk) * _SHRINK, factor)


def _forward(problem: NormForwardOp, args: Arguments) -> dict[int, Value]:
    values: dict[int, Value] = {}
    if problem.has_global_stats:
        y = _given_centred(args) * call("rsqrt", args[Arg.VARIANCE] + problem.epsilon)
    else:
        centred = args[Arg.SRC]
        if problem.is_centred:
            centred, values[Arg.MEAN] = _centred(problem, centred)
        values[Arg.VARIANCE], factor = _variance(problem, centred)
        y = centred * factor
    y = y * args[Arg.SCALE] if Arg.SCALE in args else y
    values[Arg.DST] = finished(y + args[Arg.SHIFT] if Arg.SHIFT in args else y, args)
    return {arg: values[arg] for arg in problem.outputs}


def _backward(problem: NormBackwardOp, args: Arguments) -> dict[int, Value]:
    dy, variance = args[Arg.DIFF_DST], args[Arg.VARIANCE]
    # Backward's long-lived blocks wait for this on every row, and exact rounding costs them 8%.
    factor = call("quick_rsqrt", variance + problem.epsilon)
    correction = None  # what z must be multiplied by, where the factor was only a guess
    if problem.variance_may_overflow:
        overflowed = call("eq", variance, math.inf)
        is_large = factor.type is DataType.f32 and problem.stat.data_type in _F32_RANGE
        guess = _SHRINK if is_large else 1
        factor = where(overflowed, scalar(guess, factor.type), factor)
        squares = _mean(problem, call("square", _given_centred(args) * factor))
        found = call("quick_rsqrt", squares + problem.epsilon * guess**2)
        correction = where(overflowed, found, scalar(1, factor.type))
    z = _given_centred(args) * factor

    def corrected(x: Value) -> Value:
        return x * correction if correction else x

    dx = gradient = dy * args[Arg.SCALE] if Arg.SCALE in args else dy
    if not problem.has_global_stats:  # which are constants, and pass on no gradient
        dx = dx - z * corrected(corrected(_mean(problem, gradient * z)))
        dx = dx - _mean(problem, gradient) if problem.is_centred else dx
    values: dict[int, Value] = {
        Arg.DIFF_SRC: dx * corrected(factor),
        Arg.DIFF_SCALE: sum_of(dy * corrected(z), range(problem.axis)),
        Arg.DIFF_SHIFT: sum_of(dy, range(problem.axis)),
    }
    return {arg: values[arg] for arg in problem.outputs}


implementations[NormForwardOp] = scheduled(_forward, ROWWISE)
implementations[NormBackwardOp] = scheduled(_backward, ROWWISE)
