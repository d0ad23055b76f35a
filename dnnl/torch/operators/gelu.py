"""GELU."""

from typing import Any

import torch
from torch import Tensor

from dnnl import ops
from dnnl.ops.calls import run
from dnnl.ops.plans.elementwise import ELTWISE_BACKWARD
from dnnl.torch.operators.layouts import laid_out_like
from dnnl.torch.operators.operator import Operator

ALGORITHMS = {"none": "gelu_erf", "tanh": "gelu_tanh"}


@Operator
def gelu(x: Tensor, approximate: str) -> Tensor:
    return laid_out_like(x, ops.eltwise(x, ALGORITHMS[approximate]))


@Operator
def gelu_backward(x: Tensor, grad: Tensor, approximate: str) -> Tensor:
    return laid_out_like(x, run(ELTWISE_BACKWARD, (ALGORITHMS[approximate],), None, None, x, grad))


@gelu.register_fake
@gelu_backward.register_fake
def _result(x: Tensor, *_: object) -> Tensor:
    return torch.empty_like(x)


def _save(ctx: Any, inputs: tuple[Tensor, str], output: Tensor) -> None:
    x, ctx.approximate = inputs
    ctx.save_for_backward(x)


def _gradients(ctx: Any, grad: Tensor) -> Any:
    [x] = ctx.saved_tensors
    if torch.is_grad_enabled():  # for a second derivative
        return torch.ops.aten.gelu_backward(grad, x, approximate=ctx.approximate), None
    return gelu_backward(x, grad, ctx.approximate), None


gelu.register_autograd(_gradients, _save)
