"""Tensors as a fusion indexes them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs

from dnnl.core.data_type import ITEM_BITS
from dnnl.core.layout import Dims, Layout, Level
from dnnl.core.memory_desc import MemoryDesc, describe, layout_of
from dnnl.core.tags import MAX_DIMS


class AffineIndex(NamedTuple):
    """An index in one dim of a tensor: `origin` plus the fusion's indices times `steps`."""

    steps: Dims
    origin: int = 0


class IndexMap(NamedTuple):
    """Which element of a tensor stands at each point of `dims`."""

    dims: Dims
    indices: Sequence[AffineIndex]  # one for each dim of the tensor
    fill: float = 0  # what is loaded from outside the tensor

    def leaving(self, dims: Dims) -> list[int]:
        """The dims of a tensor in which some index is out of range."""

        def leaves(index: AffineIndex, extent: int) -> bool:
            moves = [step * (n - 1) for step, n in zip(index.steps, self.dims, strict=True)]
            lowest = index.origin + sum(move for move in moves if move < 0)
            return lowest < 0 or lowest + sum(map(abs, moves)) >= extent

        pairs = () if 0 in self.dims else enumerate(zip(self.indices, dims, strict=True))
        return [dim for dim, (index, extent) in pairs if leaves(index, extent)]


@attrs.frozen(eq=False, slots=False)
class Operand:
    """A tensor that a fusion loads or stores. It equals only itself, whatever its name.

    Without an index map it has the fusion's rank, and its dims of 1 broadcast.
    """

    name: str
    desc: MemoryDesc
    index_map: IndexMap | None = None
    # Scales in groups: an index into a tensor of the dims `covered`, over `groups`, is their own.
    groups: Dims = ()
    covered: Dims = ()
    view_of: "Operand | None" = None  # whose buffer it lies in, if it has none of its own

    @property
    def buffer(self) -> "Operand":
        """The operand whose memory it lies in."""
        return self.view_of or self

    @property
    def first_byte(self) -> int:
        """Where element (0, 0, ...) lies in that memory."""
        return self.desc.offset * ITEM_BITS[self.desc.data_type] // 8

    @classmethod
    def mapped(cls, name: str, desc: MemoryDesc, index_map: IndexMap) -> "Operand":
        """Where strides can say what the map does, they replace it, and every schedule applies."""
        general, layout = cls(name, desc, index_map), layout_of(desc)
        if layout.blocks or index_map.leaving(desc.dims) or len(index_map.dims) > MAX_DIMS:
            return general
        pairs = list(zip(index_map.indices, layout.strides, strict=True))
        strides = tuple(
            sum(index.steps[dim] * stride for index, stride in pairs)
            for dim in range(len(index_map.dims))
        )
        offset = layout.offset + sum(index.origin * stride for index, stride in pairs)
        return cls(name, describe(Layout(general.dims, strides, (), offset), desc.data_type))

    @property
    def levels(self) -> Sequence[Level]:
        """Of its layout. A group is a digit of the index that moves nothing."""
        levels = layout_of(self.desc).levels
        if not self.groups:
            return levels
        return [level._replace(weight=self.groups[level.dim]) for level in levels]

    @cached_property
    def dims(self) -> Dims:
        """The fusion's, with 1 where the operand does not vary."""
        if self.groups:
            return tuple(
                n if own > 1 else 1 for n, own in zip(self.covered, self.desc.dims, strict=True)
            )
        if self.index_map is None:
            return self.desc.dims
        dims, indices, _ = self.index_map
        return tuple(n if any(it.steps[d] for it in indices) else 1 for d, n in enumerate(dims))


def broadcast_dims(operands: Iterable[Operand]) -> Dims:
    extents = zip(*(each.dims for each in operands), strict=True)
    return tuple(next((n for n in each if n != 1), 1) for each in extents)
