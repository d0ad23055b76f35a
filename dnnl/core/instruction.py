"""A step of the scalar program that a graph's partition runs at each of its points."""

from typing import Any, NamedTuple

from dnnl.core.data_type import DataType


class Instruction(NamedTuple):
    """A scalar function, a reduction along the axes in `parameter`, or one of these:

    load, scalar, gather and store, whose parameter is an Arg; constant, with a number; index,
    with strides and an offset; and result, which is what a primitive computed.
    """

    function: str
    type: DataType
    args: tuple[int, ...] = ()  # the numbers of earlier instructions
    parameter: Any = None

    @property
    def is_reduction(self) -> bool:
        return self.function.startswith("reduce_")


def program_text(program: tuple[Instruction, ...]) -> str:
    names = (each.function for each in program if each.args and each.function != "store")
    return ":".join(names) or "copy"
