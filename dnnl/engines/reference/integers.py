"""Integers that stay exact at the ends of int64. An estimate is the same result in f64."""

from collections.abc import Iterable

import numpy as np

from dnnl.core.data_type import Array, DataType
from dnnl.engines.reference.rounding import narrow

_INT64 = np.iinfo(np.int64)


def saturated(product: Array, estimate: Array) -> Array:
    wrapped = np.abs(estimate - product) > 2.0**62  # false for inf * 0, where 0 is exact
    return np.where(wrapped, np.where(estimate > 0, _INT64.max, _INT64.min), product)


def recovered(total: Array, estimate: Array, data_type: DataType) -> Array:
    """A sum that may have wrapped around."""
    lost = np.rint((estimate - total) / 2.0**64) * 2.0**64
    if not lost.any():
        return total
    return np.where(lost != 0, narrow(total + lost, data_type), narrow(total, data_type))


def exact_at_unit_scales(
    exact: Array, scaled: Array, scales: Iterable[Array], data_type: DataType
) -> Array:
    """f64 cannot hold every int64, so where all scales are 1, the result without them is taken."""
    are_ones = np.ones(exact.shape, bool)
    for each in scales:
        are_ones &= each == 1
    if are_ones.all() or not are_ones.any():
        return exact if are_ones.all() else scaled
    return np.where(are_ones, narrow(exact, data_type), narrow(scaled, data_type))
