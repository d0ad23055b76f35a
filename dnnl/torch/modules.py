"""Has dnnl compute the modules of a model."""

import inspect
import re
from collections import Counter
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

from dnnl.core.errors import mismatch, warn
from dnnl.torch.replacements import Formula, formulas, is_for_dnnl, original_forward, replacements
from dnnl.torch.tracing import Untraceable, expression_of

Model = TypeVar("Model", bound=torch.nn.Module)

# Only such classes are traced, since tracing runs their code.
_PROMISING_NAME = re.compile("norm|gelu|silu|swish", re.IGNORECASE)
_CONVERTED = "converted"


def convert(model: Model) -> Model:
    """Has dnnl compute each module that it can, in place, and returns `model`.

    Modules, parameters and hooks stay the same objects. `conversion_report` says what happened.
    """
    verdicts = _verdicts(model)
    for module, verdict in verdicts:
        if isinstance(verdict, type):
            module.__class__ = verdict
    if not any(isinstance(verdict, type) or verdict == _CONVERTED for _, verdict in verdicts):
        warn(f"dnnl.torch.convert converted nothing:\n{conversion_report(model)}")
    return model


def conversion_report(model: torch.nn.Module) -> str:
    """For each class that dnnl may compute: how many modules are converted, or left and why."""
    counts = Counter(
        (_original(type(module)), verdict if isinstance(verdict, str) else "can be converted")
        for module, verdict in _verdicts(model)
    )
    lines = (f"{n} {it.__module__}.{it.__qualname__}: {text}" for (it, text), n in counts.items())
    return "\n".join(lines) or "the model has no module of a kind that dnnl computes"


def _verdicts(model: torch.nn.Module) -> list[tuple[torch.nn.Module, type | str]]:
    """Each promising module, with its new class or its state in words."""
    if not isinstance(model, torch.nn.Module):
        raise mismatch("model", "a torch.nn.Module", f"a {type(model).__name__}")
    return [
        (module, _verdict(module))
        for module in model.modules()
        if isinstance(module, tuple(replacements)) or _PROMISING_NAME.search(type(module).__name__)
    ]


def _verdict(module: torch.nn.Module) -> type | str:
    cls: Any = type(module)
    if "forward" in vars(module):
        return "left, as its forward was replaced on the instance"
    if getattr(module, "inplace", False) and isinstance(module, torch.nn.SiLU):
        return "left, as it works in place"
    unoffered = getattr(replacements.get(_original(cls)), "_unoffered", None)
    if option := unoffered and unoffered(module):
        return f"left, as it has {option}"
    if cls is not _original(cls) or any(cls.forward is it.forward for it in replacements.values()):
        return _CONVERTED
    if cls in replacements:
        return replacements[cls]
    if len(inspect.signature(cls.forward).parameters) != 2:
        return "left, as its forward takes more than the input"
    if next(module.children(), None) is not None:
        return "left, as it has submodules"
    try:
        # The mode may change after the conversion.
        found = {expression_of(cls.forward, module, training) for training in (False, True)}
    except Untraceable as error:
        return f"left, as its forward {error}"
    for formula in formulas:
        try:
            if found == {expression_of(formula.theirs, module, training=False)}:
                return _subclass(cls, formula)
        except Untraceable:  # the module lacks what the formula reads
            continue
    return "left, as its forward is no formula that dnnl has"


@cache
def _subclass(original: Any, formula: Formula) -> type:
    """It keeps the module's other methods, and `isinstance` checks go on passing."""
    ours = formula.ours

    def forward(self: Any, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # TorchScript skips this block
            is_ours = type(x) is not torch.fx.Proxy and is_for_dnnl(x, *self._parameters.values())
            result = ours(self, x) if is_ours else None
            if result is not None:
                return result
        return self._original_forward(x)

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        plain = object.__new__(original)
        vars(plain).update(vars(self))
        return convert, (plain,)

    # Callers may pass the input by the name that the original gives it.
    code, name = forward.__code__, _input_name(original)
    forward.__code__ = code.replace(co_varnames=("self", name, *code.co_varnames[2:]))
    members = {
        "forward": forward,
        "_original_forward": original_forward(original),
        "_get_name": lambda self: f"dnnl.{original.__name__}",
        "__reduce_ex__": reduce,
    }
    return type(original.__name__, (original,), members)


def _input_name(cls: Any) -> str:
    return list(inspect.signature(cls.forward).parameters)[1]


def _original(cls: Any) -> Any:
    is_ours = "_original_forward" in vars(cls) or cls in replacements.values()
    return cls.__bases__[0] if is_ours else cls
