"""The data and the error bounds of the normalizations, whose chunks are in the problem's `dims`."""

import math
from functools import cached_property

import numpy as np

from dnnl.core.data_type import INTEGERS, Array, DataType
from dnnl.core.enums import Arg, NormalizationFlags
from dnnl.core.memory_desc import dense_like
from dnnl.core.op import OPS
from dnnl.engines.reference.normalization import affine, statistics
from dnnl.engines.reference.rows import Rows
from dnnl.engines.reference.tensor import Chunk, chunks, whole
from dnnl.primitives.normalization import NormOp
from dnnl.testing import values
from dnnl.testing.bounds import FUNCTION_ROUNDINGS, Bounds, roundings_in_sum, unit
from dnnl.testing.checker import Checker, ForwardPass, for_rows
from dnnl.testing.epilogue import finished
from dnnl.testing.values import Values

EPSILON = 1 / 16  # benchdnn's, which is large enough to show in a result
_FLOAT_PEAK = 12.0
_ROUNDINGS = FUNCTION_ROUNDINGS  # in (x - mean) / sqrt(variance + epsilon) * scale


def _data(problem: NormOp) -> dict[int, Values]:
    peak = 10 * _FLOAT_PEAK if problem.src.data_type in INTEGERS else _FLOAT_PEAK
    return {
        Arg.SRC: Values(values.between(-peak / 3, peak)),
        Arg.MEAN: Values(values.between(0, peak / 2)),
        Arg.VARIANCE: Values(values.between(peak**2 / 32, peak**2 / 4)),
        Arg.WORKSPACE: Values(values.among(0, 1)),
    }


class NormForwardChecker(Checker[NormOp]):
    rounds_dyadic_data = cancels = True

    def data(self) -> dict[int, Values]:
        return _data(self.problem)

    def dyadic_data(self) -> dict[int, Values]:
        return {Arg.VARIANCE: values.POWERS_OF_TWO}

    def is_threshold(self, arg: int) -> bool:
        return arg == Arg.WORKSPACE

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds:
        problem = self.problem
        rows = Rows.through(chunk, problem.dims, problem.axes)
        mean, variance, in_mean, in_variance = self._statistics(rows)
        if arg in (Arg.MEAN, Arg.VARIANCE):
            return self.around(result, in_mean if arg == Arg.MEAN else in_variance)
        y = affine(problem, self.inputs, chunk, mean, variance) if problem.has_relu else result
        scale, deviation = (
            np.abs(self.read(Arg.SCALE, chunk, 1)),
            np.sqrt(variance + problem.epsilon),
        )
        addends = np.abs(self.read(Arg.SHIFT, chunk)) + np.abs(self.read(Arg.SRC_1, chunk))
        # |y| and the addends bound the product, and they bound the sum's own rounding too.
        relative = _ROUNDINGS + 1 + in_variance / (2 * deviation**2)
        error = (np.abs(y) + addends) * relative + scale * (in_mean / deviation)
        if not problem.has_relu:
            return finished(self, result, error, chunk)
        before = self.around(y, error)
        if arg == Arg.WORKSPACE:
            return Bounds.spanning([before.low > 0, before.high > 0], self.in_f32)
        return finished(self, result, np.where(before.high > 0, error, 0), chunk)

    @for_rows
    def _statistics(self, rows: Rows) -> tuple[Array, Array, Array, Array]:
        """The mean and the variance, and their errors."""
        problem = self.problem
        mean, variance = statistics(problem, self.inputs, rows)
        if problem.has_global_stats:  # the mean may be scaled before it is used
            return mean, variance, 2 * np.abs(mean), 0 * variance
        roundings, spread = roundings_in_sum(rows.length) + 2, np.sqrt(variance)
        in_mean = roundings * (np.abs(mean) + spread) * problem.is_centred
        # An error in the mean adds its square. Where parts with their own means are merged, the
        # rounding of those counts in proportion to the deviation.
        from_mean = unit(self.in_f32) * in_mean**2 + _ROUNDINGS * np.abs(mean) * spread
        return mean, variance, in_mean, roundings * variance + from_mean


class NormBackwardChecker(Checker[NormOp]):
    rounds_dyadic_data = cancels = True

    def data(self) -> dict[int, Values]:
        return _data(self.problem)

    def dyadic_data(self) -> dict[int, Values]:
        """With deviations of 1 and 2, its sums are exact."""
        variances = Values(values.among(*(it - self.problem.epsilon for it in (1, 4))))
        return {Arg.VARIANCE: variances, Arg.WORKSPACE: _data(self.problem)[Arg.WORKSPACE]}

    def forward_pass(self) -> ForwardPass | None:
        problem = self.problem
        if problem.has_global_stats:
            return None
        op = next(it for it in OPS if it.kind == problem.kind and it is not type(problem))
        given = {
            "prop_kind": "forward_training",
            "flags": problem.flags & NormalizationFlags.RMS_NORM,
            "dst_desc": problem.tensors[Arg.DIFF_SRC],
            "stat_desc": dense_like(problem.stat),
        }
        forward = op(**problem.given | given)
        return ForwardPass(forward, {arg: arg for arg in forward.tensors} | {Arg.DST: Arg.DIFF_SRC})

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds:
        if arg == Arg.DIFF_SRC_1:
            return self.around(result, 0)
        if arg != Arg.DIFF_SRC:
            count = math.prod(self.problem.dims[axis] for axis in self.problem.shared_axes)
            is_scale = arg == Arg.DIFF_SCALE
            term = self.peaks[Arg.DIFF_DST] * (self._widest_reach if is_scale else 1)
            roundings = roundings_in_sum(count) + _ROUNDINGS * is_scale
            return self.around(result, roundings * (np.abs(result) + math.sqrt(count) * term))
        if self.problem.has_global_stats:
            return self.around(result, _ROUNDINGS * np.abs(result))
        error = self._error_of_difference(self._reach(chunk)) / self._deviation(chunk)
        return self.around(result, error)

    def _deviation(self, chunk: Chunk) -> Array:
        return np.sqrt(self.read(Arg.VARIANCE, chunk) + self.problem.epsilon)

    def _reach(self, chunk: Chunk) -> Array:
        """Bounds a normalized value, and the terms of its difference."""
        terms = self.peaks[Arg.SRC] + np.abs(self.read(Arg.MEAN, chunk))
        return np.asarray(terms / self._deviation(chunk))

    @cached_property
    def _widest_reach(self) -> float:
        rows = chunks(whole(self.problem.row_dims))
        return max((float(self._reach(chunk).max()) for chunk in rows), default=0)

    def _error_of_difference(self, reach: Array) -> Array:
        """Of g - mean(g) - z mean(g z), where g is diff_dst times scale and z is normalized."""
        peak = self.peaks[Arg.DIFF_DST] * self.peaks.get(Arg.SCALE, 1)
        length = self.problem.row_length
        has_signs = self.problem.tensors[Arg.DIFF_DST].data_type != DataType.u8
        # z has a mean square below 1. Where g has both signs, the means shrink as a walk's do.
        means = peak * min(1, 4 / math.sqrt(length) if has_signs else 1)
        in_means = means * 2 * (roundings_in_sum(length) + _ROUNDINGS * reach)
        return np.asarray(_ROUNDINGS * peak + in_means * (1 + np.minimum(reach, length**0.5)))
