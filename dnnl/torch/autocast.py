"""Autocast's rules. `torch.library.register_autocast` would fix one type for good."""

import torch
from torch import Tensor

_OF_ANY_RANK = (
    "max_pool",
    "avg_pool",
    "adaptive_avg_pool",
    "upsample_nearest",
    "_upsample_nearest_exact",
)
_CANDIDATES = (
    "softmax.int",
    "log_softmax.int",
    "layer_norm",
    "rms_norm",
    "group_norm",
    "pow.Tensor_Scalar",
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"),
    *(f"{name}{rank}d" for name in _OF_ANY_RANK for rank in (1, 2, 3)),
)
# The operators that PyTorch runs in f32, which differ by device and by release.
_IN_F32 = frozenset(
    (name, device)
    for name in _CANDIDATES
    for device in ("cpu", "cuda")
    if torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", f"Autocast{device.upper()}")
)


def lowered(tensor: Tensor) -> Tensor:
    """`tensor` in autocast's lower precision."""
    return tensor.to(torch.get_autocast_dtype(tensor.device.type)) if _is_cast(tensor) else tensor


def result_type(operator: str, tensor: Tensor) -> torch.dtype:
    """The type that PyTorch's `operator` gives. Our kernels widen as they read, with no copy."""
    in_f32 = _is_cast(tensor) and (operator, tensor.device.type) in _IN_F32
    return torch.float32 if in_f32 else tensor.dtype


def _is_cast(tensor: Tensor) -> bool:
    if not torch._C._is_any_autocast_enabled():
        return False
    device = tensor.device.type
    eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
    return bool(eligible and device in ("cpu", "cuda") and torch.is_autocast_enabled(device))
