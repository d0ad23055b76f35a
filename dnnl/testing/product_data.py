"""Data whose products f32 sums exactly, and whose sums fit the result's type.

The factors are small integers around their zero points. Sums shrink to fit by a small unit for
one tensor, and then by zeros in the factor that has more rows.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from dnnl.core.data_type import INTEGERS, PACKED, UNSIGNED, Array, DataType, integer_range, largest
from dnnl.core.enums import Arg
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import MemoryDesc
from dnnl.engines.reference.tensor import Chunk, Tensor, chunks, whole
from dnnl.testing import values
from dnnl.testing.factors import DIGITS, Factors
from dnnl.testing.values import Data, Derived, Random, Values

_USUAL = 1, -1, 2, -2, 3, -3  # which every type holds
_USUAL_SQUARE = float(np.mean(np.square(_USUAL)))
_SMALLEST_UNIT = 2.0**-5  # half of it is still a normal number in f8_e4m3
_TERMS_AT_EACH_K = 8  # however sparse the data, so that no index of the sum goes unseen
# Of the rare large elements. One factor may have more than TF32 holds, where the sum has room.
_LARGE_DIGITS, _LARGEST_DIGITS = 8, 12


def product_data(
    factors: Factors, inputs: Mapping[int, Tensor], is_dyadic: bool
) -> dict[int, Data]:
    """`inputs` will hold the zero points. With `is_dyadic`, later steps are exact too."""
    problem, descs = factors.problem, factors.descs
    rows = {arg: math.prod(it.dims) // max(factors.length, 1) for arg, it in descs.items()}
    sparse = max(rows, key=rows.__getitem__)
    unit_of, density = _units_and_density(factors)
    density = min(max(density, _TERMS_AT_EACH_K / max(rows[sparse], 1)), 1)
    has_room = not (is_dyadic or factors.has_scaled_terms)
    found: dict[int, Data] = {}
    for arg, desc in descs.items():
        digits = _LARGEST_DIGITS if has_room and arg == sparse else _LARGE_DIGITS
        digits = min(digits, _digits_of(desc.data_type), factors.digits_kept(arg))
        share, unit = density if arg == sparse else 1, unit_of.get(arg, 1)
        found[arg] = drawn = _integers(desc.data_type, digits, factors.length, share, unit)
        if own := problem.tensors.get(zero_points := Arg.ATTR_ZERO_POINTS | arg):
            found[zero_points] = _zero_points(desc.data_type, own.data_type)
            found[arg] = Derived(partial(_around, inputs, zero_points, drawn, desc.dims))
        unit = unit_of.get(Arg.ATTR_SCALES | arg, 1)
        scales = values.among(unit / 2, unit, 2 * unit)
        if has_room and not factors.decompresses:  # they then come after the sum
            scales = values.between(unit / 2, 2 * unit)
        found[Arg.ATTR_SCALES | arg] = Values(scales)
    return found


def _units_and_density(factors: Factors) -> tuple[dict[int, float], float]:
    problem, descs = factors.problem, factors.descs
    carriers: list[int] = [
        arg for arg, it in descs.items() if it.data_type not in INTEGERS | PACKED
    ]
    # Not a common scale, whose value the options may give.
    carriers += [Arg.ATTR_SCALES | arg for arg in descs if problem.attr.scales_masks.get(arg)]
    cancels = problem.attr.zero_points.keys() & descs or not UNSIGNED.issuperset(factors.types)
    growth = 0.5 if cancels else 1
    excess = 4 * _USUAL_SQUARE * max(factors.length, 1) ** growth / values.room_in(problem)
    unit = min(max(2.0 ** -math.ceil(math.log2(excess)), _SMALLEST_UNIT), 1) if carriers else 1
    return dict.fromkeys(carriers[:1], unit), max(excess * unit, 1) ** (-1 / growth)


def _integers(data_type: DataType, digits: int, length: int, density: float, unit: float) -> Values:
    """Multiples of `unit`, of which `density` are not zero. Every fourth row has a large one."""

    def usual(random: Random, count: int) -> Array:
        return np.where(random.random(count) < density, unit * random.choice(_USUAL, count), 0.0)

    def large(random: Random, count: int) -> Array:
        return np.asarray(np.rint(values.signed(1, 2**digits)(random, count)) * unit)

    if data_type in PACKED:  # all sixteen values are small
        return Values(usual, values.signed(0, largest(data_type) + 1), density / 8)
    return Values(usual, large, 1 / (4 * length + 4))


def _digits_of(data_type: DataType) -> int:
    return integer_range(data_type)[1].bit_length() if data_type in INTEGERS else DIGITS[data_type]


def _zero_points(factor_type: DataType, own_type: DataType) -> Values:
    """Any that both types hold, with room for the usual values on either side."""
    (low, high), (own_low, own_high) = integer_range(factor_type), integer_range(own_type)
    margin = max(_USUAL)
    return Values(values.between(max(low + margin, own_low), min(high - margin, own_high)))


def _around(
    inputs: Mapping[int, Tensor], zero_points: int, drawn: Values, dims: Dims, random: Random
) -> Iterator[tuple[Chunk, Array]]:
    tables = drawn.tables(MemoryDesc(dims, DataType.s32), random)
    for chunk in chunks(whole(dims)):
        shape = [len(indices) for indices in chunk]
        offsets = tables.picks(math.prod(shape), random).reshape(shape)
        yield chunk, offsets + inputs[zero_points].read(chunk)
