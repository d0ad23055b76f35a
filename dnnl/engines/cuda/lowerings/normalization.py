"""The normalizations, forward and backward, each in two forms.

By rows, a reduction may use an earlier one's result, which is free where a row stays on chip.
By channels, one pass over the data finds every sum, and each channel gets its coefficients.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.enums import Arg
from dnnl.engines.cuda.lowerings.attributes import finished
from dnnl.engines.cuda.lowerings.lowering import (
    Arguments,
    lazy_schedules,
)
from dnnl.engines.cuda.lowerings.means import over_count
from dnnl.engines.cuda.schedules.kernel import Kernel, Schedule
from dnnl.ir.moments import SHRINK, Moments
from dnnl.ir.reducers import sum_of
from dnnl.ir.values import Value, call, scalar, where
from dnnl.primitives.normalization import NormOp

_F32_RANGE = DataType.f32, DataType.bf16
_HALVES = DataType.f16, DataType.bf16
_SCHEDULES = lazy_schedules(channel_tiles="channels.tiles", channels_in_passes="channels.passes")


def _mean(problem: NormOp, x: Value) -> Value:
    return over_count(sum_of(x, problem.axes), problem.row_length)


def _scaled(x: Value, args: Arguments) -> Value:
    return x * args[Arg.SCALE] if Arg.SCALE in args else x


def _given_centred(args: Arguments) -> Value:
    return args[Arg.SRC] - args[Arg.MEAN] if Arg.MEAN in args else args[Arg.SRC]


def _squares_may_overflow(problem: NormOp) -> bool:
    return problem.float_arithmetic is DataType.f32 and problem.src.data_type in _F32_RANGE


def _mean_rounds_visibly(problem: NormOp) -> bool:
    """Whether the mean's own rounding is as large as the steps between the elements."""
    return ITEM_SIZES[problem.src.data_type] >= ITEM_SIZES[problem.float_arithmetic]


def _centred(problem: NormOp, x: Value) -> tuple[Value, Value]:
    """x less its mean, and that mean."""
    mean = _mean(problem, x)
    if not _mean_rounds_visibly(problem):
        return x - mean, mean
    residual = _mean(problem, x - mean)
    return x - mean - residual, call("refined", mean, residual)


def _variance_and_factor(problem: NormOp, variance: Value, *shrunk: Value) -> tuple[Value, Value]:
    """`shrunk` is the variance of the elements times SHRINK, if their own may have overflowed."""
    is_short = problem.tensors[Arg.DST].data_type in _HALVES  # and hides the last bits
    factor = call("quick_rsqrt" if is_short else "rsqrt", variance + problem.epsilon)
    if not shrunk:
        return variance, factor
    fits = call("lt", variance, math.inf)
    variance = where(fits, variance, shrunk[0] * (1 / SHRINK) * (1 / SHRINK))
    return variance, where(fits, factor, call("quick_rsqrt", shrunk[0]) * SHRINK)


def _forward_outputs(problem: NormOp, args: Arguments, y: Value, *stats: Value) -> dict[int, Value]:
    """From the scaled result, and the variance and mean if they were computed."""
    values: dict[int, Value] = dict(zip((Arg.VARIANCE, Arg.MEAN), stats, strict=False))
    for addend in (Arg.SHIFT, Arg.SRC_1):
        y = y + args[addend] if addend in args else y
    if problem.has_relu:
        values[Arg.WORKSPACE], y = call("gt", y, 0), call("max", y, 0)
    values[Arg.DST] = finished(y, args)
    return {arg: values[arg] for arg in problem.outputs}


def forward_by_rows(problem: NormOp, args: Arguments) -> dict[int, Value]:
    if problem.has_global_stats:
        y = _given_centred(args) * call("rsqrt", args[Arg.VARIANCE] + problem.epsilon)
        return _forward_outputs(problem, args, _scaled(y, args))
    # The variance is taken about the mean, so a large mean cannot cancel its digits.
    centred, *mean = _centred(problem, args[Arg.SRC]) if problem.is_centred else [args[Arg.SRC]]
    terms = [centred, *[centred * SHRINK] * _squares_may_overflow(problem)]
    variances = (_mean(problem, call("square", each)) for each in terms)
    variance, factor = _variance_and_factor(problem, *variances)
    return _forward_outputs(problem, args, _scaled(centred * factor, args), variance, *mean)


def forward_by_channels(problem: NormOp, args: Arguments) -> dict[int, Value]:
    x = args[Arg.SRC]
    if problem.has_global_stats:
        mean, variance = args[Arg.MEAN], args[Arg.VARIANCE]
        factor = call("quick_rsqrt", variance + problem.epsilon)
    else:
        moments = Moments(_squares_may_overflow(problem), _mean_rounds_visibly(problem))
        mean, *sums = moments.of(x, problem.axes)
        variance, factor = _variance_and_factor(problem, *(it / problem.row_length for it in sums))
    y = (x - mean) * _scaled(factor, args)
    # The mean of nothing is NaN.
    saved = mean if problem.row_length else mean + math.nan
    return _forward_outputs(problem, args, y, variance, saved)


class _Factor:
    """Backward's 1 / sqrt(variance + epsilon).

    Where the saved variance overflowed, a guess stands in for it, and is then corrected from the
    mean square of what it gave.
    """

    def __init__(self, problem: NormOp, args: Arguments) -> None:
        self._problem, variance = problem, args[Arg.VARIANCE]
        # Backward's long-lived blocks wait for this on every row, and exact rounding costs them 8%.
        self.usual = call("quick_rsqrt", variance + problem.epsilon)
        self._overflowed = call("eq", variance, math.inf)
        is_large = variance.type is DataType.f32 and problem.stat.data_type in _F32_RANGE
        self.guess = SHRINK if is_large else 1

    def unless_overflowed(self, usual: Value | float, otherwise: Value | float) -> Value:
        a, b = (
            it if isinstance(it, Value) else scalar(it, self.usual.type)
            for it in (usual, otherwise)
        )
        return where(self._overflowed, b, a) if self._problem.variance_may_overflow else a

    def found(self, mean_square: Value) -> Value:
        """What the guess must be multiplied by."""
        return call("quick_rsqrt", mean_square + self._problem.epsilon * self.guess**2)


def _backward_outputs(problem: NormOp, *values: Value) -> dict[int, Value]:
    order = Arg.DIFF_SRC, Arg.DIFF_SCALE, Arg.DIFF_SHIFT, Arg.DIFF_SRC_1
    return {arg: it for arg, it in zip(order, values, strict=False) if arg in problem.outputs}


def backward_by_rows(problem: NormOp, args: Arguments) -> dict[int, Value]:
    def mean(x: Value) -> Value:
        return sum_of(x, problem.axes) / problem.row_length  # `over_count` would spill here

    dy, factor = args[Arg.DIFF_DST], _Factor(problem, args)
    first = factor.unless_overflowed(factor.usual, factor.guess)
    z = _given_centred(args) * first
    correction = factor.unless_overflowed(1, factor.found(mean(call("square", z))))

    def corrected(x: Value) -> Value:
        return x * correction if problem.variance_may_overflow else x

    dx = gradient = _scaled(dy, args)
    if not problem.has_global_stats:  # which are constants, and pass on no gradient
        dx = dx - z * corrected(corrected(mean(gradient * z)))
        dx = dx - mean(gradient) if problem.is_centred else dx
    sums = (sum_of(each, problem.shared_axes) for each in (dy * corrected(z), dy))
    return _backward_outputs(problem, dx * corrected(first), *sums)


def backward_by_channels(problem: NormOp, args: Arguments) -> dict[int, Value]:
    """The sums over each channel of a sample serve both its group and the gradients' totals."""
    shared = problem.shared_axes
    in_channel = [axis for axis in problem.axes if axis in shared]
    in_group = [axis for axis in problem.axes if axis not in shared and problem.dims[axis] != 1]
    samples = [axis for axis in shared if axis not in problem.axes]

    def summed(x: Value, axes: Sequence[int]) -> Value:
        return sum_of(x, axes) if axes else x

    def mean(total: Value) -> Value:
        return summed(total, in_group) / problem.row_length

    dy, factor, centred = args[Arg.DIFF_DST], _Factor(problem, args), _given_centred(args)
    if problem.has_relu:
        dy = where(args.load(Arg.WORKSPACE), dy, scalar(0, dy.type))
    # The factor is the same all along a sum, so only the guess need come before it.
    guess = factor.unless_overflowed(1, factor.guess)
    term = centred * guess if problem.variance_may_overflow else centred
    found = factor.found(mean(sum_of(call("square", term), in_channel)))
    rest = factor.unless_overflowed(factor.usual, found)
    whole = rest * guess if problem.variance_may_overflow else rest
    of_products, of_dy = sum_of(dy * term, in_channel), sum_of(dy, in_channel)
    dx = dy * _scaled(whole, args)
    if not problem.has_global_stats:
        by_variance, by_mean = (mean(_scaled(each, args)) for each in (of_products, of_dy))
        dx = dx - (centred * whole * (by_variance * rest * whole) + by_mean * whole)
    # An empty sum stays 0, though the variance of nothing is NaN.
    of_dy_z = of_products * rest if problem.row_length else of_products
    sums = (summed(each, samples) for each in (of_dy_z, of_dy))
    return _backward_outputs(problem, dx, *sums, dy)


def channel_schedules(*channel_dims: int) -> dict[str, Schedule]:
    """For the form by channels, whose coefficients vary along these dims."""
    tiles: Callable[..., list[Kernel]] = _SCHEDULES["cuda:channel_tiles"]
    return _SCHEDULES | {"cuda:channel_tiles": partial(tiles, channel_dims=channel_dims)}
