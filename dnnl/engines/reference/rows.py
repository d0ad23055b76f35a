"""The rows of a tensor along one axis, a batch at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dnnl.core.host import Array
from dnnl.engines.reference.tensor import Box, Place, boxes, folded, sources, whole


class Rows(NamedTuple):
    """An array over `box` has a value for each of these rows."""

    box: Box
    dims: tuple[int, ...]
    axis: int

    def parts(self) -> Iterator[tuple[Box, Place]]:
        return sources(self.box, self.dims, (self.axis,))

    def maximum(self, terms: Callable[[Box, Place], Array]) -> Array:
        return folded(np.maximum, -np.inf, terms, self.box, self.dims, (self.axis,))

    def total(self, terms: Callable[[Box, Place], Array]) -> Array:
        return folded(np.add, 0.0, terms, self.box, self.dims, (self.axis,))

    def mean(self, terms: Callable[[Box, Place], Array]) -> Array:
        return self.total(terms) / self.dims[self.axis]


def batches(dims: tuple[int, ...], axis: int) -> Iterator[Rows]:
    for box in boxes(whole((*dims[:axis], 1, *dims[axis + 1 :]))):
        yield Rows(box, dims, axis)
