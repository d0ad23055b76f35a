"""The mean and the variance in one pass, by the pairwise update of Chan, Golub and LeVeque.

An accumulator is a count, a mean, and the sum of squares about that mean, so a large mean cancels
no digits. It may also have that sum for the elements times SHRINK.
"""

from collections.abc import Iterable
from typing import NamedTuple

from dnnl.ir.reducers import Reducer, Values, reduce
from dnnl.ir.values import Value, call, scalar, where

# Times this, any f32 has a square that fits an f32, and one whose own square overflowed
# keeps its digits.
SHRINK = 2.0**-80


class Moments(NamedTuple):
    may_overflow: bool  # whether there is a shrunk sum
    # The mean then counts from one of the elements, which is the accumulator's last member. That
    # is for elements so precise that the rounding of a large mean would show in the variance.
    has_pivot: bool

    def of(self, x: Value, axes: Iterable[int]) -> Values:
        """The mean, the sum of squares about it, and if that may overflow, the shrunk one."""
        zero = scalar(0, x.type)
        terms = [zero if self.has_pivot else x, *[zero] * (1 + self.may_overflow)]
        terms = [scalar(1, x.type), *terms, *[x] * self.has_pivot]
        _, mean, *sums = reduce(_REDUCERS[self], terms, axes)
        return [sums.pop() + mean if self.has_pivot else mean, *sums]

    def combine(self, a: Values, b: Values) -> Values:
        count, gap = a[0] + b[0], b[1] - a[1]
        pivots = [where(a[0], a[-1], b[-1])] * self.has_pivot
        for pivot in pivots:
            gap += b[-1] - pivot
        share = call("share", b[0], count)
        # The weight comes first, as it is 0 beside the identity, however large the gap.
        parts = zip(a[2:], b[2:], self._also_shrunk(gap), strict=False)
        sums = (x + y + it * (a[0] * share) * it for x, y, it in parts)
        return count, a[1] + gap * share, *sums, *pivots

    def element(self, terms: Values) -> Value:
        return terms[-1 if self.has_pivot else 1]

    def shifted_terms(self, terms: Values, shift: Value) -> Values:
        """What to sum over a short run of elements, in place of combining them one by one.

        `shift` must be one of them. The sum of squares is then at most their count times the true
        one.
        """
        gap = self.element(terms) - shift
        return gap, *(call("square", each) for each in self._also_shrunk(gap))

    def from_shifted_sums(self, sums: Values, shift: Value, count: Value) -> Values:
        """The accumulator of that run."""
        total, *squares = sums
        gap = total * call("share", scalar(1, count.type), count)
        pairs = zip(squares, self._also_shrunk(gap), strict=True)
        centred = [square - it * count * it for square, it in pairs]
        return (count, gap, *centred, shift) if self.has_pivot else (count, shift + gap, *centred)

    def _also_shrunk(self, x: Value) -> Values:
        return [x, x * SHRINK][: 1 + self.may_overflow]


_KINDS = [Moments(a, b) for a in (False, True) for b in (False, True)]
_REDUCERS = {kind: Reducer(kind.combine, (0,) * (3 + sum(kind))) for kind in _KINDS}


def as_moments(reducer: Reducer) -> Moments | None:
    return next((kind for kind, each in _REDUCERS.items() if each is reducer), None)
