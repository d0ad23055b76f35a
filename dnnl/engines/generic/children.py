"""What implementations that are made of child primitives share."""

from collections.abc import Sequence

import attrs

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.implementation import Launch


def child_attr(attr: PrimitiveAttr) -> PrimitiveAttr:
    """The parent alone talks to the user about scratchpads."""
    return attrs.evolve(attr, scratchpad_mode="library")


def in_turn(launches: Sequence[Launch]) -> Launch:
    if len(launches) == 1:
        return launches[0]

    def launch_all(stream: int) -> None:
        for launch in launches:
            launch(stream)

    return launch_all
