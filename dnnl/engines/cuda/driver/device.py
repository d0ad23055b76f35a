"""What the CUDA engine needs from a GPU. The tests supply one that runs on the host."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from dnnl.engines.cuda.codegen.spec import KernelSpec
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.runtime.device import Device
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.implementation import Launch
from dnnl.runtime.view import View

# Takes the numbers of blocks and of their threads, the bytes of shared memory and the parameter.
LoadedKernel = Callable[[int, int, int, bytearray], Launch]


class CudaDevice(Device):
    def __init__(self, properties: DeviceProperties) -> None:
        self.properties = properties
        self._kernels: dict[KernelSpec, LoadedKernel] = {}

    def describe(self, index: int) -> str:
        gpu = self.properties
        return (
            f"gpu,engine,{index},runtime:CUDA,name:{gpu.name},"
            f"arch:sm_{gpu.architecture},multiprocessors:{gpu.multiprocessors}"
        )

    def load(self, spec: KernelSpec) -> LoadedKernel:
        # A kernel stays loaded for good, since a CUDA graph may outlive its primitive.
        if (kernel := self._kernels.get(spec)) is None:
            kernel = self._kernels.setdefault(spec, self.compile(spec.source(), spec.entry_point))
        return kernel

    @abstractmethod
    def compile(self, source: str, entry_point: str) -> LoadedKernel: ...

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
