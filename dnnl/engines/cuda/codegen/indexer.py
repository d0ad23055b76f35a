"""Offsets as functions of a position, in the form that indexing.cuh evaluates."""

from collections.abc import Iterable
from typing import NamedTuple

from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Member, Struct, tuple_of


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

    @property
    def jumps(self) -> list[int]:
        return [jump for _, jump in self.terms]

    def __call__(self, position: int) -> int:
        jumps = sum(position // period * jump for period, jump in self.terms)
        return self.origin + position * self.step + jumps

    def scaled(self, factor: int) -> "Indexer":
        terms = tuple((period, jump * factor) for period, jump in self.terms)
        return Indexer(self.origin * factor, self.step * factor, terms)

    def run(self, size: int, peel: int = 0) -> int:
        """The longest aligned run in which no term changes, when vectors start at `peel`."""
        return gcd(size, *(gcd(period, peel) for period, _ in self.terms))

    def width(self, size: int, peel: int, alignment_offset: int) -> int:
        """The widest aligned access, when offset 0 lies so many elements past a boundary."""
        if self.step != 1:
            return 1
        return gcd(self.run(size, peel), alignment_offset + self.origin + peel, *self.jumps)

    def to_general_struct(self, run: int = 1) -> Struct:
        """With fewer constants, so that more shapes share a kernel. For use outside a loop."""
        members = self.to_struct().members
        return Struct("Indexer", (max(len(self.terms), 1), run, "ANY_STEP"), *members)

    def to_struct(self, size: int = 1, peel: int = 0, min_terms: int = 0) -> Struct:
        terms: list[Member] = [
            [FastDivmod(period), Index(jump)] for period, jump in self.terms or [(1, 0)]
        ]
        step = self.step if self.step in (0, 1) else "ANY_STEP"
        constants = max(len(self.terms), min_terms), self.run(size, peel), step
        return Struct("Indexer", constants, Index(self.origin), Index(self.step), *terms)


def bounds_struct(bounds: Iterable[tuple[int, Struct]]) -> Struct:
    """From each limit, and the offset calculator of the index that it bounds."""
    return tuple_of(Struct("Bound", (), Index(limit), index) for limit, index in bounds)
