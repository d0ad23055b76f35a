"""The operators behind the pooling functions, and their derivatives."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dnnl.ops.binding import Extents
from dnnl.ops.calls import run
from dnnl.ops.functions.pooling import Pool, bind_pooling, bind_pooling_backward, pooled_size
from dnnl.primitives.pooling import MAX_U8_TAPS
from dnnl.torch.operator import Operator
from dnnl.torch.spatial import (
    empty_resized,
    over_one_batch,
)

Window = Sequence[int]  # the kernel, then the stride, the padding and the dilation


def _parts(window: Window) -> tuple[tuple[int, ...], ...]:
    whole, rank = tuple(window), len(window) // 4
    return whole[:rank], whole[rank : 2 * rank], whole[2 * rank : 3 * rank], whole[3 * rank :]


def as_pool(algorithm: str, window: Window, ceil_mode: bool) -> Pool:
    kernel, stride, padding, dilation = _parts(window)
    return Pool(algorithm, kernel, stride, padding, dilation, ceil_mode)


def indices_of(winners: Tensor, sizes: Sequence[int], window: Window) -> Tensor:
    """PyTorch's, which count through an image, from the workspace's, which count taps."""
    (kernel, stride, padding, dilation), numbers = _parts(window), winners.long()
    indices = torch.zeros_like(numbers)
    for dim, size in enumerate(sizes):
        starts = torch.arange(winners.shape[2 + dim], device=winners.device) * stride[dim]
        taps = numbers // math.prod(kernel[dim + 1 :]) % kernel[dim]
        own = starts.view([-1] + [1] * (len(sizes) - 1 - dim)) + taps * dilation[dim] - padding[dim]
        indices = indices * size + own.clamp(0, size - 1)
    return indices


@Operator
def pool(
    x: Tensor,
    algorithm: str,
    window: Sequence[int],
    ceil_mode: bool,
    last: bool,
    dtype: torch.dtype,
) -> Tensor:
    return run(bind_pooling, (as_pool(algorithm, window, ceil_mode), last), dtype, None, x)


@Operator
def max_pool(
    x: Tensor, window: Sequence[int], ceil_mode: bool, last: bool, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Also gives the workspace."""
    options = as_pool("max", window, ceil_mode), last, "forward_training"
    results: tuple[Tensor, Tensor] = run(bind_pooling, options, dtype, None, x)
    return results


@Operator
def _pool_backward(
    grad: Tensor,
    winners: Tensor | None,
    sizes: Sequence[int],
    algorithm: str,
    window: Sequence[int],
    ceil_mode: bool,
    last: bool,
    dtype: torch.dtype,
) -> Tensor:
    options = as_pool(algorithm, window, ceil_mode), last, Extents(sizes)
    return run(bind_pooling_backward, options, dtype, None, grad, winners)


@pool.register_fake
def _result(
    x: Tensor, algorithm: str, window: Window, ceil_mode: bool, last: bool, dtype: torch.dtype
) -> Tensor:
    sizes = [
        pooled_size(size, (kernel - 1) * dilation + 1, stride, padding, padding, ceil_mode)
        for size, kernel, stride, padding, dilation in zip(
            x.shape[2:], *_parts(window), strict=True
        )
    ]
    return empty_resized(x, sizes, last, dtype)


@max_pool.register_fake
def _max_results(x: Tensor, window: Window, *others: Any) -> tuple[Tensor, Tensor]:
    y = _result(x, "max", window, *others)
    is_small = math.prod(_parts(window)[0]) <= MAX_U8_TAPS
    return y, torch.empty_like(y, dtype=torch.uint8 if is_small else torch.int32)


@_pool_backward.register_fake
def _backward_result(grad: Tensor, winners: Tensor | None, sizes: Window, *others: Any) -> Tensor:
    return empty_resized(grad, sizes, *others[-2:])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, *options, _ = inputs
    ctx.sizes, ctx.options = x.shape[2:], (*options, x.dtype)
    if options[0] == "max":  # under `vmap`, a tensor does not show that it needs a gradient
        ctx.save_for_backward(x)


def _gradients(ctx: Any, grad: Tensor) -> Any:
    winners = next((max_pool(x.detach(), *ctx.options[1:])[1] for x in ctx.saved_tensors), None)
    return _pool_backward(grad, winners, ctx.sizes, *ctx.options), *[None] * 5


def _save_winners(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, *options, _ = inputs
    ctx.sizes, ctx.options = x.shape[2:], ("max", *options, x.dtype)
    ctx.save_for_backward(output[1])
    ctx.set_materialize_grads(False)  # or the workspace gets a gradient of zeros


def _max_gradients(ctx: Any, grad: Tensor | None, _: object) -> Any:
    if grad is not None:
        grad = _pool_backward(grad, *ctx.saved_tensors, ctx.sizes, *ctx.options)
    return grad, *[None] * 4


def _save_backward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    grad, winners, _, *options, _ = inputs
    ctx.options = (*options, grad.dtype)
    ctx.save_for_backward(winners)


def _second_gradients(ctx: Any, grad: Tensor) -> Any:
    [winners], (_, window, *_, dtype) = ctx.saved_tensors, ctx.options
    if winners is None:
        return pool(grad, *ctx.options), *[None] * 7
    indices = indices_of(winners, grad.shape[2:], window).flatten(2)
    return grad.flatten(2).gather(2, indices).view(winners.shape).to(dtype), *[None] * 7


pool.register_autograd(_gradients, _save)
max_pool.register_autograd(_max_gradients, _save_winners)
_pool_backward.register_autograd(_second_gradients, _save_backward)
pool.register_batched(over_one_batch(pool))
