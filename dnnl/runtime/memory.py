"""Memory objects: a descriptor, an engine and a buffer."""

import itertools
from sys import modules
from typing import Any

import numpy as np

from dnnl.core.data_type import ITEM_SIZES, NUMPY_TYPES, Array
from dnnl.core.errors import InvalidArgumentsError, OutOfMemoryError, mismatch
from dnnl.core.layout import dims_text
from dnnl.core.memory_desc import MemoryDesc, is_any, layout_of
from dnnl.core.overlap import overlaps_itself
from dnnl.core.values import as_instance, shown
from dnnl.runtime import dlpack
from dnnl.runtime.arrays import view_of_array
from dnnl.runtime.backend import backends
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.untraced import untraced
from dnnl.runtime.view import View

_serials = itertools.count()  # unlike an id, a serial number never comes back


class Memory:
    """A tensor on an engine.

    It allocates, uninitialised, or views `buffer` without copying: a dense array on that engine,
    of any type and at least `md.size` bytes.
    """

    __slots__ = ("__weakref__", "_serial", "_view")

    def __init__(self, md: MemoryDesc, engine: Engine, buffer: Any = None) -> None:
        as_instance("engine", engine, Engine)
        if is_any(as_instance("md", md, MemoryDesc)):
            given = "format 'any'; ask the primitive descriptor which layout it chose"
            raise mismatch("md", "a definite layout", given)
        self._view = allocate(md, engine) if buffer is None else _over(md, engine, buffer)
        self._serial = next(_serials)

    @classmethod
    def from_array(cls, array: Any) -> "Memory":
        """Views a NumPy, CuPy, PyTorch, JAX or other DLPack array, and keeps it alive."""
        memory = cls.__new__(cls)
        memory._view, memory._serial = view_of(array), next(_serials)
        return memory

    @property
    def desc(self) -> MemoryDesc:
        return self._view.desc

    @property
    def engine(self) -> Engine:
        return self._view.engine

    def copy_from(self, array: Any) -> None:
        """Stores an array of shape `desc.dims`, in logical order, converting as Reorder does."""
        if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
            untraced(self.copy_from, np)(array)
            return
        dst, src = self._view, view_of(_readable(array))
        if src.desc.dims != dst.desc.dims:
            raise mismatch("array shape", dims_text(dst.desc.dims), dims_text(src.desc.dims))
        if not dst.writable:
            raise mismatch("copy_from", "writable memory", "a read-only array")
        if overlaps_itself(dst.desc):
            raise InvalidArgumentsError(f"copy_from: the elements of {dst.desc} overlap")
        if dst.overlaps(src):
            spare = allocate(MemoryDesc(src.desc.dims, src.desc.data_type), src.engine)
            _copy_and_wait(spare, src)
            src = spare
        _copy_and_wait(dst, src)

    def numpy(self) -> Array:
        """Waits for the engine's pending work, then returns a host copy in logical order."""
        if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
            return untraced(self.numpy, np)()
        try:
            array = np.empty(self.desc.dims, NUMPY_TYPES[self.desc.data_type])
        except MemoryError as error:
            raise OutOfMemoryError(f"numpy(): {error}") from error
        _copy_and_wait(view_of_array(array), self._view)
        return array

    def __dlpack__(self, **options: Any) -> Any:
        if self.desc.inner_blks:
            raise BufferError(f"DLPack has no blocked layouts; reorder {self.desc} first")
        if self.engine.kind != "cpu" and options.get("stream") != -1:
            # Work on this memory may be pending on any stream.
            device_of(self.engine).synchronize(None)
        capsule = backends[self.engine.kind].export(self._view).__dlpack__(**options)
        dlpack.retype(capsule, self.desc.data_type)
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU if self.engine.kind == "cpu" else dlpack.CUDA, self.engine.index

    def __repr__(self) -> str:
        return f"Memory({self.desc!r}, {self.engine!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("Memory cannot be pickled or copied; use its desc and numpy()")


def view_of(tensor: Any, *, as_bytes: bool = False) -> View:
    """The view behind a Memory or an array."""
    if isinstance(tensor, Memory):
        return tensor._view
    return _aligned(view_of_array(tensor, as_bytes=as_bytes))


def allocate(desc: MemoryDesc, engine: Engine, stream: int | None = None) -> View:
    device = device_of(engine)
    stream = device.current_stream() if stream is None else stream
    return View(desc, engine, *device.allocate(desc.size, stream))


def _over(desc: MemoryDesc, engine: Engine, buffer: Any) -> View:
    view = view_of(buffer, as_bytes=True)
    layout = layout_of(view.desc)
    if view.engine != engine:
        raise mismatch("buffer", f"an array on {engine}", f"one on {view.engine}")
    if not layout.is_dense or any(level.stride < 0 for level in layout.levels):
        raise mismatch("buffer", "a dense array", "one with gaps, repeats or reversed axes")
    size = ITEM_SIZES[view.desc.data_type]
    if (available := len(layout.span) * size) < desc.size:
        raise mismatch("buffer", f"at least {desc.size} bytes", available)
    return _aligned(view._replace(desc=desc, address=view.address + layout.span.start * size))


def _aligned(view: View) -> View:
    size = ITEM_SIZES[view.desc.data_type]
    if view.engine.kind != "cpu" and view.address % size:  # the host reads at any address
        raise mismatch("GPU address", f"a multiple of the {size}-byte element", hex(view.address))
    return view


def _readable(array: Any) -> Any:
    """Host data that cannot be viewed as it is, as an equal array that can."""
    if isinstance(array, list | tuple | int | float):
        try:
            array = np.array(array)
        except ValueError as error:
            raise mismatch("array", "rows of equal length", shown(array)) from error
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "iuf":
        return array
    if array.dtype.name in ("int16", "uint16", "uint32"):
        return array.astype(np.int64)
    if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
        return array.astype(array.dtype.newbyteorder("="))
    return array


def _copy_and_wait(dst: View, src: View) -> None:
    for engine in {dst.engine, src.engine}:
        device_of(engine).synchronize(None)
    engine = src.engine if dst.engine.kind == "cpu" else dst.engine
    stream = device_of(engine).current_stream()
    backends[engine.kind].copy(dst, src, stream)
    device_of(engine).synchronize(stream)
