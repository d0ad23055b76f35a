"""Functions from a position to an index. Views, layouts and a kernel's accesses are all such."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from dnnl.core.layout import Dims


def row_major(dims: Sequence[int]) -> Dims:
    strides, stride = [], 1
    for extent in reversed(dims):
        strides.append(stride)
        stride *= extent
    return tuple(reversed(strides))


def _dot(digits: Iterable[int], strides: Iterable[int]) -> int:
    return sum(digit * stride for digit, stride in zip(digits, strides, strict=True))


class Strided(NamedTuple):
    """Writes a position in the digits of `extents`, and adds them up times `strides`.

    `of` merges what digits it can, so that equal functions compare equal.
    """

    extents: Dims
    strides: Dims
    offset: int = 0

    @classmethod
    def of(cls, extents: Iterable[int], strides: Iterable[int], offset: int = 0) -> "Strided":
        sizes: list[int] = []
        steps: list[int] = []
        for extent, stride in zip(extents, strides, strict=True):
            if extent == 1:
                continue
            if sizes and steps[-1] == stride * extent:
                sizes[-1], steps[-1] = sizes[-1] * extent, stride
            else:
                sizes.append(extent)
                steps.append(stride)
        return cls(tuple(sizes), tuple(steps), offset)

    @classmethod
    def identity(cls, size: int) -> "Strided":
        return cls.of((size,), (1,))

    @classmethod
    def ordered(cls, dims: Dims, order: Sequence[int]) -> "Strided":
        """The dense layout whose dims lie in this order, outermost first."""
        strides = dict(zip(order, row_major([dims[dim] for dim in order]), strict=True))
        return cls.of(dims, [strides[dim] for dim in range(len(dims))])

    @property
    def footprint(self) -> int:
        """How many positions differ in their index."""
        return prod(n for n, stride in zip(self.extents, self.strides, strict=True) if stride)

    @property
    def broadcasts(self) -> bool:
        return not all(self.strides)

    @property
    def innermost(self) -> int:
        """The distance between the positions whose indices lie closest."""
        varying = [digit for digit, stride in enumerate(self.strides) if stride]
        closest = min(varying, key=lambda digit: abs(self.strides[digit]), default=None)
        return 1 if closest is None else prod(self.extents[closest + 1 :])

    def then(self, outer: "Strided") -> "Strided | None":
        """`outer` of this function's result, if strides can say that."""
        if len(outer.extents) <= 1:
            step = outer.strides[0] if outer.extents else 0
            strides = [stride * step for stride in self.strides]
            return Strided.of(self.extents, strides, outer.offset + self.offset * step)
        weights = row_major(outer.extents)

        def digits(number: int) -> list[int]:
            pairs = zip(weights[1:], outer.extents[1:], strict=True)
            return [number // weights[0], *(number // weight % extent for weight, extent in pairs)]

        pending = list(zip(self.extents, self.strides, strict=True))
        highest = digits(self.offset + sum((n - 1) * stride for n, stride in pending if stride < 0))
        offset = outer.offset + _dot(highest, outer.strides)
        extents, strides = [], []
        while pending:
            extent, stride = pending.pop()
            step = abs(stride)
            carry = next((weight for weight in reversed(weights) if weight > step), 0)
            if carry and step * (extent - 1) >= carry:  # it spans several of outer's digits
                if carry % step or extent % (inner := carry // step):
                    return None
                pending.append((extent // inner, stride * inner))
                extent = inner
            moves = digits(step)
            highest = [top + move * (extent - 1) for top, move in zip(highest, moves, strict=True)]
            moved = _dot(moves, outer.strides)
            if stride < 0:
                offset, moved = offset + moved * (extent - 1), -moved
            extents.append(extent)
            strides.append(moved)
        if any(top >= n for top, n in zip(highest[1:], outer.extents[1:], strict=True)):
            return None
        return Strided.of(reversed(extents), reversed(strides), offset)

    def order(self) -> list[int]:
        """The digits from the outermost in memory. One that broadcasts keeps its place."""
        digits = range(len(self.strides))
        varying = (digit for digit in digits if self.strides[digit])
        placed = iter(sorted(varying, key=lambda digit: -abs(self.strides[digit])))
        return [next(placed) if self.strides[digit] else digit for digit in digits]

    def densified(self) -> "Strided":
        """The dense layout with the same order."""
        return Strided.ordered(self.extents, self.order())

    def inverse(self) -> "Strided | None":
        """If this only permutes the positions."""
        if self != self.densified():
            return None
        order, weights = self.order(), row_major(self.extents)
        return Strided.of([self.extents[it] for it in order], [weights[it] for it in order])

    def reordering(self, other: "Strided") -> "Strided | None":
        """To the position at which `other` has the same index, if they differ only in order."""
        if self.broadcasts or self._ascending() != other._ascending():
            return None
        back = other.densified().inverse()
        return back and self.densified().then(back)

    def _ascending(self) -> "Strided":
        order = self.order()
        extents, strides = ([each[it] for it in order] for each in (self.extents, self.strides))
        return Strided.of(extents, strides, self.offset)

    def over(self, dims: Dims) -> Dims | None:
        """A stride for each of these dims, unless one of them spans several digits."""
        pending = list(zip(self.extents, self.strides, strict=True))
        strides, span = [], 1
        for size in reversed(dims):
            if size == 1:  # any stride would do, and this one keeps the dims' order readable
                strides.append(span)
                continue
            extent, stride = pending.pop()
            if extent != size:
                if extent % size:
                    return None
                pending.append((extent // size, stride * size))
            strides.append(stride)
            span = max(span, abs(stride) * size)
        return tuple(reversed(strides))


def refined(first: Dims, second: Dims) -> Dims | None:
    """The fewest digits of which both are groups, if their boundaries nest."""
    a, b, common = list(first), list(second), []
    while a and b:
        if a[-1] != b[-1] and a[-1] > b[-1]:
            a, b = b, a
        small, large = a.pop(), b.pop()
        if small != large:
            if large % small:
                return None
            b.append(large // small)
        common.append(small)
    return tuple(reversed(common))
