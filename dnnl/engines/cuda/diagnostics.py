"""What `info` and `explain` ask of the CUDA engine. None of it needs a GPU."""

import re
from typing import NamedTuple

from dnnl.core.errors import DeviceError
from dnnl.engines.cuda.driver.device import cuda_device
from dnnl.engines.cuda.driver.disk_cache import cache_folder as cache_folder
from dnnl.engines.cuda.driver.offline import TYPICAL_GPUS, OfflineDevice
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.runtime.engine import Engine, OfflineEngine
from dnnl.runtime.primitive_desc import PrimitiveDesc

KNOWN_ARCHITECTURES = tuple(TYPICAL_GPUS)
_RESOURCES = re.compile(
    r"Function properties for (dnnl_\w+)\s.*?(\d+) bytes stack frame, (\d+) bytes spill stores,"
    r" (\d+) bytes spill loads.*?Used (\d+) registers",
    re.DOTALL,
)


class Resources(NamedTuple):
    """What a thread of one kernel uses. All but the registers are bytes."""

    kernel: str
    stack: int
    spill_stores: int
    spill_loads: int
    registers: int


def describe_gpu(engine: Engine) -> str:
    gpu = cuda_device(engine).properties
    return f"{gpu.name}, sm_{gpu.architecture}, {gpu.multiprocessors} multiprocessors"


def offline_gpu(architecture: int, multiprocessors: int | None = None) -> Engine:
    """An engine that only plans. Without `multiprocessors`, the architecture must be known."""
    if multiprocessors:
        properties = DeviceProperties("any card", architecture, multiprocessors)
    else:
        properties = TYPICAL_GPUS[architecture]
    return OfflineEngine(OfflineDevice(properties))


def kernel_sources(pd: PrimitiveDesc) -> list[str]:
    """The CUDA of each distinct kernel that it launches on aligned arguments, or its children."""
    return list(dict.fromkeys(each.source() for each in pd._specs()))


def resources(source: str, engine: Engine) -> Resources:
    """Compiles afresh, since a cached kernel comes without the assembler's report."""
    try:
        from dnnl.engines.cuda.driver.compiler import compile_source

        architecture = cuda_device(engine).properties.architecture
        _, log = compile_source(source, architecture, "--ptxas-options=-v")
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(
            f"compiling needs CuPy and NVRTC ({error}); install dnnl's extra `cuda13` or `cuda12`"
        ) from error
    if not (found := _RESOURCES.search(log)):
        raise DeviceError(f"NVRTC did not report the kernel's registers; its log: {log!r}")
    return Resources(found[1], *map(int, found.groups()[1:]))
