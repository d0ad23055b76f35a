"""What differs between array libraries: telling arrays apart, allocating, viewing, streams.

Most methods return a callable, which is made once for a problem and then run at every call.
"""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cache, lru_cache, partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from dnnl.core.data_type import DTYPE_NAMES, NUMPY_TYPES, Array, DataType
from dnnl.core.errors import InvalidArgumentsError, invalid, mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.ops.binding import Shape
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.foreign import class_of
from dnnl.runtime.memory import Memory
from dnnl.runtime.stream import Stream

KeyFunction = Callable[[Any], Hashable]


class Library(ABC):
    name: str
    traces = False  # whether an array may be a placeholder, which only `key_function` can explain
    is_row_major = False  # whether its results must be

    @abstractmethod
    def key_function(self) -> KeyFunction:
        """Gives equal values only for arrays of one class, shape, layout, type and device."""

    @abstractmethod
    def allocator(self, shape: Shape, desc: MemoryDesc, engine: Engine) -> Callable[[], Any]:
        """Makes an array of `shape`, with the type and the dense layout of `desc`."""

    def viewer(self, desc: MemoryDesc, engine: Engine) -> Callable[[Any], Any]:
        """Views an array as `desc`, which only adds dims of 1 to it."""
        return methodcaller("reshape", desc.dims)

    def transposer(self, order: Shape, desc: MemoryDesc, engine: Engine) -> Callable[[Any], Any]:
        """Views an array of the same rank as `desc`, whose dims are its axes in `order`."""
        return methodcaller("transpose", order)

    def filler(self, desc: MemoryDesc, engine: Engine) -> Callable[[Array], Any]:
        """Puts a 0-d host array on the engine as `desc`, in the order of the current stream."""
        return methodcaller("reshape", desc.dims)

    def temporary(self, array: Any) -> Any:
        """Returns an array that the caller will never see, which a graph may go on using."""
        return array

    def address(self, array: Any) -> int | None:
        """Where the first element lies, if the array can be written."""
        return None

    def stream_finder(self, engine: Engine) -> Callable[[], Stream]:
        """Finds the library's current stream."""
        stream = Stream(engine)
        return lambda: stream

    def finisher(self, shape: Shape, beside: Any) -> Callable[[Any], Any] | None:
        """Turns what `allocator` made into a result on the device of `beside`, if it is not one."""
        return None

    def usual_type(self, data_type: DataType) -> DataType:
        return data_type


class _NumPy(Library):
    name = "NumPy"

    def key_function(self) -> KeyFunction:
        return attrgetter("__class__", "shape", "strides", "dtype")

    def allocator(self, shape: Shape, desc: MemoryDesc, engine: Engine) -> Callable[[], Any]:
        return _in_axis_order(np.empty, shape, desc)

    def viewer(self, desc: MemoryDesc, engine: Engine) -> Callable[[Any], Any]:
        return lambda array: np.asarray(array).reshape(desc.dims)  # a matrix would stay 2-D

    def address(self, array: Any) -> int | None:
        return int(array.ctypes.data)


class _CuPy(Library):
    name = "CuPy"

    def key_function(self) -> KeyFunction:
        return attrgetter("__class__", "shape", "strides", "dtype", "data.device_id")

    def allocator(self, shape: Shape, desc: MemoryDesc, engine: Engine) -> Callable[[], Any]:
        import cupy

        if desc.data_type in (DataType.f8_e4m3, DataType.f8_e5m2):
            raise invalid("dtype", f": CuPy has no arrays of {desc.data_type}")
        allocate = _in_axis_order(cupy.ndarray, shape, desc)
        if Engine.count("gpu") == 1:
            return allocate

        def allocate_on_its_device() -> Any:
            if cupy.cuda.runtime.getDevice() == engine.index:
                return allocate()
            with cupy.cuda.Device(engine.index):
                return allocate()

        return allocate_on_its_device

    def viewer(self, desc: MemoryDesc, engine: Engine) -> Callable[[Any], Any]:
        return methodcaller("reshape", *desc.dims)

    def filler(self, desc: MemoryDesc, engine: Engine) -> Callable[[Array], Any]:
        allocate = self.allocator(desc.dims, desc, engine)
        bits = np.dtype(f"i{desc.size}")  # as a float, CuPy would fill -0.0 as 0.0

        def filled(number: Array) -> Any:
            array = allocate()
            with array.device:
                array.view(bits).fill(number.view(bits).item())
            return self.temporary(array)

        return filled

    def temporary(self, array: Any) -> Any:
        device = device_of(Engine("gpu", array.data.device_id))
        if device.is_capturing(stream := device.current_stream()):
            device.keep_for_graph(stream, array)  # CuPy's pool knows nothing of graphs
        return array

    def address(self, array: Any) -> int | None:
        return int(array.data.ptr)


class _PyTorch(Library):
    name = "PyTorch"

    def key_function(self) -> KeyFunction:
        import torch
        from torch.autograd import forward_ad

        def key(tensor: Any) -> tuple[Any, ...]:
            if tensor.requires_grad and torch.is_grad_enabled():
                message = "dnnl.ops would lose this tensor's gradient; use dnnl.torch, or detach()"
                raise InvalidArgumentsError(message)
            if forward_ad._current_level >= 0:
                refuse_tangent(tensor)
            return type(tensor), tensor.shape, tensor.stride(), tensor.dtype, tensor.device

        return key

    def allocator(self, shape: Shape, desc: MemoryDesc, engine: Engine) -> Callable[[], Any]:
        import torch

        device = torch.device("cpu") if engine.kind == "cpu" else torch.device("cuda", engine.index)
        dtype = getattr(torch, DTYPE_NAMES[desc.data_type])
        strides = desc.strides if shape else ()
        return partial(torch.empty_strided, shape, strides, dtype=dtype, device=device)

    def viewer(self, desc: MemoryDesc, engine: Engine) -> Callable[[Any], Any]:
        return methodcaller("view", *desc.dims)

    def transposer(self, order: Shape, desc: MemoryDesc, engine: Engine) -> Callable[[Any], Any]:
        return methodcaller("permute", order)

    def filler(self, desc: MemoryDesc, engine: Engine) -> Callable[[Array], Any]:
        allocate = self.allocator(desc.dims, desc, engine)
        return lambda number: allocate().fill_(number.item())

    def address(self, array: Any) -> int | None:
        return int(array.data_ptr())

    def stream_finder(self, engine: Engine) -> Callable[[], Stream]:
        return super().stream_finder(engine) if engine.kind == "cpu" else _torch_streams(engine)


class _Jax(Library):
    """JAX shows no stream to order its allocator with, so a call waits for its own work."""

    name = "JAX"
    traces = is_row_major = True

    def key_function(self) -> KeyFunction:
        import jax

        def layout_of(array: Any) -> Any:
            """It holds the device too. Older versions of JAX call it `layout`."""
            return getattr(array, "format", None) or array.layout

        def key(array: Any) -> Hashable:
            if isinstance(array, jax.core.Tracer):
                raise InvalidArgumentsError("dnnl.ops cannot run inside jit, grad or vmap")
            if len(array.devices()) > 1:
                raise mismatch("array", "an array on one device", "a sharded one")
            return array.shape, array.dtype, layout_of(array), self.usual_type(DataType.s64)

        return key

    def allocator(self, shape: Shape, desc: MemoryDesc, engine: Engine) -> Callable[[], Any]:
        if self.usual_type(desc.data_type) != desc.data_type:
            raise invalid("dtype", f": JAX needs jax_enable_x64 for {desc.data_type}")
        # JAX reads an axis order even into the strides of dims of 1.
        return partial(Memory, MemoryDesc(desc.dims, desc.data_type), engine)

    def viewer(self, desc: MemoryDesc, engine: Engine) -> Callable[[Any], Any]:
        return partial(Memory, desc, engine)

    def transposer(self, order: Shape, desc: MemoryDesc, engine: Engine) -> Callable[[Any], Any]:
        return partial(Memory, desc, engine)

    def filler(self, desc: MemoryDesc, engine: Engine) -> Callable[[Array], Any]:
        def filled(number: Array) -> Memory:
            memory = Memory(desc, engine)
            memory.copy_from(number.reshape(desc.dims))
            return memory

        return filled

    def finisher(self, shape: Shape, beside: Any) -> Callable[[Any], Any] | None:
        import jax

        [device] = beside.devices()

        def to_jax(memory: Memory) -> Any:
            if not memory.desc.size:
                return jax.device_put(memory.numpy().reshape(shape), device)
            array = jax.dlpack.from_dlpack(memory).reshape(shape)
            if memory.engine.kind == "cpu":
                return jax.device_put(array, device)  # DLPack knows of one CPU, and JAX of several
            # JAX lets go of borrowed memory while its kernels may still be reading it.
            return jax.numpy.array(array, copy=True).block_until_ready()

        return to_jax

    def usual_type(self, data_type: DataType) -> DataType:
        import jax

        narrower = {DataType.s64: DataType.s32, DataType.f64: DataType.f32}
        return data_type if jax.config.jax_enable_x64 else narrower.get(data_type, data_type)


_BY_CLASS = {
    ("numpy", "ndarray"): _NumPy(),
    ("cupy", "ndarray"): _CuPy(),
    ("torch", "Tensor"): _PyTorch(),
    ("jax", "Array"): _Jax(),
}


def library_of(array: Any) -> Library:
    for (module, name), library in _BY_CLASS.items():
        if isinstance(array, class_of(module, name)):
            return library
    given = f"{type(array).__name__} {reprlib.repr(array)}"
    raise mismatch("array", "a NumPy, CuPy, PyTorch or JAX array", given)


def is_same_place(out: Any, other: Any) -> bool:
    """Whether two arrays have one shape and start at one address."""
    if other is None or getattr(out, "shape", None) != getattr(other, "shape", False):
        return False
    try:
        address = library_of(out).address(out)
        return address is not None and address == library_of(other).address(other)
    except (InvalidArgumentsError, RuntimeError):  # the call itself will say what is wrong
        return False


def refuse_tangent(tensor: Any) -> None:
    """PyTorch would take a missing forward-mode derivative for zero."""
    from torch.autograd import forward_ad

    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        raise InvalidArgumentsError("dnnl has no forward-mode gradients")


def _in_axis_order(empty: Callable[..., Any], shape: Shape, desc: MemoryDesc) -> Callable[[], Any]:
    dtype, strides = NUMPY_TYPES[desc.data_type], desc.strides or ()
    if desc == MemoryDesc(desc.dims, desc.data_type):
        return partial(empty, shape, dtype)
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    stored = tuple(shape[axis] for axis in order)
    back = tuple(map(order.index, range(len(shape))))
    return lambda: empty(stored, dtype).transpose(back)


@cache
def _torch_streams(engine: Engine) -> Callable[[], Stream]:
    import torch

    # torch.cuda.current_stream takes as long as a kernel launch.
    current_handle, index = torch._C._cuda_getCurrentRawStream, engine.index
    stream_of = lru_cache(maxsize=128)(partial(Stream, engine))
    return lambda: stream_of(current_handle(index))
