"""What a correct engine may compute, and the comparison of a result with it."""

import math
from typing import NamedTuple

import numpy as np

from dnnl.cli.checking import reference
from dnnl.cli.checking.boxes import Box
from dnnl.cli.checking.types import Array

FUNCTION_ROUNDINGS = 8  # exp, pow and their kin are good to about 4 units in the last place
_LONGEST_RUN = 1 << 14


def unit(in_f32: bool) -> float:
    """One rounding. In f64 the reference errs as much as the engine, and its sums run longer."""
    return 2.0**-24 if in_f32 else 2.0**-51


def roundings_in_sum(length: int) -> float:
    """The error of a sum, in roundings of its largest partial sum.

    Errors in a run of additions grow as a random walk does. A long sum must be done in a tree
    or in blocks, so its runs are limited, and each level adds one rounding.
    """
    return 2 + 2 * math.sqrt(min(length, _LONGEST_RUN)) + math.log2(max(length, 1))


class Bounds(NamedTuple):
    """For each element, the f64 range in which a result lies before it is stored."""

    low: Array
    high: Array
    may_be_nan: Array

    @classmethod
    def spanning(cls, results: Array) -> "Bounds":
        """From several candidates for each element, stacked along dim 0."""
        ends = np.fmin.reduce(results), np.fmax.reduce(results)
        return cls(*ends, np.logical_or.reduce(np.isnan(results)))

    def widened(
        self, low_error: Array | float, high_error: Array | float, in_f32: bool
    ) -> "Bounds":
        """Errors are sizes times roundings. Infinite ends stay where they are."""
        step = unit(in_f32)
        low = np.where(np.isfinite(self.low), self.low - step * low_error, self.low)
        high = np.where(np.isfinite(self.high), self.high + step * high_error, self.high)
        if in_f32:  # which may also overflow or underflow
            low = np.minimum(low, low.astype(np.float32))
            high = np.maximum(high, high.astype(np.float32))
        return Bounds(low, high, self.may_be_nan)


class Expected(NamedTuple):
    """One box of one output: bounds, or the exact result in the output's type."""

    arg: int
    box: Box
    allowed: Bounds | Array

    def wrong(self, got: Array, data_type: str) -> Array:
        """Which elements of the box break the expectation."""
        if isinstance(self.allowed, Bounds):
            return _outside(self.allowed, got, data_type)
        bits = f"u{got.itemsize}"
        wrong: Array = got.view(bits) != self.allowed.view(bits)
        if wrong.any():  # a NaN's bits are free
            wrong[wrong] = ~(np.isnan(got[wrong]) & np.isnan(self.allowed[wrong]))
        return wrong

    def describe(self, index: tuple[int, ...]) -> str:
        if isinstance(self.allowed, Bounds):
            return f"{self.allowed.low[index]} to {self.allowed.high[index]}"
        return str(self.allowed[index].item())


def _outside(bounds: Bounds, got: Array, data_type: str) -> Array:
    wide = got.astype(np.float64)
    wrong: Array = ~((bounds.low <= wide) & (wide <= bounds.high))
    if not wrong.any():
        return wrong

    def stored(values: Array) -> Array:
        return reference.converted(values, data_type).astype(np.float64)

    # Storing keeps order, so a result must lie between the stored ends. Of a type without
    # infinities, an end that overflows is NaN.
    wide, low, high = wide[wrong], bounds.low[wrong], bounds.high[wrong]
    stored_low, stored_high = stored(low), stored(high)
    overflows = np.isnan(stored_low) | np.isnan(stored_high)
    low = np.where(np.isnan(stored_low), low, stored_low)
    high = np.where(np.isnan(stored_high), high, stored_high)
    is_nan = np.isnan(wide)
    is_stored_nan = is_nan | (wide == stored(np.array([np.nan])))
    fits = (low <= wide) & (wide <= high)
    wrong[wrong] = ~(fits | (is_nan & overflows) | (is_stored_nan & bounds.may_be_nan[wrong]))
    return wrong
