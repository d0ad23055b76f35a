"""The elementwise functions, on f64 arrays."""

import math
from collections.abc import Callable

import numpy as np

from dnnl.core.host import Array

_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def prelu(x: Array, slope: Array | float) -> Array:
    return np.where(x > 0, x, x * slope)


def _gated(x: Array, gate: Array) -> Array:
    """x * gate, where a closed gate gives zero even for an infinite x."""
    return np.where(gate == 0, np.copysign(0.0, x), x * gate)


def _logistic(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x >= 0, 1.0, small) / (1 + small))


def _hardsigmoid(x: Array, alpha: float, beta: float) -> Array:
    return np.clip(alpha * x + beta, 0, 1)


def _gelu_tanh(x: Array) -> Array:
    # (1 + tanh(u)) / 2 is logistic(2u), which does not cancel for negative u.
    return _gated(x, _logistic(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


ELTWISE: dict[str, Callable[[Array, float, float], Array]] = {
    "relu": lambda x, alpha, _: prelu(x, alpha) if alpha else np.maximum(x, 0.0),
    "tanh": lambda x, *_: np.tanh(x),
    "elu": lambda x, alpha, _: np.where(x > 0, x, alpha * np.expm1(x)),
    "square": lambda x, *_: x * x,
    "abs": lambda x, *_: np.abs(x),
    "sqrt": lambda x, *_: np.sqrt(x),
    "linear": lambda x, alpha, beta: alpha * x + beta,
    "soft_relu": lambda x, alpha, _: np.logaddexp(0, alpha * x) / alpha,
    "hardsigmoid": _hardsigmoid,
    "logistic": lambda x, *_: _logistic(x),
    "exp": lambda x, *_: np.exp(x),
    "gelu_tanh": lambda x, *_: _gelu_tanh(x),
    "swish": lambda x, alpha, _: _gated(x, _logistic(alpha * x)),
    "log": lambda x, *_: np.log(x),
    "clip": lambda x, alpha, beta: np.clip(x, alpha, beta),
    "clip_v2": lambda x, alpha, beta: np.clip(x, alpha, beta),
    # As an array the exponent escapes NumPy's shortcuts, whose sqrt(-inf) is not pow's.
    "pow": lambda x, alpha, beta: alpha * np.float_power(x, np.full_like(x, beta)),
    "gelu_erf": lambda x, *_: _gated(x, _erfc(-x / math.sqrt(2)) / 2),
    "round": lambda x, *_: np.rint(x),
    "mish": lambda x, *_: _gated(x, np.tanh(np.logaddexp(0, x))),
    "hardswish": lambda x, alpha, beta: _gated(x, _hardsigmoid(x, alpha, beta)),
}

BINARY: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "div": np.divide,
    "sub": np.subtract,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "eq": np.equal,
    "ne": np.not_equal,
}
