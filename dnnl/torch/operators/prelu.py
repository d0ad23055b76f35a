"""PReLU."""

from typing import Any

import torch
from torch import Tensor

from dnnl import ops
from dnnl.torch.operators.layouts import laid_out_like
from dnnl.torch.operators.operator import Operator


@Operator
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    return laid_out_like(x, ops.prelu(x, weight))


@prelu.register_fake
def _prelu_result(x: Tensor, weight: Tensor) -> Tensor:
    return torch.empty_like(x)


@Operator
def prelu_backward(x: Tensor, weight: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    grad_x, grad_weight = ops.prelu_backward(x, weight, grad)
    return laid_out_like(x, grad_x), laid_out_like(weight, grad_weight)


@prelu_backward.register_fake
def _prelu_backward_results(x: Tensor, weight: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    return torch.empty_like(x), torch.empty_like(weight)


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


prelu.register_autograd(_prelu_gradients, _save_inputs)
prelu_backward.register_autograd(_prelu_backward_gradients, _save_inputs)
