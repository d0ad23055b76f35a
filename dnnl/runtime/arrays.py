"""Views of other libraries' arrays, without a copy and without importing those libraries."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from dnnl.core import symbolic
from dnnl.core.data_type import ITEM_SIZES, PACKED, DataType, as_data_type
from dnnl.core.errors import invalid, mismatch
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import MemoryDesc, describe
from dnnl.core.values import shown
from dnnl.runtime import dlpack
from dnnl.runtime.device import Device
from dnnl.runtime.engine import Engine, device_of, engine_at, gpu_at
from dnnl.runtime.foreign import LibraryStream, TorchStream, class_of, is_tensor
from dnnl.runtime.view import View

_LEGACY_DEFAULT_STREAM = 1  # how DLPack and the CUDA array interface spell stream 0


def view_of_array(array: Any, *, as_bytes: bool = False) -> View:
    """The array's elements where they lie; with `as_bytes` its bytes, whatever its type."""
    if isinstance(array, np.ndarray | np.generic):
        return _of_numpy(array, as_bytes)
    if isinstance(array, class_of("cupy", "ndarray")):
        return _of_cupy(array, as_bytes)
    if is_tensor(array):
        return _of_torch(array, as_bytes, sys.modules["torch"])
    if hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__"):
        return _of_dlpack(array, as_bytes)
    if interface := getattr(array, "__cuda_array_interface__", None):
        return _of_cuda_interface(array, interface, as_bytes)
    if isinstance(array, bytes | bytearray | memoryview):
        return _of_numpy(np.asarray(memoryview(array)), as_bytes)
    raise mismatch("array", "a NumPy, CuPy, PyTorch or DLPack array", shown(array))


def _of_numpy(array: Any, as_bytes: bool) -> View:
    if isinstance(array, class_of("numpy.ma", "MaskedArray")) or array.dtype.hasobject:
        given = "Python objects" if array.dtype.hasobject else "a masked array"
        raise mismatch("array", "plain numbers", given)
    writable = array.flags.writeable
    array = np.asarray(array)
    desc = array_desc(array.shape, array.strides, array.dtype, array.itemsize, as_bytes)
    return _view(desc, engine_at("cpu"), array.ctypes.data, array, writable)


def _of_cupy(array: Any, as_bytes: bool) -> View:
    engine = engine_at("gpu", array.data.device_id)
    desc = array_desc(array.shape, array.strides, array.dtype, array.itemsize, as_bytes)
    producer = _cupy_stream(device_of(engine))
    return _view(desc, engine, array.data.ptr, array, True, producer)


def _of_torch(tensor: Any, as_bytes: bool, torch: Any) -> View:
    device = tensor.device
    if device.type not in ("cpu", "cuda") or tensor.layout != torch.strided or tensor.is_nested:
        given = f"a {'nested' if tensor.is_nested else tensor.layout} tensor on {device}"
        raise mismatch("array", "a strided tensor on the CPU or a CUDA device", given)
    if tensor.is_neg():
        raise invalid("array", ": the tensor is lazily negated; call resolve_neg()")
    size = tensor.element_size()
    strides = tuple(stride * size for stride in tensor.stride())
    desc = array_desc(tuple(tensor.shape), strides, tensor.dtype, size, as_bytes)
    if desc.size and not tensor.data_ptr():
        raise mismatch("array", "a tensor with storage", f"a {type(tensor).__name__} without")
    # Sharded training frees a tensor's storage and leaves its shape.
    held = tensor.untyped_storage().nbytes() - tensor.storage_offset() * size
    if desc.size and held < desc.size:
        raise mismatch("array", f"a tensor with {desc.size} bytes of storage", max(held, 0))
    # An alias keeps this storage alive even if the caller rebinds `tensor.data`.
    owner = tensor.detach()
    if device.type == "cpu":
        return _view(desc, engine_at("cpu"), tensor.data_ptr(), owner, True)
    engine = engine_at("gpu", device.index)
    producer = torch_stream(device_of(engine), engine.index, torch)
    return _view(desc, engine, tensor.data_ptr(), owner, True, producer)


def _of_dlpack(array: Any, as_bytes: bool) -> View:
    device_type, index = array.__dlpack_device__()
    await_producer = None
    if device_type in (dlpack.CPU, dlpack.CUDA_HOST):
        engine, stream = engine_at("cpu"), None
    elif device_type in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        engine = engine_at("gpu", index)
        stream = device_of(engine).current_stream() or _LEGACY_DEFAULT_STREAM

        def await_producer(stream: int) -> None:
            _export(array, stream or _LEGACY_DEFAULT_STREAM)  # the producer orders the stream

    else:
        raise mismatch("array", "CPU or CUDA memory", f"DLPack device type {int(device_type)}")
    capsule, was_refused = _export(array, stream)
    tensor = dlpack.read(capsule)
    size = tensor.item_size
    strides = tensor.strides and tuple(stride * size for stride in tensor.strides)
    desc = array_desc(tensor.shape, strides, tensor.data_type, size, as_bytes)
    # JAX arrays are immutable, though their capsules do not say so.
    writable = tensor.writable and not type(array).__module__.startswith("jax")
    view = _view(desc, engine, tensor.address, (array, capsule), writable, await_producer)
    return view._replace(is_copy=was_refused or tensor.is_copy)


def _of_cuda_interface(array: Any, interface: dict[str, Any], as_bytes: bool) -> View:
    (address, is_read_only), strides = interface["data"], interface.get("strides")
    if interface.get("mask") is not None:
        raise mismatch("array", "plain numbers", "a masked array")
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    desc = array_desc(shape, strides and tuple(strides), dtype, dtype.itemsize, as_bytes)
    if (engine := gpu_at(address) if desc.size else engine_at("gpu")) is None:
        raise mismatch("array", "memory on a GPU", f"the address {address:#x}")
    producer = None
    if stream := interface.get("stream"):
        handle = 0 if stream == _LEGACY_DEFAULT_STREAM else int(stream)
        producer = LibraryStream(device_of(engine), lambda: handle)
    return _view(desc, engine, address, array, not is_read_only, producer)


def _export(array: Any, stream: int | None) -> tuple[Any, bool]:
    """The capsule, and whether the producer refused to make it without a copy."""
    export = partial(array.__dlpack__, stream=stream)
    try:
        try:
            return export(max_version=(1, 1), copy=False), False
        except TypeError:  # a producer older than DLPack 1.0
            return export(), False
        except BufferError:
            return export(max_version=(1, 1)), True
    except (BufferError, RuntimeError) as error:
        raise invalid("array", f": its library will not export it: {error}") from error


@cache
def _cupy_stream(device: Device) -> LibraryStream:
    return LibraryStream(device, device.current_stream)


@cache
def torch_stream(device: Device, index: int, torch: Any) -> LibraryStream:
    def public(index: int) -> int:
        return int(torch.cuda.current_stream(index).cuda_stream)

    # The private function, which Triton also uses, is many times faster.
    current = getattr(torch._C, "_cuda_getCurrentRawStream", public)
    return TorchStream(device, partial(current, index), torch.device("cuda", index))


@symbolic.lru_cache(1024)
def array_desc(
    shape: Sequence[int], byte_strides: Sequence[int] | None, dtype: Any, size: int, as_bytes: bool
) -> MemoryDesc:
    if as_bytes and not byte_strides:
        return MemoryDesc((prod(shape) * size,), DataType.u8)
    if as_bytes:  # only to be measured, so it may have any rank
        return describe(Layout.strided((*shape, size), (*(byte_strides or ()), 1)), DataType.u8)
    data_type = as_data_type("array type", dtype)
    if data_type in PACKED:
        remedy = "use Memory.copy_from, or give a Memory the packed bytes as its buffer"
        raise invalid("array type", f": {dtype} is not packed two to a byte; {remedy}")
    if not byte_strides:
        return MemoryDesc(shape or (1,), data_type)
    if any(step % size for extent, step in zip(shape, byte_strides, strict=True) if extent > 1):
        raise mismatch("array strides", f"multiples of the {size}-byte element", byte_strides)
    return MemoryDesc(shape, data_type, strides=[step // size for step in byte_strides])


def _view(
    desc: MemoryDesc,
    engine: Engine,
    first_element: int,
    owner: object,
    writable: bool,
    await_producer: Callable[[int], None] | None = None,
) -> View:
    address = first_element - desc.offset * ITEM_SIZES[desc.data_type]
    return View(desc, engine, address, owner, writable, await_producer)
