"""Conversion between a tensor's type and the wide types that the engine computes in."""

import numpy as np

from dnnl.core.data_type import (
    INTEGERS,
    ITEM_SIZES,
    NUMPY_TYPES,
    PACKED,
    Array,
    DataType,
    integer_range,
    largest,
)


def widen(values: Array) -> Array:
    """Exactly, as int64 or float64."""
    is_integer = "int" in values.dtype.type.__name__ or values.dtype.kind in "iu"
    return values.astype(np.int64 if is_integer else np.float64)


def narrow(values: Array, data_type: DataType) -> Array:
    """Rounds wide values once, to nearest even. Integers saturate, and take NaN as 0.

    So does f4_e2m1, which has neither inf nor NaN. e8m0 rounds the magnitude down.
    """
    dtype = NUMPY_TYPES[data_type]
    if values.dtype == dtype:
        return values
    if data_type in INTEGERS:
        return _saturate(values, *integer_range(data_type)).astype(dtype)
    if data_type in PACKED:
        values = np.clip(np.nan_to_num(values, nan=0.0), -largest(data_type), largest(data_type))
    if ITEM_SIZES[data_type] < 4:
        # Some casts to these types pass through f32, which would round twice.
        values = _to_f32_rounding_to_odd(values)
    if data_type is DataType.e8m0:
        return (values.view(np.uint32) >> 23).astype(np.uint8).view(dtype)
    return values.astype(dtype)


def _saturate(values: Array, low: int, high: int) -> Array:
    if values.dtype.kind == "i":
        return np.clip(values, low, high)
    whole = np.rint(np.nan_to_num(values, nan=0.0))
    too_high = whole >= float(high)  # as a float, the s64 limit itself is out of range
    in_range = np.where(too_high, 0, np.maximum(whole, low)).astype(np.int64)
    return np.where(too_high, high, in_range)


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
