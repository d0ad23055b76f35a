"""Conversion between a tensor's type and the wide types that the engine computes in."""

import numpy as np

from dnnl.core.data_type import INTEGERS, ITEM_SIZES, NUMPY_TYPES, Array, DataType


def widen(values: Array) -> Array:
    """Exactly, as int64 or float64."""
    return values.astype(np.int64 if values.dtype.kind in "iu" else np.float64)


def narrow(values: Array, data_type: DataType) -> Array:
    """Rounds wide values once, to nearest even. Integers saturate, and take NaN as 0."""
    dtype = NUMPY_TYPES[data_type]
    if values.dtype == dtype:
        return values
    if data_type in INTEGERS:
        return _saturate(values, np.iinfo(dtype)).astype(dtype)
    if ITEM_SIZES[data_type] < 4:
        # Some casts to these types pass through f32, which would round twice.
        values = _to_f32_rounding_to_odd(values)
    return values.astype(dtype)


def _saturate(values: Array, limits: "np.iinfo[np.int64]") -> Array:
    if values.dtype.kind == "i":
        return np.clip(values, limits.min, limits.max)
    whole = np.rint(np.nan_to_num(values, nan=0.0))
    too_high = whole >= float(limits.max)  # as a float, the s64 limit itself is out of range
    in_range = np.where(too_high, 0, np.maximum(whole, limits.min)).astype(np.int64)
    return np.where(too_high, limits.max, in_range)


def _to_f32_rounding_to_odd(values: Array) -> Array:
    """An inexact result gets an odd last bit, so a second, coarser rounding is still right."""
    if values.dtype.kind == "i":
        # The same idea first brings an integer within f64's 53 bits.
        sticky = (values & ~0x7FF) | np.where(values & 0x7FF, 0x800, 0)
        values = np.where((values > 2**53) | (values < -(2**53)), sticky, values).astype(np.float64)
    nearest = values.astype(np.float32)
    inexact = np.isfinite(values) & (nearest != values)
    bits = nearest.view(np.uint32) - (np.abs(nearest) > np.abs(values))
    return np.asarray(bits | inexact, np.uint32).view(np.float32)
