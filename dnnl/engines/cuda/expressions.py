"""What a kernel computes, as a tree whose leaves each kernel family reads in its own way."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg, forward_function
from dnnl.engines.cuda.structs import NOTHING, Scalar, Struct


class Read(NamedTuple):
    """An argument's elements."""

    arg: int


class ReadSum(NamedTuple):
    """The scaled sum of any number of arguments that have one descriptor."""

    args: tuple[int, ...]
    scales: tuple[float, ...]


class Reduced(NamedTuple):
    """In a reduction's epilogue, the combined value."""


class Apply(NamedTuple):
    """A function of functions.cuh, by its snake_case name."""

    function: str
    operands: tuple["Expression", ...]


Expression = Read | ReadSum | Reduced | Apply | float
Leaves = Callable[[Read | ReadSum, DataType], Struct]


def apply(function: str, *operands: Expression) -> Apply:
    return Apply(function, operands)


def eltwise(function: str, x: Expression, alpha: float = 0.0, beta: float = 0.0) -> Apply:
    return apply(function, x, alpha, beta)


def with_post_ops(x: Expression, attr: PrimitiveAttr) -> Expression:
    for index, post_op in enumerate(attr.post_ops):
        match post_op:
            case post_ops.Sum(scale, zero_point):
                before = apply("sub", Read(Arg.DST), float(zero_point))
                x = apply("add", x, apply("mul", before, scale))
            case post_ops.Eltwise(algorithm, alpha, beta):
                x = eltwise(forward_function(algorithm), x, alpha or 0.0, beta or 0.0)
            case post_ops.Binary(algorithm, _):
                x = apply(forward_function(algorithm), x, Read(Arg.post_op(index) | Arg.SRC_1))
            case post_ops.Prelu():
                x = apply("prelu", x, Read(Arg.post_op(index) | Arg.WEIGHTS))
    return x


def function_name(function: str) -> str:
    return function.title().replace("_", "")


def inputs_of(expression: Expression) -> list[int]:
    """The arguments that the expression reads, each once."""

    def walk(expression: Expression) -> Iterator[int]:
        match expression:
            case Read(arg):
                yield arg
            case ReadSum(args, _):
                yield from args
            case Apply(_, operands):
                for operand in operands:
                    yield from walk(operand)

    return list(dict.fromkeys(walk(expression)))


def to_struct(
    expression: Expression, arithmetic: DataType, leaves: Leaves, reduced: Struct = NOTHING
) -> Struct:
    match expression:
        case Read() | ReadSum():
            return leaves(expression, arithmetic)
        case Reduced():
            return reduced
        case Apply(function, operands):
            nodes = [to_struct(operand, arithmetic, leaves, reduced) for operand in operands]
            return Struct(f"Apply{len(nodes)}", [function_name(function)], *nodes)
        case _:
            return Struct("Constant", [arithmetic], Scalar(arithmetic, expression))
