"""The moving averages that batch and instance normalization keep."""

from typing import Any

import torch
from torch import Tensor

from dnnl.ops.calls import run
from dnnl.ops.functions.binary import bind_weighted_sum
from dnnl.ops.functions.reduction import mean as mean_over
from dnnl.torch.operator import are_plain
from dnnl.torch.recording import note_other_effect


def update_running(
    running: tuple[Tensor | None, Tensor | None],
    mean: Tensor,
    variance: Tensor,
    count: int,
    momentum: float | Tensor,
) -> None:
    """From the statistics of `count` elements. The running variance is unbiased."""
    # In 16 bits the two weights would not add up to 1.
    share: Any = momentum.double() if isinstance(momentum, Tensor) else float(momentum)
    factors = 1, count / (count - 1)
    for average, found, factor in zip(running, (mean, variance), factors, strict=True):
        if average is None:
            continue
        weights = 1 - share, share * factor
        if _is_for_binary(average, found, share):
            run(bind_weighted_sum, (), None, average, average, found, *weights)
        else:
            note_other_effect()
            old = average.to(torch.promote_types(average.dtype, found.dtype))
            average.detach().copy_(old * weights[0] + found * weights[1])


def over_images(statistic: Tensor) -> Tensor:
    """The mean of each image's, by a call that can be replayed."""
    if _is_eager(statistic):
        found: Tensor = mean_over(statistic, 0)
        return found
    return statistic.mean(0)


def _is_eager(*tensors: Tensor) -> bool:
    """A compiler fuses PyTorch's operators."""
    return not torch.compiler.is_compiling() and are_plain(tensors)


def _is_for_binary(average: Tensor, found: Tensor, momentum: float | Tensor) -> bool:
    """A scale has too few digits for f64."""
    is_number = not isinstance(momentum, Tensor)
    return _is_eager(average, found) and is_number and average.dtype is not torch.float64
