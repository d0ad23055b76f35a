"""What a layer that keeps its own primitives, as `dnnl.ops` does, needs from the framework."""

import copy
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from dnnl.runtime import cache, dispatch, verbose
from dnnl.runtime.primitive_desc import PrimitiveDesc

T = TypeVar("T")

# The last item is replaced whenever the verbose flags change.
verbose_settings = verbose.logs
# Descriptors made within print no verdicts, so that `announce` can decide.
unannounced = dispatch.nesting

_lock = threading.Lock()


class CallCache(Generic[T]):
    """A plain dict to read, no larger than the primitive cache. The oldest entry goes first."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, T] = {}
        cache.on_resize.append(self._trim)

    def add(self, key: Hashable, value: T) -> None:
        with _lock:
            self.entries[key] = value
        self._trim()

    def _trim(self) -> None:
        with _lock:
            while len(self.entries) > cache.programs.capacity:
                del self.entries[next(iter(self.entries))]


def announce(pd: PrimitiveDesc) -> object:
    """Prints the verdicts, once for each verbose setting that wants them. Returns the setting."""
    setting = verbose_settings[-1]
    for listener in setting.listeners:
        listener(pd)
    if setting.wants("dispatch", pd.kind) and not setting.announced.get(pd, lambda: True)[1]:
        pd._log_verdicts()
    return setting


@contextmanager
def listening(listener: Callable[[PrimitiveDesc], None]) -> Iterator[None]:
    """During a block, `listener` gets the descriptor of each distinct call, from every thread."""
    setting = copy.copy(verbose_settings[-1])  # to which no call has been announced
    setting.listeners += (listener,)
    verbose_settings.append(setting)
    try:
        yield
    finally:
        verbose_settings.remove(setting)
