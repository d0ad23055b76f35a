"""Reads and writes a tensor a box at a time, so that its size does not matter."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from dnnl.core.backend import View
from dnnl.core.data_type import ITEM_SIZES, NUMPY_TYPES
from dnnl.core.host import Array, logical_array, raw_array
from dnnl.engines.reference.rounding import narrow, widen

Box = tuple[range, ...]  # a range of logical indices for each dim
Place = tuple[slice, ...]  # a part of an array over a box

BOX_ELEMENTS = 1 << 18  # a few f64 copies of a box stay in the processor's cache


def whole(dims: tuple[int, ...]) -> Box:
    return tuple(map(range, dims))


def boxes(region: Box) -> Iterator[Box]:
    """Cuts a region into boxes of at most BOX_ELEMENTS."""
    if not all(region):
        return iter(())
    cuts, room = [], BOX_ELEMENTS
    for indices in reversed(region):
        step = min(len(indices), room)
        cuts.append([indices[start : start + step] for start in range(0, len(indices), step)])
        room //= step
    return itertools.product(*reversed(cuts))


def sources(box: Box, dims: tuple[int, ...], axes: tuple[int, ...]) -> Iterator[tuple[Box, Place]]:
    """The boxes of a tensor of `dims` that reduce along `axes` into `box`.

    Each comes with the part of an array over `box` that it contributes to.
    """
    region = tuple(range(dims[axis]) if axis in axes else own for axis, own in enumerate(box))
    for source in boxes(region):
        place = (
            slice(None) if axis in axes else slice(cut.start - own.start, cut.stop - own.start)
            for axis, (cut, own) in enumerate(zip(source, box, strict=True))
        )
        yield source, tuple(place)


def folded(
    combine: np.ufunc,
    start: float,
    terms: Callable[[Box, Place], Array],
    box: Box,
    dims: tuple[int, ...],
    axes: tuple[int, ...],
) -> Array:
    """An array over `box` that combines the terms of each of its `sources`."""
    total = np.full([len(indices) for indices in box], start)
    for part, place in sources(box, dims, axes):
        total[place] = combine(
            total[place], combine.reduce(terms(part, place), axes, keepdims=True)
        )
    return total


def reduced_axes(dims: tuple[int, ...], kept: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis for axis, (n, k) in enumerate(zip(dims, kept, strict=True)) if n != k)


class Tensor:
    def __init__(self, view: View) -> None:
        self.desc = desc = view.desc
        self.dims = desc.dims
        if desc.inner_blks:
            storage = raw_array(view, (desc.size // ITEM_SIZES[desc.data_type],), (1,), 0)
        else:
            storage = logical_array(view)
        self._storage = storage.view(NUMPY_TYPES[desc.data_type])

    def stored(self, box: Box) -> Array:
        """The values in their own type. Dims of 1 broadcast."""
        own = tuple(range(1) if n == 1 else r for n, r in zip(self.dims, box, strict=True))
        values: Array = self._storage[self._index(own)]
        return values

    def read(self, box: Box) -> Array:
        """The exact values, as int64 or float64."""
        return widen(self.stored(box))

    def read_for(self, dst: "Tensor", box: Box) -> Array:
        """The values to copy to `dst`. In their own type, even a NaN keeps its bits."""
        return self.stored(box) if self.desc.data_type == dst.desc.data_type else self.read(box)

    def read_float(self, box: Box) -> Array:
        return self.stored(box).astype(np.float64)

    def write(self, box: Box, values: Array) -> None:
        self._storage[self._index(box)] = narrow(values, self.desc.data_type)

    def zero_padding(self) -> None:
        padded = whole(self.desc.padded_dims)
        for dim, extent in enumerate(self.dims):
            for box in boxes((*padded[:dim], padded[dim][extent:], *padded[dim + 1 :])):
                self._storage[self._index(box)] = 0

    def _index(self, box: Box) -> Any:
        desc = self.desc
        if not desc.inner_blks:
            return tuple(slice(indices.start, indices.stop) for indices in box)
        # Each block takes the lowest digit that is left of its dim's index.
        indices = list(np.ix_(*(np.arange(r.start, r.stop) for r in box)))
        offsets = [np.zeros_like(index) for index in indices]
        stride = 1
        for dim, size in zip(reversed(desc.inner_idxs), reversed(desc.inner_blks), strict=True):
            indices[dim], digit = np.divmod(indices[dim], size)
            offsets[dim] += digit * stride
            stride *= size
        outer = zip(offsets, indices, desc.strides or (), strict=True)
        return desc.offset + sum(offset + index * stride for offset, index, stride in outer)


Tensors = Mapping[int, Tensor]
