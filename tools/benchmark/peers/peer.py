"""What a peer library gives for one problem."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tools.benchmark.formulas import Function
from tools.benchmark.workload import Tensors


class NoCounterpart(Exception):
    """The library has no natural call or single kernel for the problem."""


class Peer(NamedTuple):
    function: Function
    # Makes the function's arguments from a workload's inputs, outside the time that is measured.
    arguments: Callable[[Tensors], Sequence[Any]] = lambda inputs: list(inputs.values())
