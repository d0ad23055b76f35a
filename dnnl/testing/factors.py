"""The data of a sum of products, which is exact in f32 in any order, and what data allows that."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dnnl.core.data_type import INTEGERS, ITEM_BITS, Array, DataType
from dnnl.engines.reference.tensor import Chunk
from dnnl.testing import values
from dnnl.testing.values import Values

# How many significant bits each float type has.
DIGITS = {
    "f64": 53,
    "f32": 24,
    "f16": 11,
    "bf16": 8,
    "f8_e4m3": 4,
    "f8_e5m2": 3,
    "f4_e2m1": 2,
    "tf32": 11,
}
_USUAL = 1, -1, 2, -2, 3, -3  # which every type holds
USUAL_SQUARE = float(np.mean(np.square(_USUAL)))
_FINEST_GRAIN = 2.0**-30


def range_of(data_type: DataType) -> tuple[int, int]:
    """Of an integer type."""
    count = 1 << ITEM_BITS[data_type]
    return (0, count - 1) if data_type.startswith("u") else (-count // 2, count // 2 - 1)


def sparse_integers(digits: int, length: int, density: float, unit: float) -> Values:
    """Multiples of `unit`, of which `density` are not zero.

    They are small, but one in about every fourth run of `length` has up to `digits` bits.
    """

    def usual(random: values.Random, count: int) -> Array:
        return np.where(random.random(count) < density, unit * random.choice(_USUAL, count), 0.0)

    def large(random: values.Random, count: int) -> Array:
        return np.asarray(np.rint(values.signed(1, 2**digits)(random, count)) * unit)

    return Values(usual, large, 1 / (4 * length + 4))


class Magnitudes(NamedTuple):
    """What bounds the error that one side of a sum of products can cause."""

    norm: float  # the largest Euclidean norm of the elements that go into one sum
    grain: float  # a power of two that divides every element, or 0
    digits: int  # the most significant bits that an element has

    @classmethod
    def of(
        cls, parts: Iterable[tuple[Chunk, Array]], dims: Sequence[int], axes: range
    ) -> "Magnitudes":
        """From the chunks of a tensor that is summed along `axes`."""
        squares = np.zeros([1 if axis in axes else extent for axis, extent in enumerate(dims)])
        mantissas, multiples, is_dyadic = 1 << 52, 0, True
        for chunk, x in parts:
            at = (
                slice(None) if i in axes else slice(it.start, it.stop) for i, it in enumerate(chunk)
            )
            squares[tuple(at)] += np.square(x).sum(tuple(axes), keepdims=True)
            mantissas |= int(np.bitwise_or.reduce(x.view(np.int64), axis=None))
            grains = x / _FINEST_GRAIN
            whole = grains.astype(np.int64)
            is_dyadic &= bool((whole == grains).all())
            multiples |= int(np.bitwise_or.reduce(whole, axis=None))
        grain = (multiples & -multiples) * _FINEST_GRAIN if is_dyadic else 0.0
        digits = 54 - (mantissas & -mantissas).bit_length()
        return cls(math.sqrt(squares.max(initial=0)), grain, digits)


def digits_of(data_type: DataType) -> int:
    if data_type in INTEGERS:
        return range_of(data_type)[1].bit_length()
    return DIGITS[data_type]
