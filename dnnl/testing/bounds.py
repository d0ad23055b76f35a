"""What a correct engine may compute, and the comparison of a result with it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dnnl.core import post_ops
from dnnl.core.data_type import SMALL_TYPES, Array, DataType
from dnnl.core.enums import forward_function
from dnnl.engines.reference.rounding import narrow

FUNCTION_ROUNDINGS = 8  # exp, pow and their kin are good to about 4 units in the last place
_LONGEST_RUN = 1 << 14
_COMPARISONS = {"ge", "gt", "le", "lt", "eq", "ne"}
_EXACT = {"abs", "clip", "clip_v2", "round", "max", "min", "select", *_COMPARISONS}
_ARITHMETIC = {"add", "sub", "mul", "div", "relu", "square", "sqrt", "linear"}


def unit(in_f32: bool) -> float:
    """One rounding. In f64 the reference errs as much as the engine, and its sums run longer."""
    return 2.0**-24 if in_f32 else 2.0**-51


def smallest_normal(in_f32: bool) -> float:
    return float(np.finfo(np.float32 if in_f32 else np.float64).smallest_normal)


def roundings_in_sum(length: int) -> float:
    """The error of a sum, in roundings of its largest partial sum.

    Errors in a run of additions grow as a random walk does. A long sum must be done in a tree
    or in blocks, so its runs are limited, and each level adds one rounding.
    """
    return 2 + 2 * math.sqrt(min(length, _LONGEST_RUN)) + math.log2(max(length, 1))


def roundings_of(function: str) -> int:
    """Of an eltwise or binary function."""
    return 0 if function in _EXACT else 2 if function in _ARITHMETIC else FUNCTION_ROUNDINGS


def roundings_in(post_op: post_ops.PostOp) -> int:
    if isinstance(post_op, post_ops.Eltwise | post_ops.Binary):
        return roundings_of(forward_function(post_op.algorithm))
    return 2


class Bounds(NamedTuple):
    """For each element, the f64 range in which a result lies before it is stored."""

    low: Array
    high: Array
    may_be_nan: Array
    in_f32: bool  # whether an engine may compute in f32

    @classmethod
    def exactly(cls, result: Array, in_f32: bool) -> "Bounds":
        result = np.asarray(result, np.float64)
        return cls(result, result, np.isnan(result), in_f32)

    @classmethod
    def spanning(cls, candidates: list[Array], in_f32: bool) -> "Bounds":
        results = np.stack(candidates, dtype=np.float64)
        ends = np.fmin.reduce(results), np.fmax.reduce(results)
        return cls(*ends, np.logical_or.reduce(np.isnan(results)), in_f32)

    def widened(self, error: Array | float, high_error: Array | None = None) -> "Bounds":
        """An error is a size times a number of roundings. Infinite ends stay where they are."""
        step = unit(self.in_f32)
        low = _moved(self.low, -step * error)
        high = _moved(self.high, step * (error if high_error is None else high_error))
        if self.in_f32:  # which may also overflow or underflow
            np.minimum(low, low.astype(np.float32), out=low)
            np.maximum(high, high.astype(np.float32), out=high)
        return self._replace(low=low, high=high)

    def through(
        self, function: Callable[[Array], Array], roundings: int, turn: Array | float = 0
    ) -> "Bounds":
        """After a function that may turn or jump at `turn`.

        A value near a jump so comes out with both sides allowed, and a steep function widens the
        bounds only where it is steep. Its roundings count both in its input and in its result.
        """
        low, high, may_be_nan, _ = self._loosened(roundings)
        probes = [low, high, np.clip(turn, low, high)]
        probes += [np.where(may_be_nan, np.nan, low)] if may_be_nan.any() else []
        bounds = Bounds.spanning(list(map(function, probes)), self.in_f32)
        # gelu and its kin are x times a gate, so x magnifies the rounding of a subnormal gate.
        gain = np.fmax(np.abs(low), 1) if roundings == FUNCTION_ROUNDINGS else 1
        return bounds._loosened(roundings, np.where(np.isinf(gain), 1, gain))

    def magnitudes(self) -> "Bounds":
        least = np.abs(np.clip(0, self.low, self.high))
        return self._replace(low=least, high=np.maximum(np.abs(self.low), np.abs(self.high)))

    def _loosened(self, roundings: int, gain: Array | float = 1) -> "Bounds":
        # Below the smallest normal number, the size of a rounding no longer shrinks.
        least = 2 * gain * smallest_normal(self.in_f32)
        return self.widened(*(roundings * (np.abs(end) + least * (end != 0)) for end in self[:2]))

    def excludes(self, got: Array, data_type: DataType) -> Array:
        """Which stored elements are wrong."""
        if data_type is DataType.e8m0 and (self.low < 0).any():  # it has no sign
            return self.magnitudes().excludes(got, data_type)
        is_small = data_type in SMALL_TYPES
        wrong = np.ones(got.shape, bool) if is_small else ~self._plainly_includes(got)
        if not wrong.any():
            return wrong

        def stored(values: Array) -> Array:
            return narrow(values, data_type).astype(np.float64)

        # Storing keeps order, so a result must lie between the stored ends. Of a type without
        # infinities, an end that overflows is NaN.
        wide, low, high = got[wrong].astype(np.float64), self.low[wrong], self.high[wrong]
        stored_low, stored_high = stored(low), stored(high)
        overflows = np.isnan(stored_low) | np.isnan(stored_high)
        low = np.where(np.isnan(stored_low), low, stored_low)
        high = np.where(np.isnan(stored_high), high, stored_high)
        is_nan = np.isnan(wide)
        is_stored_nan = is_nan | (wide == stored(np.array([np.nan])))
        fits = (low <= wide) & (wide <= high)
        wrong[wrong] = ~(fits | (is_nan & overflows) | (is_stored_nan & self.may_be_nan[wrong]))
        return wrong

    def _plainly_includes(self, got: Array) -> Array:
        """A quick test that most right elements pass, and no wrong one."""
        if got.itemsize >= 4:
            return np.asarray((self.low <= got) & (got <= self.high))
        # From f32, NumPy's own cast rounds once.
        middle = (self.low + self.high).astype(np.float32) / 2
        is_inside = (self.low <= middle) & (middle <= self.high)
        if got.dtype.kind in "iu":
            limits = np.iinfo(got.dtype)
            return np.asarray(is_inside & (np.rint(middle).clip(limits.min, limits.max) == got))
        bits = f"u{got.itemsize}"
        return np.asarray(is_inside & (middle.astype(got.dtype).view(bits) == got.view(bits)))


def _moved(end: Array, distance: Array | float) -> Array:
    moved: Array = end + distance
    is_finite = np.isfinite(end)
    return moved if is_finite.all() else np.where(is_finite, moved, end)
