"""Element types, and the type that arithmetic on them is done in."""

from collections.abc import Iterable
from contextlib import suppress
from enum import auto
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from dnnl.core.enums import NamedEnum
from dnnl.core.errors import mismatch
from dnnl.core.spelling import suggestion
from dnnl.core.values import shown

Array = NDArray[Any]


class DataType(NamedEnum):
    """The type of a tensor's elements. `f8_e4m3` is ml_dtypes' `float8_e4m3fn`."""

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


NUMPY_TYPES: dict[DataType, np.dtype[Any]] = {
    DataType.f64: np.dtype(np.float64),
    DataType.f32: np.dtype(np.float32),
    DataType.f16: np.dtype(np.float16),
    DataType.bf16: np.dtype(ml_dtypes.bfloat16),
    DataType.f8_e4m3: np.dtype(ml_dtypes.float8_e4m3fn),
    DataType.f8_e5m2: np.dtype(ml_dtypes.float8_e5m2),
    DataType.s64: np.dtype(np.int64),
    DataType.s32: np.dtype(np.int32),
    DataType.s8: np.dtype(np.int8),
    DataType.u8: np.dtype(np.uint8),
}
ITEM_SIZES = {data_type: dtype.itemsize for data_type, dtype in NUMPY_TYPES.items()}
INTEGERS = frozenset({DataType.s64, DataType.s32, DataType.s8, DataType.u8})
_TOO_WIDE_FOR_F32 = frozenset({DataType.f64, DataType.s64, DataType.s32})

_BY_DTYPE = {dtype: data_type for data_type, dtype in NUMPY_TYPES.items()}
_BY_DTYPE[np.dtype(np.bool_)] = DataType.u8
# Strings never reach np.dtype, to which "u8" and "f16" are sizes in bytes.
_BY_NAME = {
    **{dtype.name: data_type for dtype, data_type in _BY_DTYPE.items()},
    **{data_type.name: data_type for data_type in DataType},
    "double": DataType.f64,
    "half": DataType.f16,
}


def as_data_type(name: str, value: Any) -> DataType:
    """The DataType for a member, a NumPy, ml_dtypes or PyTorch dtype, or the name of any."""
    found = None
    if isinstance(value, np.dtype):
        found = _BY_DTYPE.get(value)
    elif isinstance(value, str) or type(value).__module__ == "torch":
        found = _BY_NAME.get(str(value).lower().removeprefix("torch."))
    elif isinstance(value, type):
        # Older versions of NumPy take an abstract type such as np.floating for a concrete one.
        is_abstract = value.__module__ == "numpy" and value not in np.sctypeDict.values()
        with suppress(TypeError, ValueError):
            found = None if is_abstract else _BY_DTYPE.get(np.dtype(value))
    if found is None:
        hint = suggestion(value, [each.name for each in DataType])
        raise mismatch(name, f"one of {', '.join(DataType)}", shown(value) + hint)
    return found


def float_arithmetic(data_types: Iterable[DataType]) -> DataType:
    """The narrowest float type that an engine may compute in, given the tensors' types."""
    return DataType.f32 if _TOO_WIDE_FOR_F32.isdisjoint(data_types) else DataType.f64


def exact_arithmetic(data_types: Iterable[DataType]) -> DataType:
    """An integer type that holds the sum of a few thousand values of these integer types."""
    return DataType.s32 if _TOO_WIDE_FOR_F32.isdisjoint(data_types) else DataType.s64
