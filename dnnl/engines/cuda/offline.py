"""A GPU that is not there: problems are planned for it, and nothing runs."""

from typing import NoReturn

from dnnl.core.backend import Backend, Platform
from dnnl.core.engine import Engine
from dnnl.core.errors import DeviceError
from dnnl.engines.cuda.backend import CudaBackend
from dnnl.engines.cuda.device import Device
from dnnl.engines.cuda.tuning import DeviceFacts

# Plans depend on the number of multiprocessors, so a common card stands for each architecture.
TYPICAL_GPUS = {
    facts.architecture: facts
    for facts in (
        DeviceFacts("T4", 75, 40),
        DeviceFacts("A100", 80, 108),
        DeviceFacts("A10", 86, 72),
        DeviceFacts("L40S", 89, 142),
        DeviceFacts("H100 SXM", 90, 132),
        DeviceFacts("B200", 100, 148),
        DeviceFacts("RTX 5090", 120, 170),
    )
}


class OfflineDevice(Device):
    def __init__(self, facts: DeviceFacts) -> None:
        self.facts = facts

    def _refuse(self, *args: object, **keywords: object) -> NoReturn:
        raise DeviceError(f"sm_{self.facts.architecture} is only planned for; it runs nothing")

    load = transfer = allocate = export = _refuse
    current_stream = is_capturing = order = synchronize = _refuse


class OfflinePlatform(Platform):
    def __init__(self, facts: DeviceFacts) -> None:
        self._facts = facts

    def count(self) -> int:
        return 1

    def has_hardware(self) -> bool:
        return False

    def open(self, engine: Engine) -> Backend:
        return CudaBackend(engine, OfflineDevice(self._facts))
