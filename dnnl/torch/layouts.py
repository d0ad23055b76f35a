"""Gives a kernel's result the strides that its operator promised."""

import torch
from torch import Tensor


def laid_out_like(model: Tensor, result: Tensor) -> Tensor:
    """`result` with the strides of `empty_like(model)`, which compiled code relies on."""
    if result.stride() == model.stride():
        return result
    promised = torch.empty_like(model, dtype=result.dtype)
    steps = zip(result.shape, result.stride(), promised.stride(), strict=True)
    if all(extent == 1 or ours == theirs for extent, ours, theirs in steps):
        return promised.set_(result.untyped_storage(), 0, promised.shape, promised.stride())
    return promised.copy_(result)


def row_major_like(model: Tensor, dtype: torch.dtype) -> Tensor:
    """An empty tensor, laid out as PyTorch's softmax and normalizations lay out their results."""
    return model.new_empty(model.shape, dtype=dtype)


def row_major(result: Tensor) -> Tensor:
    """`result` with the strides of `row_major_like`, even for its dims of 1."""
    if 1 in result.shape or not result.is_contiguous() or not result.numel():
        return laid_out_like(row_major_like(result, result.dtype), result)
    return result
