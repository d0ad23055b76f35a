"""Finds the machine's GPUs. CuPy is imported only when someone asks for one."""

from functools import cached_property
from pathlib import Path

from dnnl.core.errors import DeviceError
from dnnl.core.forking import import_lazily
from dnnl.engines.cuda.driver.libcuda import driver_library, fork_remedy
from dnnl.runtime.device import Device, Platform

_INSTALL = (
    "install dnnl's CUDA extra, with `pip install '.[cuda13]'` in its source folder"
    " (`cuda12` for drivers before 580)"
)
_OLDEST_CUPY = 14
_OLDEST_ARCHITECTURE = 70  # the first with __grid_constant__


class CudaPlatform(Platform):
    def count(self) -> int:
        if isinstance(self._found, str):
            raise DeviceError(f"no usable GPU: {self._found}")
        return self._found

    def has_hardware(self) -> bool:
        """Asks the driver itself, since CuPy may be what is missing."""
        try:
            driver = driver_library()
        except OSError:
            return any(Path("/dev").glob("nvidia[0-9]*"))
        no_device = 100  # also what CUDA_VISIBLE_DEVICES="" gives, which deserves no warning
        return bool(driver.cuInit(0) != no_device)

    def open(self, index: int) -> Device:
        if reason := _unsupported(index):
            raise DeviceError(f"gpu:{index} is not usable: {reason}")
        device: Device = import_lazily(f"{__package__}.cupy_device").CupyDevice(index)
        return device

    def index_at(self, address: int) -> int | None:
        runtime = import_lazily("cupy").cuda.runtime
        try:
            memory = runtime.pointerGetAttributes(address)
        except runtime.CUDARuntimeError as error:
            raise DeviceError(f"{error}{fork_remedy(error)}") from error
        return None if memory.type == runtime.memoryTypeUnregistered else int(memory.device)

    @cached_property
    def _found(self) -> int | str:
        """The number of GPUs, or what is missing."""
        try:
            cupy = import_lazily("cupy")
        except (ImportError, OSError) as error:
            return f"CuPy cannot be imported ({error}); {_INSTALL}"
        if int(cupy.__version__.split(".")[0]) < _OLDEST_CUPY:
            return f"CuPy {cupy.__version__} is older than {_OLDEST_CUPY}; {_INSTALL}"
        try:
            count = int(cupy.cuda.runtime.getDeviceCount())
        except (RuntimeError, OSError) as error:
            if remedy := fork_remedy(error):
                return f"{error}{remedy}"
            return (
                f"CUDA finds no device ({error}); install an NVIDIA driver, check it with"
                f" nvidia-smi, and {_INSTALL}"
            )
        try:
            cupy.cuda.nvrtc.getSupportedArchs()
        except (RuntimeError, OSError) as error:
            return f"the CUDA compiler NVRTC cannot be loaded ({error}); {_INSTALL}"
        compiler, driver = (
            cupy.cuda.nvrtc.getVersion()[0],
            cupy.cuda.runtime.driverGetVersion() // 1000,
        )
        if compiler > driver:
            return (
                f"a CUDA {driver} driver cannot load what NVRTC {compiler} compiles; update the"
                f" driver, or uninstall NVRTC {compiler} and {_INSTALL}"
            )
        if count and (reason := _unsupported(0)):
            return reason
        return count or "CUDA finds no device; check nvidia-smi and CUDA_VISIBLE_DEVICES"


def _unsupported(index: int) -> str | None:
    """Why no kernel can be compiled for a GPU, if so."""
    cupy = import_lazily("cupy")
    own, known = (
        int(cupy.cuda.Device(index).compute_capability),
        cupy.cuda.nvrtc.getSupportedArchs(),
    )
    if own < _OLDEST_ARCHITECTURE:
        return f"the GPU is sm_{own}, and dnnl needs sm_{_OLDEST_ARCHITECTURE} or later"
    if own in known:
        return None
    remedy = "install a newer NVRTC"
    if own < min(known):
        remedy = "CUDA 13 dropped it, so replace dnnl's `cuda13` extra with `cuda12`, on any driver"
    span = f"sm_{min(known)} to sm_{max(known)}"
    return f"this NVRTC compiles for {span} and the GPU is sm_{own}; {remedy}"
