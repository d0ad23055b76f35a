"""The part of the builder that only moves elements about."""

from collections.abc import Sequence
from math import prod
from typing import TypeVar

from dnnl.core.data_type import DataType
from dnnl.core.errors import mismatch
from dnnl.core.layout import Dims
from dnnl.core.values import as_int_between
from dnnl.graph.nodes import ConcatNode, ConstantNode, IotaNode, MapNode, Node, ViewNode
from dnnl.graph.strided import Strided, row_major

N = TypeVar("N", bound=Node)


def as_axis(axis: int, rank: int) -> int:
    """A scalar has an axis 0 too."""
    rank = max(rank, 1)
    return as_int_between("axis", axis, -rank, rank - 1) % rank


def broadcast_shapes(*shapes: Dims) -> Dims:
    rank = max(map(len, shapes))
    dims = [1] * rank
    for shape in shapes:
        for dim, extent in enumerate(shape, rank - len(shape)):
            if dims[dim] == 1:
                dims[dim] = extent
            elif extent not in (dims[dim], 1):
                given = " and ".join(map(str, filter(None, shapes)))
                raise mismatch("shapes", "ones that broadcast", given)
    return tuple(dims)


def replaced(dims: Dims, axis: int, extent: int) -> Dims:
    return (*dims[:axis], extent, *dims[axis + 1 :])


class ViewBuilder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []  # each after its arguments
        self.label = ""  # of the nodes that are made from now on
        self._successors: dict[Node, Node] = {}  # of the tensors that were updated

    def record(self, node: N) -> N:
        node.label = self.label
        self.nodes.append(node)
        return node

    def current(self, x: Node) -> Node:
        """x, with what has been written to its memory since it was made."""
        base = x.base
        while base in self._successors:
            base = self._successors[base]
        return x if base is x.base else self.view(base, x.dims, x.index)

    def full(self, dims: Sequence[int], value: float, data_type: DataType) -> Node:
        if type(value) is float and repr(value) == "-0.0":  # which caches would take for 0.0
            return self.record(
                MapNode((*dims,), data_type, (self.full(dims, 0, data_type),), "neg")
            )
        return self.record(ConstantNode(tuple(dims), data_type, (), value))

    def iota(self, dims: Sequence[int], axis: int) -> Node:
        """Each element's index along an axis, in s64."""
        axis = as_axis(axis, len(dims))
        line = self.record(IotaNode((dims[axis],), DataType.s64, ()))
        return self.strided(line, dims, [int(dim == axis) for dim in range(len(dims))])

    def copy(self, x: Node) -> Node:
        """In memory of its own, if it is an output."""
        if not x.size:
            return self.full(x.dims, 0, x.type)
        return self.record(MapNode(x.dims, x.type, (self.current(x),), "copy"))

    def view(self, x: Node, dims: Dims, index: Strided) -> Node:
        """Element i is element `index(i)` of x."""
        if isinstance(x, ConstantNode):
            return self.full(dims, x.value, x.type)
        if isinstance(x, ViewNode):
            joined = index.then(x.index)
            x, index = (self.copy(x), index) if joined is None else (x.base, joined)
        if dims == x.dims and index == x.index:
            return x
        return self.record(ViewNode(dims, x.type, (x,), index))

    def strided(
        self, x: Node, dims: Sequence[int], strides: Sequence[int], offset: int = 0
    ) -> Node:
        """As NumPy's `as_strided` of a row-major x."""
        if 0 in dims:
            return self.full(dims, 0, x.type)
        return self.view(self.current(x), tuple(dims), Strided.of(dims, strides, offset))

    def reshape(self, x: Node, dims: Sequence[int]) -> Node:
        if prod(dims) != x.size:
            raise mismatch("shape", f"{x.size} elements, as in {x.dims}", tuple(dims))
        return self.strided(x, dims, row_major(dims))

    def permute(self, x: Node, order: Sequence[int]) -> Node:
        """As NumPy's `transpose`."""
        axes, strides = [as_axis(each, len(x.dims)) for each in order], row_major(x.dims)
        if sorted(axes) != list(range(len(x.dims))):
            raise mismatch("order", f"each axis of {x.dims} once", tuple(order))
        return self.strided(x, [x.dims[it] for it in axes], [strides[it] for it in axes])

    def expand(self, x: Node, dims: Sequence[int]) -> Node:
        """As NumPy's `broadcast_to`."""
        if x.dims == (dims := tuple(dims)):
            return self.current(x)
        if broadcast_shapes(x.dims, dims) != dims:
            raise mismatch("shape", f"one that {x.dims} broadcasts to", dims)
        own = (0 if n == 1 else stride for n, stride in zip(x.dims, row_major(x.dims), strict=True))
        return self.strided(x, dims, [*[0] * (len(dims) - len(x.dims)), *own])

    def slice(self, x: Node, axis: int, start: int, stop: int, step: int = 1) -> Node:
        """The indices of `range(start, stop, step)`, which must all lie in the axis."""
        axis, strides = as_axis(axis, len(x.dims)), row_major(x.dims)
        count = max(stop - start if step == 1 else -((start - stop) // step), 0)
        if count and not all(0 <= it < x.dims[axis] for it in (start, start + (count - 1) * step)):
            raise mismatch("slice", f"indices below {x.dims[axis]}", f"{start}:{stop}:{step}")
        steps = replaced(strides, axis, strides[axis] * step)
        return self.strided(x, replaced(x.dims, axis, count), steps, start * strides[axis])

    def concat(self, pieces: Sequence[Node], axis: int) -> Node:
        first = pieces[0]
        axis = as_axis(axis, len(first.dims))
        dims = replaced(first.dims, axis, sum(each.dims[axis] for each in pieces))
        for each in pieces:
            if (replaced(each.dims, axis, dims[axis]), each.type) != (dims, first.type):
                expected = f"{first.type} and {first.dims} but for axis {axis}"
                raise mismatch("concat", expected, f"{each.type} and {each.dims}")
        filled = tuple(self.current(each) for each in pieces if each.size)
        if len(filled) > 1:
            return self.record(ConcatNode(dims, first.type, filled, axis))
        return self.copy(filled[0]) if filled else self.full(dims, 0, first.type)

    def pad(self, x: Node, widths: Sequence[tuple[int, int]], value: float = 0) -> Node:
        """So many elements before and after each axis. A negative number cuts some off."""
        for axis, (before, after) in reversed(list(enumerate(widths))):
            if before < 0 or after < 0:
                x = self.slice(x, axis, max(-before, 0), x.dims[axis] - max(-after, 0))
            if before > 0 or after > 0:
                dims = (replaced(x.dims, axis, max(each, 0)) for each in (before, after))
                first, last = (self.full(each, value, x.type) for each in dims)
                x = self.concat([first, x, last], axis)
        return x
