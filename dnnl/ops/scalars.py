"""Numbers as operands. They are host scalars, so one kernel serves every value."""

import struct
from collections.abc import Callable
from functools import cache, lru_cache
from math import copysign
from typing import Any

import numpy as np

from dnnl.core.data_type import NUMPY_TYPES, DataType, as_data_type
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.values import shown
from dnnl.ops.binding import ArrayDesc

_PYTHON_TYPES = {bool: DataType.u8, int: DataType.s64, float: DataType.f64}
_STRUCT_FORMATS = {DataType.f32: "=f", DataType.f64: "=d", DataType.s64: "=q"}
_MAX_REMEMBERED = 64  # numbers of one operand that NumPy has rounded


def is_number(value: object) -> bool:
    return type(value) in _PYTHON_TYPES or isinstance(value, np.generic)


def describe_number(name: str, value: Any) -> ArrayDesc:
    weak_type = _PYTHON_TYPES.get(type(value))
    desc = MemoryDesc((1,), weak_type or as_data_type(name, value.dtype))
    is_bool = isinstance(value, bool | np.bool_)
    return ArrayDesc(name, (), desc, is_bool, is_weak=weak_type is not None, is_number=True)


def rounded(value: Any, data_type: DataType) -> float:
    """What a float type holds for a number, unless that is NaN for want of an infinity."""
    with np.errstate(all="ignore"):
        number = float(np.array(float(value), NUMPY_TYPES[data_type]))
    return number if number == number else float(value)


@cache
def number_packer(name: str, data_type: DataType, rounded_to: DataType) -> Callable[[Any], bytes]:
    """Turns a number into the bytes of a `data_type`, by way of the type `rounded_to`."""
    stored, held = NUMPY_TYPES[data_type], NUMPY_TYPES[rounded_to]
    is_integer = held.kind in "iu"

    @lru_cache(maxsize=_MAX_REMEMBERED, typed=True)
    def converted(value: Any, sign_of_zero: float) -> bytes:
        try:
            with np.errstate(all="ignore"):
                number = np.array(value if is_integer else float(value), held)
        except OverflowError:
            raise mismatch(name, f"a number that {data_type} can hold", shown(value)) from None
        # f8_e4m3 has no infinity, so a large number would compare as NaN.
        return (number.astype(stored) if number == number else np.array(value, stored)).tobytes()

    def by_numpy(value: Any) -> bytes:
        return converted(value, 0 if value else copysign(1, value))

    if rounded_to is not data_type or data_type not in _STRUCT_FORMATS:
        return by_numpy
    pack = struct.Struct(_STRUCT_FORMATS[data_type]).pack

    def by_struct(value: Any) -> bytes:
        try:
            return pack(value)
        except (OverflowError, struct.error):  # out of range, for an infinity or an error
            return by_numpy(value)

    return by_struct
