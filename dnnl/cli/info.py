"""`dnnl info`."""

import os
import platform
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from dnnl.core.errors import Error
from dnnl.core.version import VERSION
from dnnl.engines.cuda import diagnostics
from dnnl.runtime.cache import cache_info
from dnnl.runtime.engine import Engine
from dnnl.testing.errors import expected

_USAGE = """\
usage: dnnl info

Prints versions, engines and caches. Where there is no GPU engine, it says why."""
# Read from their metadata: importing PyTorch takes seconds, and a broken CuPy cannot be imported.
_PACKAGES = re.compile(
    r"numpy|ml.dtypes|cupy(-.*)?|nvidia.cuda.nvrtc.*|nvmath.python|torch", re.IGNORECASE
)
_VARIABLES = ("DNNL_", "ONEDNN_", "CUDA_VISIBLE_DEVICES")

Rows = Iterator[tuple[str, str]]


def info(args: Sequence[str]) -> int:
    if {"-h", "--help"} & set(args):
        print(_USAGE)
        return 0
    if args:
        raise expected("no arguments after `info`", args[0])
    rows = [*_versions(), *_engines(), *_caches()]
    rows += sorted(each for each in os.environ.items() if each[0].startswith(_VARIABLES))
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        print(f"{name:{width}}  {' '.join(value.split())}")
    return 0


def _versions() -> Rows:
    yield "dnnl", VERSION
    yield "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    installed = ((each.metadata["Name"] or "", each) for each in metadata.distributions())
    yield from sorted({(name, it.version) for name, it in installed if _PACKAGES.fullmatch(name)})


def _engines() -> Rows:
    count = Engine.count("gpu")
    yield "default engine", "gpu:0" if count else "cpu:0"
    yield "cpu:0", "the NumPy reference engine"
    for index in range(max(count, 1)):  # asking for the first of none raises the reason
        try:
            description = diagnostics.describe_gpu(Engine("gpu", index))
        except Error as error:
            description = str(error)
        yield f"gpu:{index}" if count else "gpu", description
    if cupy := sys.modules.get("cupy"):
        with suppress(OSError, RuntimeError):  # the GPU's row has said what is missing
            yield "NVRTC", ".".join(map(str, cupy.cuda.nvrtc.getVersion()))
        with suppress(OSError, RuntimeError):
            if driver := cupy.cuda.runtime.driverGetVersion():
                yield "driver", f"supports CUDA {driver // 1000}.{driver % 1000 // 10}"


def _caches() -> Rows:
    yield "primitive cache", f"capacity {cache_info().capacity}"
    try:
        if shipped := diagnostics.readonly_folder():
            yield "read-only cache", f"{shipped} ({_contents(shipped)})"
    except OSError as error:
        yield "read-only cache", f"unreadable ({error}); check DNNL_READONLY_CACHE_DIR"
    try:
        folder = diagnostics.cache_folder()
        contents = _contents(folder) if folder.is_dir() else "0 kernels, 0.0 MB"
        nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home folder
        yield "kernel cache", f"unreadable ({error}); set DNNL_CACHE_DIR"
        return
    is_writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    warning = "" if is_writable else "; not writable, so set DNNL_CACHE_DIR"
    yield "kernel cache", f"{folder} ({contents}{warning})"


def _contents(folder: Path) -> str:
    sizes = [path.stat().st_size for path in folder.iterdir() if path.suffix == ".kernel"]
    return f"{len(sizes)} kernels, {sum(sizes) / 1e6:.1f} MB"
