"""Softmax and log-softmax."""

from typing import Any

import torch
from torch import Tensor

from dnnl.ops.calls import run
from dnnl.ops.plans.softmax import SOFTMAX, SOFTMAX_BACKWARD
from dnnl.torch.operators.layouts import row_major, row_major_like
from dnnl.torch.operators.operator import Operator


@Operator
def softmax(x: Tensor, algorithm: str, dim: int, dtype: torch.dtype) -> Tensor:
    return row_major(run(SOFTMAX, (algorithm, dim), dtype, None, x.contiguous()))


@Operator
def softmax_backward(
    y: Tensor, grad: Tensor, algorithm: str, dim: int, dtype: torch.dtype
) -> Tensor:
    return row_major(run(SOFTMAX_BACKWARD, (algorithm, dim), dtype, None, y, grad.contiguous()))


@softmax.register_fake
@softmax_backward.register_fake
def _result(model: Tensor, *arguments: Any) -> Tensor:
    return row_major_like(model, arguments[-1])


def _save(ctx: Any, inputs: tuple[Tensor, str, int, torch.dtype], output: Tensor) -> None:
    x, ctx.algorithm, ctx.dim, _ = inputs
    ctx.dtype = x.dtype
    ctx.save_for_backward(output)


def _gradients(ctx: Any, grad: Tensor) -> Any:
    [y] = ctx.saved_tensors
    if not torch.is_grad_enabled():
        return softmax_backward(y, grad, ctx.algorithm, ctx.dim, ctx.dtype), None, None, None
    # For a second derivative.
    aten = torch.ops.aten
    backward = (
        aten._log_softmax_backward_data if ctx.algorithm == "log" else aten._softmax_backward_data
    )
    return backward(grad, y, ctx.dim, y.dtype), None, None, None


softmax.register_autograd(_gradients, _save)
