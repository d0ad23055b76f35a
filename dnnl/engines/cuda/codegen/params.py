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

_ALIGNMENT = 8  # bytes, of every struct


class Index(NamedTuple):
    """An integer of the kernel's index width, which wraps around."""

    value: int


class FastDivmod(NamedTuple):
    divisor: int


class Number(NamedTuple):
    data_type: DataType
    value: float

    def to_bytes(self) -> bytes:
        """An integer saturates."""
        dtype = NUMPY_TYPES[self.data_type]
        if self.data_type in INTEGERS:
            limits = np.iinfo(dtype)
            return np.array(int(min(max(self.value, limits.min), limits.max)), dtype).tobytes()
        with np.errstate(over="ignore"):
            return np.array(float(self.value)).astype(dtype).tobytes()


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
    """The bytes of a struct, and the slots in them that each execution fills."""

    def __init__(self, root: Struct, index_bits: int) -> None:
        self.data = bytearray()
        self.slots: list[tuple[int, int, Pointer | HostNumber]] = []  # from, to, and with what
        self._index_bits = index_bits
        self._write(root)

    def packer(
        self, places: Mapping[Hashable, tuple[int, int]]
    ) -> Callable[[tuple[Any, ...]], bytes]:
        """Makes the whole struct from a tuple of addresses, and of host scalars' bytes.

        `places` gives each buffer's index in the tuple, and its offset from that address.
        """
        data, formats, end = bytes(self.data), ["="], 0
        fixed: list[bytes] = []  # between the slots
        fields: list[int] = []  # where `pack` finds each argument, in those and then the tuple
        displaced: list[tuple[int, int]] = []
        first = len(self.slots) + 1
        for start, stop, member in self.slots:
            index, offset = places[member.buffer]
            if isinstance(member, Pointer) and (offset := offset + member.displacement):
                displaced.append((index, offset))
                index = -first - len(displaced)  # these follow the tuple, last first
            formats.append(
                f"{start - end}s" + ("Q" if type(member) is Pointer else f"{stop - start}s")
            )
            fields += len(fixed), first + index
            fixed.append(data[end:start])
            end = stop
        pack = struct.Struct("".join(formats) + f"{len(data) - end}s").pack
        fields.append(len(fixed))
        pick, constants = itemgetter(*fields), (*fixed, data[end:])
        if not displaced:
            return lambda values: pack(*pick(constants + values))
        displaced.reverse()

        def pack_displaced(values: tuple[Any, ...]) -> bytes:
            moved = [(values[index] + offset) % 2**64 for index, offset in displaced]
            return pack(*pick((*constants, *values, *moved)))

        return pack_displaced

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
                code = "I" if self._index_bits == 32 else "Q"
                self._append(struct.pack(code, value % 2**self._index_bits))
            case FastDivmod(divisor):
                shift = (divisor - 1).bit_length()
                magic = -(-(1 << self._index_bits - 1 + shift) // divisor)
                self._write([Index(divisor), Index(magic), shift])
            case Number():
                self._append(member.to_bytes())
            case Pointer() | HostNumber():
                size = 8 if isinstance(member, Pointer) else ITEM_SIZES[member.data_type]
                self._append(bytes(size))
                self.slots.append((len(self.data) - size, len(self.data), member))
            case int():
                self._append(struct.pack("I", member))

    def _append(self, value: bytes) -> None:
        self._align(len(value))
        self.data += value

    def _align(self, size: int) -> None:
        self.data += bytes(-len(self.data) % size)
