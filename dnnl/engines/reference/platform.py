"""The reference engine's one device: the host."""

import numpy as np

from dnnl.core.errors import OutOfMemoryError
from dnnl.runtime.device import Allocation, Device, Platform

_ALIGNMENT = 64  # bytes, which DLPack consumers need to take memory without a copy


class ReferenceDevice(Device):
    def describe(self, index: int) -> str:
        return f"cpu,runtime:NumPy {np.__version__}"

    def allocate(self, size: int, stream: int, *, zeroed: bool = False) -> Allocation:
        try:
            buffer = (np.zeros if zeroed else np.empty)(size + _ALIGNMENT, np.uint8)
        except (MemoryError, ValueError) as error:
            raise OutOfMemoryError(f"cpu:0 cannot allocate {size} bytes") from error
        return Allocation(buffer.ctypes.data + -buffer.ctypes.data % _ALIGNMENT, buffer)


class ReferencePlatform(Platform):
    def count(self) -> int:
        return 1

    def open(self, index: int) -> Device:
        return ReferenceDevice()
