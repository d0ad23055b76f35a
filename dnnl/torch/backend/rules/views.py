"""Operators that only move elements about, by amounts that sizes decide."""

from collections.abc import Sequence
from typing import Any

import torch

from dnnl.core.data_type import DataType
from dnnl.graph.nodes import Node
from dnnl.graph.views import as_axis, replaced
from dnnl.ops.fusing.slicing import slice_range
from dnnl.ops.shapes import filled_in
from dnnl.torch.backend.lowering import Lowering, Rules

aten, prims = torch.ops.aten, torch.ops.prims
_END = 2**63 - 1  # of an open slice


def _expand(c: Lowering, x: Node, size: Sequence[int], implicit: bool = False) -> Node:
    own = (*[1] * (len(size) - len(x.dims)), *x.dims)
    return c.g.expand(x, [old if new == -1 else new for old, new in zip(own, size, strict=True)])


def _broadcast_in_dim(c: Lowering, x: Node, shape: Sequence[int], dims: Sequence[int]) -> Node:
    own = [x.dims[dims.index(dim)] if dim in dims else 1 for dim in range(len(shape))]
    return c.g.expand(c.g.reshape(x, own), shape)


def _squeeze(c: Lowering, x: Node, dim: int | Sequence[int] | None = None) -> Node:
    given = range(len(x.dims)) if dim is None else [dim] if isinstance(dim, int) else dim
    axes = [as_axis(each, len(x.dims)) for each in given]
    return c.g.reshape(x, [n for axis, n in enumerate(x.dims) if axis not in axes or n != 1])


def _unsqueeze(c: Lowering, x: Node, dim: int) -> Node:
    axis = as_axis(dim, len(x.dims) + 1)
    return c.g.reshape(x, (*x.dims[:axis], 1, *x.dims[axis:]))


def _bounds(size: int, start: int | None, end: int | None) -> tuple[int, int]:
    is_open = type(end) is int and end == _END
    first, last, _ = slice_range(slice(start, None if is_open else end), size)
    return first, max(first, last)


def _slice(
    c: Lowering, x: Node, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Node:
    return c.g.slice(x, dim, *_bounds(x.dims[dim], start, end), step)


def _select(c: Lowering, x: Node, dim: int, index: int) -> Node:
    return _squeeze(c, _slice(c, x, dim, index, index + 1 or None), dim)


def _split_with_sizes(c: Lowering, x: Node, sizes: Sequence[int], dim: int = 0) -> list[Node]:
    starts = [sum(sizes[:place]) for place in range(len(sizes))]
    return [c.g.slice(x, dim, at, at + n) for at, n in zip(starts, sizes, strict=True)]


def _split(c: Lowering, x: Node, size: int, dim: int = 0) -> list[Node]:
    whole = len(c.results) - 1
    return _split_with_sizes(c, x, [*[size] * whole, x.dims[dim] - size * whole], dim)


def _flip(c: Lowering, x: Node, dims: Sequence[int]) -> Node:
    for dim in dims if x.dims else ():
        x = c.g.slice(x, dim, x.dims[dim] - 1, -1, -1)
    return x


def _roll(c: Lowering, x: Node, shifts: Sequence[int], dims: Sequence[int] = ()) -> Node:
    """One gather, where PyTorch's decomposition has one for each dim."""
    g, source = c.g, x if dims else c.g.reshape(x, (x.size,))
    if not (x.size and x.dims):
        return x
    moves = [0] * len(source.dims)
    for dim, shift in zip(dims or [0], shifts, strict=True):
        moves[dim] += shift
    indices = [g.iota(source.dims, axis) for axis in range(len(moves))]
    for axis, (n, move) in enumerate(zip(source.dims, moves, strict=True)):
        if move % n:  # a negative index counts from the end
            indices[axis] = g.sub(indices[axis], move % n)
    return g.reshape(g.gather(source, indices), x.dims)


def _cat(c: Lowering, tensors: Sequence[Node], dim: int = 0) -> Node:
    # A tensor of shape (0,) may stand beside any others.
    pieces = [each for each in tensors if len(each.dims) == c.like.dim()]
    return c.g.concat([c.g.cast(each, c.type) for each in pieces], dim)


def _pad(c: Lowering, x: Node, pad: Sequence[int], value: float = 0) -> Node:
    widths = [*zip(pad[::2], pad[1::2], strict=True), *[(0, 0)] * len(x.dims)][: len(x.dims)]
    return c.g.pad(x, widths[::-1], int(value) if c.is_integer else value)


def _spread(c: Lowering, x: Node, size: int, axis: int, start: int, step: int) -> Node:
    """The inverse of a slice, with zeros for what that leaves out."""

    def padded(x: Node, axis: int, before: int, after: int) -> Node:
        return c.g.pad(x, [(before, after) if it == axis else (0, 0) for it in range(len(x.dims))])

    if step != 1:
        spaced = padded(_unsqueeze(c, x, axis + 1), axis + 1, 0, step - 1)
        x = c.g.reshape(spaced, replaced(x.dims, axis, x.dims[axis] * step))
    return padded(x, axis, start, size - start - x.dims[axis])


def _slice_backward(
    c: Lowering, dy: Node, sizes: Sequence[int], dim: int, start: int, end: int, step: int
) -> Node:
    axis = as_axis(dim, len(sizes))
    return _spread(c, dy, sizes[axis], axis, _bounds(sizes[axis], start, end)[0], step)


def _slice_scatter(
    c: Lowering, x: Node, src: Node, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Node:
    g, src = c.g, c.g.cast(src, c.type, wrap=True)
    if step == 1:
        first, last = _bounds(x.dims[dim], start, end)
        return g.concat([g.slice(x, dim, 0, first), src, g.slice(x, dim, last, x.dims[dim])], dim)
    parts = g.full(src.dims, 1, DataType.u8), src
    is_new, new = (_slice_backward(c, each, x.dims, dim, start, end, step) for each in parts)
    return g.where(is_new, new, x)


def _transpose(c: Lowering, x: Node, first: int = 0, second: int = -1) -> Node:
    order = list(range(len(x.dims)))
    if order:
        order[first], order[second] = order[second], order[first]
    return c.g.permute(x, order)


def _triangle(c: Lowering, x: Node, function: str, diagonal: int) -> Node:
    rows, columns = (c.g.iota(x.dims[-2:], axis) for axis in (0, 1))
    return c.map("where", c.g.map(function, c.g.sub(columns, rows), diagonal), x, 0)


def _reshape(c: Lowering, x: Node, size: Sequence[int]) -> Node:
    return c.g.reshape(x, filled_in(size, x.size))


RULES: Rules = {
    aten.alias: lambda c, x: x,
    aten.detach: lambda c, x: x,
    aten.view.default: _reshape,
    aten._unsafe_view: _reshape,
    aten.permute: lambda c, x, dims: c.g.permute(x, dims),
    aten.t: _transpose,
    aten.transpose.int: _transpose,
    aten.expand: _expand,
    prims.broadcast_in_dim: _broadcast_in_dim,
    aten.squeeze: _squeeze,
    aten.unsqueeze: _unsqueeze,
    aten.slice.Tensor: _slice,
    aten.select.int: _select,
    aten.split.Tensor: _split,
    aten.unsafe_split.Tensor: _split,
    aten.split_with_sizes: _split_with_sizes,
    aten.unbind.int: lambda c, x, dim=0: [_select(c, x, dim, i) for i in range(len(c.results))],
    aten.flip: _flip,
    aten.roll: _roll,
    aten.cat: _cat,
    aten.stack: lambda c, xs, dim=0: _cat(c, [_unsqueeze(c, each, dim) for each in xs], dim),
    aten.constant_pad_nd: _pad,
    aten.slice_backward: _slice_backward,
    aten.select_backward: lambda c, dy, sizes, dim, index: _slice_backward(
        c, _unsqueeze(c, dy, dim), sizes, dim, index, _END, 1
    ),
    aten.slice_scatter: _slice_scatter,
    aten.select_scatter: lambda c, x, src, dim, index: _slice_scatter(
        c, x, _unsqueeze(c, src, dim), dim, index, index + 1 or None
    ),
    aten.tril: lambda c, x, diagonal=0: _triangle(c, x, "le", diagonal),
    aten.triu: lambda c, x, diagonal=0: _triangle(c, x, "ge", diagonal),
}
