"""The mean and the variance in one pass, by the pairwise update of Chan, Golub and LeVeque.

An accumulator is a count, a mean, and the sum of squares about that mean, so a large mean cancels
no digits. It may also have that sum for the elements times SHRINK.
"""

from collections.abc import Iterable

from dnnl.ir.reducers import Reducer, Values, reduce
from dnnl.ir.values import Value, call, scalar

# Times this, any f32 has a square that fits an f32, and one whose own square overflowed
# keeps its digits.
SHRINK = 2.0**-80


def _also_shrunk(x: Value, count: int) -> Values:
    return [x, x * SHRINK][:count]


def _combine(a: Values, b: Values) -> Values:
    count, gap = a[0] + b[0], b[1] - a[1]
    share = call("share", b[0], count)
    # The weight comes first, as it is 0 beside the identity, however large the gap.
    sums = zip(a[2:], b[2:], _also_shrunk(gap, len(a) - 2), strict=True)
    return count, a[1] + gap * share, *(x + y + it * (a[0] * share) * it for x, y, it in sums)


_REDUCERS = Reducer(_combine, (0, 0, 0)), Reducer(_combine, (0, 0, 0, 0))


def moments_of(x: Value, axes: Iterable[int], may_overflow: bool) -> Values:
    """The mean, the sum of squares about it, and if that may overflow, the shrunk one."""
    zeros = [scalar(0, x.type)] * (1 + may_overflow)
    return reduce(_REDUCERS[may_overflow], [scalar(1, x.type), x, *zeros], axes)[1:]


def is_moments(reducer: Reducer) -> bool:
    return reducer in _REDUCERS


def shifted_terms(terms: Values, shift: Value) -> Values:
    """What to sum over a short run of elements, in place of combining them one by one.

    `shift` must be one of them. The sum of squares is then at most their count times the true one.
    """
    gap = terms[1] - shift
    return gap, *(call("square", each) for each in _also_shrunk(gap, len(terms) - 2))


def from_shifted_sums(sums: Values, shift: Value, count: Value) -> Values:
    """The accumulator of that run."""
    total, *squares = sums
    gap = total * call("share", scalar(1, count.type), count)
    pairs = zip(squares, _also_shrunk(gap, len(squares)), strict=True)
    return count, shift + gap, *(square - it * count * it for square, it in pairs)
