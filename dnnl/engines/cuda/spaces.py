"""The positions that a kernel walks, and where each tensor lies among them.

Offsets count from a tensor's lowest element.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from math import gcd, prod
from typing import NamedTuple

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.core.layout import Dims, Level
from dnnl.core.memory_desc import MemoryDesc, layout_of
from dnnl.engines.cuda.expressions import Leaves, Read, ReadSum
from dnnl.engines.cuda.indexer import Indexer, bounds_struct, ceil_power_of_two, round_up
from dnnl.engines.cuda.kernel_plan import Placement
from dnnl.engines.cuda.structs import Divisor, Index, Member, Pointer, Scalar, Struct
from dnnl.engines.cuda.tuning import ACCESS_BYTES, SECTOR_BYTES

REGISTER_BYTES = 4
_MIN_SUM_CAPACITY = 64  # so that sums of most lengths share one kernel


class Operand(NamedTuple):
    """A tensor, as one execution places it."""

    arg: int
    desc: MemoryDesc
    placement: Placement

    @property
    def size(self) -> int:
        return ITEM_SIZES[self.desc.data_type]

    def loaded_bytes(self, width: int) -> int:
        """The registers that one access to `width` elements fills."""
        return max(width * self.size, REGISTER_BYTES)

    @property
    def span(self) -> range:
        return layout_of(self.desc).span

    @property
    def max_width(self) -> int:
        return ACCESS_BYTES // self.size

    @property
    def sector_phase(self) -> int:
        """How many elements into a sector the lowest one lies."""
        misalignment = self.placement.get(self.arg, 0) // self.size
        return (misalignment + self.span.start) % (SECTOR_BYTES // self.size)

    @property
    def phase(self) -> int:
        """The same, past the boundary of a widest access."""
        return self.sector_phase % self.max_width

    def pointer(self, before: int = 0) -> Pointer:
        """To the lowest element, or so many elements before it."""
        return Pointer(self.arg, (self.span.start - before) * self.size)


class Packing(NamedTuple):
    """Threads take `size` positions at a time, starting `head` past a multiple of it."""

    size: int = 1
    head: int = 0


class Space(ABC):
    """Positions 0 to `count`. Some may be padding, which bounds on coordinates rule out."""

    tensors: Mapping[int, MemoryDesc]
    count: int

    @abstractmethod
    def locator(self, arg: int, packing: Packing) -> Struct: ...

    @abstractmethod
    def width(self, operand: Operand, packing: Packing) -> int:
        """How many of a pack's elements one access can take."""

    @abstractmethod
    def bounds(self, limits: Dims, packing: Packing) -> Struct:
        """What keeps the coordinates below `limits`."""

    @property
    def reach(self) -> int:
        return max(self.count, *(len(layout_of(desc).span) for desc in self.tensors.values()))

    def operand(self, arg: int, placement: Placement) -> Operand:
        return Operand(arg, self.tensors[arg], placement)

    def output(self, operand: Operand, packing: Packing) -> Struct:
        constants = operand.desc.data_type, self.width(operand, packing)
        return Struct("Output", constants, operand.pointer(), self.locator(operand.arg, packing))

    def leaves(self, placement: Placement, packing: Packing) -> Leaves:
        """Expression leaves that read global memory."""

        def leaf(node: Read | ReadSum, arithmetic: DataType) -> Struct:
            args = [node.arg] if isinstance(node, Read) else node.args
            operands = [self.operand(arg, placement) for arg in args]
            width = min(self.width(operand, packing) for operand in operands)
            constants = arithmetic, operands[0].desc.data_type, width
            pointers = [operand.pointer() for operand in operands]
            locator = self.locator(args[0], packing)
            if isinstance(node, Read):
                return Struct("Input", constants, *pointers, locator)
            capacity = max(_MIN_SUM_CAPACITY, ceil_power_of_two(len(args)))
            unused = capacity - len(args)
            nulls = [Scalar(DataType.s64, 0)] * unused
            scales = [Scalar(arithmetic, scale) for scale in node.scales + (0.0,) * unused]
            members: list[Member] = [*pointers, *nulls, *scales, len(args), locator]
            return Struct("InputSum", (*constants, capacity), *members)

        return leaf


class Axis(NamedTuple):
    extent: int
    strides: Mapping[int, int]  # by argument, and by coordinate_key for each padded dim
    reduced: bool = False


def coordinate_key(dim: int) -> int:
    """A padded dim's coordinate is tracked like a tensor's offset, under a key of its own."""
    return -1 - dim


class AxisSpace(Space):
    """A few axes, innermost first, along each of which every tensor has one stride."""

    def __init__(
        self,
        tensors: Mapping[int, MemoryDesc],
        axes: Sequence[Axis],
        origins: Mapping[int, int],
        extents: Mapping[int, int],
    ) -> None:
        self.tensors, self.axes, self.origins = tensors, axes, origins
        self.extents = extents  # of the padded dims, as walked
        self.count = prod(axis.extent for axis in axes)

    def indexer(self, key: int) -> Indexer:
        strides = ((axis.extent, axis.strides[key]) for axis in self.axes)
        return Indexer.over(strides, self.origins[key])

    def locator(self, arg: int, packing: Packing) -> Struct:
        return self.indexer(arg).to_struct(*packing)

    def width(self, operand: Operand, packing: Packing) -> int:
        width = gcd(self.indexer(operand.arg).width(*packing, operand.phase), operand.max_width)
        if self.extents:  # an access is made if any of it is real, so it must not straddle an end
            width = gcd(width, operand.phase, len(operand.span))
        return width

    def exceeded(self, limits: Dims) -> list[tuple[int, int]]:
        """The key and the limit of each coordinate that is walked past its limit."""
        walked = self.extents.items()
        return [(coordinate_key(dim), limits[dim]) for dim, end in walked if end > limits[dim]]

    def bounds(self, limits: Dims, packing: Packing) -> Struct:
        exceeded = self.exceeded(limits)
        return bounds_struct((limit, self.locator(key, packing)) for key, limit in exceeded)

    def packing(self, lead: Operand, widest: int) -> Packing:
        """The widest packs, up to `widest`, that each take one access to `lead`."""
        size = widest
        while size > 1:
            packing = Packing(size, -(lead.phase + self.origins[lead.arg]) % size)
            if self.width(lead, packing) == size and packing.head + size <= self.count:
                return packing
            size //= 2
        return Packing()

    def registers(self, operand: Operand, packing: Packing) -> int:
        """The bytes of registers that a pack of a tensor takes while it is in flight."""
        indexer, width = self.indexer(operand.arg), self.width(operand, packing)
        run = indexer.run(*packing) if indexer.step == 0 else width
        return packing.size // run * operand.loaded_bytes(width)

    def footprint(self, arg: int) -> int:
        """How many different elements of a tensor are walked."""
        return prod(axis.extent for axis in self.axes if axis.strides[arg])

    def order_of(self, arg: int) -> list[int]:
        """The numbers of the axes that a tensor varies along, from its innermost."""
        varying = (number for number, axis in enumerate(self.axes) if axis.strides[arg])
        return sorted(varying, key=lambda number: abs(self.axes[number].strides[arg]))

    def groups(self) -> list[tuple[int, bool]]:
        """The extent of each run of reduced or of kept axes, and whether it is reduced."""
        runs = groupby(self.axes, lambda axis: axis.reduced)
        return [(prod(axis.extent for axis in run), reduced) for reduced, run in runs]

    def reduces(self, key: int) -> bool:
        return any(axis.reduced and axis.strides[key] for axis in self.axes)

    def kept(self) -> "AxisSpace":
        """The space of a reduction's outputs."""
        extents = {d: n for d, n in self.extents.items() if not self.reduces(coordinate_key(d))}
        axes = [axis for axis in self.axes if not axis.reduced]
        return AxisSpace(self.tensors, axes, self.origins, extents)


def lower(tensors: Mapping[int, MemoryDesc], lead: int, kept_dims: Dims | None = None) -> AxisSpace:
    """The fewest axes that describe every tensor, in the order in which `lead` ascends.

    A map walks all of `lead`, its output, with the padding. A reduction gives `kept_dims`.
    """
    dims = tensors[lead].dims
    require(0 not in dims, "a tensor is empty")
    walked = tensors[lead].padded_dims if kept_dims is None else dims
    levels = {
        arg: _levels(desc, walked if arg == lead else desc.dims) for arg, desc in tensors.items()
    }
    origins = {arg: desc.offset - layout_of(desc).span.start for arg, desc in tensors.items()}

    # A dim splits into an axis for each block size that any tensor gives it.
    weights, extents = [], {}
    for dim, extent in enumerate(walked):
        cuts = {level.weight for each in levels.values() for level in each if level.dim == dim}
        weights.append(sorted({1} | {cut for cut in cuts if cut < extent}))
        weights[dim].append(round_up(extent, weights[dim][-1]))
        for inner, outer in pairwise(weights[dim]):
            require(outer % inner == 0, f"blocks of {inner} and {outer} in dim {dim} do not nest")
        if weights[dim][-1] > dims[dim]:
            extents[dim] = weights[dim][-1]
            origins[coordinate_key(dim)] = 0

    axes = []
    for dim in reversed(range(len(dims))):
        for weight, outer in pairwise(weights[dim]):
            strides = {arg: _stride(each, dim, weight) for arg, each in levels.items()}
            strides |= {coordinate_key(other): weight * (other == dim) for other in extents}
            extent = outer // weight
            if strides[lead] < 0:
                origins = {key: origins[key] + (extent - 1) * strides[key] for key in origins}
                strides = {key: -stride for key, stride in strides.items()}
            if extent > 1:
                axes.append(Axis(extent, strides, bool(kept_dims and kept_dims[dim] != dims[dim])))
    axes.sort(key=lambda axis: (axis.strides[lead] == 0, axis.strides[lead]))
    return AxisSpace(tensors, _merged(axes), origins, extents)


def _levels(desc: MemoryDesc, walked: Dims) -> list[Level]:
    """A dim of 1 broadcasts, even if a block pads it."""
    return [level for level in layout_of(desc).levels if walked[level.dim] > 1]


def _stride(levels: Iterable[Level], dim: int, weight: int) -> int:
    """The distance that `weight` more in a dim's coordinate moves."""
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
    same_role = inner.reduced == outer.reduced
    return same_role and all(outer.strides[key] == inner.extent * s for key, s in strides)


class DigitSpace(Space):
    """A box of logical coordinates, one element at a time. It fits any layouts."""

    def __init__(
        self,
        tensors: Mapping[int, MemoryDesc],
        box: Sequence[range],
        order: Sequence[int],
        padded: int | None = None,
    ) -> None:
        """`order` lists the dims from the innermost. The tensor `padded` has its padding walked."""
        self.tensors, self._box, self._order, self._padded = tensors, box, order, padded
        self.count = prod(len(indices) for indices in box)

    def _locator(self, levels: Iterable[Level], origin: int) -> Struct:
        members: list[Member] = []
        for dim, weight, extent, stride in levels:
            inside = prod(len(self._box[each]) for each in self._order[: self._order.index(dim)])
            sizes = inside, len(self._box[dim]), weight, extent
            divisors = [Divisor(max(size, 1)) for size in sizes]
            members.append([*divisors, Index(self._box[dim].start), Index(stride)])
        unused: list[Member] = [[*[Divisor(1)] * 4, Index(0), Index(0)]]
        return Struct("DigitIndexer", [len(members)], Index(origin), *(members or unused))

    def locator(self, arg: int, packing: Packing) -> Struct:
        desc = self.tensors[arg]
        levels = _levels(desc, desc.padded_dims if arg == self._padded else desc.dims)
        return self._locator(levels, desc.offset - layout_of(desc).span.start)

    def width(self, operand: Operand, packing: Packing) -> int:
        return 1

    def bounds(self, limits: Dims, packing: Packing) -> Struct:
        return bounds_struct(
            (limit, self._locator([Level(dim, 1, indices.stop, 1)], 0))
            for dim, (indices, limit) in enumerate(zip(self._box, limits, strict=True))
            if indices.stop > limit
        )
