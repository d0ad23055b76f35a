"""`--lnorm`."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from dnnl.core.data_type import INTEGERS, Array, DataType
from dnnl.core.enums import Arg, NormalizationFlags
from dnnl.core.memory_desc import dense_like
from dnnl.engines.reference.rows import Rows
from dnnl.engines.reference.tensor import Chunk, chunks, whole
from dnnl.primitives.layer_normalization import NormBackwardOp, NormForwardOp, NormOp
from dnnl.runtime.engine import Engine
from dnnl.testing import options, tags, values
from dnnl.testing.bounds import FUNCTION_ROUNDINGS, Bounds, roundings_in_sum, unit
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, ForwardPass, checkers, for_rows
from dnnl.testing.epilogue import finished
from dnnl.testing.logged import LoggedProblem, joined
from dnnl.testing.values import Values

_EPSILON = 1 / 16  # benchdnn's, which is large enough to show in a result
_FLOAT_PEAK = 12.0
_ROUNDINGS = FUNCTION_ROUNDINGS  # in (x - mean) / sqrt(variance + epsilon) * scale


class NormCase(Case, ops=(NormForwardOp, NormBackwardOp)):
    """A second entry of `--ss_dt` is the type of the gradients of scale and shift."""

    usage = (
        "--lnorm --dir=FWD_D --dt=f32 --tag=abx --strides=: --stat_tag=any --ss_dt=f32 --flags="
        " --inplace=false DIMS"
    )
    examples = (
        "--flags=CH --tag=axb --stat_tag=ba --attr-post-ops=add:f32:per_oc 2x2x7",
        "--dir=BWD_DW --flags=CHM --dt=f16 --inplace=true 3x7",
    )
    common = ("--dir=FWD_I,FWD_D,BWD_DW --dt={dt} --ss_dt={dt} --flags=CH,CM {m}x{n}",)
    parsers = {"stat_tag": tags.tag_or_undef, "ss_dt": options.several(options.data_type, 2)}
    samples = {"stat_tag": "any,undef,xba,aBx4b", "ss_dt": "f32,f32,bf16,f16:f32"}

    def parameters(self, engine: Engine) -> dict[str, Any]:
        stat = tags.optional_desc(self.shapes[0][:-1] or (1,), "f32", self["stat_tag"])
        types = list(map(options.offered_type, self["ss_dt"]))
        given = {"epsilon": _EPSILON, "stat_desc": stat, "scale_shift_data_type": types[0]}
        if self.op is NormBackwardOp:
            given["diff_scale_shift_data_type"] = types[-1]
        return super().parameters(engine) | given

    @classmethod
    def spell_parameters(cls, logged: LoggedProblem) -> dict[str, str]:
        tensors = {each.label: each for each in logged.tensors()}
        vectors = (tensors.get(f"{it}scale") or tensors.get(f"{it}shift") for it in ("", "diff_"))
        return super().spell_parameters(logged) | {
            "stat_tag": tensors["stats"].tag_entry if "stats" in tensors else "",
            "ss_dt": joined(dict.fromkeys(each.data_type for each in vectors if each)),
        }


def _data(problem: NormOp) -> dict[int, Values]:
    peak = 10 * _FLOAT_PEAK if problem.src.data_type in INTEGERS else _FLOAT_PEAK
    return {
        Arg.SRC: Values(values.between(-peak / 3, peak)),
        Arg.MEAN: Values(values.between(0, peak / 2)),
        Arg.VARIANCE: Values(values.between(peak**2 / 32, peak**2 / 4)),
    }


@checkers.of(NormForwardOp)
class NormForwardChecker(Checker[NormForwardOp]):
    rounds_dyadic_data = cancels = True

    def data(self) -> dict[int, Values]:
        return _data(self.problem)

    def dyadic_data(self) -> dict[int, Values]:
        return {Arg.VARIANCE: values.POWERS_OF_TWO}

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds:
        rows = Rows((*chunk[:-1], range(1)), self.problem.src.dims, self.problem.axis)
        deviation, in_mean, in_variance = self._statistics(rows)
        if arg != Arg.DST:
            return self.around(result, in_mean if arg == Arg.MEAN else in_variance)
        scale, shift = np.abs(self.read(Arg.SCALE, chunk, 1)), np.abs(self.read(Arg.SHIFT, chunk))
        # |y| + |shift| bounds the product, and it bounds the sum's own rounding too.
        relative = _ROUNDINGS + 1 + in_variance / (2 * deviation**2)
        error = (np.abs(result) + shift) * relative + scale * (in_mean / deviation)
        return finished(self, result, error, chunk)

    @for_rows
    def _statistics(self, rows: Rows) -> tuple[Array, Array, Array]:
        """The deviation, and the errors of the mean and of the variance."""
        problem, x = self.problem, self.inputs[Arg.SRC].read_float
        if problem.has_global_stats:  # the mean may be scaled before it is used
            mean, variance = self.read(Arg.MEAN, rows.chunk), self.read(Arg.VARIANCE, rows.chunk)
            return np.sqrt(variance + problem.epsilon), 2 * np.abs(mean), 0 * variance
        mean = rows.mean(lambda chunk, _: x(chunk)) * problem.is_centred
        variance = rows.mean(lambda chunk, at: (x(chunk) - mean[at]) ** 2)
        roundings, spread = roundings_in_sum(problem.src.dims[-1]) + 2, np.sqrt(variance)
        in_mean = roundings * (np.abs(mean) + spread) * problem.is_centred
        # An error in the mean adds its square. Where parts with their own means are merged, the
        # rounding of those counts in proportion to the deviation.
        from_mean = unit(self.in_f32) * in_mean**2 + _ROUNDINGS * np.abs(mean) * spread
        return np.sqrt(variance + problem.epsilon), in_mean, roundings * variance + from_mean


@checkers.of(NormBackwardOp)
class NormBackwardChecker(Checker[NormBackwardOp]):
    rounds_dyadic_data = cancels = True

    def data(self) -> dict[int, Values]:
        return _data(self.problem)

    def dyadic_data(self) -> dict[int, Values]:
        """With deviations of 1 and 2, its sums are exact."""
        return {Arg.VARIANCE: Values(values.among(*(it - self.problem.epsilon for it in (1, 4))))}

    def forward_pass(self) -> ForwardPass | None:
        problem = self.problem
        if problem.has_global_stats:
            return None
        given = {
            "prop_kind": "forward_training",
            "flags": problem.flags & NormalizationFlags.RMS_NORM,
            "dst_desc": problem.diff_src,
            "stat_desc": dense_like(problem.stat),
        }
        forward = NormForwardOp(**problem.given | given)
        return ForwardPass(forward, {arg: arg for arg in forward.tensors} | {Arg.DST: Arg.DIFF_SRC})

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds:
        if arg != Arg.DIFF_SRC:
            count, is_scale = math.prod(self.problem.row_dims), arg == Arg.DIFF_SCALE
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
        length, has_signs = (
            self.problem.src.dims[-1],
            self.problem.diff_dst.data_type != DataType.u8,
        )
        # z has a mean square below 1. Where g has both signs, the means shrink as a walk's do.
        means = peak * min(1, 4 / math.sqrt(length) if has_signs else 1)
        in_means = means * 2 * (roundings_in_sum(length) + _ROUNDINGS * reach)
        return np.asarray(_ROUNDINGS * peak + in_means * (1 + np.minimum(reach, length**0.5)))
