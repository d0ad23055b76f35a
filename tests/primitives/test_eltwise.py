from functools import partial
from math import inf, nan

import numpy as np
import pytest

from dnnl.post_ops import Eltwise
from tests.helpers import DTYPES, assert_same
from tests.primitives import formulas
from tests.primitives.calls import assert_close, eltwise, eltwise_backward
from tests.primitives.exact import rounded


def named(function):
    return f"{function.algorithm}:{function.alpha}:{function.beta}"


@pytest.mark.parametrize("algorithm", formulas.ELTWISE_NAMES)
@pytest.mark.parametrize(("alpha", "beta"), [(0.25, 0.5), (1.5, 3.0)])
def test_every_function_and_its_derivative(real_engine, algorithm, alpha, beta):
    name, function = algorithm.removesuffix("_use_dst_for_bwd"), Eltwise(algorithm, alpha, beta)
    formula = partial(formulas.ELTWISE[name], a=alpha, b=beta)
    x = np.arange(2 if name in ("sqrt", "log", "pow") else -32, 32) / 8 + 1 / 16  # at no kink
    y, dy = formulas.elementwise(formula, x), np.cos(x)
    # The textbook formulas cancel, as in 1 + erf(x), so their error scales with the input.
    assert_close(eltwise(real_engine, function, x, "f64"), y, 4, "f64", x.max())
    result = eltwise_backward(real_engine, function, x if name == algorithm else y, dy, "f64")
    slopes = formulas.elementwise(partial(formulas.slope, formula), x)
    assert_close(result, dy * slopes, 2**14, "f64", x.max())  # the differences lose 12 bits


KINKS = {  # the data there, and the derivative
    Eltwise("relu"): ([0, -0.0], [0, 0]),
    Eltwise("relu", 0.25): ([0, -0.0], [0.25, 0.25]),
    Eltwise("relu_use_dst_for_bwd", 0.25): ([0], [0.25]),
    Eltwise("elu", 3): ([0], [3]),
    Eltwise("elu_use_dst_for_bwd", 3): ([0], [3]),
    Eltwise("abs"): ([0, -0.0], [0, 0]),
    Eltwise("clip", -1, 2): ([-1, 2], [0, 1]),
    Eltwise("clip_v2", -1, 2): ([-1, 2], [0, 0]),
    Eltwise("clip_v2_use_dst_for_bwd", -1, 2): ([-1, 2], [0, 0]),
    Eltwise("hardsigmoid", 0.25, 0.5): ([-2, 2], [0, 0]),
    Eltwise("hardsigmoid", 1 / 6, 0.5): ([-3, 3], [0, 0]),
    Eltwise("hardswish", 0.25, 0.5): ([-2, 2], [0, 1]),
    Eltwise("round"): ([0.5, 1], [0, 0]),
    Eltwise("sqrt"): ([0, -1], [inf, nan]),
    Eltwise("log"): ([0], [inf]),
    Eltwise("pow", 3, 0): ([0], [0]),
    Eltwise("pow", 3, 1): ([0], [3]),
    Eltwise("pow", 3, 2): ([0, -1], [0, -6]),
}


@pytest.mark.parametrize("function", KINKS, ids=named)
def test_the_derivative_at_a_kink(real_engine, function):
    x, slopes = KINKS[function]
    assert_same(eltwise_backward(real_engine, function, x, np.ones(len(x))), slopes)


SMOOTH_LIMITS = {  # of the derivative, towards -inf and inf
    Eltwise("tanh"): (0, 0),
    Eltwise("logistic"): (0, 0),
    Eltwise("soft_relu", 1): (0, 1),
    Eltwise("swish", 1): (0, 1),
    Eltwise("mish"): (0, 1),
    Eltwise("gelu_erf"): (0, 1),
    Eltwise("gelu_tanh"): (0, 1),
}


@pytest.mark.parametrize("function", SMOOTH_LIMITS, ids=named)
def test_a_derivative_reaches_its_limits_and_propagates_nan(engine, function):
    low, high = SMOOTH_LIMITS[function]
    result = eltwise_backward(engine, function, [-inf, -1e30, -1e3, 1e3, 1e30, inf, nan], [1] * 7)
    assert_same(result, [low] * 3 + [high] * 3 + [nan])


@pytest.mark.parametrize(
    "function",
    [
        Eltwise("relu"),
        Eltwise("clip", 0, 1),
        Eltwise("clip_v2", 0, 1),
        Eltwise("hardsigmoid", 1, 0),
        Eltwise("hardswish", 1, 0),
        Eltwise("round"),
    ],
    ids=named,
)
def test_a_flat_part_stops_any_gradient(real_engine, function):
    assert_same(eltwise_backward(real_engine, function, [-1, -inf, -1], [inf, 1, nan]), [0, 0, 0])


@pytest.mark.parametrize("data_type", ["f32", "bf16", "f16"])
def test_a_clipped_dst_equals_a_bound_that_its_type_cannot_hold(real_engine, data_type):
    function = Eltwise("clip_v2_use_dst_for_bwd", 0.1, 0.9)
    y = eltwise(real_engine, function, [-5, 0.5, 5], data_type)
    assert_same(eltwise_backward(real_engine, function, y, [1, 1, 1], data_type), [0, 1, 0])


def test_special_values(engine):
    x = [-inf, inf, nan, -0.0, 2.0**-149]
    assert_same(eltwise(engine, Eltwise("relu"), x), [0, inf, nan, 0, 2.0**-149])
    result = eltwise(engine, Eltwise("gelu_erf"), x[:4])
    assert_same(result, [0, inf, nan, 0])
    assert np.signbit(result[3])


@pytest.mark.parametrize("data_type", ["f16", "bf16"])
@pytest.mark.parametrize("beta", [0, 1, -1, 2, 3, 0.5, -2.5, 15.5, -16, 17])
def test_the_power_of_every_narrow_float(cpu, gpu, data_type, beta):
    dtype = DTYPES[data_type]
    with np.errstate(invalid="ignore"):
        x = np.arange(2**16, dtype="u2").view(dtype).astype("f")
    given = Eltwise("pow", 1, beta), np.append(x[~np.isnan(x)], nan), data_type
    result, expected = (np.asarray(eltwise(each, *given)).astype(dtype) for each in (gpu, cpu))
    assert np.array_equal(np.isnan(result), np.isnan(expected))
    ulps = abs(result.view("u2").astype(int) - expected.view("u2"))[~np.isnan(expected)]
    assert ulps.max() <= (beta not in (0, 1))
    assert ulps.mean() < 0.01


def test_a_parameter_of_minus_zero_keeps_its_sign(real_engine):
    assert np.signbit(eltwise(real_engine, Eltwise("linear", 1, -0.0), [-0.0]))


@pytest.mark.parametrize("dst", DTYPES)
def test_the_result_is_rounded_once_and_saturates(real_engine, dst):
    x = np.arange(-128, 128)
    expected = formulas.elementwise(partial(rounded, data_type=dst), 2.5 * x + 2.0**-9)
    assert_same(eltwise(real_engine, Eltwise("linear", 2.5, 2.0**-9), x, "s8", dst), expected)


def test_s32_does_not_pass_through_f32(real_engine):
    x = [2**24 + 1, 1 - 2**31, -(2**31)]
    assert_same(eltwise(real_engine, Eltwise("abs"), x, "s32"), [2**24 + 1, *[2**31 - 1] * 2])
