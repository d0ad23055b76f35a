"""A GPU that is not there: problems are planned for it, and nothing runs."""

from typing import NoReturn

from dnnl.core.errors import DeviceError
from dnnl.engines.cuda.driver.device import CudaDevice
from dnnl.engines.cuda.driver.properties import DeviceProperties

# Plans depend on the number of multiprocessors, so a common card stands for each architecture.
TYPICAL_GPUS = {
    gpu.architecture: gpu
    for gpu in (
        DeviceProperties("T4", 75, 40, 4 << 20),
        DeviceProperties("A100", 80, 108, 40 << 20),
        DeviceProperties("A10", 86, 72, 6 << 20),
        DeviceProperties("L40S", 89, 142, 96 << 20),
        DeviceProperties("H100 SXM", 90, 132, 50 << 20),
        DeviceProperties("B200", 100, 148, 126 << 20),
        DeviceProperties("RTX 5090", 120, 170, 96 << 20),
    )
}


class OfflineDevice(CudaDevice):
    def _refuse(self, *args: object, **keywords: object) -> NoReturn:
        raise DeviceError(f"sm_{self.properties.architecture} is only planned for; it runs nothing")

    compile = encode_tensor_map = transfer = allocate = export = _refuse
    current_stream = is_capturing = order = synchronize = _refuse
