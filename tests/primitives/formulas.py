"""The algorithms as oneDNN's manual writes them, on Python scalars."""

import itertools
import math
import operator

import numpy as np

from dnnl import Algorithm

ELTWISE_NAMES = [name.removeprefix("eltwise_") for name in Algorithm if name.startswith("eltwise")]


def _soft_relu(x, alpha):
    return math.log1p(math.exp(alpha * x)) / alpha


def _hardsigmoid(x, a, b):
    return max(0, min(1, a * x + b))


def _gelu_tanh(x):
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


ELTWISE = {
    "abs": lambda x, a, b: abs(x),
    "clip": lambda x, a, b: max(a, min(b, x)),
    "clip_v2": lambda x, a, b: max(a, min(b, x)),
    "elu": lambda x, a, b: x if x > 0 else a * (math.exp(x) - 1),
    "exp": lambda x, a, b: math.exp(x),
    "gelu_erf": lambda x, a, b: x / 2 * (1 + math.erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x, a, b: _gelu_tanh(x),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda x, a, b: x * _hardsigmoid(x, a, b),
    "linear": lambda x, a, b: a * x + b,
    "log": lambda x, a, b: math.log(x) if x > 0 else -math.inf if x == 0 else math.nan,
    "logistic": lambda x, a, b: 1 / (1 + math.exp(-x)),
    "mish": lambda x, a, b: x * math.tanh(_soft_relu(x, 1)),
    "pow": lambda x, a, b: a * x**b if x >= 0 or b == int(b) else math.nan,
    "relu": lambda x, a, b: x if x > 0 else a * x,
    "round": lambda x, a, b: round(x),
    "soft_relu": lambda x, a, b: _soft_relu(x, a),
    "sqrt": lambda x, a, b: math.sqrt(x) if x >= 0 else math.nan,
    "square": lambda x, a, b: x * x,
    "swish": lambda x, a, b: x / (1 + math.exp(-a * x)),
    "tanh": lambda x, a, b: math.tanh(x),
}
BINARY = {
    "max": max,
    "min": min,
    "div": operator.truediv,
    **{n: getattr(operator, n) for n in ("add", "sub", "mul", "ge", "gt", "le", "lt", "eq", "ne")},
}


def _powers(values, p):
    return math.fsum(abs(value) ** p for value in values)


REDUCTIONS = {
    "max": lambda values, p, eps: max(values),
    "min": lambda values, p, eps: min(values),
    "sum": lambda values, p, eps: sum(values),
    "mul": lambda values, p, eps: math.prod(values),
    "mean": lambda values, p, eps: sum(values) / len(values),
    "norm_lp_max": lambda values, p, eps: max(_powers(values, p), eps) ** (1 / p),
    "norm_lp_sum": lambda values, p, eps: (_powers(values, p) + eps) ** (1 / p),
    "norm_lp_power_p_max": lambda values, p, eps: max(_powers(values, p), eps),
    "norm_lp_power_p_sum": lambda values, p, eps: _powers(values, p) + eps,
}


def elementwise(function, *arrays):
    """`function` of the Python scalars of arrays that broadcast together."""
    arrays = np.broadcast_arrays(*arrays)
    results = map(function, *(array.ravel().tolist() for array in arrays))
    return np.reshape(list(results), arrays[0].shape)


def grouped(function, values, kept):
    """`function` of the list of values that reduce into each element of a tensor of `kept`."""
    groups = {index: [] for index in itertools.product(*map(range, kept))}
    indices = itertools.product(*map(range, values.shape))
    for index, value in zip(indices, values.ravel().tolist(), strict=True):
        groups[tuple(i % extent for i, extent in zip(index, kept, strict=True))].append(value)
    return np.reshape([function(group) for group in groups.values()], kept)


def prelu(x, weights):
    return elementwise(lambda x, w: x if x > 0 else x * w, x, weights)


def prelu_backward(x, weights, dy):
    diff_src = elementwise(lambda x, w, dy: dy if x > 0 else dy * w, x, weights, dy)
    terms = elementwise(lambda x, dy: 0 if x > 0 else dy * x, x, dy)
    return diff_src, grouped(sum, terms, np.shape(weights))


def slope(function, x, step=2.0**-12):
    """The derivative by differences, whose error goes with the fourth power of the step."""
    near, far = (function(x + n * step) - function(x - n * step) for n in (1, 2))
    return (8 * near - far) / (12 * step)


def along(function, axis, *arrays):
    """`function` maps each row of the arrays, as a list, to a row of the result."""
    moved = [np.moveaxis(array, axis, -1) for array in np.broadcast_arrays(*arrays)]
    rows = (array.reshape(-1, array.shape[-1]).tolist() for array in moved)
    return np.moveaxis(np.reshape(list(map(function, *rows)), moved[0].shape), -1, axis)


def _softmax(row):
    total = math.fsum(map(math.exp, row))
    return [math.exp(x) / total for x in row]


SOFTMAX = {"accurate": _softmax, "log": lambda row: list(map(math.log, _softmax(row)))}


def softmax_backward(algorithm, y, dy):
    """For one row, as a product with the Jacobian."""
    places = range(len(y))
    if algorithm == "log":
        return [math.fsum(dy[i] * ((i == j) - math.exp(y[j])) for i in places) for j in places]
    return [math.fsum(dy[i] * ((i == j) - y[i]) * y[j] for i in places) for j in places]


def statistics(x, is_centred=True):
    """The mean and the variance of each row."""
    kept = (*x.shape[:-1], 1)
    mean = grouped(lambda row: math.fsum(row) / len(row) * is_centred, x, kept)
    return mean, grouped(lambda row: math.fsum(row) / len(row), (x - mean) ** 2, kept)


def normalized_backward(y, dy, is_centred):
    """Likewise for one row y of normalized values, and a deviation of 1."""
    places = range(len(y))
    return [
        math.fsum(dy[i] * ((i == j) - (is_centred + y[i] * y[j]) / len(y)) for i in places)
        for j in places
    ]
