"""A real GPU, through CuPy."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from ctypes import addressof, byref, c_char_p
from functools import cache
from typing import Any, NamedTuple

import attrs
import cupy
from cupy.cuda import driver, get_current_stream, nvtx, runtime
from cupy.cuda.memory import OutOfMemoryError as _PoolError

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import DeviceError
from dnnl.core.memory_desc import layout_of
from dnnl.engines.cuda.codegen.params import TensorLayout
from dnnl.engines.cuda.codegen.spec import STARTS_EARLY
from dnnl.engines.cuda.driver import graphs
from dnnl.engines.cuda.driver.compiler import cubin_for
from dnnl.engines.cuda.driver.device import CudaDevice, LoadedKernel, cluster_query_source
from dnnl.engines.cuda.driver.libcuda import (
    clustered_multiprocessors,
    driver_library,
    extended_launcher,
    fork_remedy,
    max_cluster_size,
)
from dnnl.engines.cuda.driver.properties import MAX_THREADS, PORTABLE_CLUSTER, DeviceProperties
from dnnl.engines.cuda.driver.tensor_map import tensor_map_bytes
from dnnl.runtime.device import Allocation
from dnnl.runtime.foreign import out_of_memory
from dnnl.runtime.view import View

_CUDA_ERRORS = (driver.CUDADriverError, runtime.CUDARuntimeError)
_OUT_OF_MEMORY = 2  # the status, in both the driver and the runtime
_LARGE_PARAMETERS = 12010  # the first driver, 530, that passes more than 4 KB to a kernel
_EARLY_STARTS = 12030  # the first driver whose graphs can capture them
_RESOURCE_QUERIES = 12040  # the first driver that says how its multiprocessors are grouped
_MAX_DYNAMIC_SHARED = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


class _RawStream(NamedTuple):
    """A handle in the form that CuPy accepts."""

    ptr: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr


class _ThreadState(threading.local):
    # The array of one pointer that a launch gives the driver, and its address. A new thread has
    # none, and no context, until it selects a device.
    parameters: tuple[c_char_p, int] | None = None


@contextmanager
def _relaxed_capture() -> Iterator[None]:
    """Lets this thread allocate while a graph is captured, which PyTorch's capture mode forbids."""
    mode, exchange = ctypes.c_int(_RELAXED), driver_library().cuThreadExchangeStreamCaptureMode
    exchange(ctypes.byref(mode))
    try:
        yield
    finally:
        exchange(ctypes.byref(mode))


class CupyDevice(CudaDevice):
    def __init__(self, index: int) -> None:
        self._index = index
        self._thread = _ThreadState()
        self._functions: list[Any] = []  # a module is unloaded once its functions are dropped
        with self._current():
            found = runtime.getDeviceProperties(index)
        architecture = found["major"] * 10 + found["minor"]
        sizes = found["multiProcessorCount"], found["l2CacheSize"]
        gpu = DeviceProperties(found["name"].decode(), architecture, *sizes)
        if architecture >= 90:
            can_ask = runtime.driverGetVersion() >= _RESOURCE_QUERIES
            gpu = attrs.evolve(
                gpu,
                max_cluster=cache(self._query_max_cluster),
                clustered_multiprocessors=clustered_multiprocessors(index) if can_ask else 0,
            )
        if runtime.driverGetVersion() < _LARGE_PARAMETERS:
            gpu = attrs.evolve(gpu, max_parameter_bytes=4096)
        self._starts_early = architecture >= 90 and runtime.driverGetVersion() >= _EARLY_STARTS
        super().__init__(gpu)

    def _query_max_cluster(self) -> int:
        function, shared = (
            self._function(cluster_query_source(), "dnnl_largest_block"),
            self.properties.shared_bytes,
        )
        with self._current():
            runtime.setDevice(self._index)
            size = max_cluster_size(function.ptr, PORTABLE_CLUSTER, MAX_THREADS, shared)
        return min(1 << max(size, 1).bit_length() - 1, PORTABLE_CLUSTER)

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Makes this the current device, and turns CUDA's errors into ours."""
        try:
            with cupy.cuda.Device(self._index):
                yield
        except _CUDA_ERRORS as error:
            raise self._ours(error) from error

    @contextmanager
    def for_library(self) -> Iterator[None]:
        with self._current():
            runtime.setDevice(self._index)
            with _relaxed_capture():
                yield

    def _ours(self, error: Any) -> Exception:
        if error.status == _OUT_OF_MEMORY:
            return out_of_memory(f"gpu:{self._index}: {error}", _PoolError)
        return DeviceError(f"gpu:{self._index}: {error}{fork_remedy(error)}")

    def compile(self, source: str, entry_point: str) -> LoadedKernel:
        function = self._function(source, entry_point)
        index, current_device, thread = self._index, runtime.getDevice, self._thread
        # Calling the function itself would box the parameter, which is slow.
        handle, launch_kernel = function.ptr, driver.launchKernel
        self._functions.append(function)
        early = self._starts_early and STARTS_EARLY in source
        extended = extended_launcher(handle, early)
        allowed, most = self.properties.shared_bytes, self.properties.max_shared_bytes

        def launch(
            blocks: int, threads: int, shared: int, parameter: bytes, stream: int, cluster: int = 0
        ) -> None:
            nonlocal allowed
            try:
                if (own := thread.parameters) and shared <= allowed and current_device() == index:
                    pointer, array = own
                    pointer.value = parameter  # which the driver copies at once
                    if not (early or cluster):
                        launch_kernel(handle, blocks, 1, 1, threads, 1, 1, shared, stream, array, 0)
                    elif status := extended(
                        blocks, threads, shared, stream, byref(pointer), cluster
                    ):
                        raise driver.CUDADriverError(status)
                    return
            except _CUDA_ERRORS as error:
                raise self._ours(error) from error
            with self._current():
                runtime.setDevice(index)
                if shared > allowed:  # always the most, so that no thread lowers another's limit
                    driver.funcSetAttribute(handle, _MAX_DYNAMIC_SHARED, most)
                    allowed = sys.maxsize  # the driver refuses what is still too much
                thread.parameters = (pointer := c_char_p()), addressof(pointer)
                launch(blocks, threads, shared, parameter, stream, cluster)

        return launch

    def _function(self, source: str, entry_point: str) -> Any:
        """What a RawKernel launches. A RawKernel itself takes machine code only from a file."""
        cubin, module = cubin_for(source, self.properties.architecture), cupy.cuda.Module()
        with self._current():
            runtime.setDevice(self._index)
            module.load(cubin)
            return module.get_function(entry_point)

    def encode_tensor_map(self, layout: TensorLayout, address: int) -> bytes:
        with suppress(*_CUDA_ERRORS):  # entering the device costs more than the encoding
            if self._thread.parameters and runtime.getDevice() == self._index:
                return tensor_map_bytes(driver_library(), layout, address)
        with self._current():
            runtime.setDevice(self._index)
            return tensor_map_bytes(driver_library(), layout, address)

    def transfer(self, dst: int, src: int, size: int, stream: int) -> None:
        with self._current():
            runtime.memcpyAsync(dst, src, size, runtime.memcpyDefault, stream)
            runtime.streamSynchronize(stream)

    def allocate(self, size: int, stream: int, *, zeroed: bool = False) -> Allocation:
        graphs.drop_dead_graphs()
        with self._current():
            # CuPy's pool reuses a freed block on the stream that was current at its allocation.
            is_current = self.current_stream() == stream
            with (
                nullcontext() if is_current else cupy.cuda.Stream.from_external(_RawStream(stream))
            ):
                try:
                    with _relaxed_capture():
                        memory = cupy.cuda.alloc(size)
                except (MemoryError, OverflowError) as error:
                    message = f"gpu:{self._index} cannot allocate {size} bytes: {error}"
                    raise out_of_memory(message, _PoolError) from None
            if zeroed:
                runtime.memsetAsync(memory.ptr, 0, size, stream)
        return Allocation(memory.ptr, memory)

    def export(self, view: View) -> Any:
        layout, size = layout_of(view.desc), ITEM_SIZES[view.desc.data_type]
        with self._current():
            memory = cupy.cuda.UnownedMemory(view.address, view.desc.size, view.owner, self._index)
            pointer = cupy.cuda.MemoryPointer(memory, layout.offset * size)
            steps = zip(layout.dims, layout.strides, strict=True)
            strides = tuple((abs(step) if n < 2 else step) * size for n, step in steps)
            return cupy.ndarray(layout.dims, f"u{size}", pointer, strides)

    def current_stream(self) -> int:
        pointer: int = get_current_stream(self._index).ptr
        return pointer

    def is_capturing(self, stream: int) -> bool:
        if stream == 0:  # it cannot be captured, and asking can break another stream's capture
            return False
        with suppress(*_CUDA_ERRORS):  # entering the device costs more than the question
            if runtime.getDevice() == self._index:
                return bool(runtime.streamIsCapturing(stream))
        with self._current():
            return bool(runtime.streamIsCapturing(stream))

    def keep_for_graph(self, stream: int, owner: object) -> None:
        with self._current():
            graphs.keep_for_graph(stream, owner)

    def order(self, first: int, then: int) -> None:
        # A graph can neither wait for work outside it nor make such work wait.
        if self.is_capturing(first) != self.is_capturing(then):
            return
        with self._current():
            event = cupy.cuda.Event(disable_timing=True)
            runtime.eventRecord(event.ptr, first)
            runtime.streamWaitEvent(then, event.ptr)

    def synchronize(self, stream: int | None) -> None:
        with self._current():
            if stream is None:
                runtime.deviceSynchronize()
            else:
                runtime.streamSynchronize(stream)

    @contextmanager
    def named_range(self, name: str) -> Iterator[None]:
        nvtx.RangePush(name)
        try:
            yield
        finally:
            nvtx.RangePop()
