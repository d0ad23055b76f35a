"""What the CUDA engine needs from a GPU. The tests supply one that runs on the host."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from dnnl.core.backend import Allocation, View
from dnnl.core.implementation import Launch
from dnnl.engines.cuda.tuning import DeviceFacts

# Takes the numbers of blocks and of their threads, the bytes of shared memory and the parameter.
LoadedKernel = Callable[[int, int, int, bytearray], Launch]


class Device(ABC):
    """The methods shared with Backend mean what they do there."""

    facts: DeviceFacts

    @abstractmethod
    def load(self, source: str, entry_point: str) -> LoadedKernel:
        """Compiles a kernel, unless that was done before."""

    @abstractmethod
    def transfer(self, dst: int, src: int, size: int, stream: int) -> None:
        """Copies bytes to or from the host, after the stream's work, and waits for that."""

    @abstractmethod
    def allocate(self, size: int, stream: int, zeroed: bool) -> Allocation: ...

    @abstractmethod
    def export(self, view: View) -> Any: ...

    @abstractmethod
    def current_stream(self) -> int: ...

    @abstractmethod
    def is_capturing(self, stream: int) -> bool: ...

    @abstractmethod
    def order(self, first: int, then: int) -> None: ...

    @abstractmethod
    def synchronize(self, stream: int | None) -> None: ...

    def named_range(self, name: str) -> AbstractContextManager[object]:
        return nullcontext()
