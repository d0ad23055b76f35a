"""An implementation turns a problem into a plan, a plan into a program, a program into a launch.

Planning is pure, so dispatch runs anywhere. Building compiles. Binding fixes the addresses.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import attrs

from dnnl.core.op import Op
from dnnl.runtime.engine import Engine
from dnnl.runtime.view import View
from dnnl.runtime.workspace import Workspace

Launch = Callable[[int], None]  # queues the work on a stream
Views = Mapping[int, View]
Program = Callable[[Views, Workspace], Launch]
Addresses = tuple[Any, ...]  # a host scalar has its bytes in place of an address
Launcher = Callable[[Addresses, int], None]  # queues the work for these addresses on a stream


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


class Variant(NamedTuple):
    """A program's kernels for one misalignment of its buffers.

    Each takes the buffers, the host scalars, the scratch and the counters.
    """

    kernels: Sequence[Launcher]
    scratch_size: int
    counters_size: int
    stand_in: str | None  # the implementation that they come from, if not the chosen one


class KernelProgram(ABC):
    """A program that only launches kernels, which a `Launcher` can do without binding it."""

    buffers: Sequence[int]  # the arguments that it takes by address
    host_scalars: Sequence[int]  # and by value
    alignment: int
    # By each buffer's address modulo the alignment. Binding adds the misaligned ones.
    variants: dict[tuple[int, ...], Variant]

    @abstractmethod
    def __call__(self, views: Views, workspace: Workspace) -> Launch: ...


@attrs.frozen
class StandIn:
    """The launch of another implementation, as the chosen one declined these addresses."""

    name: str
    launch: Launch

    def __call__(self, stream: int) -> None:
        self.launch(stream)


def picker(places: Sequence[int]) -> Callable[[Addresses], Addresses]:
    """An `itemgetter` that gives a tuple however few the places are."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def in_turn(launches: Sequence[Launch]) -> Launch:
    if len(launches) == 1:
        return launches[0]

    def launch_all(stream: int) -> None:
        for launch in launches:
            launch(stream)

    return launch_all
