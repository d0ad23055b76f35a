"""The operators `torch.ops.dnnl.*`: their kernels, result layouts and derivatives."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dnnl import ops


@torch.library.custom_op("dnnl::prelu", mutates_args=())
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    return _laid_out_like(x, ops.prelu(x, weight))


@prelu.register_fake
def _prelu_result(x: Tensor, weight: Tensor) -> Tensor:
    return torch.empty_like(x)


@torch.library.custom_op("dnnl::prelu_backward", mutates_args=())
def prelu_backward(x: Tensor, weight: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    grad_x, grad_weight = ops.prelu_backward(x, weight, grad)
    return _laid_out_like(x, grad_x), _laid_out_like(weight, grad_weight)


@prelu_backward.register_fake
def _prelu_backward_results(x: Tensor, weight: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    return torch.empty_like(x), torch.empty_like(weight)


@torch.library.custom_op("dnnl::add_n", mutates_args=())
def add_n(tensors: Sequence[Tensor], scales: Sequence[float], dtype: torch.dtype) -> Tensor:
    return _laid_out_like(tensors[0], ops.add_n(tensors, scales, dtype=dtype))


@add_n.register_fake
def _add_n_result(tensors: Sequence[Tensor], scales: Sequence[float], dtype: torch.dtype) -> Tensor:
    return torch.empty_like(tensors[0], dtype=dtype)


def _laid_out_like(model: Tensor, result: Tensor) -> Tensor:
    """`result` with the strides of `empty_like(model)`, which compiled code relies on."""
    if result.stride() == model.stride():
        return result
    promised = torch.empty_like(model, dtype=result.dtype)
    steps = zip(result.shape, result.stride(), promised.stride(), strict=True)
    if all(extent == 1 or ours == theirs for extent, ours, theirs in steps):
        return promised.set_(result.untyped_storage(), 0, promised.shape, promised.stride())
    return promised.copy_(result)


def _save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: object) -> None:
    ctx.save_for_backward(*inputs)


def _prelu_gradients(ctx: Any, grad: Tensor) -> Any:
    return prelu_backward(*ctx.saved_tensors, grad)


def _prelu_backward_gradients(ctx: Any, of_grad_x: Tensor, of_grad_weight: Tensor) -> Any:
    """Second derivatives are rare, so they are left to PyTorch's own operators."""
    x, weight, grad = ctx.saved_tensors
    channels = [weight.numel() if axis == 1 else 1 for axis in range(x.dim())]
    slope, of_slope, positive = weight.reshape(channels), of_grad_weight.reshape(channels), x > 0
    return (
        torch.where(positive, 0, grad * of_slope),
        torch.where(positive, 0, grad * of_grad_x).sum_to_size(channels).reshape(weight.shape),
        torch.where(positive, of_grad_x, of_grad_x * slope + x * of_slope),
    )


def _save_scales(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    tensors, ctx.scales, _ = inputs
    ctx.wanted = [tensor.dtype if tensor.requires_grad else None for tensor in tensors]


def _add_n_gradients(ctx: Any, grad: Tensor) -> Any:
    grads = [
        None if dtype is None else (grad if scale == 1 else grad * scale).to(dtype)
        for scale, dtype in zip(ctx.scales, ctx.wanted, strict=True)
    ]
    return grads, None, None


prelu.register_autograd(_prelu_gradients, setup_context=_save_inputs)
prelu_backward.register_autograd(_prelu_backward_gradients, setup_context=_save_inputs)
add_n.register_autograd(_add_n_gradients, setup_context=_save_scales)
