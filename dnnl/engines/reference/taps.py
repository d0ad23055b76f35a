"""Windows as tables: for each index of a result, the indices that it takes and their weights."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from dnnl.core.data_type import Array
from dnnl.engines.reference.tensor import Chunk, Tensor


class Taps(NamedTuple):
    """One dim's. Each array has a row for each tap, and a column for each index of the result."""

    indices: Array
    weights: Array  # 0 where there is no such tap
    numbers: Array  # within the forward window

    @classmethod
    def of(cls, indices: Array, extent: int, weights: Array | float = 1.0) -> "Taps":
        """Those outside [0, extent) are left out."""
        numbers = np.broadcast_to(np.arange(len(indices))[:, None], indices.shape)
        return cls(indices, np.where((indices >= 0) & (indices < extent), weights, 0.0), numbers)

    def transposed(self, extent: int) -> "Taps":
        """The gradient's: each of `extent` indices takes the results that took it."""
        taps, results = np.nonzero(self.weights)
        order = np.argsort(self.indices[taps, results], kind="stable")
        taps, results = taps[order], results[order]
        columns = self.indices[taps, results]
        rows = np.arange(columns.size) - np.searchsorted(columns, columns)

        def table(values: Array) -> Array:
            filled = np.zeros((rows.max(initial=-1) + 1, extent), values.dtype)
            filled[rows, columns] = values
            return filled

        weights, numbers = self.weights[taps, results], self.numbers[taps, results]
        return Taps(table(results), table(weights), table(numbers))


class Tap(NamedTuple):
    """One tap in each dim, of all the windows of a chunk. The arrays broadcast to the chunk."""

    indices: list[Array]
    weight: Array
    numbers: list[Array]

    def read(self, tensor: Tensor) -> Array:
        return tensor.gather(self.indices)


def each_tap(chunk: Chunk, windows: Mapping[int, Taps]) -> Iterator[Tap]:
    """In row-major order. `windows` is by dim, and any other dim keeps its indices."""

    def along(dim: int, values: Array) -> Array:
        return values.reshape([-1 if each == dim else 1 for each in range(len(chunk))])

    def rows(dim: int, taps: Taps) -> list[tuple[Array, ...]]:
        indices, weights, numbers = (it[:, chunk[dim].start : chunk[dim].stop] for it in taps)
        parts = zip(np.where(weights != 0, indices, 0), weights, numbers, strict=True)
        return [tuple(along(dim, it) for it in row) for row in parts if row[1].any()]

    own = [along(dim, np.arange(each.start, each.stop)) for dim, each in enumerate(chunk)]
    for picked in itertools.product(*(rows(*each) for each in windows.items())):
        moved = {dim: row[0] for dim, row in zip(windows, picked, strict=True)}
        weight = np.asarray(math.prod(row[1] for row in picked))
        indices = [moved.get(dim, each) for dim, each in enumerate(own)]
        yield Tap(indices, weight, [row[2] for row in picked])


def weighted_sum(chunk: Chunk, terms: Iterator[tuple[Tap, Array]]) -> Array:
    """Where there is no tap, not even an infinite term counts."""
    total = np.zeros([len(each) for each in chunk])
    for tap, term in terms:
        total += np.where(tap.weight != 0, tap.weight * term, 0)
    return total


def filtered(tensor: Tensor, chunk: Chunk, windows: Mapping[int, Taps]) -> Array:
    """The weighted sum of each window."""
    return weighted_sum(chunk, ((tap, tap.read(tensor)) for tap in each_tap(chunk, windows)))
