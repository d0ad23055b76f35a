"""The operators that PyTorch's own decompositions express in those that have rules."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions

aten = torch.ops.aten

_WITH_BACKWARD = """
    elu glu hardshrink hardsigmoid hardswish leaky_relu softplus softshrink
    binary_cross_entropy huber_loss mse_loss smooth_l1_loss
"""
_OTHERS = """
    celu threshold hardtanh_backward log_sigmoid_forward log_sigmoid_backward _prelu_kernel_backward
    binary_cross_entropy_with_logits nll_loss_forward nll_loss_backward nll_loss2d_forward
    nll_loss2d_backward native_dropout_backward addcdiv addcmul lerp logsumexp linalg_vector_norm
    nan_to_num xlogy frac eye repeat pixel_shuffle pixel_unshuffle channel_shuffle
    reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d
"""
# In steps, the logits are saved, and not their log-probabilities, which are often twice as wide.
_IN_TRAINING = "_log_softmax _log_softmax_backward_data"
_FOREACH = "abs add addcdiv addcmul clamp_max clamp_min div lerp mul neg pow reciprocal sqrt sub"


def _for_each(name: str, *args: Any, **kwargs: Any) -> Any:
    """An optimizer's operator on lists, whose steps then fuse for each tensor."""
    if name.startswith("addc") and len(args) > 3 and isinstance(args[3], Tensor):
        return NotImplemented
    count = next(len(each) for each in args if isinstance(each, list | tuple))
    rows = zip(*(it if isinstance(it, list | tuple) else [it] * count for it in args), strict=True)
    function = getattr(torch, name)
    return [function(*row[:3], **kwargs, **({"value": row[3]} if row[3:] else {})) for row in rows]


def _transposed(x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(x.dim()))
    if order:
        order[first], order[second] = order[second], order[first]
    return x.permute(order)


def _in_f32(decomposition: Any, x: Tensor, target: Tensor, *others: Any, **options: Any) -> Any:
    """For a loss whose terms cancel, so that they are not rounded first."""

    def widened(each: Any) -> Any:
        return each.float() if isinstance(each, Tensor) and each.itemsize < 4 else each

    return decomposition(*map(widened, (x, target, *others)), **options).to(target.dtype)


@cache
def decompositions(is_training: bool = False) -> dict[Any, Any]:
    names = [
        *_OTHERS.split(),
        *_IN_TRAINING.split() * is_training,
        *(it + end for it in _WITH_BACKWARD.split() for end in ("", "_backward")),
    ]
    theirs = get_decompositions([getattr(aten, name) for name in names])
    with_logits = aten.binary_cross_entropy_with_logits.default
    return {
        **theirs,
        with_logits: partial(_in_f32, theirs[with_logits]),
        **{
            getattr(packet, overload): partial(_for_each, name)
            for name in _FOREACH.split()
            for packet in [getattr(aten, f"_foreach_{name}")]
            for overload in packet.overloads()
            if not overload.endswith("out")
        },
        # The min-cut partitioner would save the results of these views beside their bases.
        aten.detach.default: aten.alias.default,
        aten.transpose.int: _transposed,
        aten._unsafe_view.default: aten.view.default,
    }
