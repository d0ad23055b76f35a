"""Temporary memory. One primitive may run on several streams, threads and graphs at once."""

import threading
from functools import partial
from typing import NamedTuple

from dnnl.runtime.device import Allocation, Device
from dnnl.runtime.foreign import TorchStream

SCRATCH_ALIGNMENT = 256
_MIN_KEPT_SIZE = 4096
_MAX_KEPT_SCRATCH = 4 << 20  # more goes back to the allocator after each call
_STREAMS_PER_THREAD = 16


class _Kept(NamedTuple):
    size: int = 0
    allocation: Allocation = Allocation(0, None)


# The scratch and the counters that one thread's calls on one stream share, since they run in turn.
_StreamMemory = tuple[_Kept, _Kept]
_NOTHING_KEPT = _Kept(), _Kept()


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.streams: dict[tuple[Device, int], _StreamMemory] = {}


_thread = _PerThread()


def kept_memory(
    device: Device, stream: int, scratch_size: int, counters_size: int
) -> tuple[int, int] | None:
    """The addresses of the scratch and the counters that a workspace left, if they will do."""
    scratch, counters = _thread.streams.get((device, stream), _NOTHING_KEPT)
    address = scratch.allocation.address
    padding = -address % SCRATCH_ALIGNMENT
    fits = scratch_size + padding <= scratch.size and counters_size <= counters.size
    if not fits or device.is_capturing(stream):
        return None
    return address + padding, counters_size and counters.allocation.address


class Workspace:
    """The temporary memory of one call, which lives as long as this object.

    A `private` workspace shares nothing with other calls, so its call can be replayed on any
    stream.
    """

    def __init__(
        self, device: Device, stream: int, *, private: bool, torch: TorchStream | None = None
    ) -> None:
        self._device, self._stream, self._private, self._torch = device, stream, private, torch
        self._held: list[Allocation] = []
        self._shared: set[bool] = set()

    def scratch(self, size: int) -> int:
        """The aligned address of `size` bytes that hold anything."""
        size += SCRATCH_ALIGNMENT
        address = self._take(size, zeroed=False, may_share=size <= _MAX_KEPT_SCRATCH)
        return address + -address % SCRATCH_ALIGNMENT

    def counters(self, size: int) -> int:
        """The address of `size` zero bytes, which every kernel must leave zero."""
        return self._take(size, zeroed=True, may_share=True)

    def _take(self, size: int, zeroed: bool, may_share: bool) -> int:
        capturing = self._device.is_capturing(self._stream)
        if may_share and not (capturing or self._private or zeroed in self._shared):
            self._shared.add(zeroed)
            allocation = self._stream_memory(size, zeroed)
        else:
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
        streams[key] = memory = streams.pop(key, _NOTHING_KEPT)  # as the most recently used
        if len(streams) > _STREAMS_PER_THREAD:
            del streams[next(iter(streams))]
        kept = memory[zeroed]
        if kept.size < size:
            size = max(1 << (size - 1).bit_length(), _MIN_KEPT_SIZE)
            # Not PyTorch's: compiled code may be lending it a pool that nothing must stay in.
            kept = _Kept(size, self._allocate(size, zeroed))
            streams[key] = (memory[0], kept) if zeroed else (kept, memory[1])
        return kept.allocation
