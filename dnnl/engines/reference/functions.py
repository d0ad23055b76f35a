"""The elementwise functions, on f64 arrays, and their gradients."""

import math
from collections.abc import Callable

import numpy as np

from dnnl.core.data_type import Array

_erfc = np.vectorize(math.erfc, otypes=[np.float64])
_GELU_SLOPE, _GELU_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715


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


def _gelu_logit(x: Array) -> Array:
    """2u, as (1 + tanh(u)) / 2 is logistic(2u), which does not cancel for negative u."""
    return np.asarray(_GELU_SLOPE * (x + _GELU_CUBIC * x**3))


def _normal_cdf(x: Array) -> Array:
    return np.asarray(_erfc(-x / math.sqrt(2)) / 2)


def _power(x: Array, exponent: float) -> Array:
    # As an array the exponent escapes NumPy's shortcuts, whose sqrt(-inf) is not pow's.
    return np.asarray(np.float_power(x, np.full_like(x, exponent)))


ELTWISE: dict[str, Callable[..., Array]] = {
    "relu": lambda x, alpha: prelu(x, alpha) if alpha else np.maximum(x, 0.0),
    "tanh": lambda x: np.tanh(x),
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "square": lambda x: x * x,
    "abs": lambda x: np.abs(x),
    "sqrt": lambda x: np.sqrt(x),
    "linear": lambda x, alpha, beta: alpha * x + beta,
    "soft_relu": lambda x, alpha: np.logaddexp(0, alpha * x) / alpha,
    "hardsigmoid": _hardsigmoid,
    "logistic": lambda x: _logistic(x),
    "exp": lambda x: np.exp(x),
    "gelu_tanh": lambda x: _gated(x, _logistic(_gelu_logit(x))),
    "swish": lambda x, alpha: _gated(x, _logistic(alpha * x)),
    "log": lambda x: np.log(x),
    "clip": lambda x, alpha, beta: np.clip(x, alpha, beta),
    "clip_v2": lambda x, alpha, beta: np.clip(x, alpha, beta),
    "pow": lambda x, alpha, beta: alpha * _power(x, beta),
    "gelu_erf": lambda x: _gated(x, _normal_cdf(x)),
    "round": lambda x: np.rint(x),
    "mish": lambda x: _gated(x, np.tanh(np.logaddexp(0, x))),
    "hardswish": lambda x, alpha, beta: _gated(x, _hardsigmoid(x, alpha, beta)),
}


def _logistic_slope(x: Array) -> Array:
    return _logistic(x) * _logistic(-x)


def _relu_gradient(dy: Array, x: Array, alpha: float) -> Array:
    return np.where(x > 0, dy, dy * alpha if alpha else 0.0)


def _clip_v2_gradient(dy: Array, x: Array, alpha: float, beta: float) -> Array:
    return np.where((alpha < x) & (x < beta), dy, 0.0)


def _hardsigmoid_gradient(dy: Array, x: Array, alpha: float, beta: float) -> Array:
    gate = alpha * x + beta
    return np.where((gate <= 0) | (gate >= 1), 0.0, dy * alpha)


def _hardswish_gradient(dy: Array, x: Array, alpha: float, beta: float) -> Array:
    gate = alpha * x + beta
    return np.where(gate <= 0, 0.0, np.where(gate >= 1, dy, dy * (gate + alpha * x)))


def _swish_slope(x: Array) -> Array:
    return _logistic(x) + _gated(x, _logistic_slope(x))


def _gelu_tanh_slope(x: Array) -> Array:
    logit, growth = _gelu_logit(x), _GELU_SLOPE * (x + 3 * _GELU_CUBIC * x**3)
    return _logistic(logit) + _gated(growth, _logistic_slope(logit))


def _gelu_erf_slope(x: Array) -> Array:
    return _normal_cdf(x) + _gated(x, np.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def _mish_slope(x: Array) -> Array:
    softplus = np.logaddexp(0, x)
    return np.asarray(np.tanh(softplus) + _gated(x, _logistic(x) / np.cosh(softplus) ** 2))


# diff_src from diff_dst, src (for the use_dst forms: dst), and those of alpha and beta that
# it uses. Where a function is constant, it is 0 whatever diff_dst holds.
GRADIENTS: dict[str, Callable[..., Array]] = {
    "relu": _relu_gradient,
    "tanh": lambda dy, x: dy / np.cosh(x) ** 2,
    "elu": lambda dy, x, alpha: np.where(x > 0, dy, dy * (alpha * np.exp(x))),
    "square": lambda dy, x: dy * (2 * x),
    "abs": lambda dy, x: np.where(x == 0, 0.0, dy * np.sign(x)),
    "sqrt": lambda dy, x: dy / (2 * np.sqrt(x)),
    "linear": lambda dy, x, alpha, beta: dy * alpha,
    "soft_relu": lambda dy, x, alpha: dy * _logistic(alpha * x),
    "hardsigmoid": _hardsigmoid_gradient,
    "logistic": lambda dy, x: dy * _logistic_slope(x),
    "exp": lambda dy, x: dy * np.exp(x),
    "gelu_tanh": lambda dy, x: dy * _gelu_tanh_slope(x),
    "swish": lambda dy, x, alpha: dy * _swish_slope(alpha * x),
    "log": lambda dy, x: dy / x,
    "clip": lambda dy, x, alpha, beta: np.where((alpha < x) & (x <= beta), dy, 0.0),
    "clip_v2": _clip_v2_gradient,
    "pow": lambda dy, x, alpha, beta: np.where(beta, dy * (alpha * beta * _power(x, beta - 1)), 0),
    "gelu_erf": lambda dy, x: dy * _gelu_erf_slope(x),
    "round": lambda dy, _: np.zeros_like(dy),
    "mish": lambda dy, x: dy * _mish_slope(x),
    "hardswish": _hardswish_gradient,
    "relu_use_dst_for_bwd": _relu_gradient,
    "tanh_use_dst_for_bwd": lambda dy, y: dy * ((1 - y) * (1 + y)),
    "elu_use_dst_for_bwd": lambda dy, y, alpha: np.where(y > 0, dy, dy * (y + alpha)),
    "sqrt_use_dst_for_bwd": lambda dy, y: dy / (2 * y),
    "logistic_use_dst_for_bwd": lambda dy, y: dy * (y * (1 - y)),
    "exp_use_dst_for_bwd": lambda dy, y: dy * y,
    "clip_v2_use_dst_for_bwd": _clip_v2_gradient,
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
