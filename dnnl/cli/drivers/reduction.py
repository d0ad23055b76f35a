"""`--reduction`."""

import math
from collections.abc import Iterator

import numpy as np

import dnnl
from dnnl import Algorithm, Arg
from dnnl.cli.checking import reference, types, values
from dnnl.cli.checking.bounds import FUNCTION_ROUNDINGS, Expected, roundings_in_sum
from dnnl.cli.checking.boxes import boxes, whole
from dnnl.cli.checking.inputs import Inputs
from dnnl.cli.checking.post_ops import after_post_ops
from dnnl.cli.checking.types import Array
from dnnl.cli.checking.values import Values
from dnnl.cli.drivers.problem import DDT, DTAG, SDT, STAG, STRIDES, Problem
from dnnl.cli.errors import Skipped
from dnnl.cli.syntax import attributes, options, tags
from dnnl.cli.syntax.options import Dims, Option

_algorithm = attributes.algorithm("reduction")

# None stands for the one algorithm of oneDNN's that the library lacks.
ALG = Option("alg", "sum", lambda text: None if text == "dynamic_quantize" else _algorithm(text))
P = Option("p", "1", options.number)
EPS = Option("eps", "0", options.number)

_SELECTING = Algorithm.reduction_max, Algorithm.reduction_min
_TELLING_ELEMENTS = 4  # in each result, on average: candidates to win, or factors other than ±1
_SAFE_TOTAL = 2.0**60  # within 64-bit integers and f32


class Reduction(Problem):
    driver = "reduction"
    own_options = SDT, DDT, STAG, DTAG, STRIDES, ALG, P, EPS
    shape_names = "SRC_DIMS", "DST_DIMS"

    @property
    def dst_dims(self) -> Dims:
        return self.shapes[1]

    @property
    def algorithm(self) -> Algorithm:
        if (algorithm := self[ALG]) is None:
            raise options.not_offered("dynamic quantization")
        return algorithm

    @property
    def is_norm(self) -> bool:
        return "norm" in self.algorithm

    @property
    def length(self) -> int:
        """How many elements go into each result, but at least 1."""
        return max(math.prod(self.shapes[0]) // max(math.prod(self.dst_dims), 1), 1)

    def describe(self, engine: dnnl.Engine) -> dnnl.PrimitiveDesc:
        src_strides, dst_strides = (*self[STRIDES], None)[:2]
        src = tags.memory_desc(self.shapes[0], self[SDT], self[STAG], src_strides)
        dst = tags.memory_desc(self.dst_dims, self[DDT], self[DTAG], dst_strides)
        if self.is_norm and self[P] < 1:
            raise Skipped("invalid: a norm with p below 1")
        return dnnl.Reduction.PrimitiveDesc(
            engine, self.algorithm, src, dst, self[P], self[EPS], attr=self.attr
        )

    def primitive(self, pd: dnnl.PrimitiveDesc) -> dnnl.Primitive:
        return dnnl.Reduction(pd)

    def own_inputs(self, pd: dnnl.PrimitiveDesc) -> dict[int, Values]:
        return {Arg.SRC: self._src_values()}

    def _src_values(self) -> Values:
        room = min(types.room(self[DDT]), _SAFE_TOTAL)
        if self.attr.post_ops:
            room = values.ROOM_BEFORE_POST_OPS
        peak = min(room, types.usual_peak(self[SDT]))
        rate = min(_TELLING_ELEMENTS / self.length, 1)
        if self.algorithm in _SELECTING:
            # Most elements lose, and are on the side of zero where stray padding would win.
            winning = 1 if self.algorithm is Algorithm.reduction_max else -1
            middle = peak / 2 if types.is_unsigned(self[SDT]) else 0
            half = (peak - middle) * winning
            losers = values.between(middle - half, middle - half * 0.75)
            return Values(losers, values.between(middle - half * 0.75, middle + half / 2), rate)
        if self.algorithm is Algorithm.reduction_mul:
            return Values(values.among(1, -1), values.signed(0.6, 2.9), rate)
        if self.algorithm is Algorithm.reduction_mean:
            peak = min(peak, _SAFE_TOTAL / self.length)
            # A growing total exposes a sum that is not blocked, but a short float would then
            # round every mean to the same value.
            drifts = types.is_integer(self[DDT]) or types.numpy_type(self[DDT]).itemsize >= 4
            return Values(values.between(-peak / 4 if drifts else -peak, peak))
        if not self.is_norm:
            return values.terms(self[SDT], self.length, room)
        total = room if "power_p" in self.algorithm else room ** min(self[P], 4)
        return values.terms(self[SDT], self.length, min(total, _SAFE_TOTAL), power=self[P])

    def expected(self, inputs: Inputs) -> Iterator[Expected]:
        in_integers = types.is_integer(self[SDT]) and "mean" not in self.algorithm
        is_exact = self.algorithm in _SELECTING or (in_integers and not self.is_norm)
        is_final = is_exact and not self.attr.post_ops
        for box in boxes(whole(self.dst_dims)):
            dst = reference.empty(box, self[DDT] if is_final else "f64")
            src = inputs.reduced_into(Arg.SRC, box, self.dst_dims)
            args = reference.memories({Arg.SRC: src, Arg.DST: dst})
            descs = args[Arg.SRC].desc, args[Arg.DST].desc
            pd = dnnl.Reduction.PrimitiveDesc(
                reference.ENGINE, self.algorithm, *descs, self[P], self[EPS]
            )
            reference.run(dnnl.Reduction(pd), args)
            if is_final:
                yield Expected(Arg.DST, box, dst)
                continue
            bounds = inputs.around(dst, 0 if is_exact else self._error(dst, inputs.peaks[Arg.SRC]))
            yield Expected(Arg.DST, box, after_post_ops(bounds, self.attr, inputs, box))

    def _error(self, result: Array, peak: float) -> Array:
        size, roundings = np.abs(result), roundings_in_sum(self.length)
        if self.is_norm:
            return (roundings + 4 * FUNCTION_ROUNDINGS) * size
        if self.algorithm is Algorithm.reduction_mul:
            return min(self.length, 8 * _TELLING_ELEMENTS) * size  # ±1 does not round
        # Terms of both signs cancel, so partial sums wander as far as a random walk does.
        reach = math.sqrt(self.length) * peak
        return roundings * (size + (reach / self.length if "mean" in self.algorithm else reach))
