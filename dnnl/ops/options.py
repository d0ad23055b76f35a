"""Makes the caller's options plain values, since they are part of a cache key."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

from dnnl.core.enums import MAX_INPUTS
from dnnl.core.errors import mismatch
from dnnl.core.values import as_float, as_int, as_tuple

Axes = SupportsIndex | Iterable[SupportsIndex] | None


def is_several(value: object) -> bool:
    return isinstance(value, tuple | list | Iterable) and getattr(value, "ndim", None) != 0


def as_axes(axis: Any) -> tuple[int, ...] | None:
    if axis is None:
        return None
    if type(axis) is int:
        return (axis,)
    if type(axis) is not tuple:
        axis = as_items("axis", axis) if is_several(axis) else (axis,)
    return tuple([each if type(each) is int else as_int("axis", each) for each in axis])


def as_items(name: str, values: Any) -> tuple[Any, ...]:
    if type(values) in (list, tuple, set) and len(values) <= MAX_INPUTS:
        return tuple(values)
    return as_tuple(name, values, MAX_INPUTS)


def as_bits(name: str, value: Any) -> str:
    """As text, -0.0 differs from 0.0 and NaN equals itself."""
    return as_float(name, value).hex()


def as_arrays(values: Any) -> tuple[Any, ...]:
    if not (arrays := as_items("arrays", values)):
        raise mismatch("arrays", "at least one array", "none")
    return arrays
