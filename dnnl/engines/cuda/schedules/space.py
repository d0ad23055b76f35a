"""The positions that a kernel walks, and the inputs and outputs of tensors.cuh over them.

Offsets count elements from a tensor's lowest one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from dnnl.core.data_type import ITEM_BITS, ITEM_SIZES, PACKED, DataType, bytes_of
from dnnl.core.errors import Declined, require
from dnnl.core.layout import Dims, Level
from dnnl.core.memory_desc import layout_of
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.params import Index, Member, Number, Pointer, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, REGISTER_BYTES, SECTOR_BYTES
from dnnl.engines.cuda.schedules.integers import ceil_power_of_two, round_up
from dnnl.engines.cuda.schedules.kernel import Misalignment
from dnnl.ir.operands import Operand
from dnnl.ir.values import ElementOffset, Leaf, Load, LoadSum

_MIN_SUM_CAPACITY = 64  # inputs, so that sums of most lengths share one kernel
_PHILOX_WORDS = 4  # the neighbours that share a counter


class GlobalTensor:
    """An operand in global memory, as one execution aligns it."""

    def __init__(self, operand: Operand, misalignment: Misalignment) -> None:
        self.operand, self.data_type = operand, operand.desc.data_type
        self.is_packed, self.item_size = self.data_type in PACKED, ITEM_SIZES[self.data_type]
        self._buffer, bits = operand.buffer, ITEM_BITS[self.data_type]
        self.max_width = 8 * ACCESS_BYTES // bits  # elements
        self.span = layout_of(operand.desc).span
        self.origin = operand.desc.offset - self.span.start  # the offset of element (0, 0, ...)
        # How many elements the lowest one lies past the start of a sector, and of a widest access.
        lowest = 8 * misalignment.get(self._buffer, 0) // bits + self.span.start
        self.sector_offset = lowest % (8 * SECTOR_BYTES // bits)
        self.alignment_offset = lowest % self.max_width

    def loaded_bytes(self, width: int) -> int:
        """The registers that one access to `width` elements fills."""
        return max(bytes_of(width, self.data_type), REGISTER_BYTES)

    def pointer(self, before: int = 0) -> Pointer:
        """To the lowest element, or so many elements before it."""
        require(not self.is_packed, f"it takes no 4-bit {self.operand.name}")
        return Pointer(self._buffer, (self.span.start - before) * self.item_size)

    def packed_place(self) -> tuple[Pointer, Index]:
        """The byte of a 4-bit tensor's lowest element, and which half of it that is."""
        return Pointer(self._buffer, self.span.start // 2), Index(self.span.start % 2)

    def offsets(self, width: int, calculator: Struct) -> Struct:
        """The input for an ElementOffset. `width` is that of an access to the tensor."""
        run = gcd(width, _PHILOX_WORDS, self.alignment_offset - self.span.start)
        return Struct("OffsetInput", [run], Number(DataType.s64, self.span.start), calculator)

    def realigned(self, offset: Struct) -> Struct:
        """The input of realigned_input.cuh, given the offset calculator of its elements."""
        elements = Struct("Input", (self.data_type, 1), self.pointer(), offset)
        return Struct("RealignedInput", [self.data_type], elements)

    def dense_tile(self, byte: int) -> Struct:
        """For neighbouring elements that are staged from this byte of shared memory on."""
        return Struct("DenseTile", [self.data_type], self.pointer(), byte, self.alignment_offset)

    def tile_bytes(self, elements: int) -> int:
        """The shared memory that such a tile takes, wherever it starts."""
        return round_up(elements * self.item_size, ACCESS_BYTES) + ACCESS_BYTES


GlobalTensors = Mapping[Operand, GlobalTensor]


def overread(size: int) -> int:
    """The elements in the 8 bytes that are loaded after a realigned vector of so many."""
    return size // 2


def global_tensors(operands: Iterable[Operand], misalignment: Misalignment) -> GlobalTensors:
    return {each: GlobalTensor(each, misalignment) for each in operands}


def levels_within(operand: Operand, walked: Dims) -> list[Level]:
    """A dim of 1 broadcasts, even if a block pads it."""
    return [level for level in operand.levels if walked[level.dim] > 1]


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
        constants = tensor.data_type, self.width(operand, vec)
        if tensor.is_packed and name == "Input":
            return Struct("PackedInput", constants, *tensor.packed_place(), offset)
        return Struct(name, constants, tensor.pointer(), offset)

    def outputs(self, operands: Iterable[Operand], vec: Vectorization) -> Struct:
        return tuple_of(self.access("Output", each, vec) for each in operands)

    def inputs(self, leaves: Iterable[Leaf], vec: Vectorization) -> Struct:
        return tuple_of(self.input(each, vec) for each in leaves)

    def input(self, leaf: Leaf, vec: Vectorization) -> Struct:
        if isinstance(leaf, ElementOffset):
            (operand,) = leaf.operands
            calculator = self.offset_calculator(operand, vec)
            return self.tensors[operand].offsets(self.width(operand, vec), calculator)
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
