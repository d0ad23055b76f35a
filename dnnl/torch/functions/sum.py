"""The sum of many tensors."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from dnnl.core.errors import mismatch
from dnnl.ops.functions.sum import add_n as add_arrays
from dnnl.torch.checks import (
    listed,
    require_device,
    require_shape,
    require_tensor,
)
from dnnl.torch.layouts import laid_out_like
from dnnl.torch.operator import Operator


def add_n(tensors: Iterable[Tensor], scales: Iterable[float] | None = None) -> Tensor:
    """The sum of `scales[i] * tensors[i]`, rounded once. The tensors have one shape.

    The scales are constants. The result has the type that PyTorch gives that expression.
    """
    terms = listed("tensors", tensors)
    if not terms:
        raise mismatch("tensors", "at least one tensor", "none")
    factors = [True] * len(terms) if scales is None else listed("scales", scales)
    if len(factors) != len(terms):
        expected = f"one for each of {len(terms)} tensors"
        raise mismatch("scales", expected, len(factors))
    dtypes = []
    for index, (term, factor) in enumerate(zip(terms, factors, strict=True)):
        name = f"tensors[{index}]"
        require_tensor(name, term)
        require_device(name, term, terms[0])
        require_shape(name, term, terms[0].shape)
        dtypes.append(_scaled_type(term, factor))
    dtype = dtypes[0]
    for other in dtypes:
        dtype = torch.promote_types(dtype, other)
    dtype = {torch.bool: torch.uint8, torch.int16: torch.int32}.get(dtype, dtype)
    return _add_n(terms, [float(factor) for factor in factors], dtype)


def _scaled_type(term: Tensor, factor: object) -> torch.dtype:
    """The type of `factor * term`."""
    if not isinstance(factor, (numbers.Real, torch.SymInt, torch.SymFloat)):
        raise mismatch("scales", "numbers", f"a {type(factor).__name__}")
    if term.is_floating_point() or isinstance(factor, bool):
        return term.dtype
    if isinstance(factor, (numbers.Integral, torch.SymInt)):
        return torch.int64 if term.dtype == torch.bool else term.dtype
    return torch.get_default_dtype()


@Operator
def _add_n(tensors: Sequence[Tensor], scales: Sequence[float], dtype: torch.dtype) -> Tensor:
    return laid_out_like(tensors[0], add_arrays(tensors, scales, dtype=dtype))


@_add_n.register_fake
def _result(tensors: Sequence[Tensor], scales: Sequence[float], dtype: torch.dtype) -> Tensor:
    return torch.empty_like(tensors[0], dtype=dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    tensors, ctx.scales, _ = inputs
    ctx.wanted = [tensor.dtype if tensor.requires_grad else None for tensor in tensors]


def _gradients(ctx: Any, grad: Tensor) -> Any:
    grads = [
        None if dtype is None else (grad if scale == 1 else grad * scale).to(dtype)
        for scale, dtype in zip(ctx.scales, ctx.wanted, strict=True)
    ]
    return grads, None, None


_add_n.register_autograd(_gradients, _save)
_add_n.register_batched(_add_n)
