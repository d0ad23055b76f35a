"""`--lnorm`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import dnnl
from dnnl import Arg, NormalizationFlags
from dnnl.cli.checking import reference, types, values
from dnnl.cli.checking.bounds import FUNCTION_ROUNDINGS, Expected, roundings_in_sum, unit
from dnnl.cli.checking.boxes import Box, rows, shape_of, whole
from dnnl.cli.checking.epilogue import finished
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.types import Array
from dnnl.cli.checking.values import Values
from dnnl.cli.drivers.problem import DIR, INPLACE, STRIDES_LIST, Problem
from dnnl.cli.errors import expected
from dnnl.cli.syntax import lists, options, tags
from dnnl.cli.syntax.options import Dims, Option

EPSILON = 1 / 16  # benchdnn's, which is large enough to show in a result
_LETTERS = {
    "G": NormalizationFlags.USE_GLOBAL_STATS,
    "C": NormalizationFlags.USE_SCALE,
    "H": NormalizationFlags.USE_SHIFT,
    "M": NormalizationFlags.RMS_NORM,
}
_STATISTICS = Arg.MEAN, Arg.VARIANCE
_DIFF_VECTORS = Arg.DIFF_SCALE, Arg.DIFF_SHIFT
_FLOAT_PEAK = 12.0
_ROUNDINGS = FUNCTION_ROUNDINGS  # in (x - mean) / sqrt(variance + epsilon) * scale


def _flags(text: str) -> NormalizationFlags:
    letters = set(text.upper().replace("NONE", ""))
    if not letters <= set(_LETTERS):
        raise expected(f"letters among {''.join(_LETTERS)}", text)
    return NormalizationFlags(sum(_LETTERS[letter] for letter in letters))


# Lists go src, dst; or backward src, diff_dst, diff_src.
DT = Option("dt", "f32", options.several(options.data_type, 3))
TAG = Option("tag", "abx", options.several(tags.tag, 3))
STAT_TAG = Option("stat_tag", "any", tags.tag_or_undef)
SS_DT = Option("ss_dt", "f32", options.several(options.data_type, 2))  # then their gradients'
FLAGS = Option("flags", "", _flags)


class Lnorm(Problem):
    driver = "lnorm"
    own_options = DIR, DT, TAG, STRIDES_LIST, STAT_TAG, SS_DT, FLAGS, INPLACE

    def has(self, letter: str) -> bool:
        return _LETTERS[letter] in self[FLAGS]

    @property
    def outputs(self) -> tuple[int, ...]:
        if self.is_forward:
            saves = self[DIR] != "FWD_I" and not self.has("G")
            return (Arg.DST, *(self._statistics if saves else ()))
        vectors = (arg for arg, letter in zip(_DIFF_VECTORS, "CH", strict=True) if self.has(letter))
        return (Arg.DIFF_SRC, *(() if self[DIR] == "BWD_D" else vectors))

    @property
    def dst_type(self) -> str:
        return self[DT][:2][-1]

    @property
    def length(self) -> int:
        return max(self.dst_dims[-1], 1)

    @property
    def _statistics(self) -> tuple[Arg, ...]:
        return (Arg.VARIANCE,) if self.has("M") else _STATISTICS

    def dims_of(self, arg: int, desc: dnnl.MemoryDesc) -> Dims:
        if arg in _STATISTICS:
            return (*self.dst_dims[:-1], 1)
        if arg in (Arg.SCALE, Arg.SHIFT, *_DIFF_VECTORS):
            return (1,) * (len(self.dst_dims) - 1) + desc.dims
        return super().dims_of(arg, desc)

    def describe(self, engine: dnnl.Engine) -> dnnl.PrimitiveDesc:
        dims, count, tag = self.dst_dims, 2 if self.is_forward else 3, self[STAT_TAG]
        data_types = lists.completed(DT.name, self[DT], [0] * count)
        layouts = lists.padded(TAG.name, self[TAG], count, "any")
        descs = lists.descs([dims] * count, data_types, layouts, self[STRIDES_LIST])
        stat = tags.memory_desc(dims[:-1] or (1,), "f32", tag) if tag else None
        shared = {"stat_desc": stat, "attr": self.attr}
        vector_types = list(map(options.offered_type, self[SS_DT]))
        return self._desc(engine, self.prop_kind, descs, vector_types, **shared)

    def _desc(
        self,
        engine: dnnl.Engine,
        kind: str,
        descs: Sequence[dnnl.MemoryDesc],
        vector_types: Sequence[str],
        **shared: Any,
    ) -> dnnl.PrimitiveDesc:
        shared["scale_shift_data_type"] = vector_types[0]
        if kind.startswith("forward"):
            src, dst = descs
            forward = dnnl.LayerNormalizationForward.PrimitiveDesc
            return forward(engine, kind, src, dst, EPSILON, self[FLAGS], **shared)
        src, dy, dx = descs
        shared["diff_scale_shift_data_type"] = vector_types[-1]
        backward = dnnl.LayerNormalizationBackward.PrimitiveDesc
        return backward(engine, kind, dx, dy, src, EPSILON, self[FLAGS], **shared)

    def primitive(self, pd: dnnl.PrimitiveDesc) -> dnnl.Primitive:
        if self.is_forward:
            return dnnl.LayerNormalizationForward(pd)
        return dnnl.LayerNormalizationBackward(pd)

    def own_inputs(self, pd: dnnl.PrimitiveDesc) -> dict[int, Values]:
        peak = 10 * _FLOAT_PEAK if types.is_integer(self[DT][0]) else _FLOAT_PEAK
        found: dict[int, Values] = {Arg.SRC: Values(values.between(-peak / 3, peak))}
        if self.has("G") or not self.is_forward:
            ranges = {Arg.MEAN: (0, peak / 2), Arg.VARIANCE: (peak**2 / 32, peak**2 / 4)}
            for arg in self._statistics:
                derive = None if self.has("G") else partial(self._measure, arg)
                found[arg] = Values(values.between(*ranges[arg]), derive=derive)
        vectors = (Arg.SCALE, Arg.SHIFT, Arg.DIFF_DST)
        return found | {arg: values.SMALL for arg in vectors if pd.arg_desc(arg)}

    def _measure(self, arg: int, statistic: Array, arrays: Mapping[int, Array]) -> None:
        for box in rows(self.dst_dims, -1):
            x = arrays[Arg.SRC][box].astype(np.float64)
            if arg == Arg.VARIANCE:
                x -= 0 if self.has("M") else arrays[Arg.MEAN][box[:-1]]
                x *= x
            statistic[box[:-1]] = x.mean(-1, keepdims=True)

    def expected(self, inputs: Inputs) -> Iterator[Expected]:
        if not self.is_forward:
            return self._backward(inputs)
        return (each for box in rows(self.dst_dims, -1) for each in self._forward(inputs, box))

    def _reference(self, inputs: Inputs, box: Box, kind: str) -> dict[int, Array]:
        """The inputs of some rows, and their outputs in f64, all of the problem's rank."""
        shape = shape_of(box)
        own = Arg.SRC, Arg.DIFF_DST, Arg.SCALE, Arg.SHIFT, *_STATISTICS
        arrays = {arg: part for arg, part in inputs.parts(box).items() if arg in own}
        order = (Arg.SRC, Arg.DST) if self.is_forward else (Arg.SRC, Arg.DIFF_DST, Arg.DIFF_SRC)
        arrays[order[-1]] = np.empty(shape)
        for arg in self._statistics:
            arrays[arg] = arrays.get(arg, np.zeros((*shape[:-1], 1))).astype(np.float64, "C")
        for arg in set(_DIFF_VECTORS).intersection(self.outputs):
            arrays[arg] = np.empty((1,) * len(shape[:-1]) + shape[-1:])
        descs = [dnnl.Memory.from_array(arrays[arg]).desc for arg in order]
        stat = dnnl.MemoryDesc(shape[:-1] or (1,), "f64")
        pd = self._desc(reference.ENGINE, kind, descs, (self[SS_DT][0], "f64"), stat_desc=stat)
        wanted = ((arg, desc) for arg in arrays if (desc := pd.arg_desc(arg)))
        args = reference.memories({arg: arrays[arg].reshape(desc.dims) for arg, desc in wanted})
        reference.run(self.primitive(pd), args)
        return arrays

    def _forward(self, inputs: Inputs, box: Box) -> Iterator[Expected]:
        arrays = self._reference(inputs, box, "forward_training")
        variance, mean = arrays[Arg.VARIANCE], np.abs(arrays.get(Arg.MEAN, 0.0))
        deviation = np.sqrt(variance + EPSILON)
        in_mean, in_variance = 2 * mean, 0 * variance  # the mean may be scaled before it is used
        if not self.has("G"):
            in_mean, in_variance = self._errors_of_statistics(mean, variance, inputs)
        for arg, error in ((Arg.MEAN, in_mean), (Arg.VARIANCE, in_variance)):
            if arg in self.outputs:
                yield Expected(arg, (*box[:-1], slice(0, 1)), inputs.around(arrays[arg], error))
        y, scale = arrays[Arg.DST], np.abs(arrays.get(Arg.SCALE, 1.0))
        shift = np.abs(arrays.get(Arg.SHIFT, 0.0))
        # |y| + |shift| bounds the product, and it bounds the sum's own rounding too.
        relative = _ROUNDINGS + 1 + in_variance / (2 * deviation**2)
        error = (np.abs(y) + shift) * relative + scale * (in_mean / deviation)
        yield Expected(Arg.DST, box, finished(y, error, self.attr, inputs, box))

    def _errors_of_statistics(
        self, mean: Array, variance: Array, inputs: Inputs
    ) -> tuple[Array, Array]:
        roundings = roundings_in_sum(self.length) + 2
        if self.has("M"):
            return 0 * variance, roundings * variance
        in_mean = roundings * (mean + np.sqrt(variance))
        # An error in the mean adds its square. Where parts with their own means are merged, the
        # rounding of those counts in proportion to the deviation.
        from_mean = unit(inputs.in_f32) * in_mean**2 + _ROUNDINGS * mean * np.sqrt(variance)
        return in_mean, roundings * variance + from_mean

    def _backward(self, inputs: Inputs) -> Iterator[Expected]:
        vector_dims = (1,) * len(self.dst_dims[:-1]) + self.dst_dims[-1:]
        totals = {arg: np.zeros(vector_dims) for arg in self.outputs[1:]}
        widest = 0.0
        for box in rows(self.dst_dims, -1):
            arrays = self._reference(inputs, box, self.prop_kind)
            for arg, total in totals.items():
                total += arrays[arg]
            dx, deviation = arrays[Arg.DIFF_SRC], np.sqrt(arrays[Arg.VARIANCE] + EPSILON)
            # This bounds a normalized value, and the terms of its difference.
            reach = (inputs.peaks[Arg.SRC] + np.abs(arrays.get(Arg.MEAN, 0.0))) / deviation
            widest = max(widest, float(reach.max()))
            if self.has("G"):
                error = _ROUNDINGS * np.abs(dx)
            else:
                error = self._error_of_difference(reach, inputs) / deviation
            yield Expected(Arg.DIFF_SRC, box, inputs.around(dx, error))
        count = math.prod(self.dst_dims[:-1])
        for arg, total in totals.items():
            term = inputs.peaks[Arg.DIFF_DST] * (widest if arg == Arg.DIFF_SCALE else 1)
            roundings = roundings_in_sum(count) + _ROUNDINGS * (arg == Arg.DIFF_SCALE)
            error = roundings * (np.abs(total) + math.sqrt(count) * term)
            yield Expected(arg, whole(vector_dims), inputs.around(total, error))

    def _error_of_difference(self, reach: Array, inputs: Inputs) -> Array:
        """Of g - mean(g) - z mean(g z), where g is diff_dst times scale and z is normalized."""
        peak = inputs.peaks[Arg.DIFF_DST] * inputs.peaks.get(Arg.SCALE, 1)
        # z has a mean square below 1. Where g has both signs, the means shrink as a walk's do.
        cancels = not types.is_unsigned(self.dst_type)
        means = peak * min(1, 4 / math.sqrt(self.length) if cancels else 1)
        in_means = means * 2 * (roundings_in_sum(self.length) + _ROUNDINGS * reach)
        return np.asarray(_ROUNDINGS * peak + in_means * (1 + np.minimum(reach, self.length**0.5)))
