"""What differs between array libraries: telling arrays apart, and allocating.

Most methods return a callable, which is made once for a problem and then run at every call.
"""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from dnnl.core.data_type import DTYPE_NAMES, NUMPY_TYPES, DataType
from dnnl.core.errors import InvalidArgumentsError, invalid, mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.symbolic import deferred
from dnnl.ops.binding import Shape
from dnnl.runtime.checked_call import KeyFunction, Reader, cupy_key, torch_reader
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.foreign import class_of
from dnnl.runtime.memory import Memory

Allocator = Callable[[], Any]
_CUPY_ADDRESS: Reader = attrgetter("data.ptr")


class Library(ABC):
    name: str
    traces = False  # whether an array may be a placeholder, which only `key_function` can explain
    is_row_major = False  # whether its results must be
    counts_bytes = True  # in its strides, and not elements

    @abstractmethod
    def key_function(self) -> KeyFunction:
        """Gives an array's class, shape and layout, and then what tells its type and device."""

    @abstractmethod
    def allocator(self, shape: Shape, desc: MemoryDesc, engine: Engine) -> Allocator:
        """Makes an array of `shape`, with the type and the dense layout of `desc`."""

    def new_address_reader(self) -> Reader | None:
        """Reads the address of what `allocator` made, which needs no check."""
        return None

    def dtype_of(self, data_type: DataType, is_bool: bool) -> Any:
        return np.dtype(bool) if is_bool else NUMPY_TYPES[data_type]

    def address_reader(self, array: Any) -> Reader:
        """Reads the first element's address, for arrays with the dims and strides of this one."""
        return self.new_address_reader() or self.address

    def temporary(self, array: Any) -> Any:
        """Returns an array that the caller will never see, which a graph may go on using."""
        return array

    def address(self, array: Any) -> int | None:
        """Where the first element lies, if the array can be written."""
        return None

    def finisher(self, shape: Shape, beside: Any) -> Callable[[Any], Any] | None:
        """Turns what `allocator` made into a result on the device of `beside`, if it is not one."""
        return None

    def usual_type(self, data_type: DataType) -> DataType:
        return data_type


class _NumPy(Library):
    name = "NumPy"

    def key_function(self) -> KeyFunction:
        return attrgetter("__class__", "shape", "strides", "dtype")

    def allocator(self, shape: Shape, desc: MemoryDesc, engine: Engine) -> Allocator:
        return _in_axis_order(np.empty, shape, desc)

    def address(self, array: Any) -> int | None:
        return int(array.ctypes.data)


class _CuPy(Library):
    name = "CuPy"

    def key_function(self) -> KeyFunction:
        return cupy_key

    def allocator(self, shape: Shape, desc: MemoryDesc, engine: Engine) -> Allocator:
        import cupy

        if desc.data_type in (DataType.f8_e4m3, DataType.f8_e5m2):
            raise invalid("dtype", f": CuPy has no arrays of {desc.data_type}")
        allocate = _in_axis_order(cupy.ndarray, shape, desc)
        if Engine.count("gpu") == 1:
            return allocate
        return _on_device(cupy.cuda, engine.index, allocate)

    def new_address_reader(self) -> Reader | None:
        return _CUPY_ADDRESS

    def temporary(self, array: Any) -> Any:
        device = device_of(Engine("gpu", array.data.device_id))
        if device.is_capturing(stream := device.current_stream()):
            device.keep_for_graph(stream, array)  # CuPy's pool knows nothing of graphs
        return array

    def address(self, array: Any) -> int | None:
        return int(array.data.ptr)


class _PyTorch(Library):
    name = "PyTorch"
    counts_bytes = False

    def key_function(self) -> KeyFunction:
        import torch
        from torch.autograd import forward_ad

        def key(tensor: Any) -> tuple[Any, ...]:
            if tensor.requires_grad and torch.is_grad_enabled():
                message = "dnnl.ops would lose this tensor's gradient; use dnnl.torch, or detach()"
                raise InvalidArgumentsError(message)
            if forward_ad._current_level >= 0:
                refuse_tangent(tensor)
            # As `torch_key`, which would be one more call.
            shape, strides = tensor.shape, tensor.stride()
            return type(tensor), shape, strides, tensor.dtype, tensor.device, tensor.is_neg()

        return key

    def allocator(self, shape: Shape, desc: MemoryDesc, engine: Engine) -> Allocator:
        import torch

        device = torch.device("cpu") if engine.kind == "cpu" else torch.device("cuda", engine.index)
        dtype = getattr(torch, DTYPE_NAMES[desc.data_type])
        return torch_allocator(shape, (desc.strides or ()) if shape else (), dtype, device)

    def new_address_reader(self) -> Reader | None:
        reader: Reader = class_of("torch", "Tensor").data_ptr
        return reader

    def address(self, array: Any) -> int | None:
        return int(array.data_ptr())

    def dtype_of(self, data_type: DataType, is_bool: bool) -> Any:
        import torch

        return getattr(torch, "bool" if is_bool else DTYPE_NAMES[data_type])

    def address_reader(self, array: Any) -> Reader:
        moves = ((n - 1) * step for n, step in zip(array.shape, array.stride(), strict=True))
        item_size = array.element_size()
        return torch_reader(array.numel() and (sum(moves) + 1) * item_size, item_size)


class _Jax(Library):
    """JAX shows no stream to order its allocator with, so a call waits for its own work."""

    name = "JAX"
    traces = is_row_major = True

    def key_function(self) -> KeyFunction:
        import jax

        def layout_of(array: Any) -> Any:
            """It holds the device too. Older versions of JAX call it `layout`."""
            return getattr(array, "format", None) or array.layout

        def key(array: Any) -> tuple[Any, ...]:
            if isinstance(array, jax.core.Tracer):
                raise InvalidArgumentsError("dnnl.ops cannot run inside jit, grad or vmap")
            if len(array.devices()) > 1:
                raise mismatch("array", "an array on one device", "a sharded one")
            wide = self.usual_type(DataType.s64)
            return type(array), array.shape, layout_of(array), array.dtype, wide

        return key

    def allocator(self, shape: Shape, desc: MemoryDesc, engine: Engine) -> Allocator:
        if self.usual_type(desc.data_type) != desc.data_type:
            raise invalid("dtype", f": JAX needs jax_enable_x64 for {desc.data_type}")
        # JAX reads an axis order even into the strides of dims of 1.
        return partial(Memory, MemoryDesc(desc.dims, desc.data_type), engine)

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


def torch_allocator(shape: Shape, strides: Shape, dtype: Any, device: Any) -> Allocator:
    import torch

    allocate = _partial(partial(torch.empty_strided, dtype=dtype, device=device), shape, strides)
    # Inductor's way around the dispatcher takes half as long, and uses the current device.
    direct = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}", None)
    if direct is None:
        return allocate
    directly = _partial(direct, tuple(shape), tuple(strides), dtype)
    if device.type == "cpu" or Engine.count("gpu") == 1:
        return directly
    return _by_device(torch._C._cuda_getDevice, device.index, directly, allocate)


def is_array(value: object) -> bool:
    return any(isinstance(value, class_of(*name)) for name in _BY_CLASS)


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


def _in_axis_order(empty: Callable[..., Any], shape: Shape, desc: MemoryDesc) -> Allocator:
    dtype, strides = NUMPY_TYPES[desc.data_type], desc.strides or ()
    if desc == MemoryDesc(desc.dims, desc.data_type):
        return _partial(empty, shape, dtype)
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    stored = tuple(shape[axis] for axis in order)
    back = tuple(map(order.index, range(len(shape))))
    return _transposed(_partial(empty, stored, dtype), back)


_partial: Callable[..., Allocator] = deferred(partial)


@deferred
def _transposed(allocate: Allocator, axes: Shape) -> Allocator:
    return lambda: allocate().transpose(axes)


@deferred
def _on_device(cuda: Any, index: int, allocate: Allocator) -> Allocator:
    def allocate_on_its_device() -> Any:
        if cuda.runtime.getDevice() == index:
            return allocate()
        with cuda.Device(index):
            return allocate()

    return allocate_on_its_device


@deferred
def _by_device(
    current: Callable[[], int], index: int, here: Allocator, other: Allocator
) -> Allocator:
    return lambda: here() if current() == index else other()
