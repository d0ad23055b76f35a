"""A tensor's bytes on the host, laid out as they are on the engine."""

import math

import numpy as np

from dnnl.core.data_type import INTEGERS, ITEM_SIZES, PACKED, Array, DataType
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import MemoryDesc
from dnnl.engines.reference.tensor import Tensor, chunks, whole
from dnnl.runtime.engine import Engine
from dnnl.runtime.memory import Memory
from dnnl.runtime.view import View
from dnnl.testing import values


class HostBuffer:
    """It starts as poison: NaN, or an integer that saturation does not give.

    The tensor begins `shift` elements into the buffer, and so off the engine's alignment. For a
    4-bit type that counts bytes.
    """

    def __init__(self, desc: MemoryDesc, shift: int = 0, groups: Dims = ()) -> None:
        self.desc, self._shift = desc, shift
        size = ITEM_SIZES[desc.data_type]
        poison = 0xA5 if desc.data_type in INTEGERS else 0xFF
        self._bytes = np.full(shift * size + desc.size, poison, np.uint8)
        self._bits = self._bytes.view(f"u{size}")
        self._has_holes = desc.data_type in PACKED or desc.size > math.prod(desc.dims) * size
        own = self._bits[shift:]
        self.tensor = Tensor(View(desc, Engine("cpu"), own.ctypes.data, own), groups)

    def fill(self, data: values.Data | Array, random: values.Random) -> float:
        """Returns a bound on the elements' magnitude."""
        if isinstance(data, values.Derived):
            peak = 0.0
            for chunk, elements in data.chunks(random):
                self.tensor.write(chunk, elements)
                peak = max(peak, float(np.abs(elements).max()))
            return peak
        if not isinstance(data, values.Values):
            self.tensor.write(whole(self.desc.dims), np.broadcast_to(data, self.desc.dims))
            return float(np.abs(data).max())
        tables = data.tables(self.desc, random)
        if self._has_holes:
            for chunk in chunks(whole(self.desc.dims)):
                shape = list(map(len, chunk))
                self.tensor.write(chunk, tables.picks(math.prod(shape), random).reshape(shape))
        else:  # in memory order, which is faster
            for (part,) in chunks((range(self._shift, self._bits.size),)):
                picks = tables.picks(len(part), random)
                self._bits[part.start : part.stop] = picks.view(self._bits.dtype)
        return tables.peak

    def upload(self, engine: Engine) -> Memory:
        """A copy of the whole buffer, as flat bytes."""
        allocation = Memory(MemoryDesc(self._bytes.shape, DataType.u8), engine)
        allocation.copy_from(self._bytes)
        return allocation

    def download(self, allocation: Memory) -> None:
        Memory.from_array(self._bytes).copy_from(allocation)

    def differences(self, other: "HostBuffer") -> int:
        """In how many places the two buffers differ, holes included."""
        parts = (slice(part.start, part.stop) for (part,) in chunks(whole(self._bits.shape)))
        return sum(int(np.count_nonzero(self._bits[part] != other._bits[part])) for part in parts)

    def spoiled_holes(self) -> int:
        """How many places of padding are not zero, or outside the tensor no longer poison."""
        if not (self._has_holes or self._shift):
            return 0
        clean, own = HostBuffer(self.desc, self._shift), self.tensor.ungrouped()
        clean.tensor.zero_padding()
        for chunk in chunks(whole(self.desc.dims)):
            clean.tensor.write(chunk, own.stored(chunk))
        return self.differences(clean)
