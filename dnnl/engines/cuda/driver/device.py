"""What the CUDA engine needs from a GPU. The tests supply one that runs on the host."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from dnnl.engines.cuda.tuning import DeviceProperties
from dnnl.runtime.device import Device
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.implementation import Launch
from dnnl.runtime.view import View

# Takes the numbers of blocks and of their threads, the bytes of shared memory and the parameter.
LoadedKernel = Callable[[int, int, int, bytearray], Launch]


class CudaDevice(Device):
    properties: DeviceProperties

    def describe(self, index: int) -> str:
        gpu = self.properties
        return (
            f"gpu,engine,{index},runtime:CUDA,name:{gpu.name},"
            f"arch:sm_{gpu.architecture},multiprocessors:{gpu.multiprocessors}"
        )

    @abstractmethod
    def load(self, source: str, entry_point: str) -> LoadedKernel:
        """Compiles a kernel, unless that was done before."""

    @abstractmethod
    def transfer(self, dst: int, src: int, size: int, stream: int) -> None:
        """Copies bytes to or from the host, after the stream's work, and waits for that."""

    @abstractmethod
    def export(self, view: View) -> Any:
        """As `Backend.export`."""


def cuda_device(engine: Engine) -> CudaDevice:
    device = device_of(engine)
    assert isinstance(device, CudaDevice)
    return device
