"""How a primitive's file offers its modules to `convert`."""

from collections.abc import Callable
from functools import update_wrapper
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from dnnl.core.tags import MAX_DIMS

Module = TypeVar("Module", bound=torch.nn.Module)
Forward = Callable[[Any, Any], Any]  # takes a module and its input


class Formula(NamedTuple):
    """A `forward` as other libraries write it, and ours, which may give None to leave a call."""

    theirs: Forward
    ours: Forward


replacements: dict[type, type[Any]] = {}  # by the class of `torch.nn`
formulas: list[Formula] = []
_PLAIN_TYPES = Tensor, torch.nn.Parameter


def replacement(cls: type[Module]) -> type[Module]:
    """Has `convert` use the class in place of its base."""
    replacements[cls.__bases__[0]] = cls
    cls._get_name = lambda self: f"dnnl.{type(self).__name__}"
    return cls


def computed_by(
    ours: Forward, unoffered: Callable[[Any], str] = lambda module: ""
) -> Callable[[type[Module]], type[Module]]:
    """As `replacement`. The class calls `ours` where it can, and else its base's `forward`.

    `unoffered` names any option of a module that `ours` lacks.
    """

    def forward(self: Any, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript would compile both sides)
            if is_for_dnnl(input, *self._parameters.values()) and not self._unoffered():
                return _computed(self, input)
        return self._original_forward(input)

    def define(cls: Any) -> Any:
        cls.forward, cls._dnnl_forward, cls._unoffered = forward, ours, unoffered
        cls._original_forward = original_forward(cls.__bases__[0])
        return replacement(cls)

    return define


def _computed(module: Any, input: Tensor) -> Tensor:
    result: Tensor = module._dnnl_forward(input)
    return result


torch.fx.wrap("_computed")  # a trace then follows the module's mode, and updates its buffers


def original_forward(cls: Any) -> Any:
    """A copy of its `forward`, renamed, since TorchScript knows a method by its function's name."""
    function, name = cls.forward, "_original_forward"
    parts = function.__code__, function.__globals__, name, function.__defaults__
    copy = update_wrapper(FunctionType(*parts, function.__closure__), function)
    copy.__name__ = name
    return copy


def stands_in_for(*theirs: Forward) -> Callable[[Forward], Forward]:
    """Has `convert` use the function in any module whose `forward` traces as one of these does."""

    def add(ours: Forward) -> Forward:
        formulas.extend(Formula(each, ours) for each in theirs)
        return ours

    return add


def is_for_dnnl(input: Tensor, *parameters: Tensor | None) -> bool:
    """Whether our operators can do all that may be asked of this call."""
    if isinstance(input, torch.fx.Proxy):
        return True
    is_transformed = forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
    if is_transformed or torch.jit.is_tracing():
        return False
    for tensor in (input, *parameters):
        if tensor is not None and type(tensor) not in _PLAIN_TYPES:
            return False
    is_plain = input.layout == torch.strided and not input.is_nested and input.is_floating_point()
    return bool(is_plain and (input.is_cuda or input.is_cpu) and input.dim() <= MAX_DIMS)
