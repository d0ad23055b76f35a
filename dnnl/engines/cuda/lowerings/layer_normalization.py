"""Layer normalization, forward and backward."""

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.enums import Arg
from dnnl.engines.cuda.lowerings.attributes import finished
from dnnl.engines.cuda.lowerings.lowering import ROWWISE, Arguments, implementations, scheduled
from dnnl.ir.reducers import sum_of
from dnnl.ir.values import Value, call
from dnnl.primitives.layer_normalization import NormBackwardOp, NormForwardOp, NormOp


def _mean(problem: NormOp, x: Value) -> Value:
    return sum_of(x, [problem.axis]) / problem.src.dims[-1]


def _given_statistics(args: Arguments) -> tuple[Value, dict[int, Value]]:
    """The centred source, and the statistics by argument."""
    x = args[Arg.SRC]
    return x - args[Arg.MEAN] if Arg.MEAN in args else x, {Arg.VARIANCE: args[Arg.VARIANCE]}


def _own_statistics(problem: NormOp, x: Value) -> tuple[Value, dict[int, Value]]:
    """Likewise. The variance is taken about the mean, so a large mean cannot cancel its digits."""
    statistics: dict[int, Value] = {}
    if problem.is_centred:
        mean = _mean(problem, x)
        x = x - mean
        if ITEM_SIZES[problem.src.data_type] == ITEM_SIZES[x.type]:
            # The mean's own rounding is then as large as the steps between the elements.
            residual = _mean(problem, x)
            x, mean = x - residual, call("refined", mean, residual)
        statistics[Arg.MEAN] = mean
    return x, statistics | {Arg.VARIANCE: _mean(problem, x * x)}


def _forward(problem: NormForwardOp, args: Arguments) -> dict[int, Value]:
    if problem.has_global_stats:
        centred, statistics = _given_statistics(args)
    else:
        centred, statistics = _own_statistics(problem, args[Arg.SRC])
    y = centred * call("rsqrt", statistics[Arg.VARIANCE] + problem.epsilon)
    y = y * args[Arg.SCALE] if Arg.SCALE in args else y
    y = y + args[Arg.SHIFT] if Arg.SHIFT in args else y
    values = {Arg.DST.value: finished(y, args), **statistics}
    return {arg: values[arg] for arg in problem.outputs}


def _backward(problem: NormBackwardOp, args: Arguments) -> dict[int, Value]:
    dy, (centred, statistics) = args[Arg.DIFF_DST], _given_statistics(args)
    # Backward's long-lived blocks wait for this on every row, and exact rounding costs them 8%.
    factor = call("quick_rsqrt", statistics[Arg.VARIANCE] + problem.epsilon)
    normalized = centred * factor
    dx = gradient = dy * args[Arg.SCALE] if Arg.SCALE in args else dy
    if not problem.has_global_stats:  # which are constants, and pass on no gradient
        dx = dx - normalized * _mean(problem, gradient * normalized)
        dx = dx - _mean(problem, gradient) if problem.is_centred else dx
    values: dict[int, Value] = {
        Arg.DIFF_SRC: dx * factor,
        Arg.DIFF_SCALE: sum_of(dy * normalized, range(problem.axis)),
        Arg.DIFF_SHIFT: sum_of(dy, range(problem.axis)),
    }
    return {arg: values[arg] for arg in problem.outputs}


implementations[NormForwardOp] = scheduled(_forward, ROWWISE)
implementations[NormBackwardOp] = scheduled(_backward, ROWWISE)
