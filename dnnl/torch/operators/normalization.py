"""Layer and RMS normalization over the last dim.

An operator cannot return None, so an empty tensor stands for a result that does not apply.
"""

from typing import Any

import torch
from torch import Tensor

from dnnl.core.data_type import as_data_type
from dnnl.ops.calls import run
from dnnl.ops.plans.normalization import NORM, NORM_BACKWARD
from dnnl.torch.operators.layouts import row_major, row_major_like
from dnnl.torch.operators.operator import Operator


@Operator
def normalize(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    is_rms: bool,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the mean and the variance."""
    operation = NORM[weight is not None, bias is not None]
    options = "forward_training", is_rms, eps
    y, *mean, variance = map(
        row_major, run(operation, options, dtype, None, *_dense(x, weight, bias))
    )
    if not x.numel():  # the statistics of empty rows are NaN, which PyTorch's checks trip over
        for statistic in (*mean, variance):
            statistic.zero_()
    return y, mean[0] if mean else variance.new_empty(0), variance


@normalize.register_fake
def _results(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    is_rms: bool,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor, Tensor]:
    variance = x.new_empty(x.shape[:-1], dtype=arithmetic_type(x))
    return row_major_like(x, dtype), variance.new_empty(0 if is_rms else variance.shape), variance


@Operator
def normalize_backward(
    x: Tensor,
    grad: Tensor,
    variance: Tensor,
    mean: Tensor | None,
    weight: Tensor | None,
    eps: float,
    wants_weight: bool,
    bias_type: torch.dtype | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients for x, for the weight if it is wanted, and for a bias of `bias_type`."""
    operation = NORM_BACKWARD[mean is not None, weight is not None]
    prop_kind = "backward" if wants_weight or bias_type else "backward_data"
    options = prop_kind, eps, bias_type and as_data_type("bias", bias_type)
    found = run(operation, options, None, None, *_dense(x, grad, variance, mean, weight))
    grad_x, *others = map(row_major, found if isinstance(found, tuple) else [found])
    grad_weight = others[0] if wants_weight else x.new_empty(0)
    return grad_x, grad_weight, others[-1] if bias_type else x.new_empty(0)


@normalize_backward.register_fake
def _backward_results(
    x: Tensor,
    grad: Tensor,
    variance: Tensor,
    mean: Tensor | None,
    weight: Tensor | None,
    eps: float,
    wants_weight: bool,
    bias_type: torch.dtype | None,
) -> tuple[Tensor, Tensor, Tensor]:
    grad_weight = (
        weight.new_empty(weight.shape) if weight is not None and wants_weight else x.new_empty(0)
    )
    grad_bias = x.new_empty(x.shape[-1] if bias_type else 0, dtype=bias_type)
    return row_major_like(x, x.dtype), grad_weight, grad_bias


def arithmetic_type(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def _dense(*tensors: Tensor | None) -> list[Tensor]:
    return [tensor.contiguous() for tensor in tensors if tensor is not None]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    x, weight, bias, ctx.eps, is_rms, _ = inputs
    _, mean, variance = output
    ctx.wants_weight = weight is not None and weight.requires_grad
    ctx.bias_type = bias.dtype if bias is not None and bias.requires_grad else None
    ctx.save_for_backward(x, variance, None if is_rms else mean, weight)
    ctx.mark_non_differentiable(mean, variance)
    ctx.set_materialize_grads(False)  # which would launch a kernel for each statistic


def _gradients(ctx: Any, grad: Tensor | None, *_: None) -> Any:
    if grad is None:
        return (None,) * 6
    x, variance, mean, weight = ctx.saved_tensors
    if torch.is_grad_enabled():
        found = _differentiable_gradients(x, grad, weight, ctx.eps, is_rms=mean is None)
    else:
        wanted = ctx.wants_weight, ctx.bias_type
        found = normalize_backward(x, grad, variance, mean, weight, ctx.eps, *wanted)
    grad_weight, grad_bias = (
        found[1] if ctx.wants_weight else None,
        found[2] if ctx.bias_type else None,
    )
    return found[0], grad_weight, grad_bias, None, None, None


def _differentiable_gradients(
    x: Tensor, grad: Tensor, weight: Tensor | None, eps: float, is_rms: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """For a second derivative. The statistics are found again, as they depend on x."""

    def centred(rows: Tensor) -> Tensor:
        return rows if is_rms else rows - rows.mean(-1, keepdim=True)

    x, grad = centred(x.to(arithmetic_type(x))), grad.to(arithmetic_type(x))
    reciprocal = (x.square().mean(-1, keepdim=True) + eps).rsqrt()
    normalized, scaled = x * reciprocal, grad if weight is None else grad * weight
    along = normalized * (scaled * normalized).mean(-1, keepdim=True)
    width = x.shape[-1:]
    return (
        (centred(scaled) - along) * reciprocal,
        (grad * normalized).sum_to_size(width),
        grad.sum_to_size(width),
    )


normalize.register_autograd(_gradients, _save)
