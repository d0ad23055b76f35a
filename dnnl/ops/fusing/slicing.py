"""NumPy's basic indexing, on a graph's nodes."""

from typing import Any

from dnnl.core.errors import mismatch
from dnnl.core.values import as_int
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import Node


def sliced(g: GraphBuilder, x: Node, key: Any) -> Node:
    """`x[key]`, for integers, slices, None and an ellipsis."""
    axis = 0
    items = key if isinstance(key, tuple) else (key,)
    left = len(x.dims) - sum(each is not None and each is not ... for each in items)
    if left < 0 or sum(each is ... for each in items) > 1:
        raise IndexError(f"too many indices for shape {x.dims}")
    for item in items:
        before, after = x.dims[:axis], x.dims[axis:]
        if item is ...:
            axis += left
        elif item is None:
            x, axis = g.reshape(x, (*before, 1, *after)), axis + 1
        elif isinstance(item, slice):
            x, axis = g.slice(x, axis, *slice_range(item, after[0])), axis + 1
        elif -after[0] <= (at := as_int("index", item)) < after[0]:
            at += after[0] * (at < 0)
            x = g.reshape(g.slice(x, axis, at, at + 1), (*before, *after[1:]))
        else:
            raise IndexError(f"index {at} is outside an axis of {after[0]}")
    return x


def slice_range(item: slice, size: int) -> tuple[int, int, int]:
    """As `slice.indices`, which would fix a symbolic size."""
    step = 1 if item.step is None else as_int("step", item.step)
    if not step:
        raise mismatch("step", "an integer other than 0", step)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Any, default: int) -> int:
        if given is None:
            return default
        index = as_int("slice", given)
        return max(index + size, low) if index < 0 else min(index, high)

    first, last = (low, high) if step > 0 else (high, low)
    return bound(item.start, first), bound(item.stop, last), step
