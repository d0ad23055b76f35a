"""A tensor's bytes on the host, laid out as they are on the engine."""

import math

import numpy as np

import dnnl
from dnnl.cli.checking import reference, types, values
from dnnl.cli.checking.boxes import boxes, whole
from dnnl.cli.checking.types import Array


class Mirror:
    def __init__(self, desc: dnnl.MemoryDesc) -> None:
        self._desc = desc
        self._dtype = types.numpy_type(desc.data_type)
        self._poison = 0xA5 if types.is_integer(desc.data_type) else 0xFF
        self._bytes = np.empty(desc.size, np.uint8)

    def poison(self) -> None:
        """Fills it with NaN, or with an integer that saturation does not give."""
        self._bytes.fill(self._poison)

    def fill(self, data: values.Values, random: values.Random) -> tuple[Array, float]:
        """Returns the elements in logical order, and a bound on their magnitude."""
        if self._has_holes:
            self.poison()
        if not self._desc.inner_blks:
            array = self.elements()
            return array, values.fill(array, self._desc.data_type, data, random)
        array = np.empty(self._desc.dims, self._dtype)
        peak = values.fill(array, self._desc.data_type, data, random)
        self.store(array)
        return array, peak

    def store(self, elements: Array) -> None:
        """Takes in what `fill` returned, which is a copy where the layout is blocked."""
        if self._desc.inner_blks:
            self._memory().copy_from(elements)

    def elements(self) -> Array:
        """In logical order: a view, unless the layout is blocked."""
        if self._desc.inner_blks or not self._desc.size:
            return self._memory().numpy()
        size = self._dtype.itemsize
        strides = [stride * size for stride in self._desc.strides or ()]
        start = self._desc.offset * size
        return np.ndarray(self._desc.dims, self._dtype, self._bytes, start, strides)

    def spoiled_holes(self, elements: Array) -> int:
        """How many places of padding are not zero, or of gaps no longer poison."""
        if not self._has_holes:
            return 0
        bits = f"u{self._dtype.itemsize}"
        byte = 0 if self._desc.inner_blks else self._poison
        filler = np.full(self._dtype.itemsize, byte, np.uint8).view(bits)

        def others(array: Array) -> int:
            return sum(
                int(np.count_nonzero(array[box] != filler)) for box in boxes(whole(array.shape))
            )

        return others(self._bytes.view(bits)) - others(elements.view(bits))

    def upload(self, engine: dnnl.Engine) -> dnnl.Memory:
        """A copy on `engine`, as flat bytes."""
        buffer = dnnl.Memory(dnnl.MemoryDesc(self._bytes.shape, "u8"), engine)
        buffer.copy_from(self._bytes)
        return buffer

    def download(self, buffer: dnnl.Memory) -> None:
        dnnl.Memory.from_array(self._bytes).copy_from(buffer)

    @property
    def _has_holes(self) -> bool:
        return self._desc.size > math.prod(self._desc.dims) * self._dtype.itemsize

    def _memory(self) -> dnnl.Memory:
        return dnnl.Memory(self._desc, reference.ENGINE, self._bytes)
