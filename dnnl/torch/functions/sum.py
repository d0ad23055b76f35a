"""The sum of many tensors."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from dnnl.core.errors import mismatch
from dnnl.ops.calls import run
from dnnl.ops.functions.sum import bind_sum
from dnnl.torch.checks import (
    listed,
    require_device,
    require_shape,
    require_tensor,
)
from dnnl.torch.layouts import laid_out_like
from dnnl.torch.operator import Operator

_SUBSTITUTES = {torch.bool: torch.uint8, torch.int16: torch.int32}


def add_n(tensors: Iterable[Tensor], scales: Iterable[float] | None = None) -> Tensor:
    """The sum of `scales[i] * tensors[i]`, rounded once. The tensors have one shape.

    The scales are constants. The result has the type that PyTorch gives that expression.
    """
    terms = listed("tensors", tensors)
    if not terms:
        raise mismatch("tensors", "at least one tensor", "none")
    factors = None if scales is None else listed("scales", scales)
    if factors is not None and len(factors) != len(terms):
        expected = f"one for each of {len(terms)} tensors"
        raise mismatch("scales", expected, len(factors))
    dtype = None
    for index, term in enumerate(terms):
        name = f"tensors[{index}]"
        require_tensor(name, term)
        if index:
            require_device(name, term, terms[0])
            require_shape(name, term, terms[0].shape)
        own = term.dtype if factors is None else _scaled_type(term, factors[index])
        dtype = own if dtype in (None, own) else torch.promote_types(dtype, own)
    floats = [1.0] * len(terms) if factors is None else [float(factor) for factor in factors]
    return _add_n(terms, floats, _SUBSTITUTES.get(dtype, dtype))


def _scaled_type(term: Tensor, factor: object) -> torch.dtype:
    """The type of `factor * term`."""
    if not isinstance(factor, (float, numbers.Real, torch.SymInt, torch.SymFloat)):
        raise mismatch("scales", "numbers", f"a {type(factor).__name__}")
    if term.is_floating_point() or isinstance(factor, bool):
        return term.dtype
    if isinstance(factor, (numbers.Integral, torch.SymInt)):
        return torch.int64 if term.dtype == torch.bool else term.dtype
    return torch.get_default_dtype()


@Operator
def _add_n(tensors: Sequence[Tensor], scales: Sequence[float], dtype: torch.dtype) -> Tensor:
    options = (tuple(map(float.hex, scales)),)
    return laid_out_like(tensors[0], run(bind_sum, options, dtype, None, *tensors))


@_add_n.register_fake
def _result(tensors: Sequence[Tensor], scales: Sequence[float], dtype: torch.dtype) -> Tensor:
    return torch.empty_like(tensors[0], dtype=dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    tensors, ctx.scales, _ = inputs
    ctx.wanted = [tensor.dtype if tensor.requires_grad else None for tensor in tensors]


def _gradients(ctx: Any, grad: Tensor) -> Any:
    grads = []
    for index, dtype in enumerate(ctx.wanted):
        scale = ctx.scales[index]
        scaled = None if dtype is None else grad if scale == 1 else grad * scale
        grads.append(scaled if scaled is None or scaled.dtype is dtype else scaled.to(dtype))
    return grads, None, None


_add_n.register_autograd(_gradients, _save)
_add_n.register_batched(_add_n)
