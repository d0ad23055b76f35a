"""What the lowerings with windows share."""

import math
from collections.abc import Iterable

from dnnl.core.data_type import INTEGERS, ITEM_SIZES, DataType, exact_arithmetic
from dnnl.engines.cuda.lowerings.lowering import lazy_schedules
from dnnl.engines.cuda.lowerings.means import inverse_of, over_count
from dnnl.ir.reducers import MAXIMUM, SUM
from dnnl.ir.values import Value, call
from dnnl.ir.windows import TapCount, Window, tap_count, windowed

WINDOW = lazy_schedules(
    window_tiles="window.windows", window_strips="window.windows", plain_window="window.windows"
)


def comparable(x: Value) -> Value:
    """In the narrowest type that the kernels compare in."""
    if ITEM_SIZES[x.type] > 1:
        return x
    return x.to(exact_arithmetic([x.type]) if x.type in INTEGERS else DataType.f32)


def window_maximum(x: Value, windows: Iterable[Window]) -> Value:
    return windowed(MAXIMUM, [comparable(x)], windows, fill=-math.inf)[0]


def window_sum(x: Value, windows: Iterable[Window]) -> Value:
    return windowed(SUM, [x], windows)[0]


def divided(total: Value, count: Value | int, dst_type: DataType) -> Value:
    """An exact quotient stays exact. A short float would round the error away in any case."""
    is_short = dst_type not in INTEGERS and ITEM_SIZES[dst_type] < 4
    if is_short or (not isinstance(count, Value) and count & count - 1 == 0):
        return total * inverse_of(count)
    return over_count(total, count)


def shared_out(dy: Value, count: TapCount) -> Value:
    """`dy` over the count, a dim at a time, so a row or a column of taps shares each factor."""
    for window, counted in zip(count.windows, count.counted, strict=True):
        dy = dy * call("reciprocal", tap_count([window], count.type, [counted]))
    return dy


def transposed(windows: Iterable[Window]) -> list[Window]:
    return [each.transposed() for each in windows]
