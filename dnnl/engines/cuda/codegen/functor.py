"""Prints values as flat scalar C++, a statement for each, for the hand-written kernels to call."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import Declined
from dnnl.engines.cuda.codegen.params import (
    HostNumber,
    Number,
    Pointer,
    Struct,
    StructType,
    number_bytes,
)
from dnnl.ir.reducers import Accumulator
from dnnl.ir.values import Address, BitCast, Call, Convert, HostScalar, Scalar, Value, walk

Argument = Value | Sequence[Value]  # several values arrive as one tuple


def type_name(values: Sequence[Value]) -> str:
    return values[0].type if len(values) == 1 else f"Tuple<{', '.join(it.type for it in values)}>"


def size_of(values: Sequence[Value]) -> int:
    """The bytes of that type."""
    if len(values) == 1:
        return ITEM_SIZES[values[0].type]
    return np.dtype([("", f"u{ITEM_SIZES[each.type]}") for each in values], align=True).itemsize


def functor(arguments: Iterable[Argument], results: Sequence[Value]) -> Struct:
    """Computes the results from the arguments, whatever those were computed from.

    Its members are the scalars.
    """
    scalars: list[Number | HostNumber | Pointer] = []

    def member(number: Number | HostNumber | Pointer) -> str:
        scalars.append(number)
        return f"c{len(scalars) - 1}"  # not s, as s4 and s8 are types

    parameters, statements = _function(arguments, results, member)
    lines = [
        *(f"{getattr(it, 'data_type', 's64')} c{number};" for number, it in enumerate(scalars)),
        f"DEVICE {type_name(results)} operator()({parameters}) const {{",
        *statements,
        "}",
    ]
    return Struct("Functor", (), *scalars, body=_indented(lines))


def reduction_op(accumulator: Accumulator, like: Sequence[Value]) -> StructType:
    """The `Op` of warp_reduce.cuh, for an accumulator with the types of these values."""
    a, b = ([Value(each.type, ()) for each in like] for _ in range(2))
    parameters, statements = _function([a, b], accumulator.combine(a, b), _literal)
    pairs = zip(like, accumulator.identity, strict=True)
    identity = _initializer([_literal(Number(each.type, number)) for each, number in pairs])
    lines = [
        f"using Acc = {type_name(like)};",
        f"static DEVICE Acc identity() {{ return {identity}; }}",
        f"static DEVICE Acc combine({parameters}) {{",
        *statements,
        "}",
    ]
    return StructType("ReductionOp", (), _indented(lines))


def _function(
    arguments: Iterable[Argument], results: Sequence[Value], spell: Callable[[Any], str]
) -> tuple[str, list[str]]:
    """The parameter list and the body. `spell` gives the C++ for a scalar."""
    names: dict[Value, str] = {}
    parameters = []
    for number, argument in enumerate(arguments):
        values = [argument] if isinstance(argument, Value) else argument
        parameters.append(f"{type_name(values)} x{number}")
        for index, value in enumerate(values):
            names[value] = f"x{number}" if len(values) == 1 else f"member<{index}>(x{number})"

    statements: list[str] = []
    for value in walk(results, names):
        if value in names:
            continue
        match value:
            case Scalar():
                names[value] = spell(Number(value.type, value.number))
                continue
            case HostScalar():
                names[value] = spell(HostNumber(value.type, value.operand))
                continue
            case Address():
                names[value] = spell(Pointer(value.operand))
                continue
            case Convert():
                function = f"convert<{value.type}>"
            case BitCast():
                function = f"bit_cast<{value.type}>"
            case Call():
                function = f"op::{value.function}"
            case _:
                raise Declined(f"it cannot compute a {type(value).__name__} value here")
        names[value] = name = f"v{len(statements)}"
        args = ", ".join(names[each] for each in value.args)
        statements.append(f"    const {value.type} {name} = {function}({args});")
    returned = _initializer([names[each] for each in results])
    return ", ".join(parameters), [*statements, f"    return {returned};"]


def _initializer(members: Sequence[str]) -> str:
    return members[0] if len(members) == 1 else f"{{{', '.join(f'{{{it}}}' for it in members)}}}"


def _literal(number: Number) -> str:
    """By its bits, since C++ has no spelling for an infinity."""
    data, data_type = number_bytes(*number), number.data_type
    word = f"u{8 * len(data)}({int.from_bytes(data, 'little'):#x})"
    return f"bit_cast<{data_type}>({word})"


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)
