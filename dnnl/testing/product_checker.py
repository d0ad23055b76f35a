"""The checker of ops that sum products.

A bound that held for any data in any order of summation would grow as K squared, and soon hide a
missing term. So the data is such that f32 sums it exactly, however a kernel orders, splits or
truncates the sum. The bound works that out from the data, and only other data gets the wide one.
"""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, ITEM_BITS, PACKED, Array, DataType, largest
from dnnl.core.enums import Arg
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.engines.reference.tensor import Chunk, chunks, whole
from dnnl.testing import values
from dnnl.testing.bounds import Bounds, unit
from dnnl.testing.checker import Checker
from dnnl.testing.epilogue import after_attributes
from dnnl.testing.factors import (
    DIGITS,
    USUAL_SQUARE,
    Magnitudes,
    digits_of,
    range_of,
    sparse_integers,
)
from dnnl.testing.values import Data, Derived, Values

P = TypeVar("P", bound=Op)

_SMALLEST_UNIT = 2.0**-5  # half of it is still a normal number in f8_e4m3
_EPILOGUE_ROUNDINGS = 4  # from s32, by two scales, and with the bias
_TERMS_AT_EACH_K = 8  # however sparse the data, so that no index of the sum goes unseen


class ProductChecker(Checker[P]):
    cancels = True

    @property
    def summed(self) -> dict[Arg, range]:
        """The two factors, each with the dims that the sum runs over."""
        raise NotImplementedError

    def factor(self, arg: Arg, chunk: Chunk) -> Array:
        """Less its zero points, and times the scales that vary along the sum."""
        return self.read(arg, chunk)

    @cached_property
    def _descs(self) -> dict[Arg, MemoryDesc]:
        return {arg: self.problem.tensors[arg] for arg in self.summed}

    @cached_property
    def length(self) -> int:
        arg, axes = next(iter(self.summed.items()))
        return math.prod(self._descs[arg].dims[axis] for axis in axes)

    @cached_property
    def _scales_terms(self) -> bool:
        """Whether some scale varies along the sum."""
        scales = (
            (self.problem.tensors.get(Arg.ATTR_SCALES | arg), it) for arg, it in self.summed.items()
        )
        return any(desc.dims[axis] != 1 for desc, axes in scales if desc for axis in axes)

    @cached_property
    def _decompresses(self) -> bool:
        """Whether the second factor is widened to the first's type, perhaps with its scales."""
        first, second = (desc.data_type for desc in self._descs.values())
        return first not in INTEGERS and ITEM_BITS[second] <= 8 < ITEM_BITS[first]

    def _digits_kept(self, arg: Arg) -> int:
        """How many bits of a factor an engine must multiply."""
        own, first = self._descs[arg].data_type, next(iter(self._descs.values())).data_type
        data_type = first if self._decompresses else own
        if data_type is DataType.f64:
            return DIGITS[data_type]
        mode = self.problem.attr.fpmath_mode.replace("any", "bf16")
        return min(DIGITS.get(mode, 24), DIGITS[data_type] if ITEM_BITS[data_type] > 8 else 24)

    def data(self) -> dict[int, Data]:
        return self._data(most_digits=8 if self._scales_terms else 12, exact_scales=False)

    def dyadic_data(self) -> dict[int, Data]:
        return self._data(most_digits=8, exact_scales=True)

    def _data(self, most_digits: int, exact_scales: bool) -> dict[int, Data]:
        """Results are made to fit by a small unit for one tensor, then by zeros in one factor."""
        attr, descs = self.problem.attr, self._descs
        lines = {arg: math.prod(it.dims) // max(self.length, 1) for arg, it in descs.items()}
        sparse = max(lines, key=lines.__getitem__)
        floats = [arg for arg, it in descs.items() if it.data_type not in INTEGERS]
        carriers: list[int] = [arg for arg in floats if ITEM_BITS[descs[arg].data_type] >= 8]
        # The options may give a common scale's value.
        carriers += [Arg.ATTR_SCALES | arg for arg in descs if attr.scales_masks.get(arg)]
        step, density = self._unit_and_density(_SMALLEST_UNIT if carriers else 1)
        units = dict.fromkeys(carriers[:1], step)
        density = max(density, _TERMS_AT_EACH_K / max(lines[sparse], 1))
        exact_scales |= self._scales_terms or self._decompresses
        found: dict[int, Data] = {}
        for arg, desc in descs.items():
            digits = min(digits_of(desc.data_type), self._digits_kept(arg))
            digits = min(digits, most_digits if arg == sparse else 8)
            drawn = sparse_integers(
                digits, self.length, density if arg == sparse else 1, units.get(arg, 1)
            )
            if desc.data_type in PACKED:  # all sixteen values are small
                drawn = drawn._replace(
                    rare=values.signed(0, largest(desc.data_type) + 1), rate=min(density, 1) / 8
                )
            found[arg] = drawn
            if zero_points := self.problem.tensors.get(Arg.ATTR_ZERO_POINTS | arg):
                found[Arg.ATTR_ZERO_POINTS | arg] = _zero_points(desc, zero_points)
                found[arg] = Derived(partial(self._around_zero_points, arg, drawn))
            middle = units.get(Arg.ATTR_SCALES | arg, 1)
            spread = (
                values.among(middle / 2, middle, 2 * middle)
                if exact_scales
                else values.between(middle / 2, 2 * middle)
            )
            found[Arg.ATTR_SCALES | arg] = Values(spread)
        return found

    def _unit_and_density(self, smallest_unit: float) -> tuple[float, float]:
        problem, length = self.problem, max(self.length, 1)
        room = (
            8.0
            if problem.attr.post_ops
            else values.room(problem.tensors[problem.outputs[0]].data_type)
        )
        is_signed = any(
            arg in problem.attr.zero_points or not desc.data_type.startswith("u")
            for arg, desc in self._descs.items()
        )
        growth = 0.5 if is_signed else 1
        excess = 4 * USUAL_SQUARE * length**growth / room
        step = min(max(2.0 ** -math.ceil(math.log2(excess)), smallest_unit), 1)
        return step, max(excess * step, 1) ** (-1 / growth)

    def _around_zero_points(
        self, arg: Arg, drawn: Values, random: values.Random
    ) -> Iterator[tuple[Chunk, Array]]:
        dims = self._descs[arg].dims
        tables = drawn.tables(MemoryDesc(dims, DataType.s32), random)
        for chunk in chunks(whole(dims)):
            shape = [len(indices) for indices in chunk]
            offsets = tables.picks(math.prod(shape), random).reshape(shape)
            yield chunk, offsets + self.inputs[Arg.ATTR_ZERO_POINTS | arg].read(chunk)

    @property
    def reference_attr(self) -> PrimitiveAttr:
        attr = self.problem.attr
        scales, zero_points = (
            {arg: each for arg, each in given.items() if arg in self.summed}
            for given in (attr.scales, attr.zero_points)
        )
        return PrimitiveAttr(scales=scales, zero_points=zero_points)

    def outer_scale(self, chunk: Chunk) -> Array:
        """For a chunk of the result, the product of the scales that are not in `factor`."""
        raise NotImplementedError

    def _factor(self, arg: Arg) -> Magnitudes:
        dims = self._descs[arg].dims
        parts = ((chunk, self.factor(arg, chunk)) for chunk in chunks(whole(dims)))
        return Magnitudes.of(parts, dims, self.summed[arg])

    def _error_in_sum(self, first: Magnitudes, second: Magnitudes, narrowing: float = 0.0) -> float:
        in_f64 = any(desc.data_type is DataType.f64 for desc in self._descs.values())
        reach = first.norm * second.norm  # of any partial sum, by Cauchy and Schwarz
        # An addition that truncates loses up to this share of the largest of its terms.
        last_place = 2.0**-52 if in_f64 else 2.0**-23
        if not narrowing and reach * last_place <= first.grain * second.grain:
            return 0.0
        return reach * ((self.length + 4) * last_place + narrowing) / unit(self.in_f32)

    @cached_property
    def _error(self) -> float:
        """Of a sum, before its outer scales."""
        if all(it.data_type in INTEGERS for it in self._descs.values()) and not self._scales_terms:
            return 0.0
        factors, narrowing = {arg: self._factor(arg) for arg in self.summed}, 0.0
        for arg, factor in factors.items():
            # An engine that scales the terms at all may do so by every scale.
            scales = self.inputs.get(Arg.ATTR_SCALES | arg)
            if scales and (self._scales_terms or (self._decompresses and arg == Arg.WEIGHTS)):
                rounds = (np.abs(np.frexp(self.every(Arg.ATTR_SCALES | arg))[0]) != 0.5).any()
            else:
                rounds = False
            if rounds or factor.digits > self._digits_kept(arg):
                narrowing += 2.0 ** (2 - self._digits_kept(arg))
        first, second = factors.values()
        return self._error_in_sum(first, second, narrowing)

    def error_in_total_of(self, arg: Arg) -> float:
        """Of one factor summed on its own."""
        return self._error_in_sum(self._factor(arg), Magnitudes(math.sqrt(self.length), 1, 1))

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        error = self._error * np.abs(self.outer_scale(chunk)) if self._error else np.zeros(())
        if self.reference_attr.scales or Arg.BIAS in self.inputs:
            sizes = np.abs(result) + np.abs(self.read(Arg.BIAS, chunk))
            error = error + _EPILOGUE_ROUNDINGS * sizes
        return after_attributes(self, self.around(result, error), chunk)


def _zero_points(desc: MemoryDesc, own: MemoryDesc) -> Values:
    """Any that both types hold, with room for the usual values on either side."""
    (low, high), (own_low, own_high) = range_of(desc.data_type), range_of(own.data_type)
    return Values(values.between(max(low + 3, own_low), min(high - 3, own_high)))
