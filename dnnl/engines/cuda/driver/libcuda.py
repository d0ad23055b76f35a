"""The driver's own library, for the few calls that CuPy has no binding for."""

import ctypes
import sys
from functools import cache

_NOT_INITIALIZED = 3  # the status, in both the driver and the runtime


@cache
def driver_library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def fork_remedy(error: Exception) -> str:
    """The likely cause, if CUDA failed as it does in a forked process."""
    if getattr(error, "status", None) != _NOT_INITIALIZED:
        return ""
    return (
        "; a process cannot use CUDA if it was forked after its parent had, so start it with"
        " multiprocessing's 'spawn' or 'forkserver' method"
    )
