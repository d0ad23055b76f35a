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
        low, high = _moved(self.low, -step * low_error), _moved(self.high, step * high_error)
        if in_f32:  # which may also overflow or underflow
            np.minimum(low, low.astype(np.float32), out=low)
            np.maximum(high, high.astype(np.float32), out=high)
        return Bounds(low, high, self.may_be_nan)


def _moved(end: Array, distance: Array | float) -> Array:
    moved: Array = end + distance
    is_finite = np.isfinite(end)
    return moved if is_finite.all() else np.where(is_finite, moved, end)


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


def _plainly_inside(bounds: Bounds, got: Array) -> Array:
    """A quick test that most right elements pass, and no wrong one."""
    if got.itemsize >= 4:
        return np.asarray((bounds.low <= got) & (got <= bounds.high))
    # From f32, NumPy's own cast rounds once.
    middle = (bounds.low + bounds.high).astype(np.float32) / 2
    is_inside = (bounds.low <= middle) & (middle <= bounds.high)
    if got.dtype.kind in "iu":
        limits = np.iinfo(got.dtype)
        return np.asarray(is_inside & (np.rint(middle).clip(limits.min, limits.max) == got))
    bits = f"u{got.itemsize}"
    return np.asarray(is_inside & (middle.astype(got.dtype).view(bits) == got.view(bits)))


def _outside(bounds: Bounds, got: Array, data_type: str) -> Array:
    with np.errstate(all="ignore"):
        wrong = ~_plainly_inside(bounds, got)
    if not wrong.any():
        return wrong

    def stored(values: Array) -> Array:
        return reference.converted(values, data_type).astype(np.float64)

    # Storing keeps order, so a result must lie between the stored ends. Of a type without
    # infinities, an end that overflows is NaN.
    wide, low, high = got[wrong].astype(np.float64), bounds.low[wrong], bounds.high[wrong]
    stored_low, stored_high = stored(low), stored(high)
    overflows = np.isnan(stored_low) | np.isnan(stored_high)
    low = np.where(np.isnan(stored_low), low, stored_low)
    high = np.where(np.isnan(stored_high), high, stored_high)
    is_nan = np.isnan(wide)
    is_stored_nan = is_nan | (wide == stored(np.array([np.nan])))
    fits = (low <= wide) & (wide <= high)
    wrong[wrong] = ~(fits | (is_nan & overflows) | (is_stored_nan & bounds.may_be_nan[wrong]))
    return wrong
