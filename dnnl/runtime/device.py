"""What the runtime asks of a device. A stream is an integer handle at this level."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple


class Allocation(NamedTuple):
    """Memory that lives as long as `owner` does."""

    address: int
    owner: object


class Device(ABC):
    """Its memory and its streams. By default, work is done by the time that a call returns."""

    @abstractmethod
    def describe(self, index: int) -> str:
        """The device's line in the verbose header."""

    @abstractmethod
    def allocate(self, size: int, stream: int, *, zeroed: bool = False) -> Allocation:
        """Memory for use on `stream`, which may be dropped as soon as that work is queued."""

    def preload(self, specs: Iterable[Any]) -> None:  # noqa: B027
        """Compiles these kernels in parallel, so that building their plans need not."""

    def current_stream(self) -> int:
        return 0

    def is_capturing(self, stream: int) -> bool:
        return False

    def keep_for_graph(self, stream: int, owner: object) -> None:  # noqa: B027
        """Keeps `owner` alive for as long as the graph that `stream` is being captured into."""

    def order(self, first: int, then: int) -> None:  # noqa: B027
        """Makes stream `then` wait, on the device, for what is now queued on `first`."""

    def synchronize(self, stream: int | None) -> None:  # noqa: B027
        """Blocks until `stream` is idle, or with None the whole device."""

    def named_range(self, name: str) -> AbstractContextManager[object]:
        """Names the work queued within, for a profiler."""
        return nullcontext()


class Platform(ABC):
    """The devices of one engine kind."""

    @abstractmethod
    def count(self) -> int:
        """How many there are. If none is usable, raises DeviceError with the remedy."""

    def has_hardware(self) -> bool:
        """Whether the machine seems to have such a device, usable or not."""
        return True

    def index_at(self, address: int) -> int | None:
        """The device whose memory lies there, or None."""
        return 0

    @abstractmethod
    def open(self, index: int) -> Device: ...
