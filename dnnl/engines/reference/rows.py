"""The rows of a tensor along one axis, a batch at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dnnl.core.data_type import Array
from dnnl.engines.reference.tensor import Chunk, Part, chunks, reduced, sources, whole


class Rows(NamedTuple):
    """An array over `chunk` has a value for each of these rows."""

    chunk: Chunk
    dims: tuple[int, ...]
    axis: int

    def parts(self) -> Iterator[tuple[Chunk, Part]]:
        return sources(self.chunk, self.dims, (self.axis,))

    def maximum(self, terms: Callable[[Chunk, Part], Array]) -> Array:
        return reduced(np.maximum, -np.inf, terms, self.chunk, self.dims, (self.axis,))

    def total(self, terms: Callable[[Chunk, Part], Array]) -> Array:
        return reduced(np.add, 0.0, terms, self.chunk, self.dims, (self.axis,))

    def mean(self, terms: Callable[[Chunk, Part], Array]) -> Array:
        return self.total(terms) / self.dims[self.axis]


def batches(dims: tuple[int, ...], axis: int) -> Iterator[Rows]:
    for chunk in chunks(whole((*dims[:axis], 1, *dims[axis + 1 :]))):
        yield Rows(chunk, dims, axis)
