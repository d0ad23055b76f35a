"""Test data: what to fill a tensor with, and a fast way to do it."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from dnnl.cli.checking import reference, types
from dnnl.cli.checking.boxes import boxes, whole
from dnnl.cli.checking.types import Array

Random = np.random.Generator
Draw = Callable[[Random, int], Array]  # an even number of f64 values

SMALL_PEAK = 4.0
ROOM_BEFORE_POST_OPS = 8.0  # so that they neither saturate nor sit where a function is flat
_TABLE_SIZE = 1 << 16
_SPECIALS = 0.0, math.inf, math.nan, 127.5, 128.5, 255.5, 464.0, 61440.0, 65520.0, 2.0**31, 2.0**63


class Values(NamedTuple):
    """Elements come from `common`, except that about `rate` of them come from `rare`.

    `derive` then changes the tensor in place into a forward pass's result. It also gets the inputs
    that were made before this one.
    """

    common: Draw
    rare: Draw | None = None
    rate: float = 0.0
    derive: Callable[[Array, Mapping[int, Array]], None] | None = None


def between(low: float, high: float) -> Draw:
    either_side = signed(0, (high - low) / 2)
    return lambda random, count: (low + high) / 2 + either_side(random, count)


def signed(low: float, high: float) -> Draw:
    """Magnitudes in a range, each with both signs, so that a long sum does not drift."""
    return lambda random, count: _both_signs(low + (high - low) * random.random(count // 2))


def among(*choices: float) -> Draw:
    return lambda _, count: np.resize(np.array(choices, np.float64), count)


def mixed(common: Draw, other: Draw, share: float) -> Draw:
    return lambda random, count: np.where(
        random.random(count) < share, other(random, count), common(random, count)
    )


def constant(value: float) -> Values:
    return Values(among(value))


def hard_to_convert(random: Random, count: int) -> Array:
    """Ties at every precision and values just past them, subnormals, limits, inf and NaN."""
    half = count // 2
    bits = random.integers(1, 27, half)
    odd = random.integers(1 << bits - 1, 1 << bits) | 1
    spread = random.choice([10, 34, 152], half)
    values = np.ldexp(odd.astype(np.float64), random.integers(-spread, spread) - bits + 1)
    values *= 1 + random.choice([0, 0, 2.0**-40], half)
    return _both_signs(np.where(random.random(half) < 0.1, random.choice(_SPECIALS, half), values))


def to_convert(src_type: str, dst_type: str, only_converts: bool) -> Values:
    usual = types.usual_peak(src_type)
    # Whether arithmetic overflows may differ between engines, so it gets no extremes.
    rare = hard_to_convert if only_converts else signed(0, usual)
    return Values(signed(0, min(usual, types.room(dst_type))), rare, 1 / 4)


def terms(data_type: str, count: int, room: float, power: float | None = None) -> Values:
    """Nonzero values whose sum, or sum of |x|^power, is about `room` over `count` of them.

    Where even values of 1 would overflow that, most are zero.
    """
    cancels = power is None and not types.is_unsigned(data_type)
    growth = 0.5 if cancels else 1
    peak = min((room / count**growth) ** (1 / (power or 1)), types.usual_peak(data_type))
    if peak < 1:
        return Values(among(0), signed(0.6, 1), room ** (1 / growth) / count / 2)
    least = 1 if types.is_integer(data_type) else peak / 16 ** min(4 / (power or 1), 1)
    return Values(signed(least, peak))


def _both_signs(magnitudes: Array) -> Array:
    return np.concatenate([magnitudes, -magnitudes])


SMALL = Values(signed(0.6, SMALL_PEAK))  # nonzero in any type
SCALES = Values(between(0.25, SMALL_PEAK))


def fill(array: Array, data_type: str, values: Values, random: Random) -> float:
    """Fills `array`, and returns the largest magnitude that it can hold now.

    Drawing and converting each value would be slow, so elements are picked from tables.
    """
    size = min(_TABLE_SIZE, 1 << max(array.size.bit_length(), 4))
    tables = [_table(draw, size, data_type, random) for draw in values[:2] if callable(draw)]
    # In memory order, and as unsigned integers, which NumPy copies fastest.
    bits = f"u{array.itemsize}"
    ordered = array.view(bits).transpose(np.argsort(array.strides)[::-1])
    for box in boxes(whole(ordered.shape)):
        part = ordered[box]
        picked = _picks(tables[0].view(bits), part.size, random)
        if values.rare and values.rate >= 1:
            picked = _picks(tables[1].view(bits), part.size, random)
        elif values.rare:
            places = random.integers(0, part.size, random.binomial(part.size, values.rate))
            picked[places] = _picks(tables[1].view(bits), places.size, random)
        part[...] = picked.reshape(part.shape)
    with np.errstate(invalid="ignore"):
        return float(np.abs(np.concatenate(tables).astype(np.float64)).max())


def _table(draw: Draw, size: int, data_type: str, random: Random) -> Array:
    values = draw(random, size)
    table = reference.converted(
        np.abs(values) if types.is_unsigned(data_type) else values, data_type
    )
    if data_type == "s64":  # a detour through f64 must not go unnoticed
        table |= np.abs(values) > 2.0**53
    return table


def _picks(table: Array, count: int, random: Random) -> Array:
    indices = random.bit_generator.random_raw(count // 4 + 1).view(np.uint16)[:count]
    return table.take(indices & (table.size - 1), mode="clip")
