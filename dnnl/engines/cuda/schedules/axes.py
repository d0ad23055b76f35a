"""Coalesces the layouts of some tensors into a few axes, along which each has one stride."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from math import prod
from typing import NamedTuple

from dnnl.core.errors import require
from dnnl.core.layout import Dims, Level
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.indexer import Indexer, bounds_struct
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.space import (
    SCALAR,
    GlobalTensors,
    Space,
    Vectorization,
    levels_within,
)
from dnnl.ir.operands import Operand

# The index in a padded dim is tracked like a tensor's offset, under the dim's number.
Key = Operand | int


class Axis(NamedTuple):
    extent: int
    strides: Mapping[Key, int]
    reduced: bool = False
    role: int = 0  # what a schedule makes of its dim; axes of different roles stay apart


class AxisGroup(NamedTuple):
    """Neighbouring axes that are all reduced or all kept. `stride` counts positions."""

    extent: int
    stride: int
    reduced: bool


def of_role(groups: Iterable[AxisGroup], reduced: bool) -> list[tuple[int, int]]:
    """The extents and strides of the reduced groups, or of the kept ones."""
    return [(group.extent, group.stride) for group in groups if group.reduced == reduced]


def volume(axes: Iterable[tuple[int, int]]) -> int:
    return prod(extent for extent, _ in axes)


def contiguous(order: Sequence[int], strides: Sequence[int], extents: Sequence[int]) -> list[int]:
    """The first of these axes, as far as they form one run of elements."""
    run = 1
    for count, axis in enumerate(order):
        if strides[axis] != run:
            return [*order[:count]]
        run *= extents[axis]
    return [*order]


class AxisSpace(Space):
    def __init__(
        self,
        tensors: GlobalTensors,
        axes: Sequence[Axis],
        origins: Mapping[Key, int],
        extents: Mapping[int, int],
    ) -> None:
        """`axes` start with the innermost. `extents` are those of the padded dims, as walked."""
        self.tensors, self.axes, self.origins, self.extents = tensors, axes, origins, extents
        self.count = prod(axis.extent for axis in axes)
        self.min_terms = 0  # with 1, an indexer's code does not show an outer extent of 1

    def indexer(self, key: Key) -> Indexer:
        strides = ((axis.extent, axis.strides[key]) for axis in self.axes)
        return Indexer.over(strides, self.origins[key])

    def offset_calculator(self, operand: Key, vec: Vectorization) -> Struct:
        return self.indexer(operand).to_struct(*vec, self.min_terms)

    def width(self, operand: Operand, vec: Vectorization) -> int:
        tensor = self.tensors[operand]
        width = gcd(self.indexer(operand).width(*vec, tensor.alignment_offset), tensor.max_width)
        if self.extents:  # an access is made if any of it is valid, so it must not straddle an end
            width = gcd(width, tensor.alignment_offset, tensor.span.length)
        return width

    def exceeded(self, limits: Dims) -> list[tuple[int, int]]:
        """Each dim that is walked past its limit, and that limit."""
        return [(dim, limits[dim]) for dim, end in self.extents.items() if end > limits[dim]]

    def bounds(self, limits: Dims, vec: Vectorization) -> Struct:
        exceeded = self.exceeded(limits)
        return bounds_struct((limit, self.offset_calculator(dim, vec)) for dim, limit in exceeded)

    def vectorization(self, lead: Operand, widest: int) -> Vectorization:
        """The widest vectors, up to `widest`, that each take one access to `lead`."""
        size, start = widest, self.tensors[lead].alignment_offset + self.origins[lead]
        while size > 1:
            vec = Vectorization(size, -start % size)
            if self.width(lead, vec) == size and vec.peel + size <= self.count:
                return vec
            size //= 2
        return SCALAR

    def registers(self, operands: Iterable[Operand], vec: Vectorization) -> int:
        """The bytes of registers that a vector of each of these takes while it is in flight."""
        total = 0
        for operand in operands:
            indexer, width = self.indexer(operand), self.width(operand, vec)
            run = indexer.run(*vec) if indexer.step == 0 else width
            total += vec.size // run * self.tensors[operand].loaded_bytes(width)
        return total

    def footprint(self, operand: Operand) -> int:
        """How many different elements of a tensor are walked."""
        return prod(axis.extent for axis in self.axes if axis.strides[operand])

    def order_of(self, operand: Operand) -> list[int]:
        """The numbers of the axes that a tensor varies along, from its innermost."""
        varying = (number for number, axis in enumerate(self.axes) if axis.strides[operand])
        return sorted(varying, key=lambda number: abs(self.axes[number].strides[operand]))

    def groups(self) -> list[AxisGroup]:
        groups, stride = [], 1
        for reduced, axes in groupby(self.axes, lambda axis: axis.reduced):
            groups.append(AxisGroup(prod(axis.extent for axis in axes), stride, reduced))
            stride *= groups[-1].extent
        return groups

    def reduces(self, key: Key) -> bool:
        return any(axis.reduced and axis.strides[key] for axis in self.axes)

    def kept(self) -> "AxisSpace":
        """The space of a reduction's results."""
        extents = {dim: end for dim, end in self.extents.items() if not self.reduces(dim)}
        axes = [axis for axis in self.axes if not axis.reduced]
        return AxisSpace(self.tensors, axes, self.origins, extents)


def coalesce(
    tensors: GlobalTensors,
    dims: Dims,
    lead: Operand,
    *,
    reduced: Collection[int] = (),
    padded: Collection[Operand] = (),
    roles: Sequence[int] = (),
) -> AxisSpace:
    """The fewest axes that describe every tensor, in the order in which `lead` ascends.

    The tensors in `padded`, whose padded dims must agree, are walked with their padding.
    """
    require(0 not in dims, "a tensor is empty")
    walked = next((each.desc.padded_dims for each in padded), dims)
    levels: dict[Key, list[Level]] = {}
    for each in tensors:
        require(each.index_map is None, f"no strides describe the index map of {each.name}")
        levels[each] = levels_within(each, walked if each in padded else each.dims)
    origins: dict[Key, int] = {operand: each.origin for operand, each in tensors.items()}

    # A dim splits into an axis for each block size that any tensor gives it.
    weights, extents = [], {}
    for dim, extent in enumerate(walked):
        cuts = {level.weight for each in levels.values() for level in each if level.dim == dim}
        weights.append(sorted({1} | {cut for cut in cuts if cut < extent}))
        weights[dim].append(round_up(extent, weights[dim][-1]))
        for inner, outer in pairwise(weights[dim]):
            require(outer % inner == 0, f"blocks of {inner} and {outer} in dim {dim} do not nest")
        if weights[dim][-1] > dims[dim]:
            extents[dim], origins[dim] = weights[dim][-1], 0

    axes = []
    for dim in reversed(range(len(dims))):
        for weight, outer in pairwise(weights[dim]):
            strides = {key: stride_at(each, dim, weight) for key, each in levels.items()}
            strides |= {other: weight * (other == dim) for other in extents}
            extent = outer // weight
            if strides[lead] < 0:
                origins = {key: origins[key] + (extent - 1) * strides[key] for key in origins}
                strides = {key: -stride for key, stride in strides.items()}
            if extent > 1:
                axes.append(Axis(extent, strides, dim in reduced, roles[dim] if roles else 0))
    axes.sort(key=lambda axis: (axis.strides[lead] == 0, axis.strides[lead]))
    return AxisSpace(tensors, _merged(axes), origins, extents)


def stride_at(levels: Iterable[Level], dim: int, weight: int) -> int:
    """The distance that `weight` more in a dim's index moves."""
    below = [level for level in levels if level.dim == dim and level.weight <= weight]
    level = max(below, key=lambda level: level.weight, default=None)
    return weight // level.weight * level.stride if level else 0


def _merged(axes: Iterable[Axis]) -> list[Axis]:
    merged: list[Axis] = []
    for axis in axes:
        if merged and _continues(merged[-1], axis):
            merged[-1] = merged[-1]._replace(extent=merged[-1].extent * axis.extent)
        else:
            merged.append(axis)
    return merged


def _continues(inner: Axis, outer: Axis) -> bool:
    strides = inner.strides.items()
    same_role = (inner.reduced, inner.role) == (outer.reduced, outer.role)
    return same_role and all(outer.strides[key] == inner.extent * s for key, s in strides)
