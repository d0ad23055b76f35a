"""The checker of ops that sum products.

A bound that held for any data in any order of summation would grow as K squared, and soon hide a
missing term. So the data is such that f32 sums it exactly, however a kernel orders, splits or
truncates the sum. The bound works that out from the data, and only other data gets the wide one.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.core.op import Op
from dnnl.engines.reference.tensor import Chunk, chunks, whole
from dnnl.testing.bounds import Bounds, unit
from dnnl.testing.checker import Checker
from dnnl.testing.epilogue import after_attributes
from dnnl.testing.factors import Factors, Magnitudes
from dnnl.testing.product_data import product_data
from dnnl.testing.values import Data

P = TypeVar("P", bound=Op)

_EPILOGUE_ROUNDINGS = 4  # from s32, by two scales, and with the bias


class ProductChecker(Checker[P]):
    cancels = True
    error_from_inputs = 0.0  # in any sum, if the engine had other inputs than these

    def __init__(self, problem: P) -> None:
        super().__init__(problem)
        self.factors = Factors(problem, self.summed)

    @property
    def summed(self) -> Mapping[Arg, Sequence[int]]:
        """The two factors, each with the dims that the sum runs over."""
        raise NotImplementedError

    def factor(self, arg: Arg, chunk: Chunk) -> Array:
        """Less its zero points, and times the scales that vary along the sum."""
        return self.read(arg, chunk)

    def outer_scale(self, chunk: Chunk) -> Array:
        """For a chunk of the result, the product of the other scales."""
        raise NotImplementedError

    def data(self, is_dyadic: bool = False) -> dict[int, Data]:
        return product_data(self.factors, self.inputs, is_dyadic)

    def dyadic_data(self) -> dict[int, Data]:
        return self.data(is_dyadic=True)

    @property
    def reference_attr(self) -> PrimitiveAttr:
        attr = self.problem.attr
        scales, zero_points = (
            {arg: each for arg, each in given.items() if arg in self.summed}
            for given in (attr.scales, attr.zero_points)
        )
        return PrimitiveAttr(scales=scales, zero_points=zero_points)

    def _magnitudes(self, arg: Arg) -> Magnitudes:
        parts = chunks(whole(self.problem.tensors[arg].dims))
        return self.factors.magnitudes(arg, ((it, self.factor(arg, it)) for it in parts))

    def _scales_round_terms(self, arg: Arg) -> bool:
        """An engine that scales the terms at all may do so by every scale."""
        is_inside = self.factors.has_scaled_terms or (
            self.factors.decompresses and arg == Arg.WEIGHTS
        )
        if not (is_inside and (scales := self.inputs.get(Arg.ATTR_SCALES | arg))):
            return False
        fractions, _ = np.frexp(scales.ungrouped().read_float(whole(scales.dims)))
        return bool((np.abs(fractions) != 0.5).any())

    @cached_property
    def _error(self) -> float:
        """Of a sum before its outer scales, in roundings."""
        if self.factors.is_in_integers:
            return 0.0
        found, in_terms = {arg: self._magnitudes(arg) for arg in self.summed}, 0.0
        for arg, each in found.items():
            digits = self.factors.digits_kept(arg)
            if each.digits > digits or self._scales_round_terms(arg):
                in_terms += 2.0 ** (2 - digits)  # two roundings, or one truncation and a margin
        first, second = found.values()
        grain = first.grain * second.grain
        return self.factors.error(self.reach(first, second), grain, in_terms) / unit(self.in_f32)

    def reach(self, first: Magnitudes, second: Magnitudes) -> float:
        """Of any partial sum, by Cauchy and Schwarz."""
        return first.norm * second.norm

    def error_in_total_of(self, arg: Arg) -> float:
        """Of one factor summed on its own."""
        norm, grain, _ = self._magnitudes(arg)
        return self.factors.error(norm * math.sqrt(self.factors.length), grain) / unit(self.in_f32)

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        if arg == Arg.DIFF_BIAS:
            return self.around(result, self.error_in_total_of(Arg.DIFF_DST))
        in_sum = self._error + self.error_from_inputs / unit(self.in_f32)
        error = in_sum * np.abs(self.outer_scale(chunk)) if in_sum else np.zeros(())
        if self.reference_attr.scales or Arg.BIAS in self.inputs:
            sizes = np.abs(result) + np.abs(self.read(Arg.BIAS, chunk))
            error = error + _EPILOGUE_ROUNDINGS * sizes
        return after_attributes(self, self.around(result, error), chunk)
