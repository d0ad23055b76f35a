"""Reads and retypes DLPack capsules.

NumPy and CuPy each refuse some of our types (bf16, fp8), so their importers and exporters
cannot carry every tensor.
"""

import ctypes as ct
from typing import Any, NamedTuple

from dnnl.core.data_type import DataType
from dnnl.core.errors import mismatch

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
_READ_ONLY_FLAG, _IS_COPIED_FLAG = 1, 2
_BOOL = (6, 8)
# (type code, bits)
_CODES = {
    DataType.f64: (2, 64),
    DataType.f32: (2, 32),
    DataType.f16: (2, 16),
    DataType.bf16: (4, 16),
    DataType.f8_e4m3: (10, 8),
    DataType.f8_e5m2: (12, 8),
    DataType.e8m0: (14, 8),
    DataType.s64: (0, 64),
    DataType.s32: (0, 32),
    DataType.s8: (0, 8),
    DataType.u8: (1, 8),
}
_DATA_TYPES = {code: data_type for data_type, code in _CODES.items()} | {_BOOL: DataType.u8}


class _Tensor(ct.Structure):
    _fields_ = (
        ("data", ct.c_void_p),
        ("device_type", ct.c_int32),
        ("device_id", ct.c_int32),
        ("ndim", ct.c_int32),
        ("code", ct.c_uint8),
        ("bits", ct.c_uint8),
        ("lanes", ct.c_uint16),
        ("shape", ct.POINTER(ct.c_int64)),
        ("strides", ct.POINTER(ct.c_int64)),
        ("byte_offset", ct.c_uint64),
    )


class _Versioned(ct.Structure):
    _fields_ = (
        ("major", ct.c_uint32),
        ("minor", ct.c_uint32),
        ("context", ct.c_void_p),
        ("deleter", ct.c_void_p),
        ("flags", ct.c_uint64),
        ("tensor", _Tensor),
    )


# Our own prototypes: those on ctypes.pythonapi are shared with every other library.
_name_of = ct.PYFUNCTYPE(ct.c_char_p, ct.py_object)(("PyCapsule_GetName", ct.pythonapi))
_pointer_of = ct.PYFUNCTYPE(ct.c_void_p, ct.py_object, ct.c_char_p)(
    ("PyCapsule_GetPointer", ct.pythonapi)
)


class Contents(NamedTuple):
    """A capsule's tensor. `address` is that of element (0, 0, ...); strides count elements."""

    address: int
    data_type: DataType | str  # for a type that we lack, a description
    item_size: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    writable: bool
    is_copy: bool


def _open(capsule: Any) -> tuple[_Tensor, int]:
    """The tensor and its flags."""
    name = _name_of(capsule)
    pointer = _pointer_of(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(pointer), 0
    versioned = _Versioned.from_address(pointer)
    if name != b"dltensor_versioned" or versioned.major != 1:
        raise mismatch("array", "an unused capsule of DLPack 0 or 1", name)
    return versioned.tensor, versioned.flags


def read(capsule: Any) -> Contents:
    """Leaves the capsule unconsumed, so it owns the tensor and frees it when dropped."""
    tensor, flags = _open(capsule)
    bits = tensor.bits * tensor.lanes
    data_type = _DATA_TYPES.get((tensor.code, bits)) if tensor.lanes == 1 else None
    return Contents(
        (tensor.data or 0) + tensor.byte_offset,
        data_type or f"DLPack type code {tensor.code} of {bits} bits",
        bits // 8,
        tuple(tensor.shape[: tensor.ndim]),
        tuple(tensor.strides[: tensor.ndim]) if tensor.strides else None,
        not flags & _READ_ONLY_FLAG,
        bool(flags & _IS_COPIED_FLAG),
    )


def retype(capsule: Any, data_type: DataType) -> None:
    """Relabels the elements as another type of the same size."""
    tensor, _ = _open(capsule)
    tensor.code, tensor.bits = _CODES[data_type]
