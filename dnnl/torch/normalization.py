"""What the normalizations share: checks, the gradients' bookkeeping, and a second derivative.

An operator cannot return None, so an empty tensor stands for a result that does not apply.
"""

import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dnnl.core.errors import mismatch
from dnnl.torch.checks import require_device, require_floats, require_shape

Gradients = tuple[Tensor, Tensor, Tensor]  # for the input, the weight and the bias


def require_epsilon(eps: float) -> None:
    if not isinstance(eps, (float, numbers.Real, torch.SymFloat)) or not eps >= 0:
        raise mismatch("eps", "a number that is not negative", repr(eps))


def checked_pair(
    input: Tensor, shape: Sequence[int], **pair: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    """Two optional tensors of this shape, in one type."""
    for name, tensor in pair.items():
        if tensor is not None:
            require_floats(name, tensor)
            require_device(name, tensor, input)
            require_shape(name, tensor, shape)
    first, second = pair.values()
    if first is not None and second is not None and first.dtype != second.dtype:
        common = torch.promote_types(first.dtype, second.dtype)
        return first.to(common), second.to(common)
    return first, second


def arithmetic_type(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def dense(vector: Tensor | None) -> Tensor | None:
    return None if vector is None else vector.contiguous()


def zero_if_empty(x: Tensor, statistics: Sequence[Tensor]) -> None:
    """The statistics of empty rows are NaN, which PyTorch's checks trip over."""
    if not x.numel():
        for statistic in statistics:
            statistic.zero_()


def note_wanted(ctx: Any, weight: Tensor | None, bias: Tensor | None, *statistics: Tensor) -> None:
    """Sets `ctx.wanted`: whether the weight needs a gradient, and the bias's type if it does."""
    bias_type = bias.dtype if bias is not None and bias.requires_grad else None
    ctx.wanted = weight is not None and weight.requires_grad, bias_type
    ctx.mark_non_differentiable(*statistics)
    ctx.set_materialize_grads(False)  # which would launch a kernel for each statistic


def prop_kind_for(wants_weight: bool, bias_type: torch.dtype | None) -> str:
    return "backward" if wants_weight or bias_type else "backward_data"


def padded(found: Any, wants_weight: bool, bias_type: torch.dtype | None) -> Gradients:
    """A backward primitive's results, as an operator's."""
    grad_x, *others = found if type(found) is tuple else [found]
    grad_weight = others[0] if wants_weight else grad_x.new_empty(0)
    return grad_x, grad_weight, others[-1] if bias_type else grad_x.new_empty(0)


def fake_gradients(
    grad_x: Tensor, length: int, weight: Tensor | None, wants_weight: bool, bias_type: Any
) -> Gradients:
    grad_weight = (
        weight.new_empty(length) if weight is not None and wants_weight else grad_x.new_empty(0)
    )
    return grad_x, grad_weight, grad_x.new_empty(length if bias_type else 0, dtype=bias_type)


def only_wanted(ctx: Any, found: Gradients) -> tuple[Tensor | None, ...]:
    return found[0], found[1] if ctx.wanted[0] else None, found[2] if ctx.wanted[1] else None


def differentiable_gradients(
    x: Tensor, grad: Tensor, weight: Tensor | None, eps: float, dims: Sequence[int], is_rms: bool
) -> Gradients:
    """For a second derivative. The statistics along `dims` are found again, as they depend on x.

    The gradients for the weight and the bias are still to be summed.
    """

    def centred(rows: Tensor) -> Tensor:
        return rows if is_rms else rows - rows.mean(dims, keepdim=True)

    x, grad = centred(x.to(arithmetic_type(x))), grad.to(arithmetic_type(x))
    reciprocal = (x.square().mean(dims, keepdim=True) + eps).rsqrt()
    normalized, scaled = x * reciprocal, grad if weight is None else grad * weight
    along = normalized * (scaled * normalized).mean(dims, keepdim=True)
    return (centred(scaled) - along) * reciprocal, grad * normalized, grad
