"""A kernel's parameter: a tree of C++ structs, which has a type and bytes.

The type holds what a kernel is specialised on. Sizes, strides and scalars are only bytes, so
changing them compiles nothing.
"""

import struct
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dnnl.core.data_type import INTEGERS, NUMPY_TYPES, DataType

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


Member = Struct | Index | FastDivmod | Number | Pointer | int | list["Member"]
NOTHING = Struct("Nothing")


def tuple_of(members: Iterable[Struct]) -> Struct:
    given = list(members)
    return Struct("Tuple", (), *given) if given else NOTHING


class ParamBuffer:
    """The bytes of a struct, and where its pointers go."""

    def __init__(self, root: Struct, index_bits: int) -> None:
        self.data = bytearray()
        self.pointers: list[tuple[int, Pointer]] = []
        self._index_bits = index_bits
        self._write(root)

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
            case Pointer():
                self._append(bytes(8))
                self.pointers.append((len(self.data) - 8, member))
            case int():
                self._append(struct.pack("I", member))

    def _append(self, value: bytes) -> None:
        self._align(len(value))
        self.data += value

    def _align(self, size: int) -> None:
        self.data += bytes(-len(self.data) % size)
