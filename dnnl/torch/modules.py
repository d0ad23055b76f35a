"""Modules that stand in for those of `torch.nn`."""

from typing import TypeVar

import torch
from torch.autograd import forward_ad

from dnnl import InvalidArgumentsError
from dnnl.core.tags import MAX_DIMS
from dnnl.torch.functional import layer_norm, prelu, rms_norm

Model = TypeVar("Model", bound=torch.nn.Module)

# torch.fx records these calls, whose checks need real tensors.
torch.fx.wrap("prelu")
torch.fx.wrap("layer_norm")
torch.fx.wrap("rms_norm")


class PReLU(torch.nn.PReLU):
    """`torch.nn.PReLU`, with the same arguments and state dict, computed by dnnl."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return prelu(input, self.weight)


class LayerNorm(torch.nn.LayerNorm):
    """`torch.nn.LayerNorm`, with the same arguments and state dict, computed by dnnl.

    What only PyTorch can do, such as nested tensors and TorchScript, is left to PyTorch.
    """

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        shape, weight, bias = self.normalized_shape, self.weight, self.bias
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript would compile both sides)
            if _is_for_dnnl(input, self.eps, weight, bias):
                return layer_norm(input, shape, weight, bias, self.eps)
        return torch.nn.functional.layer_norm(input, shape, weight, bias, self.eps)


class RMSNorm(torch.nn.RMSNorm):
    """`torch.nn.RMSNorm`, with the same arguments and state dict, computed by dnnl.

    What only PyTorch can do, such as nested tensors and TorchScript, is left to PyTorch.
    """

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102
            if _is_for_dnnl(x, self.eps, self.weight):
                return rms_norm(x, self.normalized_shape, self.weight, self.eps)
        return torch.nn.functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)


def _is_for_dnnl(input: torch.Tensor, eps: object, *parameters: torch.Tensor | None) -> bool:
    """Whether our operators can do all that may be asked of this call."""
    if isinstance(input, torch.fx.Proxy):
        return True
    is_transformed = forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
    if is_transformed or torch.jit.is_tracing() or isinstance(eps, torch.Tensor):
        return False
    for tensor in (input, *parameters):
        if tensor is not None and type(tensor) not in (torch.Tensor, torch.nn.Parameter):
            return False
    is_plain = input.layout == torch.strided and not input.is_nested and input.is_floating_point()
    return bool(is_plain and input.device.type in ("cpu", "cuda") and input.dim() <= MAX_DIMS)


_REPLACEMENTS = {torch.nn.PReLU: PReLU, torch.nn.LayerNorm: LayerNorm, torch.nn.RMSNorm: RMSNorm}


def convert(model: Model) -> Model:
    """Swaps in dnnl's modules, in place, and returns `model`.

    Parameters and hooks stay the same objects. Subclasses are left alone.
    """
    if not isinstance(model, torch.nn.Module):
        given = type(model).__name__
        raise InvalidArgumentsError(f"model: expected a torch.nn.Module, got a {given}")
    for module in model.modules():
        if type(module) in _REPLACEMENTS:
            module.__class__ = _REPLACEMENTS[type(module)]
    return model
