"""Encodes the descriptor that TMA copies by."""

import ctypes

from dnnl.core.errors import DeviceError
from dnnl.engines.cuda.codegen.params import TENSOR_MAP_ALIGNMENT, TENSOR_MAP_BYTES, TensorLayout

_UNSIGNED = {1: 0, 2: 1, 4: 2}  # CU_TENSOR_MAP_DATA_TYPE_UINT8, 16 and 32, by their bytes
_TFLOAT32 = 11
_SWIZZLES = {32: 1, 64: 2, 128: 3}  # CU_TENSOR_MAP_SWIZZLE_32B, 64B and 128B
_NO_INTERLEAVE, _PROMOTE_128B, _PROMOTE_256B, _FILL_ZEROS = 0, 2, 3, 0
_Sizes, _Counts = ctypes.c_uint64 * 5, ctypes.c_int32 * 5
_Room = ctypes.c_char * (TENSOR_MAP_BYTES + 2 * TENSOR_MAP_ALIGNMENT)


def tensor_map_bytes(driver: ctypes.CDLL, layout: TensorLayout, address: int) -> bytes:
    """The driver needs a current context."""
    room = _Room()
    start = -ctypes.addressof(room) % (2 * TENSOR_MAP_ALIGNMENT)  # as CUDA 13 declares the type
    size, dims, strides, box, im2col, steps, is_tf32, swizzle = layout
    kind = _TFLOAT32 if is_tf32 else _UNSIGNED[size]
    tensor = kind, len(dims), ctypes.c_void_p(address), _Sizes(*dims), _Sizes(*strides)
    # Rows that straddle cache lines took a sixth longer with the wider fetches from DRAM.
    promotion = _PROMOTE_128B if strides[0] % 128 else _PROMOTE_256B
    options = _NO_INTERLEAVE, _SWIZZLES[swizzle or box[0] * size], promotion, _FILL_ZEROS
    every = _Counts(1, *(*steps, 1, 1, 1, 1)[:4])
    target = ctypes.byref(room, start)
    if im2col:
        walk = _Counts(*im2col.lower), _Counts(*im2col.upper), *box, every
        status = driver.cuTensorMapEncodeIm2col(target, *tensor, *walk, *options)
    else:
        status = driver.cuTensorMapEncodeTiled(target, *tensor, _Counts(*box), every, *options)
    if status:
        raise DeviceError(f"TMA cannot take {layout} at {address:#x}: CUDA driver error {status}")
    return room.raw[start : start + TENSOR_MAP_BYTES]
