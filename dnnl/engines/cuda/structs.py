"""A kernel's parameter: a tree of C++ structs, with its type as text and its value as bytes.

The type holds what a kernel is specialised on. Sizes, strides and scalars are values, so
changing them compiles nothing.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dnnl.core.data_type import INTEGERS, NUMPY_TYPES, DataType

_ALIGNMENT = 8


class Index(NamedTuple):
    """An integer of the kernel's index width, which wraps around."""

    value: int


class Divisor(NamedTuple):
    value: int


class Scalar(NamedTuple):
    data_type: DataType
    value: float


class Pointer(NamedTuple):
    """An argument's address, known only at execution, plus some bytes."""

    arg: int
    displacement: int = 0


class Struct:
    """`name<constants..., the types of the members that are Structs...>`.

    A member is a Struct, a value above, an int (as u32), or a list: a nested struct whose type
    the C++ already fixes.
    """

    def __init__(self, name: str, constants: Sequence[object] = (), *members: "Member") -> None:
        self.name, self.members = name, list(members)
        self.arguments = [*constants, *(each for each in members if isinstance(each, Struct))]


Member = Struct | Index | Divisor | Scalar | Pointer | int | list["Member"]
NOTHING = Struct("Nothing")


def declarations(root: Struct) -> tuple[list[str], str]:
    """An alias for each distinct type in the tree, innermost first, and the root's name."""
    aliases: dict[str, str] = {}

    def spell(node: object) -> str:
        if not isinstance(node, Struct):
            return str(node).lower() if isinstance(node, bool) else str(node)
        if not node.arguments:
            return node.name
        text = f"{node.name}<{', '.join(map(spell, node.arguments))}>"
        return aliases.setdefault(text, f"{node.name}_{len(aliases)}")

    name = spell(root)
    return [f"using {alias} = {text};" for text, alias in aliases.items()], name


class Image:
    """The bytes of a struct, and where its pointers go."""

    def __init__(self, root: Struct, index_bits: int) -> None:
        self.data = bytearray()
        self.pointers: list[tuple[int, Pointer]] = []
        self._index_bits = index_bits
        self._write(root)

    def _write(self, member: Member) -> None:
        match member:
            case Struct():
                self._write(member.members or [0])  # C++ gives an empty struct a size too
            case list():
                self._align(_ALIGNMENT)
                for each in member:
                    self._write(each)
                self._align(_ALIGNMENT)
            case Index(value):
                code = "I" if self._index_bits == 32 else "Q"
                self._append(struct.pack(code, value % 2**self._index_bits))
            case Divisor(value):
                shift = (value - 1).bit_length()
                magic = -(-(1 << self._index_bits - 1 + shift) // value)
                self._write([Index(value), Index(magic), shift])
            case Scalar(data_type, value):
                number = np.array(int(value) if data_type in INTEGERS else float(value))
                with np.errstate(over="ignore"):
                    self._append(number.astype(NUMPY_TYPES[data_type]).tobytes())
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
