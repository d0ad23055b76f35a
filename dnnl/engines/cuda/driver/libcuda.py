"""The driver's own library, for the few calls that CuPy has no binding for."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache

from dnnl.core.errors import DeviceError
from dnnl.engines.cuda.codegen.params import TENSOR_MAP_ALIGNMENT, TENSOR_MAP_BYTES, TensorLayout

_NOT_INITIALIZED = 3  # the status, in both the driver and the runtime
_UNSIGNED = {1: 0, 2: 1, 4: 2}  # CU_TENSOR_MAP_DATA_TYPE_UINT8, 16 and 32, by their bytes
# CU_TENSOR_MAP_INTERLEAVE_NONE, SWIZZLE_128B, L2_PROMOTION_L2_256B and FLOAT_OOB_FILL_NONE (zeros)
_TILING = 0, 3, 3, 0
_Sizes, _Counts = ctypes.c_uint64 * 3, ctypes.c_uint32 * 3
_Room = ctypes.c_char * (TENSOR_MAP_BYTES + 2 * TENSOR_MAP_ALIGNMENT)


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


def max_cluster_size(function: int, blocks: int, threads: int, shared_bytes: int) -> int:
    size, config = ctypes.c_int(), _LaunchConfig((blocks, 1, 1), (threads, 1, 1), shared_bytes)
    arguments = ctypes.byref(size), ctypes.c_void_p(function), ctypes.byref(config)
    if status := driver_library().cuOccupancyMaxPotentialClusterSize(*arguments):
        raise DeviceError(f"the size of a cluster cannot be queried: CUDA driver error {status}")
    return size.value


def encode_tiled(encode: Callable[..., int], layout: TensorLayout, address: int) -> bytes:
    """A tensor map. `encode` is cuTensorMapEncodeTiled, which needs a current context."""
    room = _Room()
    start = -ctypes.addressof(room) % (2 * TENSOR_MAP_ALIGNMENT)  # as CUDA 13 declares the type
    tensor = _UNSIGNED[layout.item_size], len(layout.dims), ctypes.c_void_p(address)
    shape = _Sizes(*layout.dims), _Sizes(*layout.strides), _Counts(*layout.box), _Counts(1, 1, 1)
    if status := encode(ctypes.byref(room, start), *tensor, *shape, *_TILING):
        raise DeviceError(f"TMA cannot take {layout} at {address:#x}: CUDA driver error {status}")
    return room.raw[start : start + TENSOR_MAP_BYTES]
