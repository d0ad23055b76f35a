"""Makes the caller's options plain values, since they are part of a cache key."""

import numbers
import operator
import reprlib
from collections.abc import Iterable
from itertools import islice
from typing import Any, SupportsIndex

from dnnl import InvalidArgumentsError

Axes = SupportsIndex | Iterable[SupportsIndex] | None
_TOO_MANY = 1 << 12  # past every limit, so that an endless iterable is refused like a long one


def as_axis(axis: Any) -> int:
    if type(axis) is not bool:
        try:
            return operator.index(axis)
        except TypeError:
            pass
    raise InvalidArgumentsError(f"axis: expected an integer, got {reprlib.repr(axis)}")


def as_axes(axis: Any) -> tuple[int, ...] | None:
    if axis is None:
        return None
    if type(axis) is int:
        return (axis,)
    if type(axis) is tuple:
        return tuple(map(as_axis, axis))
    if isinstance(axis, Iterable) and getattr(axis, "ndim", None) != 0:
        return tuple(map(as_axis, as_items("axis", axis)))
    return (as_axis(axis),)


def as_real(name: str, value: Any) -> float:
    if type(value) in (float, int) or isinstance(value, numbers.Real):
        try:
            return float(value)
        except OverflowError:
            pass
    raise InvalidArgumentsError(f"{name}: expected a real number, got {reprlib.repr(value)}")


def as_items(name: str, values: Any) -> tuple[Any, ...]:
    try:
        iterator = iter(values)
    except TypeError:
        given = reprlib.repr(values)
        raise InvalidArgumentsError(f"{name}: expected a sequence, got {given}") from None
    return tuple(islice(iterator, _TOO_MANY))


def as_bits(name: str, value: Any) -> str:
    """As text, -0.0 differs from 0.0 and NaN equals itself."""
    return as_real(name, value).hex()


def as_arrays(values: Any) -> tuple[Any, ...]:
    if not (arrays := as_items("arrays", values)):
        raise InvalidArgumentsError("arrays: expected at least one array, got none")
    return arrays
