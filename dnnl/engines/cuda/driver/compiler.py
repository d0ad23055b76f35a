"""CUDA source to machine code, by NVRTC. This needs neither a GPU nor a driver.

CuPy's own compile path always flushes subnormals to zero, so we call its NVRTC binding directly.
"""

from cupy.cuda import nvrtc

from dnnl.core.errors import DeviceError
from dnnl.engines.cuda.driver.disk_cache import DiskCache, WarmedFolder, content_key
from dnnl.runtime.verbose import compilation

# Each with the first version that has it.
_OPTIONS = {
    "--std=c++17": (12, 0),
    "-default-device": (12, 0),  # or some versions take a generic lambda for host code
    "--minimal": (12, 4),  # skips texture and runtime declarations, which take time to parse
    "--no-cache": (12, 9),  # we have our own, and the driver's swallows the log
}
# Asked at import: CuPy loads NVRTC at the first call, and threads that race to that fail.
_VERSION = nvrtc.getVersion()
_disk = DiskCache()


def _options(source: str, architecture: int) -> list[str]:
    """A source asks for sm_90a, which has wgmma, by testing the macro that it defines."""
    known = [option for option, first in _OPTIONS.items() if first <= _VERSION]
    suffix = "a" if f"__CUDA_ARCH_FEAT_SM{architecture}_ALL" in source else ""
    return [*known, f"--gpu-architecture=sm_{architecture}{suffix}"]


def compile_source(source: str, architecture: int, *extra_options: str) -> tuple[bytes, str]:
    """The cubin, and the compiler's log."""
    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*_options(source, architecture), *extra_options])
        # CuPy drops the last byte, a zero, as if it ended a string.
        return nvrtc.getCUBIN(program) + b"\0", str(nvrtc.getProgramLog(program))
    except nvrtc.NVRTCError as error:
        log = nvrtc.getProgramLog(program)
        raise DeviceError(f"NVRTC cannot compile for sm_{architecture}: {error}\n{log}") from error
    finally:
        nvrtc.destroyProgram(program)


def cubin_for(source: str, architecture: int) -> bytes:
    """The cubin, from the disk cache if it is there."""
    key = _key(source, architecture)
    if (cubin := _disk.read(key)) is None:
        _disk.write(key, cubin := _counted(source, architecture))
    return cubin


def compile_into(folder: WarmedFolder, source: str, architecture: int) -> bool:
    """Returns whether the folder lacked the kernel."""
    return folder.add(_key(source, architecture), lambda: _counted(source, architecture))


def _key(source: str, architecture: int) -> str:
    return content_key(str(_VERSION), *_options(source, architecture), source)


def _counted(source: str, architecture: int) -> bytes:
    with compilation():
        return compile_source(source, architecture)[0]
