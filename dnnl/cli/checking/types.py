"""Facts about data types."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import dnnl

Array = NDArray[Any]

# Wide integers go past what the float of their size holds exactly.
_USUAL_PEAKS = {"s8": 127.0, "u8": 255.0, "s32": 2.0**26, "s64": 2.0**55}
_USUAL_FLOAT_PEAK = 200.0  # saturates s8, and fits every float type


@cache
def numpy_type(data_type: str) -> np.dtype[Any]:
    return dnnl.Memory(dnnl.MemoryDesc((0,), data_type), dnnl.Engine("cpu")).numpy().dtype


def is_integer(data_type: str) -> bool:
    return numpy_type(data_type).kind in "iu"


def is_unsigned(data_type: str) -> bool:
    return numpy_type(data_type).kind == "u"


def usual_peak(data_type: str) -> float:
    """How large test data of this type is when nothing else limits it."""
    return _USUAL_PEAKS.get(data_type, _USUAL_FLOAT_PEAK)


def room(data_type: str) -> float:
    """How large results should be: a few integers may saturate, but floats stay finite."""
    if is_integer(data_type):
        return float(np.iinfo(numpy_type(data_type)).max)
    return float(ml_dtypes.finfo(numpy_type(data_type)).max) / 4  # type: ignore[no-untyped-call]
