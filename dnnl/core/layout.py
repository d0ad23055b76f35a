"""Where a tensor's elements lie in its buffer. Everything here counts elements, not bytes."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, takewhile
from math import prod
from typing import NamedTuple

import attrs

from dnnl.core.errors import UnimplementedError, invalid
from dnnl.core.tags import Block, Tag

Dims = tuple[int, ...]
RUNTIME_DIM_VAL = -(2**63)  # a dim or a stride that is known only at execution


def dims_text(dims: Sequence[int]) -> str:
    return "x".join("*" if each == RUNTIME_DIM_VAL else str(each) for each in dims)


def runtime_mask(dims: Sequence[int]) -> int:
    return sum(1 << dim for dim, extent in enumerate(dims) if extent == RUNTIME_DIM_VAL)


def keyed_text(dims: Sequence[int], separator: str = "", **spatial: Sequence[int]) -> str:
    """As oneDNN writes (N, C, spatial...): `mb2ic4ih8iw8`. Keywords add keys to spatial dims."""
    keys, names = {"i": dims[2:], **spatial}, "dhw"[max(5 - len(dims), 0) :]
    parts = (
        "".join(f"{key}{name}{values[dim]}" for key, values in keys.items())
        for dim, name in enumerate(names)
    )
    return separator.join([f"mb{dims[0]}ic{dims[1]}", *parts])


class Level(NamedTuple):
    """One digit of a dim's index: it adds `index // weight % extent * stride` to the offset."""

    dim: int
    weight: int
    extent: int
    stride: int


class Span(NamedTuple):
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


@attrs.frozen
class Layout:
    """Outer strides and inner blocks, as in oneDNN. Element (0, 0, ...) lies at `offset`."""

    dims: Dims
    strides: Dims
    blocks: tuple[Block, ...] = ()
    offset: int = 0

    @classmethod
    def dense(cls, dims: Dims, tag: Tag) -> "Layout":
        strides = [0] * len(dims)
        stride = prod(block.size for block in tag.blocks)
        for dim in reversed(tag.order):
            strides[dim] = stride
            stride *= max(1, -(-dims[dim] // _block_size(tag.blocks, dim)))
        return cls(dims, tuple(strides), tag.blocks)

    @classmethod
    def strided(cls, dims: Dims, strides: Dims) -> "Layout":
        """The layout whose lowest element is the buffer's first."""
        pairs = zip(dims, strides, strict=True)
        below = sum((extent - 1) * -stride for extent, stride in pairs if stride < 0)
        return cls(dims, strides, (), 0 if 0 in dims else below)

    @cached_property
    def block_sizes(self) -> Dims:
        return tuple(_block_size(self.blocks, dim) for dim in range(len(self.dims)))

    @cached_property
    def padded_dims(self) -> Dims:
        pairs = zip(self.dims, self.block_sizes, strict=True)
        return tuple(-(-extent // block) * block for extent, block in pairs)

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        """The physical axes that are longer than 1: blocks from the innermost, then the dims."""
        levels = []
        weights = [1] * len(self.dims)
        stride = 1
        for dim, size in reversed(self.blocks):
            levels.append(Level(dim, weights[dim], size, stride))
            weights[dim] *= size
            stride *= size
        for dim, weight in enumerate(weights):
            levels.append(Level(dim, weight, self.padded_dims[dim] // weight, self.strides[dim]))
        return tuple(level for level in levels if level.extent > 1)

    @cached_property
    def span(self) -> Span:
        """From the lowest element's offset to just past the highest's, padding included."""
        if 0 in self.dims:
            return Span(0, 0)
        reaches = [(level.extent - 1) * level.stride for level in self.levels]
        low = self.offset + sum(reach for reach in reaches if reach < 0)
        return Span(low, self.offset + sum(reach for reach in reaches if reach > 0) + 1)

    @cached_property
    def is_dense(self) -> bool:
        """Whether the elements, padding included, fill their span, each in a place of its own."""
        expected = 1
        for level in sorted(self.levels, key=lambda level: abs(level.stride)):
            if abs(level.stride) != expected:
                return 0 in self.dims
            expected *= level.extent
        return True

    @cached_property
    def tag(self) -> Tag:
        """The order of the dims in memory, and the blocks.

        A broadcast dim has no place in memory, so it keeps its logical position.
        """

        def outermost_first(dim: int) -> tuple[int, bool]:
            return -abs(self.strides[dim]), self.padded_dims[dim] <= self.block_sizes[dim]

        dims = range(len(self.dims))
        placed = iter(sorted((dim for dim in dims if self.strides[dim]), key=outermost_first))
        return Tag(tuple(next(placed) if self.strides[dim] else dim for dim in dims), self.blocks)

    @cached_property
    def identity(self) -> tuple[object, ...]:
        """Equal for layouts that differ only in strides that no element's offset depends on."""
        return (self.blocks,) if 0 in self.dims else (self.blocks, self.levels, self.offset)

    def permuted(self, permutation: Dims) -> "Layout":
        """Dim i becomes dim `permutation[i]`."""
        return Layout(
            permute(self.dims, permutation),
            permute(self.strides, permutation),
            tuple(Block(permutation[dim], size) for dim, size in self.blocks),
            self.offset,
        )

    def part(self, dims: Dims, offsets: Dims) -> "Layout":
        """The box of `dims` that starts at `offsets`, which must lie within this layout."""
        offset = self.offset
        for dim, block in enumerate(self.block_sizes):
            start, stop = offsets[dim], offsets[dim] + dims[dim]
            # A part that ends inside a block would take its neighbours' elements for padding.
            if start % block or (stop % block and stop != self.dims[dim]):
                raise UnimplementedError(
                    f"submemory: [{start}, {stop}) of dim {dim} cuts a block of {block}"
                )
            offset += start // block * self.strides[dim]
        return Layout(dims, self.strides, self.blocks, 0 if 0 in dims else offset)

    def reshaped(self, dims: Dims) -> "Layout":
        """The same elements in the same places under new dims, of the same product."""
        if dims == self.dims:
            return self
        if 0 in dims:
            return Layout.dense(dims, Tag(tuple(range(len(dims)))))
        strides = [0] * len(dims)
        moved = {}
        for old, new in self._matching_groups(dims):
            joined = all(
                self.strides[outer] == self.strides[inner] * self.dims[inner]
                for outer, inner in pairwise(old)
            )
            blocked = any(self.block_sizes[dim] > 1 for dim in old)
            if not joined or (blocked and (len(old), len(new)) != (1, 1)):
                reason = "a blocked dim cannot change" if blocked else "they are not contiguous"
                raise invalid(
                    "reshape",
                    f": dims {old} of {dims_text(self.dims)}:{self.tag} cannot become"
                    f" part of {dims_text(dims)}: {reason}",
                )
            moved[old[0]] = new[0] if new else 0
            stride = self.strides[old[-1]]
            for dim in reversed(new):
                strides[dim] = stride
                stride *= dims[dim]
        blocks = tuple(Block(moved[dim], size) for dim, size in self.blocks)
        stride = prod(block.size for block in blocks)
        for dim in reversed(range(len(dims))):
            if dims[dim] == 1 and strides[dim] == 0:
                strides[dim] = stride
            stride = abs(strides[dim]) * -(-dims[dim] // _block_size(blocks, dim)) or stride
        return Layout(dims, tuple(strides), blocks, self.offset)

    def _matching_groups(self, dims: Dims) -> list[tuple[list[int], list[int]]]:
        """Runs of old and new dims of equal products, leaving out unpadded dims of 1."""
        groups = []
        ahead = list(range(len(dims)))
        old: list[int] = []
        new: list[int] = []
        for dim, extent in enumerate(self.dims):
            if self.padded_dims[dim] == 1:
                # It takes a new dim of 1 that no padded one needs, so that blocks keep their place.
                ones = takewhile(lambda later: self.dims[later] == 1, range(dim, len(self.dims)))
                needed = sum(self.padded_dims[later] > 1 for later in ones)
                if not old and [dims[i] for i in ahead[: needed + 1]] == [1] * (needed + 1):
                    ahead.pop(0)
                continue
            old.append(dim)
            if extent == 1 and len(old) == 1 and ahead and dims[ahead[0]] == 1:
                new.append(ahead.pop(0))
            while prod(dims[i] for i in new) < prod(self.dims[i] for i in old):
                if dims[following := ahead.pop(0)] > 1:
                    new.append(following)
            if prod(dims[i] for i in new) == prod(self.dims[i] for i in old):
                groups.append((old, new))
                old, new = [], []
        return groups


def permute(values: Dims, permutation: Dims) -> Dims:
    return tuple(value for _, value in sorted(zip(permutation, values, strict=True)))


def _block_size(blocks: tuple[Block, ...], dim: int) -> int:
    return prod(block.size for block in blocks if block.dim == dim)
