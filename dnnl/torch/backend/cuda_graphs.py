"""Replays a segment's launches as a CUDA graph.

A graph holds addresses. So parameters, and other inputs that have never moved, are read where they
lie, and a graph is kept for each set of their addresses. The others are copied in at each call.
Results are copied out, so that they stay valid.
"""

import threading
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from dnnl.core.errors import warn

T = TypeVar("T")
Run = Callable[[list[Tensor]], Sequence[Tensor]]
# Of one segment, over all shapes and streams. Past them, calls launch each kernel.
MAX_GRAPHS = 64


class GraphPool:
    """What a segment's graphs share. On one stream they run in turn, and so in the same memory."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._handles: dict[int, Any] = {}
        self._graphs: list[Any] = []  # PyTorch refuses a pool whose graphs have all gone
        self._has_warned = False

    def has_room(self) -> bool:
        is_full = len(self._graphs) >= MAX_GRAPHS
        if is_full and not self._has_warned:
            self._has_warned = True
            warn(f"cuda_graphs: more than {MAX_GRAPHS} shapes or sets of weights; no more graphs")
        return not is_full

    def capture(self, work: Callable[[], T], stream: int) -> tuple[Any, T]:
        """A graph to replay on `stream`, and what the work returned."""
        graph = torch.cuda.CUDAGraph()
        handle = self._handles.setdefault(stream, torch.cuda.graph_pool_handle())
        # `torch.cuda.graph` would also wait for the device, and empty the allocator's cache.
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin(handle, capture_error_mode="thread_local")
            try:
                result = work()
            finally:
                graph.capture_end()
        self._graphs.append(graph)
        return graph, result


class Replayed:
    """Stands for `run`, whose inputs always have the same shapes. It writes those of `written`."""

    def __init__(self, run: Run, written: Collection[int], device: int, pool: GraphPool) -> None:
        self._run, self._written, self._device, self._pool = run, written, device, pool
        self._first: list[int] | None = None  # the addresses at the first call
        self._copied: list[int] = []
        self._captures: dict[Hashable, _Capture] = {}

    def __call__(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        if torch._C._cuda_isCurrentStreamCapturing():
            return self._run(inputs)
        addresses = list(map(Tensor.data_ptr, inputs))
        stream = torch._C._cuda_getCurrentRawStream(self._device)
        with self._pool.lock:
            capture = self._captures.get(self._key(addresses, stream))
            if capture := capture or self._capture(inputs, addresses, stream):
                return capture.replay(inputs)
        return self._run(inputs)

    def _key(self, addresses: list[int], stream: int) -> Hashable:
        for place in self._copied:
            addresses[place] = 0
        return stream, *addresses

    def _capture(
        self, inputs: list[Tensor], addresses: list[int], stream: int
    ) -> "_Capture | None":
        if self._first is None:  # a plain call loads the kernels, which a capture may not
            self._first = addresses
            return None
        copied = [
            place
            for place, each in enumerate(inputs)
            if addresses[place] != self._first[place]
            and not isinstance(each, torch.nn.Parameter)
            and place not in self._written
        ]
        if copied != self._copied:
            self._copied = copied
            self._captures.clear()
        if not self._pool.has_room():
            return None
        with torch.cuda.device(self._device), torch.inference_mode(False):
            capture = _Capture(self._run, inputs, copied, self._pool, stream)
        return self._captures.setdefault(self._key(addresses, stream), capture)


class _Capture:
    def __init__(
        self, run: Run, inputs: list[Tensor], copied: Sequence[int], pool: GraphPool, stream: int
    ) -> None:
        self._copied, given = copied, list(inputs)
        for place in copied:
            given[place] = _same_layout(inputs[place])
        self._buffers = [_span(given[place]) for place in copied]
        self._graph, self._results = pool.capture(lambda: list(run(given)), stream)

    def replay(self, inputs: list[Tensor]) -> list[Tensor]:
        if self._copied:
            torch._foreach_copy_(self._buffers, [_span(inputs[place]) for place in self._copied])
        self._graph.replay()
        if len(self._results) == 1:
            return [self._results[0].clone()]
        results = list(map(torch.empty_like, self._results))
        if results:
            torch._foreach_copy_(results, self._results)
        return results


def _span(tensor: Tensor) -> Tensor:
    """All the memory that it reaches, which unlike an expanded tensor can be written."""
    if tensor.is_contiguous():
        return tensor
    reach = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((reach + 1,), (1,))


def _same_layout(tensor: Tensor) -> Tensor:
    return torch.empty_strided(
        tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device
    )
