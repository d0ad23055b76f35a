"""Numbers as operands. One primitive serves every value, which each call writes to the device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dnnl.core.data_type import NUMPY_TYPES, DataType, as_data_type
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.values import shown
from dnnl.ops.binding import ArrayDesc
from dnnl.ops.libraries import Library
from dnnl.runtime.engine import Engine

_PYTHON_TYPES = {bool: DataType.u8, int: DataType.s64, float: DataType.f64}


def is_number(value: object) -> bool:
    return type(value) in _PYTHON_TYPES or isinstance(value, np.generic)


def describe_number(name: str, value: Any) -> ArrayDesc:
    weak_type = _PYTHON_TYPES.get(type(value))
    desc = MemoryDesc((1,), weak_type or as_data_type(name, value.dtype))
    return ArrayDesc(name, (), desc, isinstance(value, bool | np.bool_), weak_type is not None)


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
            raise mismatch(name, expected, shown(value)) from None
        # f8_e4m3 has no infinity, so a large number would compare as NaN.
        return fill(number.astype(stored) if number == number else np.array(value, stored))

    return place
