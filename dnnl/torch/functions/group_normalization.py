"""Group and instance normalization."""

import numbers
from typing import Any

import torch
from torch import Tensor

from dnnl.core.errors import mismatch
from dnnl.torch import autocast
from dnnl.torch.channel_norm import (
    channels_of,
    normalized,
    normalized_by_running,
    running_statistics,
)
from dnnl.torch.replacements import computed_by
from dnnl.torch.replay import replayed
from dnnl.torch.running_statistics import over_images, update_running

# torch.fx then records these calls, whose checks need real tensors.
torch.fx.wrap("group_norm")
torch.fx.wrap("instance_norm")


@replayed
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`torch.nn.functional.group_norm`. The result keeps the input's layout."""
    (channels,) = channels_of(input)
    is_integer = isinstance(num_groups, (int, numbers.Integral, torch.SymInt))
    if not is_integer or num_groups < 1 or channels % num_groups:
        expected = f"a divisor of the {channels} channels of {tuple(input.shape)}"
        raise mismatch("num_groups", expected, repr(num_groups))
    dtype = autocast.result_type("group_norm", input)
    return normalized(input, weight, bias, eps, num_groups, dtype=dtype)[0]


@replayed
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`torch.nn.functional.instance_norm`. With `use_input_stats` it updates any running ones."""
    if not use_input_stats:
        return normalized_by_running(input, running_mean, running_var, weight, bias, eps)
    result, mean, variance = _by_each_image(input, running_mean, running_var, weight, bias, eps)
    if (running_mean is not None or running_var is not None) and input.numel():
        count = input.shape[2:].numel()
        means = over_images(mean), over_images(variance)
        update_running((running_mean, running_var), *means, count, momentum)
    return result


@replayed  # for when the running statistics keep the whole call from being so
def _by_each_image(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    running_statistics(input, running_mean, running_var, are_used=False)
    if input.shape[2:].numel() == 1:
        raise mismatch("input", "more than 1 spatial element", tuple(input.shape))
    return normalized(input, weight, bias, eps, max(input.shape[1], 1))


def _group_forward(module: Any, input: Tensor) -> Tensor:
    return group_norm(input, module.num_groups, module.weight, module.bias, module.eps)


def _instance_forward(module: Any, input: Tensor) -> Tensor:
    module._check_input_dim(input)
    if input.dim() == module._get_no_batch_dim():
        return _instance_forward(module, input.unsqueeze(0)).squeeze(0)
    return instance_norm(
        input,
        *(module.running_mean, module.running_var, module.weight, module.bias),
        use_input_stats=module.training or not module.track_running_stats,
        momentum=module.momentum or 0.0,
        eps=module.eps,
    )


@computed_by(_group_forward)
class GroupNorm(torch.nn.GroupNorm):
    """`torch.nn.GroupNorm`, with the same arguments and state dict, computed by dnnl."""


@computed_by(_instance_forward)
class InstanceNorm1d(torch.nn.InstanceNorm1d):
    """`torch.nn.InstanceNorm1d`, with the same arguments and state dict, computed by dnnl."""


@computed_by(_instance_forward)
class InstanceNorm2d(torch.nn.InstanceNorm2d):
    """`torch.nn.InstanceNorm2d`, with the same arguments and state dict, computed by dnnl."""


@computed_by(_instance_forward)
class InstanceNorm3d(torch.nn.InstanceNorm3d):
    """`torch.nn.InstanceNorm3d`, with the same arguments and state dict, computed by dnnl."""
