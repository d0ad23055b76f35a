"""Operators that take tensors of indices, and running sums."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from dnnl.core.data_type import DataType
from dnnl.core.errors import require
from dnnl.graph import layers
from dnnl.graph.nodes import Node
from dnnl.graph.views import as_axis, broadcast_shapes, replaced
from dnnl.torch.backend.lowering import Lowering, Rules

aten = torch.ops.aten


def _at_least_1d(c: Lowering, x: Node) -> Node:
    return c.g.reshape(x, x.dims or (1,))


def _gather(c: Lowering, x: Node, dim: int, index: Node, sparse_grad: bool = False) -> Node:
    x, shaped = _at_least_1d(c, x), _at_least_1d(c, index)
    if not index.size:
        return c.full(index.dims, 0)
    indices = [c.g.iota(shaped.dims, axis) for axis in range(len(x.dims))]
    indices[dim] = shaped
    return c.g.reshape(c.g.gather(x, indices), index.dims)


def _index_select(c: Lowering, x: Node, dim: int, index: Node) -> Node:
    return c.g.take(x, _at_least_1d(c, index), dim) if x.dims else x


def _index(c: Lowering, x: Node, given: Sequence[Node | None]) -> Node:
    """The indices' dims stand in their place if they are neighbours, and else come first."""
    g, tensors = c.g, {axis: each for axis, each in enumerate(given) if each is not None}
    require(all(each.type is not DataType.u8 for each in tensors.values()), "a mask as an index")
    shape = broadcast_shapes((), *(each.dims for each in tensors.values()))
    others = [axis for axis in range(len(x.dims)) if axis not in tensors]
    at = min(tensors) if max(tensors) - min(tensors) < len(tensors) else 0
    dims = *(x.dims[axis] for axis in others[:at]), *shape, *(x.dims[axis] for axis in others[at:])
    indices = {
        axis: g.reshape(it, (*it.dims, *[1] * len(others[at:]))) for axis, it in tensors.items()
    }
    for place, axis in enumerate(others):
        indices[axis] = g.iota(dims, place if place < at else place + len(shape))
    return g.gather(x, [indices[axis] for axis in range(len(x.dims))])


def _scatter(c: Lowering, x: Node, dim: int, index: Node, src: Any) -> Node:
    """As in the gradient of a loss or a maximum."""
    fits = bool(x.dims) and index.dims == replaced(x.dims, as_axis(dim, len(x.dims)), 1)
    require(fits and getattr(src, "dims", index.dims) == index.dims, "several indices to a row")
    return c.map("where", c.g.map("eq", c.g.iota(x.dims, dim), index), c.cast(src), x)


def _embedding_backward(
    c: Lowering, dy: Node, indices: Node, count: int, padding: int, by_frequency: bool
) -> Node:
    require(not by_frequency, "scale_grad_by_freq")
    g, rows = c.g, c.g.iota((count, 1), 0)
    hits = g.map("eq", rows, g.reshape(indices, (indices.size,)))
    hits = g.map("and", hits, g.map("ne", rows, padding), dtype=DataType.u8)
    return layers.matmul(g, g.cast(hits, dy.type), g.reshape(dy, (indices.size, dy.dims[-1])))


def _cumsum(c: Lowering, x: Node, dim: int, dtype: Any = None) -> Node:
    g, x = c.g, c.cast(x)
    if not x.dims:
        return x
    axis = as_axis(dim, len(x.dims))
    before, size, after = x.dims[:axis], x.dims[axis], x.dims[axis + 1 :]
    pairs = size, size, *[1] * len(after)
    is_before = g.map("le", g.iota(pairs, 1), g.iota(pairs, 0))
    terms = g.where(is_before, g.reshape(x, (*before, 1, size, *after)), 0)
    return g.reshape(g.reduce("sum", terms, [axis + 1]), x.dims)


RULES: Rules = {
    aten.embedding: lambda c, weight, indices, *_: c.g.take(weight, indices, 0),
    aten.embedding_dense_backward: _embedding_backward,
    aten.gather.default: _gather,
    aten.index_select.default: _index_select,
    aten.index.Tensor: _index,
    aten._unsafe_index.Tensor: _index,
    aten.scatter.value: _scatter,
    aten.scatter.src: _scatter,
    aten.cumsum.default: _cumsum,
}
# A graph has no scatter and no scan, so these rules compare each result with every term. From the
# operator's fake arguments, about how many operations that takes.
QUADRATIC: dict[object, Callable[..., Any]] = {
    aten.embedding_dense_backward.default: lambda dy, _, count, *__: dy.numel() * count // 32,
    aten.cumsum.default: lambda x, dim: x.numel() * (x.shape[dim] if x.dim() else 1),
}
