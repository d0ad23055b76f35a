"""Batch normalization."""

from typing import Any

import torch
from torch import Tensor

from dnnl.core.errors import mismatch
from dnnl.torch.channel_norm import (
    WHOLE_BATCH,
    normalized,
    normalized_by_running,
    running_statistics,
)
from dnnl.torch.replacements import computed_by
from dnnl.torch.replay import replayed
from dnnl.torch.running_statistics import update_running

torch.fx.wrap("batch_norm")  # torch.fx then records the call, whose checks need real tensors


@replayed
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`torch.nn.functional.batch_norm`. In training it updates the running statistics."""
    if not training:
        return normalized_by_running(input, running_mean, running_var, weight, bias, eps)
    result, mean, variance = _by_the_batch(input, running_mean, running_var, weight, bias, eps)
    if count := _values_a_channel(input):
        update_running((running_mean, running_var), mean, variance, count, momentum)
    return result


def _values_a_channel(input: Tensor) -> int:
    count: int = input.shape[0] * input.shape[2:].numel()
    return count


@replayed
def _by_the_batch(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    running_statistics(input, running_mean, running_var, are_used=False)
    if _values_a_channel(input) == 1:
        raise mismatch("input", "more than 1 value a channel in training", tuple(input.shape))
    return normalized(input, weight, bias, eps, WHOLE_BATCH)


def _forward(module: Any, input: Tensor) -> Tensor:
    module._check_input_dim(input)
    momentum, running = module.momentum, (module.running_mean, module.running_var)
    if module.training and not module.track_running_stats:
        running = None, None
    elif module.training and module.num_batches_tracked is not None:
        module.num_batches_tracked.add_(1)
        if momentum is None:  # a plain average
            momentum = 1 / float(module.num_batches_tracked)
    training = module.training or (running[0] is None and running[1] is None)
    affine = module.weight, module.bias
    return batch_norm(input, *running, *affine, training, momentum or 0.0, module.eps)


@computed_by(_forward)
class BatchNorm1d(torch.nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d`, with the same arguments and state dict, computed by dnnl."""


@computed_by(_forward)
class BatchNorm2d(torch.nn.BatchNorm2d):
    """`torch.nn.BatchNorm2d`, with the same arguments and state dict, computed by dnnl."""


@computed_by(_forward)
class BatchNorm3d(torch.nn.BatchNorm3d):
    """`torch.nn.BatchNorm3d`, with the same arguments and state dict, computed by dnnl."""
