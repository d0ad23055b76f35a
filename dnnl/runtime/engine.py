"""Engines, and the registry through which they find their devices."""

import threading
from typing import Any

import attrs

from dnnl.core.enums import EngineKind, as_member
from dnnl.core.errors import DeviceError, InvalidArgumentsError, warn
from dnnl.core.values import as_int, as_int_between
from dnnl.runtime.device import Device, Platform

_platforms: dict[str, Platform] = {}
_opened: dict[tuple[str, int], tuple["Engine", Device]] = {}
_warned: set[str] = set()
_lock = threading.RLock()


@attrs.frozen(init=False)
class Engine:
    """A device: "gpu" is CUDA through CuPy, "cpu" the NumPy reference engine.

    With no kind it is the GPU, or the reference engine where there is none.
    """

    kind: str
    index: int

    def __init__(self, kind: str | None = None, index: int = 0) -> None:
        index = as_int("index", index)
        kind = _default_kind() if kind is None else as_member("kind", kind, EngineKind).name
        as_int_between(f"{kind} engine index", index, 0, _platforms[kind].count() - 1)
        self.__attrs_init__(kind, index)
        device_of(self)

    @staticmethod
    def count(kind: str) -> int:
        """How many usable engines of this kind there are. Never raises."""
        try:
            return _platforms[as_member("kind", kind, EngineKind)].count()
        except (DeviceError, InvalidArgumentsError):
            return 0

    def __str__(self) -> str:
        return f"{self.kind}:{self.index}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.kind, self.index)


def _default_kind() -> str:
    platform = _platforms["gpu"]
    try:
        platform.count()
    except DeviceError as error:
        if platform.has_hardware() and str(error) not in _warned:
            _warned.add(str(error))
            message = f"dnnl is using its slow reference engine in place of your GPU: {error}"
            warn(message, RuntimeWarning)
        return "cpu"
    return "gpu"


class OfflineEngine(Engine):
    """A GPU that is only planned for. It is in no registry, and equals no other engine."""

    device: Device

    def __init__(self, device: Device) -> None:
        self.__attrs_init__("gpu", 0)
        object.__setattr__(self, "device", device)


def register(kind: str, platform: Platform) -> Platform | None:
    """Makes `platform` serve engines of `kind`, and returns the one that did until now."""
    with _lock:
        for key in [key for key in _opened if key[0] == kind]:
            del _opened[key]
        previous = _platforms.get(kind)
        _platforms[kind] = platform
        return previous


def device_of(engine: Engine) -> Device:
    if type(engine) is OfflineEngine:
        return engine.device
    if (key := (engine.kind, engine.index)) not in _opened:
        with _lock:
            if key not in _opened:
                _opened[key] = engine, _platforms[engine.kind].open(engine.index)
    return _opened[key][1]


def gpu_at(address: int) -> Engine | None:
    """The GPU whose memory lies there."""
    _platforms["gpu"].count()  # which says what is missing
    index = _platforms["gpu"].index_at(address)
    return None if index is None else engine_at("gpu", index)


def opened() -> list[tuple[Engine, Device]]:
    return list(_opened.values())


def engine_at(kind: str, index: int = 0) -> Engine:
    """`Engine(kind, index)`, without the checks once that engine is open."""
    found = _opened.get((kind, index))
    return found[0] if found else Engine(kind, index)
