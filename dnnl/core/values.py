"""Turns what a caller passed into the plain value that was meant, or says why it is not one."""

import numbers
import operator
import reprlib
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, TypeVar, cast

import numpy as np

from dnnl.core.errors import mismatch
from dnnl.core.symbolic import SymInt

T = TypeVar("T")

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


def shown(value: object) -> str:
    """A short repr, for messages."""
    try:
        return _brief.repr(value)
    except ValueError:  # an integer with more digits than Python will print
        return f"a huge {type(value).__name__}"


def as_int(name: str, value: Any) -> int:
    if type(value) in (int, SymInt):
        return cast(int, value)
    if not isinstance(value, bool):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise mismatch(name, "an integer", shown(value))


def as_int_between(name: str, value: Any, low: int, high: int) -> int:
    number = as_int(name, value)
    if not low <= number <= high:
        raise mismatch(name, f"an integer from {low} to {high}", shown(number))
    return number


def as_float(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    if type(value) is int or _is_real(value):
        try:
            return float(value)
        except (TypeError, ValueError, OverflowError):
            pass
    raise mismatch(name, "a real number", shown(value))


def _is_real(value: object) -> bool:
    is_scalar = isinstance(value, numbers.Real | SymInt) or getattr(value, "ndim", None) == 0
    return is_scalar and not isinstance(value, str | bytes | complex | np.complexfloating)


def as_bool(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_ | int) or value not in (0, 1):
        raise mismatch(name, "True or False", shown(value))
    return bool(value)


def as_instance(name: str, value: object, expected: type[T]) -> T:
    if not isinstance(value, expected):
        raise mismatch(name, f"a dnnl.{expected.__name__}", shown(value))
    return value


def as_tuple(name: str, values: Iterable[T], limit: int) -> tuple[T, ...]:
    """At most `limit` items. It reads no further, so an endless input is refused at once."""
    given: object = values
    try:
        iterator = None if isinstance(given, str | bytes | Mapping | set) else iter(values)
    except TypeError:
        iterator = None
    if iterator is None:
        raise mismatch(name, "a sequence", shown(values))
    items = tuple(islice(iterator, limit + 1))
    if len(items) > limit:
        raise mismatch(name, f"at most {limit} items", "more")
    return items


def float_bits(value: float | None) -> str | None:
    """A comparison key that tells -0.0 from 0.0 and finds NaN equal to itself."""
    return None if value is None else value.hex()
