"""Reads and writes a tensor a chunk at a time, so that its size does not matter."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dnnl.core.data_type import ITEM_SIZES, NUMPY_TYPES, PACKED, Array
from dnnl.engines.reference.rounding import narrow, widen
from dnnl.runtime.view import View

Chunk = tuple[range, ...]  # a range of logical indices for each dim
Part = tuple[slice, ...]  # a part of an array over a chunk

CHUNK_ELEMENTS = 1 << 18  # a few f64 copies of a chunk stay in the processor's cache


def whole(dims: tuple[int, ...]) -> Chunk:
    return tuple(map(range, dims))


def cut(extent: int, multiple: int = 1) -> list[range]:
    """A dim in the sides of square chunks, which start at multiples of `multiple`."""
    step = max(math.isqrt(CHUNK_ELEMENTS) // multiple, 1) * multiple
    return [range(start, min(start + step, extent)) for start in range(0, extent, step)]


def chunks(region: Chunk, copies: int = 1) -> Iterator[Chunk]:
    """Cuts a region into chunks, of which that many copies have at most CHUNK_ELEMENTS."""
    if not all(region):
        return iter(())
    cuts, room = [], max(CHUNK_ELEMENTS // copies, 1)
    for indices in reversed(region):
        step = min(len(indices), room)
        cuts.append([indices[start : start + step] for start in range(0, len(indices), step)])
        room //= step
    return itertools.product(*reversed(cuts))


def sources(
    chunk: Chunk, dims: tuple[int, ...], axes: tuple[int, ...]
) -> Iterator[tuple[Chunk, Part]]:
    """The chunks of a tensor of `dims` that reduce along `axes` into `chunk`.

    Each comes with the part of an array over `chunk` that it contributes to.
    """
    region = tuple(range(dims[axis]) if axis in axes else own for axis, own in enumerate(chunk))
    for source in chunks(region):
        at = (
            slice(None) if axis in axes else slice(cut.start - own.start, cut.stop - own.start)
            for axis, (cut, own) in enumerate(zip(source, chunk, strict=True))
        )
        yield source, tuple(at)


def reduced(
    combine: np.ufunc,
    start: float,
    terms: Callable[[Chunk, Part], Array],
    chunk: Chunk,
    dims: tuple[int, ...],
    axes: tuple[int, ...],
) -> Array:
    """An array over `chunk` that combines the terms of each of its `sources`."""
    total = np.full([len(indices) for indices in chunk], start)
    for part, at in sources(chunk, dims, axes):
        total[at] = combine(total[at], combine.reduce(terms(part, at), axes, keepdims=True))
    return total


def reduced_axes(dims: tuple[int, ...], kept: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis for axis, (n, k) in enumerate(zip(dims, kept, strict=True)) if n != k)


def _grid(chunk: Chunk) -> tuple[Array, ...]:
    return np.ix_(*(np.arange(indices.start, indices.stop, indices.step) for indices in chunk))


class _Nibbles:
    """The elements of a 4-bit type, by their offsets."""

    def __init__(self, view: View) -> None:
        self._bytes, self._dtype = view.as_bytes().logical_array(), NUMPY_TYPES[view.desc.data_type]

    def __getitem__(self, offsets: Array) -> Array:
        shifts = offsets.astype(np.uint8) % 2 * 4
        return np.asarray(self._bytes[offsets >> 1] >> shifts & 0xF).view(self._dtype)

    def __setitem__(self, offsets: Array, values: Array) -> None:
        codes = np.broadcast_to(values.view(np.uint8) & 0xF, offsets.shape)
        for half in (0, 1):  # apart, as two writes to one byte would undo each other
            is_own = offsets & 1 == half
            places = offsets[is_own] >> 1
            self._bytes[places] = self._bytes[places] & 0xF0 >> 4 * half | codes[is_own] << 4 * half


class Tensor:
    """With `groups`, it is read at the indices of the tensor that it quantises."""

    def __init__(self, view: View, groups: tuple[int, ...] = ()) -> None:
        self.desc = desc = view.desc
        self.dims, self._groups = desc.dims, groups
        if desc.data_type in PACKED:
            self._storage: Any = _Nibbles(view)
            return
        if desc.inner_blks:
            storage = view.raw_array((desc.size // ITEM_SIZES[desc.data_type],), (1,), 0)
        else:
            storage = view.logical_array()
        self._storage = storage.view(NUMPY_TYPES[desc.data_type])

    @property
    def _is_flat(self) -> bool:
        """Whether the storage is indexed by offsets."""
        return bool(self.desc.inner_blks) or self.desc.data_type in PACKED

    def stored(self, chunk: Chunk) -> Array:
        """The values in their own type. Dims of 1 broadcast."""
        own = tuple(range(1) if n == 1 else r for n, r in zip(self.dims, chunk, strict=True))
        if self._groups:
            pairs = zip(_grid(own), self._groups, strict=True)
            return self._at([indices // size for indices, size in pairs])
        values: Array = self._storage[self._index(own)]
        return values

    def ungrouped(self) -> "Tensor":
        """To be read at its own indices."""
        plain = copy.copy(self)
        plain._groups = ()
        return plain

    def item(self) -> float:
        """The only element."""
        value: float = self.read(whole(self.dims)).item()
        return value

    def offsets(self, chunk: Chunk) -> Array:
        """Where the elements lie in the buffer."""
        return np.asarray(self._offsets(_grid(chunk)))

    def read(self, chunk: Chunk) -> Array:
        """The exact values, as int64 or float64."""
        return widen(self.stored(chunk))

    def read_for(self, dst: "Tensor", chunk: Chunk) -> Array:
        """The values to copy to `dst`. In their own type, even a NaN keeps its bits."""
        return self.stored(chunk) if self.desc.data_type == dst.desc.data_type else self.read(chunk)

    def read_float(self, chunk: Chunk) -> Array:
        return self.stored(chunk).astype(np.float64)

    def gather(self, indices: Sequence[Array]) -> Array:
        """As `read`, at an array of indices for each dim. They broadcast against each other."""
        return widen(self._at(indices))

    def _at(self, indices: Sequence[Array]) -> Array:
        values: Array = self._storage[self._offsets(indices) if self._is_flat else tuple(indices)]
        return values

    def write(self, chunk: Chunk, values: Array) -> None:
        self._storage[self._index(chunk)] = narrow(values, self.desc.data_type)

    def zero_padding(self) -> None:
        padded = whole(self.desc.padded_dims)
        zero = np.zeros((), NUMPY_TYPES[self.desc.data_type])  # bits, as e8m0 has no 0
        for dim, extent in enumerate(self.dims):
            for chunk in chunks((*padded[:dim], padded[dim][extent:], *padded[dim + 1 :])):
                self._storage[self._index(chunk)] = zero

    def _index(self, chunk: Chunk) -> Any:
        if self._is_flat:
            return self.offsets(chunk)
        return tuple(slice(indices.start, indices.stop, indices.step) for indices in chunk)

    def _offsets(self, logical: Sequence[Array]) -> Any:
        # Each block takes the lowest digit that is left of its dim's index.
        desc, indices = self.desc, list(logical)
        offsets = [np.zeros_like(index) for index in indices]
        stride = 1
        for dim, size in zip(reversed(desc.inner_idxs), reversed(desc.inner_blks), strict=True):
            indices[dim], digit = np.divmod(indices[dim], size)
            offsets[dim] += digit * stride
            stride *= size
        outer = zip(offsets, indices, desc.strides or (), strict=True)
        return desc.offset + sum(offset + index * stride for offset, index, stride in outer)


Tensors = Mapping[int, Tensor]
