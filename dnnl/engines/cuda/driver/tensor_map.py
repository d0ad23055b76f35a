"""Encodes the descriptor that TMA copies by."""

import ctypes
from collections.abc import Callable

from dnnl.core.errors import DeviceError
from dnnl.engines.cuda.codegen.params import TENSOR_MAP_ALIGNMENT, TENSOR_MAP_BYTES, TensorLayout

_UNSIGNED = {1: 0, 2: 1, 4: 2}  # CU_TENSOR_MAP_DATA_TYPE_UINT8, 16 and 32, by their bytes
# CU_TENSOR_MAP_INTERLEAVE_NONE, SWIZZLE_128B, L2_PROMOTION_L2_256B and FLOAT_OOB_FILL_NONE (zeros)
_TILING = 0, 3, 3, 0
_Sizes, _Counts = ctypes.c_uint64 * 3, ctypes.c_uint32 * 3
_Room = ctypes.c_char * (TENSOR_MAP_BYTES + 2 * TENSOR_MAP_ALIGNMENT)


def encode_tiled(encode: Callable[..., int], layout: TensorLayout, address: int) -> bytes:
    """A tensor map. `encode` is cuTensorMapEncodeTiled, which needs a current context."""
    room = _Room()
    start = -ctypes.addressof(room) % (2 * TENSOR_MAP_ALIGNMENT)  # as CUDA 13 declares the type
    tensor = _UNSIGNED[layout.item_size], len(layout.dims), ctypes.c_void_p(address)
    shape = _Sizes(*layout.dims), _Sizes(*layout.strides), _Counts(*layout.box), _Counts(1, 1, 1)
    if status := encode(ctypes.byref(room, start), *tensor, *shape, *_TILING):
        raise DeviceError(f"TMA cannot take {layout} at {address:#x}: CUDA driver error {status}")
    return room.raw[start : start + TENSOR_MAP_BYTES]
