"""How a call on arrays becomes a primitive descriptor."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from dnnl.core.attr import PrimitiveAttr, with_host_scalars
from dnnl.core.data_type import DataType
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc, resolved
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive_desc import PrimitiveDesc

Shape = tuple[int, ...]

ATTR = PrimitiveAttr(deterministic=True)


class Extents(tuple[int, ...]):
    """An option that gives a result's sizes. Like an array's, they vary within a shape class."""

    __slots__ = ()


class ArrayDesc(NamedTuple):
    """An array without its data. A 0-d one has shape () and dims (1,)."""

    name: str
    shape: Shape
    md: MemoryDesc
    is_bool: bool  # read as u8, but outranked by s8
    is_weak: bool = False  # a Python number, which takes on the type of the arrays beside it
    is_number: bool = False  # that or NumPy's scalar, where the function takes numbers

    def require_shape(self, shape: Shape) -> None:
        if self.shape != shape:
            raise mismatch(self.name, f"shape {shape}", self.shape)


def attr_for(inputs: Iterable[tuple[int, ArrayDesc]], attr: PrimitiveAttr = ATTR) -> PrimitiveAttr:
    """`attr`, with the numbers among these arguments as host scalars."""
    return with_host_scalars(attr, *(arg for arg, each in inputs if each.is_number))


class CallDesc(NamedTuple):
    """The arrays of a call, and what the caller asked of its result."""

    engine: Engine
    inputs: Sequence[ArrayDesc]
    out: ArrayDesc | None
    data_type: DataType | None
    usual_type: Callable[[DataType], DataType]  # what the library makes of a default type
    is_row_major: bool  # whether new arrays must be

    def dst(self, shape: Shape, dims: Shape, default: DataType, tag: str | None) -> MemoryDesc:
        """The descriptor, of `dims`, for a result of `shape`. The two differ only by ones."""
        if self.out is None:
            tag = None if self.is_row_major else tag
            return MemoryDesc(dims, self.data_type or self.usual_type(default), tag)
        self.out.require_shape(shape)
        if self.data_type not in (None, given := self.out.md.data_type):
            raise mismatch("out", f"dtype {self.data_type}", given)
        return self.out.md.reshape(dims)

    def dst_like(self, x: ArrayDesc, default: DataType | None = None) -> MemoryDesc:
        """The descriptor for a result with the shape, and by default the type and order, of x."""
        dst = self.dst(x.shape, x.md.dims, default or x.md.data_type, "any")
        return resolved(dst, x.md)


class Binding(NamedTuple):
    """The call's inputs are the descriptor's, in the schema's order. So are its results."""

    pd: PrimitiveDesc
    shape: Shape  # of the first result
    other_shape: Shape = ()  # of each further one
    number_type: DataType | None = None  # what Python numbers are rounded to, if not their descs'
    has_fractions: bool = False  # whether an integer result would be rounded
    order: Shape = ()  # the arrays' axis that each dim of the descriptors is, if not its own
    args: Sequence[int] = ()  # what the first inputs are, if not in the schema's order
    buffers: Collection[int] = ()  # the arguments whose arrays are only row-major memory for them
    other_shapes: Sequence[Shape] = ()  # in place of `other_shape`, where they differ
    arrays: Mapping[int, MemoryDesc] = {}  # those of the arguments that split or reorder their axes


@attrs.frozen(eq=False)
class Binder:
    """A function from a CallDesc and hashable options to a Binding, with its inputs' names."""

    bind: Callable[..., Binding]
    names: tuple[str, ...]  # none if it takes any number of inputs
    numbers: Collection[str] = ()  # the inputs that may be a number, wherever the arrays lie
    optional: Collection[str] = ()  # the inputs that may be None, and are then left out

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"arrays[{index}]"


class Placeholder:
    """An array that `ops.fuse` is tracing. A call on one is recorded, and not run."""

    def record(
        self, binder: Binder, options: Sequence[Any], dtype: Any, out: Any, arrays: Sequence[Any]
    ) -> Any:
        raise NotImplementedError


def row_major(binder: Binder) -> Binder:
    """The same, with results that are row-major whatever the order of the inputs."""

    def bind(call: CallDesc, *options: object) -> Binding:
        return binder.bind(call._replace(is_row_major=True), *options)

    return attrs.evolve(binder, bind=bind)


def binder(*names: str, **rules: Collection[str]) -> Callable[[Callable[..., Binding]], Binder]:
    return lambda bind: Binder(bind, names, **rules)
