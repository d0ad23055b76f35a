"""Offsets as functions of a position, in the form that indexing.cuh evaluates."""

from collections.abc import Iterable
from math import gcd
from typing import NamedTuple

from dnnl.engines.cuda.structs import NOTHING, Divisor, Index, Member, Struct

_ANY_STEP = "ANY_STEP"


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def floor_power_of_two(a: int) -> int:
    return 1 << max(a, 1).bit_length() - 1


def ceil_power_of_two(a: int) -> int:
    return 1 << (max(a, 1) - 1).bit_length()


def log2(a: int) -> int:
    return a.bit_length() - 1


class Indexer(NamedTuple):
    """offset(i) = origin + i * step + the sum over (period, jump) of i // period * jump"""

    origin: int
    step: int
    terms: tuple[tuple[int, int], ...]

    @classmethod
    def over(cls, axes: Iterable[tuple[int, int]], origin: int = 0) -> "Indexer":
        """For axes of (extent, stride), innermost first."""
        step, terms, period, continued = 0, [], 1, 0
        for extent, stride in axes:
            if extent <= 1:
                continue
            if period == 1:
                step = stride
            elif stride != continued:
                terms.append((period, stride - continued))
            period, continued = period * extent, stride * extent
        return cls(origin, step, tuple(terms))

    @property
    def is_contiguous(self) -> bool:
        return self.step == 1 and not self.terms

    def __call__(self, position: int) -> int:
        jumps = sum(position // period * jump for period, jump in self.terms)
        return self.origin + position * self.step + jumps

    def scaled(self, factor: int) -> "Indexer":
        terms = tuple((period, jump * factor) for period, jump in self.terms)
        return Indexer(self.origin * factor, self.step * factor, terms)

    def run(self, pack: int, head: int = 0) -> int:
        """The longest aligned run in which no term changes, when packs start at `head`."""
        return gcd(pack, *(gcd(period, head) for period, _ in self.terms))

    def width(self, pack: int, head: int, phase: int) -> int:
        """The widest aligned access, when offset 0 lies `phase` elements past a boundary."""
        if self.step != 1:
            return 1
        jumps = (jump for _, jump in self.terms)
        return gcd(self.run(pack, head), phase + self.origin + head, *jumps)

    def to_struct(self, pack: int = 1, head: int = 0) -> Struct:
        terms: list[Member] = [
            [Divisor(period), Index(jump)] for period, jump in self.terms or [(1, 0)]
        ]
        step = self.step if self.step in (0, 1) else _ANY_STEP
        constants = len(self.terms), self.run(pack, head), step
        return Struct("Indexer", constants, Index(self.origin), Index(self.step), *terms)


def bounds_struct(bounds: Iterable[tuple[int, Struct]]) -> Struct:
    """The list of (limit, the coordinate's locator)."""
    result = NOTHING
    for limit, coordinate in bounds:
        result = Struct("Bound", (), Index(limit), coordinate, result)
    return result
