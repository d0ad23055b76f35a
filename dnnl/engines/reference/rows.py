"""The rows of a tensor along some axes, a batch at a time."""

from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from dnnl.core.data_type import Array
from dnnl.engines.reference.tensor import Chunk, Part, chunks, reduced, sources, whole


class Rows(NamedTuple):
    """An array over `chunk` has a value for each of these rows."""

    chunk: Chunk
    dims: tuple[int, ...]
    axes: tuple[int, ...]

    @classmethod
    def through(cls, chunk: Chunk, dims: tuple[int, ...], axes: tuple[int, ...]) -> "Rows":
        """Those that pass through a chunk."""
        return cls(
            tuple(range(1) if dim in axes else it for dim, it in enumerate(chunk)), dims, axes
        )

    @property
    def length(self) -> int:
        return prod(self.dims[axis] for axis in self.axes)

    def parts(self) -> Iterator[tuple[Chunk, Part]]:
        return sources(self.chunk, self.dims, self.axes)

    def maximum(self, terms: Callable[[Chunk, Part], Array]) -> Array:
        return reduced(np.maximum, -np.inf, terms, self.chunk, self.dims, self.axes)

    def total(self, terms: Callable[[Chunk, Part], Array]) -> Array:
        return reduced(np.add, 0.0, terms, self.chunk, self.dims, self.axes)

    def mean(self, terms: Callable[[Chunk, Part], Array]) -> Array:
        return self.total(terms) / self.length


def batches(dims: tuple[int, ...], *axes: int) -> Iterator[Rows]:
    for chunk in chunks(Rows.through(whole(dims), dims, axes).chunk):
        yield Rows(chunk, dims, axes)
