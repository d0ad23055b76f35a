"""How much work a functor has for each element, which decides where a schedule runs it."""

import re
from collections.abc import Iterable

from dnnl.ir.values import Call, Value

_ARITHMETIC = {"add", "sub", "mul", "max", "min", "relu", "linear", "clip"}
_TRANSCENDENTAL = {
    *("cos", "elu", "erf", "exp", "expm1", "gelu_erf", "gelu_tanh", "log", "log1p", "logistic"),
    *("mish", "pow", "sin", "soft_relu", "swish", "tanh"),
}
_MAX_LIGHT_CALLS = 6
_ACTIVATIONS = {"gelu_erf", "quick_swish", "array::quick_swish"}  # of at most 16 instructions
_VARIANT = re.compile("^(array::)?(quick_)?|(_diff|_from_dst)$")


def _functions(values: Iterable[Value]) -> list[str]:
    return [each.function for each in values if isinstance(each, Call)]


def is_light(values: Iterable[Value]) -> bool:
    """Whether they take so few instructions that they can be unrolled."""
    functions = _functions(values)
    return len(functions) <= _MAX_LIGHT_CALLS and set(functions) <= _ARITHMETIC


def is_activation(values: Iterable[Value]) -> bool:
    """Whether they are light, but for one function of middling cost."""
    functions = _functions(values)
    others = [each for each in functions if each not in _ARITHMETIC]
    return len(functions) <= _MAX_LIGHT_CALLS and len(others) == 1 and others[0] in _ACTIVATIONS


def is_transcendental(values: Iterable[Value]) -> bool:
    """Whether any takes a dozen instructions or more."""
    return any(_VARIANT.sub("", each) in _TRANSCENDENTAL for each in _functions(values))
