"""A real GPU, through CuPy."""

import ctypes
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import driver, get_current_stream, nvtx, runtime
from cupy.cuda.memory import OutOfMemoryError as _PoolError

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import DeviceError
from dnnl.core.memory_desc import layout_of
from dnnl.engines.cuda.driver import graphs
from dnnl.engines.cuda.driver.compiler import cubin_for
from dnnl.engines.cuda.driver.device import CudaDevice, LoadedKernel
from dnnl.engines.cuda.driver.disk_cache import content_key
from dnnl.engines.cuda.driver.libcuda import driver_library, fork_remedy
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.runtime.device import Allocation
from dnnl.runtime.foreign import out_of_memory
from dnnl.runtime.implementation import Launch
from dnnl.runtime.view import View

_CUDA_ERRORS = (driver.CUDADriverError, runtime.CUDARuntimeError)
_OUT_OF_MEMORY = 2  # the status, in both the driver and the runtime
_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


class _RawStream(NamedTuple):
    """A handle in the forms that CuPy accepts."""

    ptr: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr


_raw_stream = lru_cache(maxsize=64)(_RawStream)


@cache
def _parameter_type(size: int) -> np.dtype[np.void]:
    """CuPy passes a structured scalar by value."""
    return np.dtype([("words", np.uint64, (size // 8,))])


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
        with self._current():
            properties = runtime.getDeviceProperties(index)
        name, architecture = (
            properties["name"].decode(),
            properties["major"] * 10 + properties["minor"],
        )
        super().__init__(DeviceProperties(name, architecture, properties["multiProcessorCount"]))

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Makes this the current device, and turns CUDA's errors into ours."""
        try:
            with cupy.cuda.Device(self._index):
                yield
        except _CUDA_ERRORS as error:
            raise self._ours(error) from error

    def _ours(self, error: Any) -> Exception:
        if error.status == _OUT_OF_MEMORY:
            return out_of_memory(f"gpu:{self._index}: {error}", _PoolError)
        return DeviceError(f"gpu:{self._index}: {error}{fork_remedy(error)}")

    def compile(self, source: str, entry_point: str) -> LoadedKernel:
        cubin = cubin_for(source, self.properties.architecture)
        # RawModule takes machine code only as a file, and remembers it by its path.
        with tempfile.TemporaryDirectory() as folder, self._current():
            path = Path(folder, f"{content_key(source)}.cubin")
            path.write_bytes(cubin)
            kernel = cupy.RawModule(path=str(path)).get_function(entry_point)
            return partial(self._bind, kernel.kernel)

    def _bind(
        self, function: Any, blocks: int, threads: int, shared_bytes: int, parameter: bytearray
    ) -> Launch:
        grid, block = (blocks,), (threads,)
        arguments = (np.frombuffer(parameter, _parameter_type(len(parameter)))[0],)
        index, current_device = self._index, runtime.getDevice

        def launch(stream: int) -> None:
            try:
                if current_device() == index:
                    function(grid, block, arguments, shared_bytes, _raw_stream(stream))
                    return
            except _CUDA_ERRORS:
                pass  # as in a new thread, which has no context until it selects the device
            with self._current():
                runtime.setDevice(self._index)
                function(grid, block, arguments, shared_bytes, _raw_stream(stream))

        return launch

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
