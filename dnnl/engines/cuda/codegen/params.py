"""A kernel's parameter: a tree of C++ structs, which has a type and bytes.

The type holds what a kernel is specialised on. Sizes, strides and scalars are only bytes, so
changing them compiles nothing.
"""

import struct
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from dnnl.core.data_type import INTEGERS, ITEM_SIZES, NUMPY_TYPES, DataType
from dnnl.core.symbolic import deferred

_ALIGNMENT = 8  # bytes, of every struct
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


class StructType(NamedTuple):
    """`name<arguments...>` from a header, or with `body` a struct that is generated."""

    name: str
    arguments: tuple[object, ...] = ()
    body: str = ""


class Struct:
    """Its type is `name<constants..., the types of the members that are Structs...>`.

    A member is a Struct, a value above, an int (as u32), or a list: a nested struct whose type
    the C++ already fixes.
    """

    type: StructType

    def __init__(
        self, name: str, constants: Sequence[object] = (), *members: "Member", body: str = ""
    ) -> None:
        types = (each.type for each in members if isinstance(each, Struct))
        self.type, self.members = StructType(name, (*constants, *types), body), members


Member = Struct | Index | FastDivmod | Number | HostNumber | Pointer | int | list["Member"]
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
        self._slots: list[Pointer | HostNumber] = []
        self._index_bits = index_bits
        self._write(root)

    def packer(self, places: Mapping[Hashable, tuple[int, int]]) -> Packer:
        """`places` gives each buffer's index in the values, and its offset from that address."""
        formats = ["="]
        fields: list[int] = []  # where `pack` finds each argument, in the runs and then the values
        displaced: list[tuple[int, int]] = []
        first = len(self._runs)
        for run, member in enumerate(self._slots):
            index, offset = places[member.buffer]
            if isinstance(member, Pointer) and (offset := offset + member.displacement):
                displaced.insert(0, (index, offset))
                index = -first - len(displaced)  # these follow the values, last first
            slot = "Q" if isinstance(member, Pointer) else f"{ITEM_SIZES[member.data_type]}s"
            formats.append(f"{struct.calcsize(self._formats[run])}s{slot}")
            fields += run, first + index
        whole = struct.Struct("".join(formats) + f"{struct.calcsize(self._formats[-1])}s")
        runs = zip(self._formats, self._runs, strict=True)
        constants = tuple(deferred(struct.pack)(layout, *values) for layout, values in runs)
        return _packer(whole.pack, itemgetter(*fields, first - 1), constants, displaced)

    def _write(self, member: Member) -> None:
        match member:
            case Struct():
                self._write([*member.members] or [0])  # C++ gives an empty struct a size too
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
            case Pointer() | HostNumber():
                size = 8 if isinstance(member, Pointer) else ITEM_SIZES[member.data_type]
                self._align(size)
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


@deferred
def number_bytes(data_type: DataType, value: float) -> bytes:
    """An integer saturates."""
    dtype = NUMPY_TYPES[data_type]
    if data_type in INTEGERS:
        limits = np.iinfo(dtype)
        return np.array(int(min(max(value, limits.min), limits.max)), dtype).tobytes()
    if data_type is DataType.f32 and abs(value) < _F32_LIMIT:  # NumPy takes ten times as long
        return struct.pack("=f", value)
    with np.errstate(over="ignore"):
        return np.array(float(value)).astype(dtype).tobytes()


@deferred
def _packer(
    pack: Callable[..., bytes],
    pick: Callable[[tuple[Any, ...]], tuple[Any, ...]],
    constants: tuple[bytes, ...],
    displaced: Sequence[tuple[int, int]],
) -> Packer:
    if not displaced:
        return lambda values: pack(*pick(constants + values))

    def pack_displaced(values: tuple[Any, ...]) -> bytes:
        moved = [(values[index] + offset) % 2**64 for index, offset in displaced]
        return pack(*pick((*constants, *values, *moved)))

    return pack_displaced
