"""Values: the nodes of a DAG, each with one scalar at every point of a fusion.

They are hash-consed: the same function of the same values is the same object, so it is computed
once however often it is written.
"""

import threading
from collections.abc import Container, Iterable, Mapping
from typing import TypeVar, cast
from weakref import WeakValueDictionary

import attrs

from dnnl.core.data_type import DataType
from dnnl.core.errors import mismatch
from dnnl.ir.operands import Operand

V = TypeVar("V", bound="Value")

_table: WeakValueDictionary[tuple[object, ...], "Value"] = WeakValueDictionary()
_lock = threading.Lock()


@attrs.frozen(eq=False, repr=False)
class Value:
    """By itself, a placeholder for a functor's argument.

    No value compares or prints by its fields, which would follow every path through the DAG.
    """

    type: DataType
    args: tuple["Value", ...]

    def to(self, data_type: DataType) -> "Value":
        """Rounds to nearest even. Integers saturate, and take NaN as 0."""
        return self if data_type is self.type else interned(Convert(data_type, (self,)))

    def bits_as(self, data_type: DataType) -> "Value":
        """The same bits, as another type of their size."""
        return self if data_type is self.type else interned(BitCast(data_type, (self,)))

    def __add__(self, other: "Value | float") -> "Value":
        return call("add", self, other)

    def __sub__(self, other: "Value | float") -> "Value":
        return call("sub", self, other)

    def __mul__(self, other: "Value | float") -> "Value":
        return call("mul", self, other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return call("div", self, other)

    def __rtruediv__(self, other: float) -> "Value":
        return call("div", other, self)


@attrs.frozen(eq=False, repr=False)
class Scalar(Value):
    """A number that is passed at launch. Equal ones stay apart, or code would depend on them."""

    number: float


@attrs.frozen(eq=False, repr=False)
class HostScalar(Value):
    """A number that each execution supplies, as the one element of an operand on the host."""

    operand: Operand


@attrs.frozen(eq=False, repr=False)
class Address(Value):
    """Of an operand's buffer, for a function that computes where to read."""

    operand: Operand


@attrs.frozen(eq=False, repr=False)
class Convert(Value):
    pass


@attrs.frozen(eq=False, repr=False)
class BitCast(Value):
    pass


@attrs.frozen(eq=False, repr=False)
class GroupPeak(Value):
    """The largest magnitude that its argument has in the point's group along the last dim."""

    group: int


@attrs.frozen(eq=False, repr=False)
class Call(Value):
    function: str


@attrs.frozen(eq=False, repr=False)
class Leaf(Value):
    """A value that comes from memory."""

    operands: tuple[Operand, ...]


@attrs.frozen(eq=False, repr=False)
class Load(Leaf):
    @property
    def operand(self) -> Operand:
        return self.operands[0]


@attrs.frozen(eq=False, repr=False)
class ElementOffset(Leaf):
    """Where the point's element lies in an operand's buffer. Nothing is read."""


@attrs.frozen(eq=False, repr=False)
class LoadSum(Leaf):
    """The scaled sum of operands with one descriptor: a loop, so their number compiles nothing."""

    scales: tuple[float, ...]


@attrs.frozen(eq=False, repr=False)
class LoadJoined(Leaf):
    """Operands of one type, end to end along an axis."""

    axis: int


def interned(value: V) -> V:
    key = type(value), *attrs.astuple(value, recurse=False)
    with _lock:
        return cast(V, _table.setdefault(key, value))


def load(operand: Operand) -> Value:
    return interned(Load(operand.desc.data_type, (), (operand,)))


def element_offset(operand: Operand) -> Value:
    return interned(ElementOffset(DataType.s64, (), (operand,)))


def host_scalar(operand: Operand) -> Value:
    return interned(HostScalar(operand.desc.data_type, (), operand))


def address_of(operand: Operand) -> Value:
    return interned(Address(DataType.s64, (), operand))


def scalar(number: float, data_type: DataType) -> Value:
    return Scalar(data_type, (), number)


def call(function: str, *args: Value | float) -> Value:
    """A function of values of one type, which its result has too. Numbers become scalars."""
    types = {each.type for each in args if isinstance(each, Value)}
    if len(types) != 1:
        raise mismatch(function, "values of one type", " and ".join(sorted(types)) or "none")
    data_type = types.pop()
    values = tuple(each if isinstance(each, Value) else scalar(each, data_type) for each in args)
    # Most ReLUs have no slope, and testing for one would take three more instructions.
    if function == "relu" and _is_zero(values[1]):
        return call("max", values[0], 0)
    return interned(Call(data_type, values, function))


def _is_zero(value: Value) -> bool:
    while isinstance(value, Convert):
        value = value.args[0]
    return isinstance(value, Scalar) and value.number == 0


def typed_call(data_type: DataType, function: str, *args: Value) -> Value:
    """A function whose arguments and result each have a type of their own."""
    return interned(Call(data_type, args, function))


def where(condition: Value, a: Value, b: Value) -> Value:
    """The condition is tested in its own type, since converting it may give 0."""
    return typed_call(a.type, "where", condition, a, b.to(a.type))


def walk(roots: Iterable[Value], known: Container[Value] = ()) -> list[Value]:
    """Each value that the roots need, after its arguments. It does not look behind `known` ones."""
    order: dict[Value, None] = {}
    stack = [(each, False) for each in reversed(list(roots))]
    while stack:
        value, is_ready = stack.pop()
        if is_ready or value in known:
            order[value] = None
        elif value not in order:
            stack += [(value, True), *((each, False) for each in reversed(value.args))]
    return list(order)


def unconverted(value: Value) -> Value:
    """What it converts, or else itself."""
    return value.args[0] if isinstance(value, Convert) else value


def leaves(roots: Iterable[Value], known: Container[Value] = ()) -> list[Leaf]:
    return [each for each in walk(roots, known) if isinstance(each, Leaf) and each not in known]


def operands_of(values: Iterable[Leaf]) -> list[Operand]:
    return list(dict.fromkeys(operand for leaf in values for operand in leaf.operands))


def substituted(root: Value, replacements: Mapping[Value, Value]) -> Value:
    new = dict(replacements)
    for value in walk([root], replacements):
        if value not in new:
            args = tuple(new[each] for each in value.args)
            new[value] = value if args == value.args else interned(attrs.evolve(value, args=args))
    return new[root]
