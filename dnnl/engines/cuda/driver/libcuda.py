"""The driver's own library, for the few calls that CuPy has no binding for."""

import ctypes
import struct
import sys
from collections.abc import Callable
from functools import cache

from dnnl.core.errors import DeviceError
from dnnl.engines.cuda.driver.properties import PORTABLE_CLUSTER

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


_CLUSTER_DIMENSION, _PROGRAMMATIC_STREAM_SERIALIZATION = 4, 6  # of CU_LAUNCH_ATTRIBUTE_
_RESOURCE_TYPE_SM = 1
_RESOURCE_BYTES = 256  # more than a CUdevResource takes
_ATTRIBUTE = struct.Struct("I4x3I52x")  # a CUlaunchAttribute


def extended_launcher(function: int, starts_early: bool) -> Callable[..., int]:
    """Launches a kernel with attributes, and returns the status.

    It takes the blocks, threads, shared bytes and stream, a ctypes array of parameters, and the
    blocks of a cluster, or 0 to leave that to the kernel.
    """
    launch, handle = driver_library().cuLaunchKernelEx, ctypes.c_void_p(function)
    pack, kept = struct.Struct("7I2PI4x").pack, _attributes(starts_early)
    attributes = [(ctypes.addressof(it), len(it) // _ATTRIBUTE.size) for it in kept]

    def call(
        blocks: int, threads: int, shared: int, stream: int, parameters: object, cluster: int
    ) -> int:
        address, count = attributes[cluster]
        config = pack(blocks, 1, 1, threads, 1, 1, shared, stream, address, count)
        status: int = launch(config, handle, parameters, None)
        return status

    return call


@cache
def _attributes(starts_early: bool) -> list[ctypes.Array[ctypes.c_char]]:
    """For each size of cluster."""
    early = _ATTRIBUTE.pack(_PROGRAMMATIC_STREAM_SERIALIZATION, 1, 0, 0) * starts_early
    sizes = range(1, PORTABLE_CLUSTER + 1)
    lists = [early, *(early + _ATTRIBUTE.pack(_CLUSTER_DIMENSION, it, 1, 1) for it in sizes)]
    return [ctypes.create_string_buffer(each, len(each)) for each in lists]


def clustered_multiprocessors(device: int) -> int:
    """Those that clusters of 8 fill at once. Unlike cudaOccupancyMaxActiveClusters, this needs no
    kernel. It is 0 where the driver will not say, as on a MIG slice that has no such cluster.
    """
    driver, groups = driver_library(), ctypes.c_uint()
    resource = ctypes.create_string_buffer(_RESOURCE_BYTES)
    split = None, ctypes.byref(groups), resource, None, 0, PORTABLE_CLUSTER
    status = driver.cuDeviceGetDevResource(device, resource, _RESOURCE_TYPE_SM)
    status = status or driver.cuDevSmResourceSplitByCount(*split)
    return 0 if status else groups.value * PORTABLE_CLUSTER


def max_cluster_size(function: int, blocks: int, threads: int, shared_bytes: int) -> int:
    size, config = ctypes.c_int(), _LaunchConfig((blocks, 1, 1), (threads, 1, 1), shared_bytes)
    arguments = ctypes.byref(size), ctypes.c_void_p(function), ctypes.byref(config)
    if status := driver_library().cuOccupancyMaxPotentialClusterSize(*arguments):
        raise DeviceError(f"the size of a cluster cannot be queried: CUDA driver error {status}")
    return size.value
