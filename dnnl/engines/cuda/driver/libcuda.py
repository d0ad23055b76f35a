"""The driver's own library, for the few calls that CuPy has no binding for."""

import ctypes
import struct
import sys
from collections.abc import Callable
from functools import cache

from dnnl.core.errors import DeviceError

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


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.c_void_p),
        ("attribute_count", ctypes.c_uint),
    )


# A CUlaunchAttribute that turns CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION on.
_EARLY_START = (ctypes.c_uint64 * 9)(6, 1)


def early_launcher(function: int) -> Callable[[int, int, int, int, object], int]:
    """Launches a kernel that may start before the last has ended, and returns the status.

    It takes the blocks, threads, shared bytes and stream, and a ctypes array of parameters.
    """
    launch, handle = driver_library().cuLaunchKernelEx, ctypes.c_void_p(function)
    pack, attribute = struct.Struct("7I2PI4x").pack, ctypes.addressof(_EARLY_START)
    return lambda blocks, threads, shared, stream, parameters: launch(
        pack(blocks, 1, 1, threads, 1, 1, shared, stream, attribute, 1), handle, parameters, None
    )


def max_cluster_size(function: int, blocks: int, threads: int, shared_bytes: int) -> int:
    size, config = ctypes.c_int(), _LaunchConfig((blocks, 1, 1), (threads, 1, 1), shared_bytes)
    arguments = ctypes.byref(size), ctypes.c_void_p(function), ctypes.byref(config)
    if status := driver_library().cuOccupancyMaxPotentialClusterSize(*arguments):
        raise DeviceError(f"the size of a cluster cannot be queried: CUDA driver error {status}")
    return size.value
