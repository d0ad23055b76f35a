"""What `info`, `explain` and `warm` ask of the CUDA engine. None of it needs a GPU."""

import re
from collections.abc import Callable, Hashable
from functools import partial
from types import ModuleType
from typing import NamedTuple

from dnnl.core.errors import DeviceError
from dnnl.core.forking import import_lazily
from dnnl.engines.cuda.driver.device import cluster_query_source, cuda_device
from dnnl.engines.cuda.driver.disk_cache import WarmedFolder as WarmedFolder
from dnnl.engines.cuda.driver.disk_cache import cache_folder as cache_folder
from dnnl.engines.cuda.driver.disk_cache import readonly_folder as readonly_folder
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
        name = "an H100" if architecture == 90 else "any card"  # which `has_fast_dmma`
        properties = DeviceProperties(name, architecture, multiprocessors)
    else:
        properties = TYPICAL_GPUS[architecture]
    return OfflineEngine(OfflineDevice(properties))


def kernel_sources(pd: PrimitiveDesc) -> list[str]:
    """The CUDA of each distinct kernel that it launches on aligned arguments, or its children."""
    return list(dict.fromkeys(each.source() for each in pd._specs()))


def resources(source: str, engine: Engine) -> Resources:
    """Compiles afresh, since a cached kernel comes without the assembler's report."""
    architecture = cuda_device(engine).properties.architecture
    _, log = _compiler().compile_source(source, architecture, "--ptxas-options=-v")
    if not (found := _RESOURCES.search(log)):
        raise DeviceError(f"NVRTC did not report the kernel's registers; its log: {log!r}")
    return Resources(found[1], *map(int, found.groups()[1:]))


def compile_jobs(pd: PrimitiveDesc, folder: WarmedFolder) -> dict[Hashable, Callable[[], bool]]:
    """For each kernel that it needs, what compiles it and says whether the folder lacked it."""
    architecture, compiler = cuda_device(pd.engine).properties.architecture, _compiler()

    def job(source: Callable[[], str]) -> bool:
        return bool(compiler.compile_into(folder, source(), architecture))

    sources = {spec: spec.source for spec in pd._specs()}
    if architecture >= 90:
        sources["cluster query"] = cluster_query_source
    return {(architecture, key): partial(job, source) for key, source in sources.items()}


def _compiler() -> ModuleType:
    try:
        return import_lazily("dnnl.engines.cuda.driver.compiler")
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(
            f"compiling needs CuPy and NVRTC ({error}); install dnnl's extra `cuda13` or `cuda12`"
        ) from error
