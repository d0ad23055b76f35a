"""The space that fits any layouts and index maps: logical indices, one element at a time."""

from collections.abc import Collection, Sequence
from math import prod

from dnnl.core.layout import Dims
from dnnl.core.memory_desc import layout_of
from dnnl.engines.cuda.codegen.indexer import Indexer, bounds_struct
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Member, Number, Struct
from dnnl.engines.cuda.schedules.space import GlobalTensors, Space, Vectorization, levels_within
from dnnl.ir.operands import AffineIndex, Operand
from dnnl.ir.values import Leaf, Load


def innermost_first(operand: Operand) -> list[int]:
    """The fusion's dims, roughly as they lie in a tensor."""
    desc, order = operand.desc, layout_of(operand.desc).tag.order
    own = dict.fromkeys([*reversed(desc.inner_idxs), *reversed(order)])
    if operand.index_map is None:
        return list(own)
    steps = [operand.index_map.indices[dim].steps for dim in own]
    return sorted(
        range(len(operand.dims)), key=lambda dim: [(not it[dim], abs(it[dim])) for it in steps]
    )


class GenericSpace(Space):
    def __init__(
        self,
        tensors: GlobalTensors,
        ranges: Sequence[range],
        order: Sequence[int],
        padded: Collection[Operand] = (),
    ) -> None:
        """`order` lists the dims from the innermost. `ranges` cover the padding of `padded`."""
        self.tensors, self._ranges, self._order, self._padded = tensors, ranges, order, padded
        self.count = prod(map(len, ranges))

    def _index(self, dim: int, operand: Operand | None = None) -> AffineIndex:
        """In a dim of a tensor or of the space, from indices that count from the ranges' starts."""
        steps, origin = tuple(int(each == dim) for each in range(len(self._ranges))), 0
        if operand and operand.index_map:
            steps, origin = operand.index_map.indices[dim]
        starts = (step * each.start for step, each in zip(steps, self._ranges, strict=True))
        return AffineIndex(steps, origin + sum(starts))

    def _bound(self, limit: int, index: AffineIndex) -> tuple[int, Struct]:
        axes = ((len(self._ranges[dim]), index.steps[dim]) for dim in self._order)
        return limit, Indexer.over(axes, index.origin).to_struct()

    def _term(self, dim: int, step: int) -> Member:
        inside = prod(len(self._ranges[each]) for each in self._order[: self._order.index(dim)])
        return [FastDivmod(max(inside, 1)), FastDivmod(max(len(self._ranges[dim]), 1)), Index(step)]

    def offset_calculator(self, operand: Operand, vec: Vectorization) -> Struct:
        desc = operand.desc
        levels = levels_within(operand, desc.padded_dims if operand in self._padded else desc.dims)
        indices = [self._index(level.dim, operand) for level in levels]
        terms = [[self._term(*it) for it in enumerate(index.steps) if it[1]] for index in indices]
        most, no_term = max([1, *map(len, terms)]), self._term(0, 0)
        members: list[Member] = [
            [
                *own,
                *[no_term] * (most - len(own)),
                FastDivmod(max(level.weight, 1)),
                FastDivmod(max(level.extent, 1)),
                Index(index.origin),
                Index(level.stride),
            ]
            for level, index, own in zip(levels, indices, terms, strict=True)
        ]
        no_level: Member = [no_term, FastDivmod(1), FastDivmod(1), Index(0), Index(0)]
        origin = Index(self.tensors[operand].origin)
        return Struct("GenericIndexer", (len(members), most), origin, *(members or [no_level]))

    def width(self, operand: Operand, vec: Vectorization) -> int:
        return 1

    def bounds(self, limits: Dims, vec: Vectorization) -> Struct:
        pairs = enumerate(zip(self._ranges, limits, strict=True))
        return bounds_struct(self._bound(n, self._index(d)) for d, (it, n) in pairs if it.stop > n)

    def input(self, leaf: Leaf, vec: Vectorization) -> Struct:
        plain = super().input(leaf, vec)
        if not (isinstance(leaf, Load) and (index_map := leaf.operand.index_map)):
            return plain
        dims = leaf.operand.desc.dims
        leaving = index_map.leaving(dims)
        bounds = bounds_struct(self._bound(dims[d], self._index(d, leaf.operand)) for d in leaving)
        return Struct("FilledInput", [leaf.type], plain, bounds, Number(leaf.type, index_map.fill))
