"""Streams: in-order queues of work on an engine."""

from collections.abc import Callable
from typing import Any

import attrs

from dnnl.core.errors import mismatch
from dnnl.core.values import as_instance, as_int_between, shown
from dnnl.runtime.device import Device
from dnnl.runtime.engine import Engine, device_of


@attrs.frozen(init=False, repr=False)
class Stream:
    """An in-order queue of work on `engine`.

    With no handle it is CuPy's current stream at each launch. A handle is a CuPy or PyTorch
    stream, anything with `__cuda_stream__`, or an integer.
    """

    engine: Engine
    _pointer: int | None
    _owner: object = attrs.field(eq=False)
    _device: Device = attrs.field(eq=False)
    _current: Callable[[], int] = attrs.field(eq=False)  # the handle that work queued now goes to

    def __init__(self, engine: Engine, handle: Any = None) -> None:
        as_instance("engine", engine, Engine)
        pointer = None if handle is None else _as_pointer(engine, handle)
        device = device_of(engine)
        current = device.current_stream if pointer is None else pointer.__index__
        self.__attrs_init__(engine, pointer, handle, device, current)

    def wait(self) -> None:
        """Blocks until the work queued so far is done."""
        self._device.synchronize(self._current())

    def __repr__(self) -> str:
        handle = "" if self._pointer is None else f", {self._pointer:#x}"
        return f"Stream({self.engine!r}{handle})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._pointer is not None:
            raise TypeError("a Stream with a handle cannot be pickled: it belongs to this process")
        return Stream, (self.engine,)


def _as_pointer(engine: Engine, handle: Any) -> int:
    if engine.kind == "cpu":
        raise mismatch("handle", "None on the reference engine", shown(handle))
    device = getattr(handle, "device_id", getattr(handle, "device_index", None))  # CuPy, PyTorch
    if device not in (None, -1, engine.index):
        raise mismatch("handle", f"a stream on {engine}", f"one on gpu:{device}")
    if hasattr(handle, "__cuda_stream__"):
        protocol = handle.__cuda_stream__
        _, handle = protocol() if callable(protocol) else protocol
    elif hasattr(handle, "cuda_stream"):  # PyTorch before it had the protocol
        handle = handle.cuda_stream
    elif not hasattr(handle, "__index__"):
        raise mismatch("handle", "a CUDA stream or its integer handle", shown(handle))
    pointer = as_int_between("handle", handle, 0, 2**64 - 1)
    # 0 to 2 name the default streams. Any other handle is an address, which the driver follows.
    if 2 < pointer < 4096:
        raise mismatch("handle", "the address of a CUDA stream", pointer)
    return pointer
