"""What a planner is asked, what it answers, and NumPy's rules for axes and broadcasting."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs

import dnnl
from dnnl import DataType, InvalidArgumentsError, MemoryDesc
from dnnl.core.memory_desc import dense_like

Shape = tuple[int, ...]

ATTR = dnnl.PrimitiveAttr(deterministic=True)


class Operand(NamedTuple):
    """An array without its data. A 0-d one has shape () and dims (1,)."""

    name: str
    shape: Shape
    desc: MemoryDesc
    is_bool: bool  # read as u8, but outranked by s8
    is_weak: bool = False  # a Python number, which takes on the type of the arrays beside it


class Request(NamedTuple):
    """The arrays of a call, and what the caller asked of its result."""

    engine: dnnl.Engine
    inputs: Sequence[Operand]
    out: Operand | None
    data_type: DataType | None
    usual_type: Callable[[DataType], DataType]  # what the library makes of a default type

    def dst(self, shape: Shape, dims: Shape, default: DataType, tag: str | None) -> MemoryDesc:
        """The descriptor, of `dims`, for a result of `shape`. The two differ only by ones."""
        if self.out is None:
            return MemoryDesc(dims, self.data_type or self.usual_type(default), tag)
        require_shape(self.out, shape)
        if self.data_type not in (None, given := self.out.desc.data_type):
            raise InvalidArgumentsError(f"out: expected dtype {self.data_type}, got {given}")
        return self.out.desc.reshape(dims)

    def dst_like(self, x: Operand) -> MemoryDesc:
        """The descriptor for a result with the shape, and by default the type and order, of x."""
        dst = self.dst(x.shape, x.desc.dims, x.desc.data_type, "any")
        return dst if self.out else dense_like(x.desc, data_type=dst.data_type)


class Plan(NamedTuple):
    """A primitive, the argument that each input is, and the shape of each result."""

    primitive: type[dnnl.Primitive]
    pd: dnnl.PrimitiveDesc
    inputs: Sequence[int]
    results: dict[int, Shape]
    number_type: DataType | None = None  # what Python numbers are rounded to, if not their descs'


@attrs.frozen(eq=False)
class Operation:
    """A planner, which takes a Request and then options, and the names of its inputs."""

    plan: Callable[..., Plan]
    names: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()  # the inputs that may be a number, wherever the arrays lie

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"arrays[{index}]"


def require_shape(operand: Operand, shape: Shape) -> None:
    if operand.shape != shape:
        raise InvalidArgumentsError(f"{operand.name}: expected shape {shape}, got {operand.shape}")


def position(axis: int, x: Operand) -> int:
    rank = len(x.desc.dims)
    if not -rank <= axis < rank:
        expected = f"{-rank} to {rank - 1}, as {x.name} has shape {x.shape}"
        raise InvalidArgumentsError(f"axis: expected {expected}, got {axis}")
    return axis % rank


def with_rank(dims: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(dims)) + dims


def common_shape(operands: Sequence[Operand]) -> Shape:
    """The shape that all of them broadcast to."""
    shape: Shape = ()
    for operand in operands:
        rank = max(len(shape), len(operand.shape))
        pairs = list(zip(with_rank(shape, rank), with_rank(operand.shape, rank), strict=True))
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            expected = f"a shape that broadcasts with {shape}"
            raise InvalidArgumentsError(f"{operand.name}: expected {expected}, got {operand.shape}")
        shape = tuple(b if a == 1 else a for a, b in pairs)
    return shape


def aligned(operand: Operand, x: Operand, axis: int = -1, where: str = "") -> MemoryDesc:
    """The descriptor of `operand` at the rank of x, whose `axis` its last dim lies along."""
    rank = len(x.desc.dims)
    dims = with_rank(operand.desc.dims + (1,) * (rank - 1 - position(axis, x)), rank)
    pairs = zip(dims, x.desc.dims, strict=False)
    if len(dims) > rank or any(extent not in (1, whole) for extent, whole in pairs):
        expected = f"a shape that broadcasts to {x.shape}{where}"
        raise InvalidArgumentsError(f"{operand.name}: expected {expected}, got {operand.shape}")
    return operand.desc.reshape(dims)
