"""The operator behind batch, group and instance normalization. Results keep the input's layout."""

from typing import Any

import torch
from torch import Tensor

from dnnl.core.errors import mismatch
from dnnl.ops.calls import run
from dnnl.ops.functions.batch_normalization import bind_batch_norm, bind_batch_norm_backward
from dnnl.ops.functions.group_normalization import bind_group_norm, bind_group_norm_backward
from dnnl.torch.checks import require_floats
from dnnl.torch.layouts import in_order_of, laid_out_like
from dnnl.torch.normalization import (
    Gradients,
    arithmetic_type,
    checked_pair,
    dense,
    differentiable_gradients,
    fake_gradients,
    note_wanted,
    only_wanted,
    padded,
    prop_kind_for,
    require_epsilon,
    zero_if_empty,
)
from dnnl.torch.operator import Operator
from dnnl.torch.replay import replayed

WHOLE_BATCH = 0  # in place of a number of groups


def channels_of(input: Tensor) -> tuple[int]:
    """The shape of its weights."""
    require_floats("input", input)
    if input.dim() < 2:
        raise mismatch("input", "a shape of (N, C, ...)", tuple(input.shape))
    return (input.shape[1],)


def normalized(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    groups: int,
    statistics: tuple[Tensor | None, Tensor | None] = (None, None),
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and the mean and the biased variance unless they are given."""
    require_epsilon(eps)
    weight, bias = checked_pair(input, input.shape[1:2], weight=weight, bias=bias)
    found: tuple[Tensor, Tensor, Tensor] = _normalize_channels(
        input, weight, bias, *statistics, eps, groups, dtype or input.dtype
    )
    return found


def running_statistics(
    input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, are_used: bool
) -> tuple[Tensor | None, Tensor | None]:
    """Checks them, and gives them in one type."""
    pair = {"running_mean": running_mean, "running_var": running_var}
    checked = checked_pair(input, channels_of(input), **pair)
    for name, each in pair.items():
        if each is None and are_used:
            raise mismatch(name, "a tensor, as the input's own statistics are not used", None)
        if each is not None and each.requires_grad and torch.is_grad_enabled():
            raise mismatch(name, "a tensor that needs no gradient", "one that does")
    return checked


@replayed
def normalized_by_running(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    statistics = running_statistics(input, running_mean, running_var, are_used=True)
    return normalized(input, weight, bias, eps, WHOLE_BATCH, statistics)[0]


@Operator
def _normalize_channels(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    eps: float,
    groups: int,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor, Tensor]:
    affine = dense(weight), dense(bias)
    if mean is not None:
        inputs = x, dense(mean), dense(variance), *affine
        y = run(bind_batch_norm, ("forward_inference", eps), dtype, None, *inputs)
        return laid_out_like(x, y), mean.new_empty(0), mean.new_empty(0)
    if groups == WHOLE_BATCH:
        found = run(bind_batch_norm, ("forward_training", eps), dtype, None, x, None, None, *affine)
    else:
        found = run(bind_group_norm, ("forward_training", eps, groups), dtype, None, x, *affine)
    zero_if_empty(x, found[1:])
    return laid_out_like(x, found[0]), found[1], found[2]


@_normalize_channels.register_fake
def _results(x: Tensor, *others: Any) -> tuple[Tensor, Tensor, Tensor]:
    _, _, mean, _, _, groups, dtype = others
    shape = x.shape[1:2] if groups == WHOLE_BATCH else (x.shape[0], groups)
    like = x.new_empty(shape, dtype=arithmetic_type(x)) if mean is None else mean.new_empty(0)
    return torch.empty_like(x, dtype=dtype), like, torch.empty_like(like)


@Operator
def _normalize_channels_backward(
    x: Tensor,
    grad: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    eps: float,
    groups: int,
    were_given: bool,
    wants_weight: bool,
    bias_type: torch.dtype | None,
) -> tuple[Tensor, Tensor, Tensor]:
    options = prop_kind_for(wants_weight, bias_type), eps, bias_type
    inputs = x, in_order_of(x, grad), dense(mean), dense(variance), dense(weight)
    if groups == WHOLE_BATCH:
        found = run(bind_batch_norm_backward, (*options, were_given), None, None, *inputs)
    else:
        found = run(bind_group_norm_backward, (*options, groups), None, None, *inputs)
    grad_x, grad_weight, grad_bias = padded(found, wants_weight, bias_type)
    return laid_out_like(x, grad_x), grad_weight, grad_bias


@_normalize_channels_backward.register_fake
def _backward_results(x: Tensor, *others: Any) -> Gradients:
    *_, weight, _, _, _, wants_weight, bias_type = others
    return fake_gradients(torch.empty_like(x), x.shape[1], weight, wants_weight, bias_type)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    x, weight, bias, mean, variance, eps, groups, _ = inputs
    ctx.options = eps, groups, mean is not None
    # A training step may update given statistics before this call's backward.
    statistics = output[1:] if mean is None else (mean.clone(), variance.clone())
    ctx.save_for_backward(x, *statistics, weight)
    note_wanted(ctx, weight, bias, *output[1:])


def _gradients(ctx: Any, grad: Tensor | None, *_: None) -> Any:
    if grad is None:
        return (None,) * 8
    x, *saved = ctx.saved_tensors
    if torch.is_grad_enabled():
        found = _differentiable_gradients(x, grad, *saved, *ctx.options)
    else:
        found = _normalize_channels_backward(x, grad, *saved, *ctx.options, *ctx.wanted)
    return *only_wanted(ctx, found), *(None,) * 5


def _differentiable_gradients(x: Tensor, grad: Tensor, *others: Any) -> Gradients:
    mean, variance, weight, eps, groups, were_given = others
    batch, channels = x.shape[:2]
    split = (channels, 1) if groups == WHOLE_BATCH else (groups, channels // groups)
    rows, grad = (each.reshape(batch, *split, x.shape[2:].numel()) for each in (x, grad))
    weight = None if weight is None else weight.reshape(*split, 1)
    if were_given:
        factor = (variance.to(arithmetic_type(x)) + eps).rsqrt().reshape(*split, 1)
        scaled, centred = grad * factor, rows.to(factor.dtype) - mean.reshape(*split, 1)
        found = scaled if weight is None else scaled * weight, scaled * centred, grad
    else:
        dims = [0, 3] if groups == WHOLE_BATCH else [2, 3]
        found = differentiable_gradients(rows, grad, weight, eps, dims, is_rms=False)
    return found[0].reshape(x.shape), found[1].sum((0, 3)).flatten(), found[2].sum((0, 3)).flatten()


_normalize_channels.register_autograd(_gradients, _save)
