"""Modules that stand in for those of `torch.nn`."""

from typing import TypeVar

import torch

from dnnl import InvalidArgumentsError
from dnnl.torch.functional import prelu

Model = TypeVar("Model", bound=torch.nn.Module)

torch.fx.wrap("prelu")  # torch.fx records the call, whose checks need real tensors


class PReLU(torch.nn.PReLU):
    """`torch.nn.PReLU`, with the same arguments and state dict, computed by dnnl."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return prelu(input, self.weight)


_REPLACEMENTS = {torch.nn.PReLU: PReLU}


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
