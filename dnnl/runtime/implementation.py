"""An implementation turns a problem into a plan, a plan into a program, a program into a launch.

Planning is pure, so dispatch runs anywhere. Building compiles. Binding fixes the addresses.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from dnnl.core.op import Op
from dnnl.runtime.engine import Engine
from dnnl.runtime.view import View
from dnnl.runtime.workspace import Workspace

Launch = Callable[[int], None]  # queues the work on a stream
Views = Mapping[int, View]
Program = Callable[[Views, Workspace], Launch]


class Plan(ABC):
    """How one implementation will solve one problem."""

    scratch_size: int = 0  # bytes, which the program finds at Arg.SCRATCHPAD
    children: Sequence[Op] = ()  # the problems that it leaves to other primitives

    @abstractmethod
    def describe(self) -> str:
        """What will run, in a line."""

    def specs(self) -> Sequence[Any]:
        """The kernels that `build` compiles, as the device names them."""
        return ()

    @abstractmethod
    def build(self, children: Sequence[Program]) -> Program: ...


class Implementation(NamedTuple):
    name: str
    plan: Callable[[Any, Engine], Plan]  # takes the problem; may raise Declined


@attrs.frozen
class StandIn:
    """The launch of another implementation, as the chosen one declined these addresses."""

    name: str
    launch: Launch

    def __call__(self, stream: int) -> None:
        self.launch(stream)


def in_turn(launches: Sequence[Launch]) -> Launch:
    if len(launches) == 1:
        return launches[0]

    def launch_all(stream: int) -> None:
        for launch in launches:
            launch(stream)

    return launch_all
