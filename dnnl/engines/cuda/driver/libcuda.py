"""The driver's own library, for the few calls that CuPy has no binding for."""

import ctypes
import sys
from functools import cache


@cache
def driver_library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
