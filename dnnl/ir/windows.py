"""Reductions over a window of another index space: pooling, resampling, and their gradients."""

import math
from collections.abc import Iterable

import attrs

from dnnl.core.data_type import DataType
from dnnl.ir.reducers import SUM, Reduced, Reducer, Values
from dnnl.ir.values import Leaf, Value, call, interned, where


@attrs.frozen(eq=False)
class Window:
    """A polyphase filter along one dim, from `source` indices to `result` indices.

    Source i is a tap of result o if its phase, `i * up - o * down + padding`, is a multiple of
    `dilation` in [0, width). Pooling has an `up` of 1, and its stride for `down`.
    """

    dim: int
    source: int
    result: int
    width: int
    padding: int = 0
    down: int = 1
    up: int = 1
    dilation: int = 1
    # Weights fall off linearly from 1 in the middle. Past either end, the last element repeats.
    is_triangular: bool = False
    # A shift and a scale. With them, o keeps only the tap `floor((o + shift) * scale)`, in f32.
    f32_index: tuple[float, float] | None = None
    is_transposed: bool = False  # the above, and the taps' numbers, are those of the transpose

    @property
    def stays_inside(self) -> bool:
        """Whether every tap lies in the source."""
        last = (self.result - 1) * self.down + self.width - 1 - self.padding
        return self.padding < self.up and last < self.source * self.up

    @property
    def is_identity(self) -> bool:
        has_one_tap = 0 <= self.padding < self.up and 0 < self.width - self.padding <= self.up
        return has_one_tap and self.up == self.down and self.source == self.result

    def transposed(self) -> "Window":
        """The same pairs and weights, from the result to the source."""
        return attrs.evolve(
            self,
            source=self.result,
            result=self.source,
            padding=self.width - 1 - self.padding,
            down=self.up,
            up=self.down,
            is_transposed=not self.is_transposed,
        )


@attrs.frozen(eq=False, repr=False)
class Windowed(Reduced):
    """A reduction over the taps of some windows, in row-major order. Its terms lie in the source.

    Outside the source every load gives `fill`, from which the terms must make the identity. One
    more of `args` than there are terms is a condition, without which a tap does not count.
    """

    windows: tuple[Window, ...]
    fill: float


@attrs.frozen(eq=False, repr=False)
class TapCount(Leaf):
    """At each result of some windows, how many taps lie in a range of the source for each."""

    windows: tuple[Window, ...]
    counted: tuple[tuple[int, int], ...]


# In a term: the row-major number of its tap within the window.
TAP_NUMBER = Value(DataType.s32, ())


def _first_maximum(a: Values, b: Values) -> Values:
    wins = call("beats", b[0], a[0])
    return [where(wins, new, old) for new, old in zip(b, a, strict=True)]


# A value and its tap's number. Of equal values the first stays, so it serves only in a window.
ARGMAX = Reducer(_first_maximum, (-math.inf, 0))


def windowed(reducer: Reducer, terms: Values, windows: Iterable[Window], fill: float = 0) -> Values:
    kept = tuple(each for each in windows if not each.is_identity)
    types = tuple(term.type for term in terms)
    return Windowed(types[0], tuple(terms), reducer, (), types, 0, kept, fill).members


def conditional_sum(term: Value, condition: Value, windows: Iterable[Window]) -> Value:
    """Over the taps where the condition, an s32, is not 0."""
    total = windowed(SUM, [term], windows)[0]
    return interned(attrs.evolve(total, args=(term, condition)))


def tap_count(
    windows: Iterable[Window], data_type: DataType, counted: Iterable[tuple[int, int]] = ()
) -> TapCount:
    """By default it counts the taps inside the source."""
    given = tuple(windows)
    ranges = tuple(counted) or tuple((0, each.source) for each in given)
    return TapCount(data_type, (), (), given, ranges)
