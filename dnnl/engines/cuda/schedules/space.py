"""The positions that a kernel walks, and the inputs and outputs of tensors.cuh over them.

Offsets count elements from a tensor's lowest one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import Declined
from dnnl.core.layout import Dims, Level
from dnnl.core.memory_desc import MemoryDesc, layout_of
from dnnl.engines.cuda.codegen.params import Member, Number, Pointer, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, REGISTER_BYTES, SECTOR_BYTES
from dnnl.engines.cuda.schedules.integers import ceil_power_of_two, round_up
from dnnl.engines.cuda.schedules.kernel import Misalignment
from dnnl.ir.operands import Operand
from dnnl.ir.values import Leaf, Load, LoadSum

_MIN_SUM_CAPACITY = 64  # inputs, so that sums of most lengths share one kernel


class GlobalTensor:
    """An operand in global memory, as one execution aligns it."""

    def __init__(self, operand: Operand, misalignment: Misalignment) -> None:
        self.operand, self.data_type = operand, operand.desc.data_type
        self.item_size = size = ITEM_SIZES[self.data_type]
        self.max_width = ACCESS_BYTES // size  # elements
        self.span = layout_of(operand.desc).span
        self.origin = operand.desc.offset - self.span.start  # the offset of element (0, 0, ...)
        # How many elements the lowest one lies past the start of a sector, and of a widest access.
        lowest = misalignment.get(operand, 0) // size + self.span.start
        self.sector_offset = lowest % (SECTOR_BYTES // size)
        self.alignment_offset = lowest % self.max_width

    def loaded_bytes(self, width: int) -> int:
        """The registers that one access to `width` elements fills."""
        return max(width * self.item_size, REGISTER_BYTES)

    def pointer(self, before: int = 0) -> Pointer:
        """To the lowest element, or so many elements before it."""
        return Pointer(self.operand, (self.span.start - before) * self.item_size)

    def dense_tile(self, byte: int) -> Struct:
        """For neighbouring elements that are staged from this byte of shared memory on."""
        return Struct("DenseTile", [self.data_type], self.pointer(), byte, self.alignment_offset)

    def tile_bytes(self, elements: int) -> int:
        """The shared memory that such a tile takes, wherever it starts."""
        return round_up(elements * self.item_size, ACCESS_BYTES) + ACCESS_BYTES


GlobalTensors = Mapping[Operand, GlobalTensor]


def global_tensors(operands: Iterable[Operand], misalignment: Misalignment) -> GlobalTensors:
    return {each: GlobalTensor(each, misalignment) for each in operands}


def levels_within(desc: MemoryDesc, walked: Dims) -> list[Level]:
    """A dim of 1 broadcasts, even if a block pads it."""
    return [level for level in layout_of(desc).levels if walked[level.dim] > 1]


class Vectorization(NamedTuple):
    """Threads take `size` positions at a time, starting `peel` past a multiple of it."""

    size: int = 1
    peel: int = 0


SCALAR = Vectorization()


class Space(ABC):
    """Positions 0 to `count`. Some may be padding, which bounds on their indices rule out."""

    tensors: GlobalTensors
    count: int

    @abstractmethod
    def offset_calculator(self, operand: Operand, vec: Vectorization) -> Struct: ...

    @abstractmethod
    def width(self, operand: Operand, vec: Vectorization) -> int:
        """How many of a vector's elements one access can take."""

    @abstractmethod
    def bounds(self, limits: Dims, vec: Vectorization) -> Struct:
        """What keeps the indices below `limits`."""

    @property
    def max_offset(self) -> int:
        return max(self.count, *(each.span.length for each in self.tensors.values()))

    def item_sizes(self, operands: Iterable[Operand]) -> list[int]:
        return [self.tensors[each].item_size for each in operands]

    def access(self, name: str, operand: Operand, vec: Vectorization) -> Struct:
        """An Input or an Output."""
        tensor, offset = self.tensors[operand], self.offset_calculator(operand, vec)
        return Struct(name, (tensor.data_type, self.width(operand, vec)), tensor.pointer(), offset)

    def outputs(self, operands: Iterable[Operand], vec: Vectorization) -> Struct:
        return tuple_of(self.access("Output", each, vec) for each in operands)

    def inputs(self, leaves: Iterable[Leaf], vec: Vectorization) -> Struct:
        return tuple_of(self.input(each, vec) for each in leaves)

    def input(self, leaf: Leaf, vec: Vectorization) -> Struct:
        if not isinstance(leaf, LoadSum):
            return self.access("Input", plain_operand(leaf), vec)
        first, count = leaf.operands[0], len(leaf.operands)
        width = min(self.width(each, vec) for each in leaf.operands)
        capacity = max(_MIN_SUM_CAPACITY, ceil_power_of_two(count))
        members: list[Member] = [
            *(self.tensors[each].pointer() for each in leaf.operands),
            *[Number(DataType.s64, 0)] * (capacity - count),
            *(Number(leaf.type, scale) for scale in leaf.scales + (0.0,) * (capacity - count)),
            count,
            self.offset_calculator(first, vec),
        ]
        return Struct("InputSum", (leaf.type, first.desc.data_type, width, capacity), *members)


def plain_operand(leaf: Leaf) -> Operand:
    """For a kernel that can only read one tensor at a time."""
    if not isinstance(leaf, Load):
        raise Declined(f"it takes no {type(leaf).__name__} input")
    return leaf.operand
