"""Test data: what to fill a tensor with, and a fast way to do it."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dnnl.core.data_type import INTEGERS, PACKED, UNSIGNED, Array, DataType, largest
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.engines.reference.rounding import narrow
from dnnl.engines.reference.tensor import Chunk

Random = np.random.Generator
Draw = Callable[[Random, int], Array]  # an even number of f64 values

SMALL_PEAK = 4.0
# Wide integers go past what the float of their size holds exactly.
_INTEGER_PEAKS = {"s8": 127.0, "u8": 255.0, "s4": 8.0, "u4": 15.0, "s32": 2.0**26, "s64": 2.0**55}
_FLOAT_PEAK = 200.0  # saturates s8, and fits every float type
_TABLE_SIZE = 1 << 16
_SPECIALS = 0.0, math.inf, math.nan, 127.5, 128.5, 255.5, 464.0, 61440.0, 65520.0, 2.0**31, 2.0**63


class Tables(NamedTuple):
    """Values in a tensor's type. Drawing and converting each element would be slow."""

    common: Array
    rare: Array
    rate: float

    @property
    def peak(self) -> float:
        with np.errstate(invalid="ignore"):
            return float(np.abs(np.concatenate(self[:2]).astype(np.float64)).max())

    def picks(self, count: int, random: Random) -> Array:
        picked = _picks(self.rare if self.rate >= 1 else self.common, count, random)
        if 0 < self.rate < 1:
            places = random.integers(0, count, random.binomial(count, self.rate))
            picked[places] = _picks(self.rare, places.size, random)
        return picked.view(self.common.dtype)


class Values(NamedTuple):
    """Elements come from `common`, except that about `rate` of them come from `rare`."""

    common: Draw
    rare: Draw | None = None
    rate: float = 0.0

    def tables(self, desc: MemoryDesc, random: Random) -> Tables:
        size = min(_TABLE_SIZE, 1 << max(math.prod(desc.dims).bit_length(), 4))
        common = _table(self.common, size, desc.data_type, random)
        rare = _table(self.rare, size, desc.data_type, random) if self.rare else common
        return Tables(common, rare, self.rate)


class Derived(NamedTuple):
    """Elements that depend on other inputs, and so are made after them, a chunk at a time."""

    chunks: Callable[[Random], Iterator[tuple[Chunk, Array]]]


Data = Values | Derived


def usual_peak(data_type: DataType) -> float:
    """How large data of this type is when nothing else limits it."""
    return _INTEGER_PEAKS.get(data_type) or min(_FLOAT_PEAK, largest(data_type))


def room(data_type: DataType) -> float:
    """How large results should be: a few integers may saturate, but floats stay finite."""
    return largest(data_type) / (1 if data_type in INTEGERS | PACKED else 4)


def room_in(problem: Op) -> float:
    """For its result. Post-ops should neither saturate nor sit where a function is flat."""
    return 8.0 if problem.attr.post_ops else room(problem.tensors[problem.outputs[0]].data_type)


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


def quarters(data_type: DataType) -> Values:
    """Small multiples of 1/4, or small integers."""
    step = 1 if data_type in INTEGERS else 1 / 4
    return Values(lambda random, count: random.integers(-12, 13, count) * float(step))


def hard_to_convert(random: Random, count: int) -> Array:
    """Ties at every precision and values just past them, subnormals, limits, inf and NaN."""
    half = count // 2
    bits = random.integers(1, 27, half)
    odd = random.integers(1 << bits - 1, 1 << bits) | 1
    spread = random.choice([10, 34, 152], half)
    values = np.ldexp(odd.astype(np.float64), random.integers(-spread, spread) - bits + 1)
    values *= 1 + random.choice([0, 0, 2.0**-40], half)
    return _both_signs(np.where(random.random(half) < 0.1, random.choice(_SPECIALS, half), values))


def to_convert(src_type: DataType, dst_type: DataType, only_converts: bool) -> Values:
    usual = usual_peak(src_type)
    # Whether arithmetic overflows may differ between engines, so it gets no extremes.
    rare = hard_to_convert if only_converts else signed(0, usual)
    return Values(signed(0, min(usual, room(dst_type))), rare, 1 / 4)


def terms(data_type: DataType, count: int, room: float, power: float | None = None) -> Values:
    """Nonzero values whose sum, or sum of |x|^power, is about `room` over `count` of them.

    Where even values of 1 would overflow that, most are zero.
    """
    cancels = power is None and data_type not in UNSIGNED
    growth = 0.5 if cancels else 1
    peak = min((room / count**growth) ** (1 / (power or 1)), usual_peak(data_type))
    if peak < 1:
        return Values(among(0), signed(0.6, 1), room ** (1 / growth) / count / 2)
    least = 1 if data_type in INTEGERS else peak / 16 ** min(4 / (power or 1), 1)
    return Values(signed(least, peak))


def _both_signs(magnitudes: Array) -> Array:
    return np.concatenate([magnitudes, -magnitudes])


SMALL = Values(signed(0.6, SMALL_PEAK))  # nonzero in any type
SCALES = Values(between(0.25, SMALL_PEAK))
CONDITIONS = Values(among(0, 1, 0, -2))
POWERS_OF_TWO = Values(among(0.25, 0.5, 1, 2, 4))


def _table(draw: Draw, size: int, data_type: DataType, random: Random) -> Array:
    with np.errstate(all="ignore"):
        values = draw(random, size)
        table = narrow(np.abs(values) if data_type in UNSIGNED else values, data_type)
    if data_type is DataType.s64:  # a detour through f64 must not go unnoticed
        table |= np.abs(values) > 2.0**53
    return table


def _picks(table: Array, count: int, random: Random) -> Array:
    """As unsigned integers, which NumPy copies fastest."""
    indices = random.bit_generator.random_raw(count // 4 + 1).view(np.uint16)[:count]
    return table.view(f"u{table.itemsize}").take(indices & (table.size - 1), mode="clip")
