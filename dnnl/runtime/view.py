"""A tensor at an address, and NumPy arrays over one."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from dnnl.core.data_type import ITEM_SIZES, Array, DataType
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc, layout_of
from dnnl.core.overlap import array_interface, overlap
from dnnl.runtime.engine import Engine


class View(NamedTuple):
    """A tensor in a buffer that starts at `address` and lives as long as `owner` does."""

    desc: MemoryDesc
    engine: Engine
    address: int
    owner: object = None
    writable: bool = True
    # For another library's array: makes a stream wait for that library's pending work.
    await_producer: Callable[[int], None] | None = None
    is_copy: bool = False  # of the caller's array, which its library would not export in place

    def require_shared(self, name: str) -> None:
        if self.is_copy:
            raise mismatch(name, "memory that can be shared", "a copy that DLPack made of it")

    def require_writable(self, name: str) -> None:
        self.require_shared(name)
        if not self.writable:
            raise mismatch(name, "writable memory", "a read-only array")

    def overlaps(self, other: "View") -> bool:
        places = self.desc, self.address, other.desc, other.address
        return self.engine == other.engine and overlap(*places)

    def raw_array(self, shape: Sequence[int], strides: Sequence[int], offset: int) -> Array:
        """Unsigned integers of the element's size in the buffer. Making it reads nothing."""
        size = ITEM_SIZES[self.desc.data_type]
        if 0 in shape:
            return np.empty(shape, f"u{size}")
        interface = array_interface(self.desc, self.address + offset * size, shape, strides)
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner))
        if not self.writable:
            array.flags.writeable = False
        return array

    def as_bytes(self) -> "View":
        """The whole buffer, as flat u8."""
        return self._replace(desc=MemoryDesc((self.desc.size,), DataType.u8))

    def logical_array(self) -> Array:
        """`raw_array` with the dims of an unblocked view whose elements are whole bytes."""
        layout = layout_of(self.desc)
        return self.raw_array(layout.dims, layout.strides, layout.offset)
