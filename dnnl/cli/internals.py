"""What `info` and `explain` need beyond the public API. No other command imports private names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import dnnl
from dnnl.cli.errors import UsageError
from dnnl.core.engine import backend_of, register
from dnnl.engines.cuda import disk_cache
from dnnl.engines.cuda.backend import CudaBackend
from dnnl.engines.cuda.kernel_plan import KernelPlan
from dnnl.engines.cuda.offline import TYPICAL_GPUS, OfflinePlatform
from dnnl.engines.cuda.tuning import DeviceFacts

KNOWN_ARCHITECTURES = ", ".join(f"sm_{number}" for number in TYPICAL_GPUS)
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


def cache_folder() -> Path:
    return disk_cache.cache_folder()


def describe_gpu(engine: dnnl.Engine) -> str:
    facts = _facts(engine)
    return f"{facts.name}, sm_{facts.architecture}, {facts.multiprocessors} multiprocessors"


@contextmanager
def offline_gpu(architecture: int, multiprocessors: int | None) -> Iterator[None]:
    """During the block, `Engine("gpu")` plans for such a GPU."""
    if multiprocessors:
        facts = DeviceFacts("any card", architecture, multiprocessors)
    elif architecture in TYPICAL_GPUS:
        facts = TYPICAL_GPUS[architecture]
    else:
        raise UsageError(
            f"--arch: choose one of {KNOWN_ARCHITECTURES}, or give the number of multiprocessors,"
            f" as in --arch=sm_{architecture}:64"
        )
    previous = register("gpu", OfflinePlatform(facts))
    assert previous is not None
    try:
        yield
    finally:
        register("gpu", previous)


def kernel_sources(pd: dnnl.PrimitiveDesc) -> list[str]:
    """The CUDA of each distinct kernel that it launches on aligned arguments, or its children."""
    own = pd._plan.sources() if isinstance(pd._plan, KernelPlan) else []
    nested = (source for child in pd.children() for source in kernel_sources(child))
    return list(dict.fromkeys([*own, *nested]))


def resources(source: str, engine: dnnl.Engine) -> Resources:
    """Compiles afresh, since a cached kernel comes without the assembler's report."""
    try:
        from dnnl.engines.cuda.compiler import compile_source

        _, log = compile_source(source, _facts(engine).architecture, "--ptxas-options=-v")
    except dnnl.Error:
        raise
    except (ImportError, OSError, RuntimeError) as error:
        raise dnnl.DeviceError(
            f"compiling needs CuPy and NVRTC ({error}); install dnnl's extra `cuda13` or `cuda12`"
        ) from error
    if not (found := _RESOURCES.search(log)):
        raise dnnl.DeviceError(f"NVRTC did not report the kernel's registers; its log: {log!r}")
    return Resources(found[1], *map(int, found.groups()[1:]))


def _facts(engine: dnnl.Engine) -> DeviceFacts:
    backend = backend_of(engine)
    assert isinstance(backend, CudaBackend)
    return backend.device.facts
