"""What the CUDA engine needs from a GPU. The tests supply one that runs on the host."""

import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from importlib import resources
from itertools import chain, islice
from typing import Any

from dnnl.core.forking import import_lazily
from dnnl.engines.cuda.codegen.params import TensorLayout
from dnnl.engines.cuda.codegen.spec import KernelSpec
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.runtime.device import Device
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.view import View

# Launches so many blocks of so many threads, with so many bytes of shared memory and this
# parameter, on a stream, in clusters of so many blocks. With 0, its source says how many.
LoadedKernel = Callable[[int, int, int, bytes, int, int], None]
_KEPT_TENSOR_MAPS = 4096  # enough for every matrix of a large model


class CudaDevice(Device):
    def __init__(self, properties: DeviceProperties) -> None:
        self.properties = properties
        self._kernels: dict[KernelSpec, LoadedKernel] = {}
        self._compiling: dict[tuple[int, KernelSpec], threading.Lock] = {}
        # A tensor map depends on nothing else, so one stays right when its memory is reused.
        self.tensor_map = lru_cache(_KEPT_TENSOR_MAPS)(self.encode_tensor_map)

    def describe(self, index: int) -> str:
        gpu = self.properties
        return (
            f"gpu,engine,{index},runtime:CUDA,name:{gpu.name},"
            f"arch:sm_{gpu.architecture},multiprocessors:{gpu.multiprocessors}"
        )

    def load(self, spec: KernelSpec) -> LoadedKernel:
        # A kernel stays loaded for good, since a CUDA graph may outlive its primitive.
        if (kernel := self._kernels.get(spec)) is None:
            # By process too, since a forked child lacks the thread that would release the lock.
            with self._compiling.setdefault((os.getpid(), spec), threading.Lock()):
                if (kernel := self._kernels.get(spec)) is None:
                    kernel = self._kernels[spec] = self.compile(spec.source(), spec.entry_point)
        return kernel

    def preload(self, specs: Iterable[KernelSpec]) -> None:
        """Each starts as soon as it is given. NVRTC releases the GIL, so threads suffice.

        `load` raises what went wrong in them.
        """
        missing = self._missing(specs)
        if len(first := list(islice(missing, 2))) > 1:
            with (
                suppress(RuntimeError),  # a process that is exiting can start no pool
                import_lazily("concurrent.futures.thread").ThreadPoolExecutor() as pool,
            ):
                for spec in chain(first, missing):
                    pool.submit(self.load, spec)

    def _missing(self, specs: Iterable[KernelSpec]) -> Iterator[KernelSpec]:
        seen = set()
        for spec in specs:
            if spec not in self._kernels and spec not in seen:
                seen.add(spec)
                yield spec

    def for_library(self) -> AbstractContextManager[object]:
        """Within it, a vendor library works on this device, and may allocate during a capture."""
        return nullcontext()

    @abstractmethod
    def compile(self, source: str, entry_point: str) -> LoadedKernel: ...

    @abstractmethod
    def encode_tensor_map(self, layout: TensorLayout, address: int) -> bytes: ...

    @abstractmethod
    def transfer(self, dst: int, src: int, size: int, stream: int) -> None:
        """Copies bytes to or from the host, after the stream's work, and waits for that."""

    @abstractmethod
    def export(self, view: View) -> Any:
        """As `Backend.export`."""


def cluster_query_source() -> str:
    """The kernel about which the driver is asked how large a cluster can be."""
    return resources.files(__package__).joinpath("largest_block.cu").read_text("utf-8")


def cuda_device(engine: Engine) -> CudaDevice:
    device = device_of(engine)
    assert isinstance(device, CudaDevice)
    return device
