"""Temporary memory. One primitive may run on several streams, threads and graphs at once."""

import threading

from dnnl.core.backend import Allocation, Backend

SCRATCH_ALIGNMENT = 256
_MIN_COUNTERS_SIZE = 4096
_STREAMS_PER_THREAD = 16

# Nothing tells us when a CUDA graph dies, so what a captured call uses is never freed.
_captured: list["Workspace"] = []


class _ThreadCounters(threading.local):
    def __init__(self) -> None:
        self.by_stream: dict[tuple[Backend, int], tuple[int, Allocation]] = {}


_counters = _ThreadCounters()


class Workspace:
    """The temporary memory of one call, which lives as long as this object.

    A `private` workspace shares nothing with other calls, so its call can be replayed on any
    stream.
    """

    __slots__ = ("_backend", "_held", "_private", "_stream")

    def __init__(self, backend: Backend, stream: int, *, private: bool) -> None:
        self._backend, self._stream, self._private = backend, stream, private
        self._held: list[Allocation] = []

    def scratch(self, size: int) -> int:
        """The address of `size` bytes that hold anything."""
        self._is_captured()
        return self._hold(self._backend.allocate(size, self._stream))

    def counters(self, size: int) -> int:
        """The address of `size` zero bytes, which every kernel must leave zero."""
        captured = self._is_captured()
        if not captured and not self._private:
            return self._hold(self._stream_counters(size))
        address = self._hold(self._backend.allocate(size, self._stream, zeroed=True))
        if not captured:
            self._backend.synchronize(self._stream)  # the first launch may be on another stream
        return address

    def _hold(self, allocation: Allocation) -> int:
        self._held.append(allocation)
        return allocation.address

    def _is_captured(self) -> bool:
        """Whether the call is going into a graph; if so, keeps its memory for that graph."""
        capturing = self._backend.is_capturing(self._stream)
        if capturing and not self._held:
            _captured.append(self)
        return capturing

    def _stream_counters(self, size: int) -> Allocation:
        """Kernels on one stream run in turn, so they share counters and skip a memset each."""
        recent = _counters.by_stream
        key = self._backend, self._stream
        entry = recent.pop(key, None)
        if entry is None or entry[0] < size:
            size = max(size, _MIN_COUNTERS_SIZE)
            entry = size, self._backend.allocate(size, self._stream, zeroed=True)
        recent[key] = entry
        if len(recent) > _STREAMS_PER_THREAD:
            del recent[next(iter(recent))]
        return entry[1]
