"""Temporary memory. One primitive may run on several streams, threads and graphs at once."""

import threading
from functools import partial

import attrs

from dnnl.runtime.device import Allocation, Device
from dnnl.runtime.foreign import TorchStream

SCRATCH_ALIGNMENT = 256
_MIN_KEPT_SIZE = 4096
_MAX_KEPT_SCRATCH = 4 << 20  # more goes back to the allocator after each call
_STREAMS_PER_THREAD = 16


@attrs.define
class _StreamMemory:
    """What one thread's calls on one stream share, since they run in turn."""

    by_zeroed: dict[bool, tuple[int, Allocation]] = attrs.field(factory=dict)
    version: object = attrs.field(factory=object)  # changes when an address does


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.streams: dict[tuple[Device, int], _StreamMemory] = {}


_thread = _PerThread()


def is_current(version: object, device: Device, stream: int) -> bool:
    """Whether the addresses that a workspace of this version gave out still serve `stream`."""
    memory = _thread.streams.get((device, stream))
    return memory is not None and memory.version is version and not device.is_capturing(stream)


class Workspace:
    """The temporary memory of one call, which lives as long as this object.

    A `private` workspace shares nothing with other calls, so its call can be replayed on any
    stream. Otherwise, unless it `owns_memory`, its addresses hold while `version` is current.
    """

    def __init__(
        self, device: Device, stream: int, *, private: bool, torch: TorchStream | None = None
    ) -> None:
        self._device, self._stream, self._private, self._torch = device, stream, private, torch
        self._held: list[Allocation] = []
        self._shared: set[bool] = set()
        self.owns_memory = False
        self.version: object = None

    def scratch(self, size: int) -> int:
        """The address of `size` bytes that hold anything."""
        return self._take(size, zeroed=False, may_share=size <= _MAX_KEPT_SCRATCH)

    def counters(self, size: int) -> int:
        """The address of `size` zero bytes, which every kernel must leave zero."""
        return self._take(size, zeroed=True, may_share=True)

    def _take(self, size: int, zeroed: bool, may_share: bool) -> int:
        capturing = self._device.is_capturing(self._stream)
        if may_share and not (capturing or self._private or zeroed in self._shared):
            self._shared.add(zeroed)
            allocation = self._stream_memory(size, zeroed)
        else:
            self.owns_memory = True
            if self._torch and self._torch.current() == self._stream:
                allocation = self._torch.allocate(size, zeroed)
            else:
                allocation = self._allocate(size, zeroed)
                if capturing:
                    self._device.keep_for_graph(self._stream, allocation)
            if zeroed and self._private and not capturing:
                self._device.synchronize(self._stream)  # the first launch may be on another
        self._held.append(allocation)
        return allocation.address

    def _allocate(self, size: int, zeroed: bool) -> Allocation:
        allocate = partial(self._device.allocate, size, self._stream, zeroed=zeroed)
        return self._torch.make_room(allocate) if self._torch else allocate()

    def _stream_memory(self, size: int, zeroed: bool) -> Allocation:
        streams, key = _thread.streams, (self._device, self._stream)
        memory = streams.pop(key, _StreamMemory())
        streams[key] = memory  # as the most recently used
        if len(streams) > _STREAMS_PER_THREAD:
            del streams[next(iter(streams))]
        if zeroed not in memory.by_zeroed or memory.by_zeroed[zeroed][0] < size:
            size = max(1 << (size - 1).bit_length(), _MIN_KEPT_SIZE)
            # Not PyTorch's: compiled code may be lending it a pool that nothing must stay in.
            memory.by_zeroed[zeroed] = size, self._allocate(size, zeroed)
            memory.version = object()
        self.version = memory.version
        return memory.by_zeroed[zeroed][1]
