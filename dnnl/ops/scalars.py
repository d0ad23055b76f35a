"""Numbers as operands. One plan serves every value, which each call writes to the device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dnnl import DataType, Engine, InvalidArgumentsError, MemoryDesc
from dnnl.core.data_type import NUMPY_TYPES, as_data_type
from dnnl.core.values import shown
from dnnl.ops.libraries import Library
from dnnl.ops.requests import Operand

_PYTHON_TYPES = {bool: DataType.u8, int: DataType.s64, float: DataType.f64}


def is_number(value: object) -> bool:
    return type(value) in _PYTHON_TYPES or isinstance(value, np.generic)


def number_operand(name: str, value: Any) -> Operand:
    weak_type = _PYTHON_TYPES.get(type(value))
    desc = MemoryDesc((1,), weak_type or as_data_type(name, value.dtype))
    return Operand(name, (), desc, isinstance(value, bool | np.bool_), weak_type is not None)


def number_placer(
    name: str, desc: MemoryDesc, rounded_to: DataType | None, library: Library, engine: Engine
) -> Callable[[Any], Any]:
    """Turns a number into an array of `desc`, by way of the type `rounded_to`."""
    fill, stored = library.filler(desc, engine), NUMPY_TYPES[desc.data_type]
    rounded = NUMPY_TYPES[rounded_to or desc.data_type]
    is_integer = rounded.kind in "iu"

    def place(value: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                number = np.array(value if is_integer else float(value), rounded)
        except OverflowError:
            expected = f"a number that {desc.data_type} can hold"
            raise InvalidArgumentsError(
                f"{name}: expected {expected}, got {shown(value)}"
            ) from None
        # f8_e4m3 has no infinity, so a large number would compare as NaN.
        return fill(number.astype(stored) if number == number else np.array(value, stored))

    return place
