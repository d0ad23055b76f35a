"""GELU."""

from typing import Any

import torch
from torch import Tensor

from dnnl.core.errors import mismatch
from dnnl.ops.calls import run
from dnnl.ops.functions.eltwise import bind_eltwise, bind_eltwise_backward
from dnnl.torch.checks import require_floats
from dnnl.torch.layouts import laid_out_like
from dnnl.torch.operator import Operator

_ALGORITHMS = {"none": "gelu_erf", "tanh": "gelu_tanh"}


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`torch.nn.functional.gelu`: exact, or with `approximate="tanh"` as in GPT-2."""
    require_floats("input", input)
    if not isinstance(approximate, str) or approximate not in _ALGORITHMS:
        raise mismatch("approximate", "'none' or 'tanh'", repr(approximate))
    return _gelu(input, approximate)


@Operator
def _gelu(x: Tensor, approximate: str) -> Tensor:
    return laid_out_like(
        x, run(bind_eltwise, (_ALGORITHMS[approximate], None, None), None, None, x)
    )


@Operator
def _gelu_backward(x: Tensor, grad: Tensor, approximate: str) -> Tensor:
    options = (_ALGORITHMS[approximate],)
    return laid_out_like(x, run(bind_eltwise_backward, options, None, None, x, grad))


@_gelu.register_fake
@_gelu_backward.register_fake
def _result(x: Tensor, *_: object) -> Tensor:
    return torch.empty_like(x)


def _save(ctx: Any, inputs: tuple[Tensor, str], output: Tensor) -> None:
    x, ctx.approximate = inputs
    ctx.save_for_backward(x)


def _gradients(ctx: Any, grad: Tensor) -> Any:
    [x] = ctx.saved_tensors
    if torch.is_grad_enabled():  # for a second derivative
        return torch.ops.aten.gelu_backward(grad, x, approximate=ctx.approximate), None
    return _gelu_backward(x, grad, ctx.approximate), None


_gelu.register_autograd(_gradients, _save)
