"""What the framework asks of an engine. A stream is an integer handle at this level."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from dnnl.core.engine import Engine
from dnnl.core.memory_desc import MemoryDesc

if TYPE_CHECKING:
    from dnnl.core.implementation import Implementation
    from dnnl.core.problem import Problem


class Allocation(NamedTuple):
    """Memory that lives as long as `owner` does."""

    address: int
    owner: object


class View(NamedTuple):
    """A tensor in a buffer that starts at `address` and lives as long as `owner` does."""

    desc: MemoryDesc
    engine: Engine
    address: int
    owner: object = None
    writable: bool = True
    # For another library's array: makes a stream wait for that library's pending work.
    await_producer: Callable[[int], None] | None = None


class Backend(ABC):
    """One device: its memory, its streams and its implementations."""

    engine: Engine

    @abstractmethod
    def describe(self) -> str:
        """The device's line in the verbose header."""

    @abstractmethod
    def implementations(self, problem: "Problem") -> Sequence["Implementation"]:
        """The implementations of this kind of problem, best first."""

    @abstractmethod
    def allocate(self, size: int, stream: int, *, zeroed: bool = False) -> Allocation:
        """Memory for use on `stream`, which may be dropped as soon as that work is queued."""

    @abstractmethod
    def copy(self, dst: View, src: View, stream: int) -> None:
        """Copies and converts as a reorder does, where either side may be on another engine."""

    @abstractmethod
    def export(self, view: View) -> Any:
        """An array of unsigned integers over an unblocked view, with `__dlpack__`."""

    @abstractmethod
    def current_stream(self) -> int: ...

    @abstractmethod
    def is_capturing(self, stream: int) -> bool: ...

    @abstractmethod
    def order(self, first: int, then: int) -> None:
        """Makes stream `then` wait, on the device, for what is now queued on `first`."""

    @abstractmethod
    def synchronize(self, stream: int | None) -> None:
        """Blocks until `stream` is idle, or with None the whole device."""

    def named_range(self, name: str) -> AbstractContextManager[object]:
        """Names the work queued within, for a profiler."""
        return nullcontext()


class Platform(ABC):
    """The devices of one engine kind."""

    @abstractmethod
    def count(self) -> int:
        """How many there are. If none is usable, raises DeviceError with the remedy."""

    @abstractmethod
    def has_hardware(self) -> bool:
        """Whether the machine seems to have such a device, usable or not."""

    @abstractmethod
    def open(self, engine: Engine) -> Backend: ...
