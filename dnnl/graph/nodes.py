"""The nodes of a graph. Each is a tensor, which no later node changes."""

from collections.abc import Iterable
from functools import cached_property
from math import prod

import attrs

from dnnl.core.data_type import DataType, bytes_of
from dnnl.core.layout import Dims
from dnnl.graph.recipe import Signature
from dnnl.graph.strided import Strided, row_major


@attrs.define(eq=False, repr=False, slots=False)
class Node:
    """Its elements are numbered in row-major order, whatever their layout will be."""

    dims: Dims
    type: DataType
    args: tuple["Node", ...]
    label: str = attrs.field(default="", init=False)  # the front end's name for its operator

    @cached_property
    def size(self) -> int:
        return prod(self.dims)

    @property
    def nbytes(self) -> int:
        return bytes_of(self.size, self.type)

    @property
    def is_on_host(self) -> bool:
        return isinstance(self, ScalarNode)

    @property
    def base(self) -> "Node":
        """The node whose elements it has."""
        return self

    @property
    def index(self) -> Strided:
        """From the number of an element to its number in `base`."""
        return Strided.identity(self.size)


@attrs.define(eq=False, repr=False, slots=False)
class InputNode(Node):
    strides: Dims
    is_constant: bool = False  # what follows from it alone may be kept from call to call


class ScalarNode(InputNode):
    """An input of one element that lies on the host, and that kernels take by value."""


@attrs.define(eq=False, repr=False, slots=False)
class ConstantNode(Node):
    """Also any tensor that has no elements."""

    value: float


@attrs.define(eq=False, repr=False, slots=False)
class IotaNode(Node):
    """0, 1, 2, ..."""


@attrs.define(eq=False, repr=False, slots=False)
class ViewNode(Node):
    """Any chain of reshapes, permutations, slices and broadcasts. Its argument is no view."""

    selection: Strided

    @property
    def base(self) -> Node:
        return self.args[0]

    @property
    def index(self) -> Strided:
        return self.selection


@attrs.define(eq=False, repr=False, slots=False)
class MapNode(Node):
    """A scalar function of arguments that have its dims."""

    function: str


@attrs.define(eq=False, repr=False, slots=False)
class GatherNode(Node):
    """Elements of the first argument. The others have this node's dims, and index one dim each."""


@attrs.define(eq=False, repr=False, slots=False)
class ReduceNode(Node):
    """It has dims of 1 along `axes`."""

    function: str
    axes: tuple[int, ...]

    @property
    def projection(self) -> Strided:
        """From an element of its argument to the result that it goes into."""
        strides = [0 if dim in self.axes else it for dim, it in enumerate(row_major(self.dims))]
        return Strided.of(self.args[0].dims, strides)


@attrs.define(eq=False, repr=False, slots=False)
class ConcatNode(Node):
    axis: int

    def regions(self) -> Iterable[tuple[Node, Strided]]:
        """Each piece, and where its elements go."""
        start, strides = 0, row_major(self.dims)
        for piece in self.args:
            yield piece, Strided.of(piece.dims, strides, start * strides[self.axis])
            start += piece.dims[self.axis]


@attrs.define(eq=False, repr=False, slots=False)
class UpdateNode(Node):
    """The first argument with the second in `region`. It takes over the memory of the first."""

    region: Strided


@attrs.define(eq=False, repr=False, slots=False)
class PrimitiveNode(Node):
    """A call of a primitive. It has no elements itself: its `results` do."""

    signature: Signature
    sources: tuple[int, ...]  # the Arg of each argument
    results: dict[int, "ResultNode"] = attrs.field(factory=dict, init=False)
    replaces: tuple[str, ...] = attrs.field(default=(), init=False)  # the labels of other nodes


@attrs.define(eq=False, repr=False, slots=False)
class ResultNode(Node):
    """An output of the primitive that is its argument."""


Users = dict[Node, list[tuple[Node, Node]]]


def users_of(nodes: Iterable[Node]) -> Users:
    """For each node but the views: who reads it, and through which argument."""
    users: Users = {}
    for node in nodes:
        if not isinstance(node, ViewNode):
            users[node] = []
            for arg in dict.fromkeys(node.args):
                users[arg.base].append((node, arg))
    return users
