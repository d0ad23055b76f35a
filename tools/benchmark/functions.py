"""The eltwise and binary algorithms in PyTorch."""

from collections.abc import Callable

import torch
from torch.nn import functional

from dnnl import Algorithm
from dnnl.core.enums import forward_function
from dnnl.post_ops import Eltwise

Function = Callable[..., torch.Tensor]


def eltwise(function: Eltwise) -> Function:
    """Those that the table lacks have the same name in PyTorch."""
    name, alpha, beta = forward_function(function.algorithm), function.alpha, function.beta
    table: dict[str, Function] = {
        "relu": (lambda x: functional.leaky_relu(x, alpha)) if alpha else torch.relu,
        "elu": lambda x: functional.elu(x, alpha),
        "linear": lambda x: alpha * x + beta,
        "soft_relu": lambda x: functional.softplus(x, alpha),
        "hardsigmoid": lambda x: (alpha * x + beta).clamp(0, 1),
        "hardswish": lambda x: x * (alpha * x + beta).clamp(0, 1),
        "logistic": torch.sigmoid,
        "gelu_erf": functional.gelu,
        "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
        "swish": functional.silu if alpha == 1 else lambda x: x * torch.sigmoid(alpha * x),
        "mish": functional.mish,
        "clip": lambda x: x.clamp(alpha, beta),
        "clip_v2": lambda x: functional.hardtanh(x, alpha, beta),
        "pow": lambda x: alpha * x**beta,
    }
    return table.get(name) or getattr(torch, name)


def binary(algorithm: Algorithm) -> Function:
    name = forward_function(algorithm)
    if name == "select":
        return lambda x, y, condition: torch.where(condition != 0, x, y)
    return getattr(torch, {"max": "maximum", "min": "minimum"}.get(name, name))
