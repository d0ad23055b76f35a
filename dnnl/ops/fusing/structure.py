"""Takes the arrays and the numbers out of nested arguments or results, and puts others back."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from dnnl.core.symbolic import SymInt

# A leaf is ARRAY or NUMBER. Anything else is a tuple that starts with the value's class.
Structure = Any
ARRAY, NUMBER = "array", "number"


def is_container(value: Any) -> bool:
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    return is_named_tuple or type(value) in (tuple, list, dict)


def flatten(
    value: Any, is_array: Callable[[Any], bool], arrays: list[Any], numbers: list[Any]
) -> Structure:
    """Appends to the two lists. Structures are equal only if all that they keep is."""
    kind = type(value)
    if is_array(value):
        arrays.append(value)
        return ARRAY
    if kind in (int, SymInt) or (kind is float and value and math.isfinite(value)):
        numbers.append(value)
        return NUMBER if kind is not float else "float"
    if kind is dict:
        return dict, tuple(value), flatten([*value.values()], is_array, arrays, numbers)
    if is_container(value):
        return kind, *[flatten(each, is_array, arrays, numbers) for each in value]
    # As keys, -0.0 would be 0.0, and NaN never itself.
    return (float, repr(value)) if kind is float else (object, kind, value)


def rebuild(structure: Structure, arrays: Iterator[Any], numbers: Iterator[Any]) -> Any:
    if type(structure) is str:
        return next(arrays if structure == ARRAY else numbers)
    kind, *parts = structure
    if kind is object or kind is float:
        return parts[1] if kind is object else float(parts[0])
    if kind is dict:
        return dict(zip(parts[0], rebuild(parts[1], arrays, numbers), strict=True))
    items = [rebuild(each, arrays, numbers) for each in parts]
    return kind(items) if kind in (tuple, list) else kind(*items)
