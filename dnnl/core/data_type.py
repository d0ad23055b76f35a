"""Element types, and the type that arithmetic on them is done in."""

from collections.abc import Iterable
from contextlib import suppress
from enum import auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dnnl.core.enums import NamedEnum
from dnnl.core.errors import mismatch
from dnnl.core.forking import import_lazily
from dnnl.core.spelling import suggestion
from dnnl.core.values import shown

Array = NDArray[Any]


class DataType(NamedEnum):
    """The type of a tensor's elements. `f8_e4m3` is ml_dtypes' `float8_e4m3fn`.

    Two elements of `s4`, `u4` or `f4_e2m1` share a byte. `e8m0` is a power of two, for scales.
    """

    f64 = auto()
    f32 = auto()
    f16 = auto()
    bf16 = auto()
    f8_e4m3 = auto()
    f8_e5m2 = auto()
    s64 = auto()
    s32 = auto()
    s8 = auto()
    u8 = auto()
    s4 = auto()
    u4 = auto()
    f4_e2m1 = auto()
    e8m0 = auto()


# As NumPy, ml_dtypes and PyTorch all call them.
DTYPE_NAMES = {
    DataType.f64: "float64",
    DataType.f32: "float32",
    DataType.f16: "float16",
    DataType.bf16: "bfloat16",
    DataType.f8_e4m3: "float8_e4m3fn",
    DataType.f8_e5m2: "float8_e5m2",
    DataType.s64: "int64",
    DataType.s32: "int32",
    DataType.s8: "int8",
    DataType.u8: "uint8",
    DataType.s4: "int4",
    DataType.u4: "uint4",
    DataType.f4_e2m1: "float4_e2m1fn",
    DataType.e8m0: "float8_e8m0fnu",
}
# The types that NumPy lacks, each with its bits and its largest value.
_ML_TYPES = {
    DataType.bf16: (16, (2 - 2**-7) * 2.0**127),
    DataType.f8_e4m3: (8, 448.0),
    DataType.f8_e5m2: (8, 57344.0),
    DataType.s4: (4, 7.0),
    DataType.u4: (4, 15.0),
    DataType.f4_e2m1: (4, 6.0),
    DataType.e8m0: (8, 2.0**127),
}


class _NumpyTypes(dict[DataType, np.dtype[Any]]):
    """ml_dtypes can take half a second to import, so that waits for one of its types."""

    def __missing__(self, data_type: DataType) -> np.dtype[Any]:
        self[data_type] = np.dtype(getattr(import_lazily("ml_dtypes"), DTYPE_NAMES[data_type]))
        return self[data_type]


NUMPY_TYPES = _NumpyTypes({it: np.dtype(DTYPE_NAMES[it]) for it in DataType if it not in _ML_TYPES})
ITEM_BITS = {
    it: _ML_TYPES[it][0] if it in _ML_TYPES else 8 * NUMPY_TYPES[it].itemsize for it in DataType
}
# The bytes of an element by itself, as in a register or in NumPy. For memory, see `bytes_of`.
ITEM_SIZES = {it: max(bits // 8, 1) for it, bits in ITEM_BITS.items()}
# Two to a byte, the even offset in the low bits.
PACKED = frozenset(it for it, bits in ITEM_BITS.items() if bits == 4)
# They hold quantised data and its scales, and only some ops take them.
SMALL_TYPES = PACKED | {DataType.e8m0}
INTEGERS = frozenset(map(DataType, ("s64", "s32", "s8", "u8", "s4", "u4")))
UNSIGNED = frozenset({DataType.u8, DataType.u4})
# Of the types that can be rounded to stochastically.
MANTISSA_BITS = {DataType.f16: 10, DataType.bf16: 7, DataType.f8_e4m3: 3, DataType.f8_e5m2: 2}
SMALLEST_NORMALS = {
    DataType.f16: 2.0**-14,
    DataType.bf16: 2.0**-126,
    DataType.f8_e4m3: 2.0**-6,
    DataType.f8_e5m2: 2.0**-14,
}
_TOO_WIDE_FOR_F32 = frozenset({DataType.f64, DataType.s64, DataType.s32})

_BY_DTYPE = {dtype: data_type for data_type, dtype in NUMPY_TYPES.items()}
_BY_DTYPE[np.dtype(np.bool_)] = DataType.u8
# Strings never reach np.dtype, to which "u8" and "f16" are sizes in bytes.
_BY_NAME = {
    **{name: data_type for data_type, name in DTYPE_NAMES.items()},
    **{data_type.name: data_type for data_type in DataType},
    "bool": DataType.u8,
    "double": DataType.f64,
    "half": DataType.f16,
}


def as_data_type(name: str, value: Any) -> DataType:
    """The DataType for a member, a NumPy, ml_dtypes or PyTorch dtype, or the name of any."""
    found = None
    if isinstance(value, np.dtype):
        found = _BY_DTYPE.get(value) or _of_dtype(value)
    elif isinstance(value, str) or type(value).__module__ == "torch":
        found = _BY_NAME.get(str(value).lower().removeprefix("torch."))
    elif isinstance(value, type):
        # Older versions of NumPy take an abstract type such as np.floating for a concrete one.
        is_abstract = value.__module__ == "numpy" and value not in np.sctypeDict.values()
        with suppress(TypeError, ValueError):
            found = None if is_abstract else _of_dtype(np.dtype(value))
    if found is None:
        hint = suggestion(value, [each.name for each in DataType])
        raise mismatch(name, f"one of {', '.join(DataType)}", shown(value) + hint)
    return found


def _of_dtype(dtype: np.dtype[Any]) -> DataType | None:
    if dtype not in _BY_DTYPE and dtype.type.__module__.startswith("ml_dtypes"):
        _BY_DTYPE.update({NUMPY_TYPES[each]: each for each in _ML_TYPES})
    return _BY_DTYPE.get(dtype)


def bytes_of(count: int, data_type: DataType) -> int:
    """The bytes that hold this many elements in memory."""
    return (count + 1) // 2 if data_type in PACKED else count * ITEM_SIZES[data_type]


def integer_range(data_type: DataType) -> tuple[int, int]:
    """The lowest value and the highest."""
    count = 1 << ITEM_BITS[data_type]
    return (0, count - 1) if data_type in UNSIGNED else (-count // 2, count // 2 - 1)


def largest(data_type: DataType) -> float:
    """The largest finite value."""
    if data_type in _ML_TYPES:
        return _ML_TYPES[data_type][1]
    dtype = NUMPY_TYPES[data_type]
    return float(np.iinfo(dtype).max if data_type in INTEGERS else np.finfo(dtype).max)


def float_arithmetic(data_types: Iterable[DataType]) -> DataType:
    """The narrowest float type that an engine may compute in, given the tensors' types."""
    return DataType.f32 if _TOO_WIDE_FOR_F32.isdisjoint(data_types) else DataType.f64


def exact_arithmetic(data_types: Iterable[DataType]) -> DataType:
    """An integer type that holds the sum of a few thousand values of these integer types."""
    return DataType.s32 if _TOO_WIDE_FOR_F32.isdisjoint(data_types) else DataType.s64


def arithmetic_of(types: Iterable[DataType]) -> DataType:
    """The type that a graph computes a function in, from those of its arguments and result."""
    given = set(types)
    if given <= INTEGERS:
        return DataType.s64 if DataType.s64 in given else DataType.s32
    return DataType.f64 if DataType.f64 in given else DataType.f32
