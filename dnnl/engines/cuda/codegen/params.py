"""A kernel's parameter: a tree of C++ structs, which has a type and bytes.

The type holds what a kernel is specialised on. Sizes, strides and scalars are only bytes, so
changing them compiles nothing.
"""

import struct
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from dnnl.core.data_type import INTEGERS, ITEM_SIZES, NUMPY_TYPES, DataType, integer_range
from dnnl.core.inlining import inlinable
from dnnl.core.symbolic import deferred

_ALIGNMENT = 8  # bytes, of every struct that has no tensor map in it
TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT = 128, 64
_F32_LIMIT = 2**127

# Makes a whole struct from a tuple of addresses, and of host scalars' bytes.
Packer = Callable[[tuple[Any, ...]], bytes]


class Index(NamedTuple):
    """An integer of the kernel's index width, which wraps around."""

    value: int


class FastDivmod(NamedTuple):
    divisor: int


class Number(NamedTuple):
    data_type: DataType
    value: float


class Pointer(NamedTuple):
    """The address of a buffer, which is known only at execution, plus some bytes."""

    buffer: Hashable
    displacement: int = 0


class HostNumber(NamedTuple):
    """The value of a host scalar, which is known only at execution."""

    data_type: DataType
    buffer: Hashable


class Im2col(NamedTuple):
    """Makes a copy walk from pixel to pixel, row by row and image by image, within a bounding box.

    Each has a number for every spatial dim, innermost first.
    """

    lower: tuple[int, ...]  # the box's first pixel
    upper: tuple[int, ...]  # how far its last lies past the tensor's last


class TensorLayout(NamedTuple):
    """A tensor of rank 2 to 5 for TMA, innermost dim first, and the box that one copy takes.

    In shared memory a box's rows lie 32, 64 or 128 bytes apart, which is also their swizzle.
    """

    item_size: int
    dims: tuple[int, ...]
    strides: tuple[int, ...]  # bytes; the innermost dim is dense
    box: tuple[int, ...]  # or with `im2col`, its channels and its pixels
    im2col: Im2col | None = None
    steps: tuple[int, ...] = ()  # a copy takes every so many, from the second dim on
    is_tf32: bool = False  # loads round f32, where tensor cores would cut its last bits off
    swizzle: int = 0  # if it is more than a row's bytes; a copy leaves the rest as it is


class TensorMap(NamedTuple):
    """The driver's encoding of a layout at an address. No struct around it may say `alignas`."""

    start: Pointer
    layout: TensorLayout

    @property
    def alignment(self) -> int:
        return TENSOR_MAP_ALIGNMENT


TensorMapEncoder = Callable[[TensorLayout, int], bytes]


class StructType(NamedTuple):
    """`name<arguments...>` from a header, or with `body` a struct that is generated."""

    name: str
    arguments: tuple[object, ...] = ()
    body: str = ""


class Struct:
    """Its type is `name<constants..., the types of the members that are Structs...>`.

    A member is a Struct, a value above, an int (as u32), or a list: a nested struct whose type
    the C++ already fixes, and which holds no TensorMap.
    """

    type: StructType

    def __init__(
        self, name: str, constants: Sequence[object] = (), *members: "Member", body: str = ""
    ) -> None:
        types = (each.type for each in members if isinstance(each, Struct))
        self.type, self.members = StructType(name, (*constants, *types), body), members
        aligned = (each.alignment for each in members if isinstance(each, (Struct, TensorMap)))
        self.alignment: int = max(aligned, default=_ALIGNMENT)


Member = (
    Struct | Index | FastDivmod | Number | HostNumber | Pointer | TensorMap | int | list["Member"]
)
NOTHING = Struct("Nothing")


def tuple_of(members: Iterable[Struct]) -> Struct:
    given = list(members)
    return Struct("Tuple", (), *given) if given else NOTHING


class ParamBuffer:
    """The fields of a struct: runs of constants, and between them slots that each launch fills."""

    def __init__(self, root: Struct, index_bits: int) -> None:
        self.size = 0
        self._formats = ["="]  # of each run, for `struct`
        self._runs: list[list[Any]] = [[]]
        self._slots: list[Pointer | HostNumber | TensorMap] = []
        self._index_bits = index_bits
        self._write(root)

    def packer(
        self, places: Mapping[Hashable, tuple[int, int]], encode: TensorMapEncoder | None = None
    ) -> Packer:
        """`places` gives each buffer's index in the values, and its offset from that address."""
        formats = ["="]
        fields: list[int] = []  # where `pack` finds each argument, in the runs and then the values
        derived: list[tuple[int, int, TensorLayout | None]] = []
        first = len(self._runs)
        for run, slot in enumerate(self._slots):
            member, layout = slot if isinstance(slot, TensorMap) else (slot, None)
            index, offset = places[member.buffer]
            if isinstance(member, Pointer):
                offset += member.displacement
                if layout or offset:
                    derived.insert(0, (index, offset, layout))
                    index = -first - len(derived)  # these follow the values, last first
            code = "Q" if isinstance(slot, Pointer) else f"{_slot_bytes(slot)}s"
            formats.append(f"{struct.calcsize(self._formats[run])}s{code}")
            fields += run, first + index
        whole = struct.Struct("".join(formats) + f"{struct.calcsize(self._formats[-1])}s")
        runs = zip(self._formats, self._runs, strict=True)
        constants = tuple(deferred(struct.pack)(layout, *values) for layout, values in runs)
        return _packer(whole.pack, itemgetter(*fields, first - 1), constants, derived, encode)

    def _write(self, member: Member) -> None:
        match member:
            case Struct():
                self._align(member.alignment)
                self._write([*member.members] or [0])  # C++ gives an empty struct a size too
                self._align(member.alignment)
            case list():
                self._align(_ALIGNMENT)
                for each in member:
                    self._write(each)
                self._align(_ALIGNMENT)
            case Index(value):
                bits = self._index_bits
                self._append("I" if bits == 32 else "Q", bits // 8, value % 2**bits)
            case FastDivmod(divisor):
                shift = (divisor - 1).bit_length()
                magic = -(-(1 << self._index_bits - 1 + shift) // divisor)
                self._write([Index(divisor), Index(magic), shift])
            case Number(data_type, value):
                size = ITEM_SIZES[data_type]
                self._append(f"{size}s", size, number_bytes(data_type, value))
            case Pointer() | HostNumber() | TensorMap():
                size = _slot_bytes(member)
                self._align(min(size, TENSOR_MAP_ALIGNMENT))
                self.size += size
                self._slots.append(member)
                self._formats.append("=")
                self._runs.append([])
            case _:
                self._append("I", 4, member)

    def _append(self, code: str, size: int, value: object) -> None:
        self._align(size)
        self.size += size
        self._formats[-1] += code
        self._runs[-1].append(value)

    def _align(self, size: int) -> None:
        if padding := -self.size % size:
            self.size += padding
            self._formats[-1] += f"{padding}x"


def _slot_bytes(slot: Pointer | HostNumber | TensorMap) -> int:
    if isinstance(slot, HostNumber):
        return ITEM_SIZES[slot.data_type]
    return 8 if isinstance(slot, Pointer) else TENSOR_MAP_BYTES


@deferred
def number_bytes(data_type: DataType, value: float) -> bytes:
    """An integer saturates."""
    dtype = NUMPY_TYPES[data_type]
    if data_type in INTEGERS:
        low, high = integer_range(data_type)
        return np.array(int(min(max(value, low), high)), dtype).tobytes()
    if data_type is DataType.f32 and abs(value) < _F32_LIMIT:  # NumPy takes ten times as long
        return struct.pack("=f", value)
    with np.errstate(over="ignore"):
        return np.array(float(value)).astype(dtype).tobytes()


@deferred
@inlinable
def _packer(
    pack: Callable[..., bytes],
    pick: Callable[[tuple[Any, ...]], tuple[Any, ...]],
    constants: tuple[bytes, ...],
    derived: Sequence[tuple[int, int, TensorLayout | None]],
    encode: Any,
) -> Packer:
    if not derived:
        return lambda values: pack(*pick(constants + values))

    def pack_derived(values: tuple[Any, ...]) -> bytes:
        more = [
            encode(layout, values[index] + offset) if layout else (values[index] + offset) % 2**64
            for index, offset, layout in derived
        ]
        return pack(*pick((*constants, *values, *more)))

    return pack_derived
