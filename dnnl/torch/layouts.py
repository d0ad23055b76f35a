"""The layouts of a kernel's inputs, and the strides that its operator promised for the result."""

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


def in_rows(tensor: Tensor) -> Tensor:
    """`tensor`, or a copy if it would have to be transposed on the way to a row-major result.

    The kernels that hold a row on chip take any other strides as they are.
    """
    return tensor if tensor.is_contiguous() or tensor.stride(-1) <= 1 else tensor.contiguous()


def in_order_of(model: Tensor, tensor: Tensor) -> Tensor:
    """`tensor`, or a copy if its innermost dim is not that of `model`, which has its shape."""
    if tensor.stride() == model.stride():
        return tensor
    steps = zip(model.shape, model.stride(), tensor.stride(), strict=True)
    if all(own == 1 for extent, theirs, own in steps if extent > 1 and theirs == 1):
        return tensor
    return torch.empty_like(model, dtype=tensor.dtype).copy_(tensor)
