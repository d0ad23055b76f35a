"""Memory objects: a descriptor, an engine and a buffer."""

import ctypes
import sys
from sys import modules
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from dnnl.core.data_type import (
    DTYPE_NAMES,
    ITEM_BITS,
    ITEM_SIZES,
    NUMPY_TYPES,
    PACKED,
    Array,
    DataType,
)
from dnnl.core.errors import OutOfMemoryError, invalid, mismatch
from dnnl.core.layout import dims_text
from dnnl.core.memory_desc import MemoryDesc, is_any, layout_of, require_known
from dnnl.core.overlap import array_interface, overlaps_itself
from dnnl.core.values import as_instance, shown
from dnnl.runtime import dlpack
from dnnl.runtime.arrays import view_of_array
from dnnl.runtime.backend import backends
from dnnl.runtime.engine import Engine, device_of, gpu_at
from dnnl.runtime.foreign import LibraryStream, is_tensor, mark_written
from dnnl.runtime.untraced import untraced
from dnnl.runtime.view import View

_LOWEST_ADDRESS = 1 << 16  # nothing is mapped below, so a smaller number is a mistake
# ml_dtypes gives each 4-bit element a byte, so its arrays come and go by way of a wider type.
_UNPACKED = {DataType.s4: DataType.s8, DataType.u4: DataType.u8, DataType.f4_e2m1: DataType.f32}
_WIDER_DTYPES = {DTYPE_NAMES[it]: DTYPE_NAMES[wider] for it, wider in _UNPACKED.items()}
_WIDER_DTYPES |= dict.fromkeys(("int16", "uint16", "uint32"), "int64")


class Memory:
    """A tensor on an engine.

    It allocates, uninitialised, or views `buffer` without copying: a dense array on that engine,
    of any type and at least `md.size` bytes, or the address of such memory.
    """

    __slots__ = ("__weakref__", "_allocation", "_key", "_view")

    def __init__(self, md: MemoryDesc, engine: Engine, buffer: Any = None) -> None:
        as_instance("engine", engine, Engine)
        if is_any(as_instance("md", md, MemoryDesc)):
            given = "format 'any'; ask the primitive descriptor which layout it chose"
            raise mismatch("md", "a definite layout", given)
        require_known("md", md)
        self._view = allocate(md, engine) if buffer is None else _over(md, engine, buffer)
        # It outlives `set_data_handle`, since a raw address may still lead to it.
        self._allocation = self._view.owner if buffer is None else None
        self._key = _key_of(self._view)

    @classmethod
    def from_array(cls, array: Any) -> "Memory":
        """Views a NumPy, CuPy, PyTorch, JAX or other DLPack array, and keeps it alive."""
        memory = cls.__new__(cls)
        memory._view = view_of(array)
        memory._key = _key_of(memory._view)
        memory._view.require_shared("array")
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
        dst, src = view_of(self), view_of(_readable(array))
        if src.desc.dims != dst.desc.dims:
            raise mismatch("array shape", dims_text(dst.desc.dims), dims_text(src.desc.dims))
        dst.require_writable("copy_from")
        if overlaps_itself(dst.desc):
            raise invalid("copy_from", f": the elements of {dst.desc} overlap")
        if dst.overlaps(src):
            spare = allocate(MemoryDesc(src.desc.dims, src.desc.data_type), src.engine)
            _copy_and_wait(spare, src)
            src = spare
        _copy_and_wait(dst, src)
        mark_written(dst.owner)

    def numpy(self) -> Array:
        """Waits for the engine's pending work, then returns a host copy in logical order."""
        if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
            return untraced(self.numpy, np)()
        data_type = self.desc.data_type
        try:
            array = np.empty(self.desc.dims, NUMPY_TYPES[_UNPACKED.get(data_type, data_type)])
        except MemoryError as error:
            raise OutOfMemoryError(f"numpy(): {error}") from error
        _copy_and_wait(view_of_array(array), view_of(self))
        return array.astype(NUMPY_TYPES[data_type], copy=False)

    def get_data_handle(self) -> int:
        """The address of the buffer's start."""
        return self._view.address

    def set_data_handle(self, buffer: Any) -> None:
        """Views another buffer or address from now on. Earlier bound calls keep the old one."""
        self._view = _over(self.desc, self.engine, buffer)
        self._key = _key_of(self._view)

    def map_data(self) -> Array:
        """The buffer as a flat host array, in storage order. Pass it to `unmap_data` when done.

        A 4-bit type comes as its bytes.
        """
        flat = self._flat()
        array = np.asarray(flat)
        array.flags.writeable = flat._view.writable
        return array

    def unmap_data(self, mapped: Array) -> None:
        """Makes the buffer hold what was written to the array from `map_data`."""
        flat = self._flat()
        if not isinstance(mapped, np.ndarray) or view_of(mapped).desc != flat.desc:
            raise mismatch("mapped", "the array that map_data returned", shown(mapped))
        if not flat._view.writable:
            return
        if self.engine.kind == "cpu" and mapped.ctypes.data == flat._view.address:
            mark_written(flat._view.owner)
        else:
            flat.copy_from(mapped)

    def _flat(self) -> "Memory":
        view, flat = view_of(self), Memory.__new__(Memory)
        count = view.desc.size // ITEM_SIZES[view.desc.data_type]
        data_type = DataType.u8 if view.desc.data_type in PACKED else view.desc.data_type
        flat._view = view._replace(desc=MemoryDesc((count,), data_type))
        return flat

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """In logical order: a view of unblocked host memory, and a copy of any other."""
        if self.engine.kind == "cpu" and not (
            self.desc.inner_blks or self.desc.data_type in PACKED
        ):
            array = view_of(self).logical_array().view(NUMPY_TYPES[self.desc.data_type])
            return np.array(array, dtype, copy=copy)
        if copy is False:
            raise invalid("copy", f": NumPy cannot view {self!r}")
        return np.asarray(self.numpy(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        view, dtype = self._view, NUMPY_TYPES[self.desc.data_type]
        # Consumers ask with `hasattr`. PyTorch would abort on a negative stride.
        is_plain = not view.desc.inner_blks and not _is_flipped(view.desc)
        if view.engine.kind == "cpu" or not is_plain or dtype.isbuiltin != 1:
            raise AttributeError(f"the CUDA array interface cannot describe {self!r}")
        device_of(view.engine).synchronize(None)  # work may be pending on any stream
        layout = layout_of(view.desc)
        first = view_of(self).address + layout.offset * dtype.itemsize if view.desc.size else 0
        interface = array_interface(view.desc, first, layout.dims, layout.strides)
        return interface | {"typestr": dtype.str, "data": (first, not view.writable)}

    def __dlpack__(self, **options: Any) -> Any:
        consumer = sys._getframe(1).f_globals.get("__name__", "")
        if _is_flipped(self.desc) and consumer.startswith("torch."):  # which would abort
            raise BufferError(f"PyTorch has no negative strides; reorder {self.desc} first")
        if self.desc.inner_blks:
            raise BufferError(f"DLPack has no blocked layouts; reorder {self.desc} first")
        if self.desc.data_type in PACKED:
            raise BufferError(f"4-bit types are not exported; reorder {self.desc} first")
        if self.engine.kind != "cpu" and options.get("stream") != -1:
            # Work on this memory may be pending on any stream.
            device_of(self.engine).synchronize(None)
        capsule = backends[self.engine.kind].export(view_of(self)).__dlpack__(**options)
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
        if tensor._view.desc.size and not tensor._view.address:
            raise mismatch("array", "memory with a buffer", "a null one; call set_data_handle")
        return tensor._view
    return aligned(view_of_array(tensor, as_bytes=as_bytes))


def allocate(desc: MemoryDesc, engine: Engine, stream: int | None = None) -> View:
    device = device_of(engine)
    stream = device.current_stream() if stream is None else stream
    return View(desc, engine, *device.allocate(desc.size, stream))


class _Key:
    """Unlike a plain object, it can be referred to weakly."""


_keys: WeakValueDictionary[tuple[object, ...], _Key] = WeakValueDictionary()


def _key_of(view: View) -> object:
    """One object for the views that differ only in address, so that comparing them costs little."""
    producer = view.await_producer
    if not (view.address and isinstance(producer, LibraryStream | None)):
        return object()
    properties = view.desc, view.engine, view.writable, producer, is_tensor(view.owner)
    return _keys.setdefault(properties, _Key())


def _over(desc: MemoryDesc, engine: Engine, buffer: Any) -> View:
    if isinstance(buffer, ctypes.c_void_p):
        buffer = buffer.value or 0
    if type(buffer) is int:
        return _at(desc, engine, buffer)
    if isinstance(buffer, Memory) and (buffer.desc, buffer.engine) == (desc, engine):
        return view_of(buffer)  # even with gaps
    view = view_of(buffer, as_bytes=True)
    view.require_shared("buffer")
    if view.desc.data_type in PACKED and is_run_of_bytes(view.desc):
        view = bytes_within(view)
    layout = layout_of(view.desc)
    if view.engine != engine:
        raise mismatch("buffer", f"an array on {engine}", f"one on {view.engine}")
    if not is_run_of_bytes(view.desc):
        raise mismatch("buffer", "a dense array", "one with gaps, repeats or reversed axes")
    size = ITEM_SIZES[view.desc.data_type]
    if (available := layout.span.length * size) < desc.size:
        raise mismatch("buffer", f"at least {desc.size} bytes", available)
    return aligned(view._replace(desc=desc, address=view.address + layout.span.start * size))


def _at(desc: MemoryDesc, engine: Engine, address: int) -> View:
    """Null stands for a buffer that is yet to be set."""
    if address and not _LOWEST_ADDRESS <= address < 2**64:
        raise mismatch("buffer", "an array or an address", shown(address))
    if address and desc.size and engine.kind != "cpu" and gpu_at(address) != engine:
        raise mismatch("buffer", f"an address on {engine}", hex(address))
    return aligned(View(desc, engine, address))


def _is_flipped(desc: MemoryDesc) -> bool:
    return any(level.stride < 0 for level in layout_of(desc).levels)


def is_run_of_bytes(desc: MemoryDesc) -> bool:
    """Whether the tensor fills its span in ascending order, from the start of a byte."""
    layout = layout_of(desc)
    starts_within = desc.data_type in PACKED and layout.span.start % 2
    return layout.is_dense and not (_is_flipped(desc) or starts_within)


def bytes_within(view: View) -> View:
    """Those that the tensor spans, as flat u8."""
    start = layout_of(view.desc).span.start * ITEM_BITS[view.desc.data_type] // 8
    desc = MemoryDesc((view.desc.size - start,), DataType.u8)
    return view._replace(desc=desc, address=view.address + start)


def aligned(view: View) -> View:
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
    if isinstance(array, np.ndarray) and (wider := _WIDER_DTYPES.get(array.dtype.name)):
        return array.astype(wider)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "iuf":
        return array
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
