"""An implementation turns a problem into a plan, a plan into a program, a program into a launch.

Planning is pure, so dispatch runs anywhere. Building compiles. Binding fixes the addresses.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from dnnl.core.backend import Backend, View
from dnnl.core.workspace import Workspace

if TYPE_CHECKING:
    from dnnl.core.primitive_desc import PrimitiveDesc

Launch = Callable[[int], None]  # queues the work on a stream
Views = Mapping[int, View]
Program = Callable[[Views, Workspace], Launch]


class Declined(Exception):
    """An implementation's reason for leaving a valid problem to the next one."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Declined(reason)


class Plan(ABC):
    """How one implementation will solve one problem."""

    scratch_size: int = 0  # bytes, which the program finds at Arg.SCRATCHPAD
    children: tuple["PrimitiveDesc", ...] = ()

    @abstractmethod
    def describe(self) -> str:
        """What will run, in a line."""

    @abstractmethod
    def build(self, backend: Backend) -> Program: ...


class Implementation(NamedTuple):
    name: str
    plan: Callable[[Any], Plan]  # takes the problem; may raise Declined
