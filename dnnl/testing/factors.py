"""The two factors of a sum of products, and the error that the sum may have."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dnnl.core.data_type import INTEGERS, ITEM_BITS, Array, DataType
from dnnl.core.enums import Arg
from dnnl.core.op import Op
from dnnl.engines.reference.tensor import Chunk

# The significant bits of each float format.
DIGITS = {"f64": 53, "f32": 24, "tf32": 11, "f16": 11, "bf16": 8}
DIGITS |= {"f8_e4m3": 4, "f8_e5m2": 3, "f4_e2m1": 2}
_FINEST_GRAIN = 2.0**-30


class Magnitudes(NamedTuple):
    """What a factor's elements are like."""

    norm: float  # the largest Euclidean norm of those that go into one sum
    grain: float  # a power of two that divides them all, or 0
    digits: int  # the most significant bits that one has


class Factors:
    """`summed` has the two arguments, each with the dims that the sum runs over."""

    def __init__(self, problem: Op, summed: Mapping[Arg, Sequence[int]]) -> None:
        self.problem, self.summed = problem, summed
        self.descs = {arg: problem.tensors[arg] for arg in summed}
        self.types = [desc.data_type for desc in self.descs.values()]
        arg, axes = next(iter(summed.items()))
        self.length = math.prod(self.descs[arg].dims[axis] for axis in axes)

    @cached_property
    def has_scaled_terms(self) -> bool:
        """Whether some scale varies along the sum."""
        scales = {arg: self.problem.tensors.get(Arg.ATTR_SCALES | arg) for arg in self.summed}
        return any(
            it.dims[dim] != 1 for arg, it in scales.items() if it for dim in self.summed[arg]
        )

    @property
    def decompresses(self) -> bool:
        """Whether the second is widened to the first's type, perhaps with its scales."""
        return ITEM_BITS[self.types[1]] <= 8 < ITEM_BITS[self.types[0]]

    @property
    def is_in_integers(self) -> bool:
        return INTEGERS.issuperset(self.types) and not self.has_scaled_terms

    def digits_kept(self, arg: Arg) -> int:
        """How many bits of a factor an engine must multiply."""
        data_type = self.types[0] if self.decompresses else self.descs[arg].data_type
        if data_type is DataType.f64:
            return DIGITS[data_type]
        mode = self.problem.attr.fpmath_mode.replace("any", "bf16").replace("strict", "f32")
        return min(DIGITS[mode], DIGITS[data_type if ITEM_BITS[data_type] > 8 else "f32"])

    def magnitudes(self, arg: Arg, parts: Iterable[tuple[Chunk, Array]]) -> Magnitudes:
        """From all the chunks of a factor."""
        axes, dims = self.summed[arg], enumerate(self.descs[arg].dims)
        squares = np.zeros([1 if axis in axes else extent for axis, extent in dims])
        mantissas, multiples, is_dyadic = 1 << 52, 0, True
        for chunk, x in parts:
            own = (range(1) if axis in axes else it for axis, it in enumerate(chunk))
            at = tuple(slice(it.start, it.stop) for it in own)
            squares[at] += np.square(x).sum(tuple(axes), keepdims=True)
            mantissas |= int(np.bitwise_or.reduce(x.view(np.int64), axis=None))
            grains = x / _FINEST_GRAIN
            whole = grains.astype(np.int64)
            is_dyadic &= bool((whole == grains).all())
            multiples |= int(np.bitwise_or.reduce(whole, axis=None))
        grain = (multiples & -multiples) * _FINEST_GRAIN if is_dyadic else 0.0
        digits = 54 - (mantissas & -mantissas).bit_length()
        return Magnitudes(math.sqrt(squares.max(initial=0)), grain, digits)

    def error(self, reach: float, grain: float, in_terms: float = 0.0) -> float:
        """Of a sum in any order, of multiples of `grain` with the relative error `in_terms`.

        No partial sum is larger than `reach`.
        """
        # An addition that truncates loses up to this share of the largest of its terms.
        last_place = 2.0**-52 if DataType.f64 in self.types else 2.0**-23
        if not in_terms and reach * last_place <= grain:
            return 0.0
        return reach * ((self.length + 4) * last_place + in_terms)
