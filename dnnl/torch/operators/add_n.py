"""The sum of many tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dnnl import ops
from dnnl.torch.operators.layouts import laid_out_like
from dnnl.torch.operators.operator import Operator


@Operator
def add_n(tensors: Sequence[Tensor], scales: Sequence[float], dtype: torch.dtype) -> Tensor:
    return laid_out_like(tensors[0], ops.add_n(tensors, scales, dtype=dtype))


@add_n.register_fake
def _add_n_result(tensors: Sequence[Tensor], scales: Sequence[float], dtype: torch.dtype) -> Tensor:
    return torch.empty_like(tensors[0], dtype=dtype)


def _save_scales(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    tensors, ctx.scales, _ = inputs
    ctx.wanted = [tensor.dtype if tensor.requires_grad else None for tensor in tensors]


def _add_n_gradients(ctx: Any, grad: Tensor) -> Any:
    grads = [
        None if dtype is None else (grad if scale == 1 else grad * scale).to(dtype)
        for scale, dtype in zip(ctx.scales, ctx.wanted, strict=True)
    ]
    return grads, None, None


add_n.register_autograd(_add_n_gradients, _save_scales)
