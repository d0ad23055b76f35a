"""What a kernel computes, as a tree whose leaves each kernel family reads in its own way."""

from collections.abc import Callable, Container, Iterator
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


class IsSet(NamedTuple):
    """1 where an argument's element is not zero, whatever the arithmetic type makes of it."""

    arg: int


class Reduced(NamedTuple):
    """In a reduction's epilogue, the combined value."""


class Apply(NamedTuple):
    """A function of functions.cuh or eltwise.cuh, by its snake_case name."""

    function: str
    operands: tuple["Expression", ...]


Expression = Read | ReadSum | IsSet | Reduced | Apply | float
Leaves = Callable[[Read | ReadSum, DataType], Struct]


def apply(function: str, *operands: Expression) -> Apply:
    return Apply(function, operands)


def eltwise(function: str, x: Expression, alpha: float = 0.0, beta: float = 0.0) -> Apply:
    return apply(function, x, alpha, beta)


def activated(x: Expression, function: post_ops.Eltwise) -> Apply:
    return eltwise(forward_function(function.algorithm), x, *post_ops.parameters_of(function))


def with_optional(function: str, x: Expression, arg: int, given: Container[int]) -> Expression:
    """A function of `x` and an argument, if there is that argument."""
    return apply(function, x, Read(arg)) if arg in given else x


def finished(x: Expression, attr: PrimitiveAttr, given: Container[int]) -> Expression:
    """`x` times src's scales, through the post-ops, over dst's scales."""
    x = with_post_ops(with_optional("mul", x, Arg.ATTR_SCALES | Arg.SRC, given), attr)
    return with_optional("div", x, Arg.ATTR_SCALES | Arg.DST, given)


def with_post_ops(x: Expression, attr: PrimitiveAttr) -> Expression:
    for index, post_op in enumerate(attr.post_ops):
        match post_op:
            case post_ops.Sum(scale, zero_point):
                before = apply("sub", Read(Arg.DST), float(zero_point))
                x = apply("add", x, apply("mul", before, scale))
            case post_ops.Eltwise():
                x = activated(x, post_op)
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
            case Read(arg) | IsSet(arg):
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
        case IsSet(arg):
            return Struct("IsSet", [arithmetic], leaves(Read(arg), arithmetic))
        case Reduced():
            return reduced
        case Apply(function, operands):
            nodes = [to_struct(operand, arithmetic, leaves, reduced) for operand in operands]
            return Struct(f"Apply{len(nodes)}", [function_name(function)], *nodes)
        case _:
            return Struct("Constant", [arithmetic], Scalar(arithmetic, expression))
