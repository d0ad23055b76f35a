"""What the modules that stand in for those of `torch.nn` share."""

from typing import TypeVar

import torch
from torch.autograd import forward_ad

from dnnl.core.errors import mismatch
from dnnl.core.tags import MAX_DIMS

Model = TypeVar("Model", bound=torch.nn.Module)
_replacements: dict[type, type] = {}


def replacement(cls: type[Model]) -> type[Model]:
    """Has `convert` use the class in place of its base."""
    _replacements[cls.__bases__[0]] = cls
    return cls


def is_for_dnnl(input: torch.Tensor, eps: object, *parameters: torch.Tensor | None) -> bool:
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


def convert(model: Model) -> Model:
    """Swaps in dnnl's modules, in place, and returns `model`.

    Parameters and hooks stay the same objects. Subclasses are left alone.
    """
    if not isinstance(model, torch.nn.Module):
        raise mismatch("model", "a torch.nn.Module", f"a {type(model).__name__}")
    for module in model.modules():
        if type(module) in _replacements:
            module.__class__ = _replacements[type(module)]
    return model
