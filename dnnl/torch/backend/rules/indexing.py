"""Operators that take tensors of indices, and running sums."""

from collections.abc import Callable, Sequence
from math import prod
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


def _hits(c: Lowering, size: int, index: Node, axis: int) -> Node:
    """Whether each index is each position. The positions lie along a new axis, before `axis`."""
    g, spread = c.g, c.g.reshape(index, (*index.dims[:axis], 1, *index.dims[axis:]))
    positions = g.iota((size, *[1] * len(index.dims[axis:])), 0)
    return g.map("eq", positions, g.where(g.map("lt", spread, 0), g.add(spread, size), spread))


def _scatter_add(c: Lowering, x: Node, dim: int, index: Node, src: Node) -> Node:
    """The index may broadcast."""
    g, axis = c.g, as_axis(dim, len(x.dims))
    terms = g.reshape(src, (*src.dims[:axis], 1, *src.dims[axis:]))
    found = g.where(_hits(c, x.dims[axis], index, axis), terms, 0)
    total = g.reshape(g.reduce("max" if c.is_bool else "sum", found, [axis + 1]), x.dims)
    return c.map("or" if c.is_bool else "add", x, total) if src.size else x


def _whole_scatter_add(c: Lowering, x: Node, dim: int, index: Node, src: Node) -> Node:
    axis = as_axis(dim, len(x.dims))
    fits = index.dims == src.dims and replaced(index.dims, axis, 0) == replaced(x.dims, axis, 0)
    require(fits and x.dims and index.dims, "indices that leave out some rows")
    return _scatter_add(c, x, dim, index, src)


def _put(c: Lowering, x: Node, dim: int, index: Node, src: Node, adds: bool = False) -> Node:
    """Along one axis. Of equal indices the last wins, unless it adds them all."""
    g, whole, axis = c.g, _at_least_1d(c, x), as_axis(dim, len(x.dims))
    src = g.reshape(src, replaced(whole.dims, axis, index.size))
    line = replaced((1,) * len(src.dims), axis, index.size)
    if adds:
        return g.reshape(_scatter_add(c, whole, axis, g.reshape(index, line), src), x.dims)
    if not src.size:
        return x
    hits = _hits(c, whole.dims[axis], g.reshape(index, (index.size,)), 0)
    last = g.reduce("max", g.where(hits, g.iota(hits.dims, 1), -1), [1])
    is_new = g.reshape(g.map("ge", last, 0), replaced(line, axis, last.size))
    new = g.take(src, g.reshape(last, (last.size,)), axis)
    return g.reshape(g.where(is_new, new, whole), x.dims)


def _index_put(
    c: Lowering, x: Node, given: Sequence[Node | None], values: Node, accumulate: bool = False
) -> Node:
    g, tensors = c.g, {axis: each for axis, each in enumerate(given) if each is not None}
    first, stop = min(tensors), max(tensors) + 1
    if any(each.type is DataType.u8 for each in tensors.values()):
        require(len(tensors) == 1 and not values.dims and not accumulate, "a mask as an index")
        mask = tensors[first]
        ones = [1] * (len(x.dims) - first - len(mask.dims))
        return c.map("where", g.reshape(mask, (*mask.dims, *ones)), c.cast(values), x)
    require(stop - first == len(tensors), "indices that are not neighbours")
    flat: Any = 0
    for axis, each in tensors.items():
        wrapped = g.where(g.map("lt", each, 0), g.add(each, x.dims[axis], DataType.s64), each)
        flat = g.add(g.mul(flat, x.dims[axis]), wrapped) if axis > first else wrapped
    before, after = x.dims[:first], x.dims[stop:]
    shape = (*before, *flat.dims, *after)
    values = g.expand(g.reshape(c.cast(values), values.dims[-len(shape) :] if shape else ()), shape)
    merged = g.reshape(x, (*before, prod(x.dims[first:stop]), *after))
    return g.reshape(_put(c, merged, first, flat, values, accumulate), x.dims)


def _index_add(c: Lowering, x: Node, dim: int, index: Node, src: Node, alpha: float = 1) -> Node:
    return _put(c, x, dim, index, src if alpha == 1 else c.map("mul", src, alpha), adds=True)


def _length(x: Any, dim: int) -> Any:
    return x.shape[dim] if x.dim() else 1


def _work_to_put(x: Any, given: Any, values: Any, accumulate: bool = False) -> Any:
    tensors = {axis: each for axis, each in enumerate(given) if each is not None}
    if any(each.dtype in (torch.bool, torch.uint8) for each in tensors.values()):
        return 0
    count = prod(torch.broadcast_shapes(*(each.shape for each in tensors.values())))
    return count * (x.numel() if accumulate else prod(x.shape[axis] for axis in tensors))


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
    aten.scatter_add.default: _whole_scatter_add,
    aten.index_add.default: _index_add,
    aten.index_copy.default: _put,
    aten.index_put.default: _index_put,
    aten._unsafe_index_put.default: _index_put,
    aten.cumsum.default: _cumsum,
}
# A graph has no scatter and no scan, so these rules compare each result with every term. From the
# operator's fake arguments, about how many operations that takes.
QUADRATIC: dict[object, Callable[..., Any]] = {
    aten.embedding_dense_backward.default: lambda dy, _, count, *__: dy.numel() * count // 32,
    aten.scatter_add.default: lambda x, dim, index, _: index.numel() * _length(x, dim),
    aten.index_add.default: lambda x, dim, index, _: index.numel() * x.numel(),
    aten.index_copy.default: lambda x, dim, index, _: index.numel() * _length(x, dim),
    aten.index_put.default: _work_to_put,
    aten._unsafe_index_put.default: _work_to_put,
    aten.cumsum.default: lambda x, dim: x.numel() * _length(x, dim),
}
