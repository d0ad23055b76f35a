from functools import partial
from math import inf, log, nan

import numpy as np
import pytest

import dnnl
from dnnl import Arg, PrimitiveAttr
from dnnl.engines.reference.tensor import CHUNK_ELEMENTS
from tests.helpers import assert_same, emptied_cache, whole_numbers
from tests.primitives import formulas
from tests.primitives.calls import assert_close, softmax, softmax_backward
from tests.primitives.layouts import DIMS

ALGORITHMS = pytest.mark.parametrize("algorithm", formulas.SOFTMAX)
STEPS = 16  # for an exponential of at most 4, a sum of ten and a quotient


@ALGORITHMS
@pytest.mark.parametrize("axis", [0, 1, -2, 3])
def test_both_directions_along_every_axis(real_engine, algorithm, axis):
    x = whole_numbers(DIMS, seed=axis % 4) / 4
    exact = formulas.along(formulas.SOFTMAX[algorithm], axis, x)
    assert_close(softmax(real_engine, algorithm, x, axis), exact, STEPS, size=algorithm == "log")
    y, dy = np.float32(exact), whole_numbers(x.shape, seed=1) / 8
    exact = formulas.along(partial(formulas.softmax_backward, algorithm), axis, y, dy)
    assert_close(softmax_backward(real_engine, algorithm, y, dy, axis), exact, STEPS, size=1)


def test_masked_entries_give_zero(engine):
    # Long runs of them, so that a part of a row may hold nothing else.
    x = np.full((3, 300), -inf)
    x[0, :2] = x[1, -2:] = x[2, [7, 200]] = 3
    y = softmax(engine, "accurate", x)
    assert_same(y, np.where(x > 0, 0.5, 0))
    assert_close(softmax(engine, "log", x), np.where(x > 0, -log(2), -inf), 2)
    dy = np.arange(900).reshape(x.shape)
    expected = np.zeros(x.shape)
    expected[x > 0] = [-0.25, 0.25, -0.25, 0.25, -48.25, 48.25]
    assert_same(softmax_backward(engine, "accurate", y, dy), expected)


def test_the_gradient_of_a_masked_logarithm_is_finite(real_engine):
    assert_same(softmax_backward(real_engine, "log", [-inf, 0, -inf], [1, 2, 4]), [1, -5, 4])


@ALGORITHMS
def test_a_row_without_a_finite_maximum_is_nan_and_leaves_the_others_alone(engine, algorithm):
    x = np.zeros((302, 300))
    x[range(300), range(300)] = np.resize([nan, inf], 300)
    x[300] = -inf
    result = softmax(engine, algorithm, x)
    assert np.isnan(result[:-1]).all()
    assert_close(result[-1], formulas.SOFTMAX[algorithm]([0] * 300), 4)


@pytest.mark.parametrize("offset", [-1e7, 1e7, -3e38, 3e38])
def test_a_large_common_offset(engine, offset):
    x = np.full((3, 300), -inf)
    x[:, :3] = offset
    assert_close(softmax(engine, "log", x)[:, :3], np.full((3, 3), -1.0986123), 2)
    assert_close(softmax(engine, "accurate", x)[:, :3], np.full((3, 3), 1 / 3), 2)


def test_a_wide_spread(real_engine):
    assert_same(softmax(real_engine, "log", [0, -1000, -3e38]), np.float32([0, -1000, -3e38]))
    assert_same(softmax(real_engine, "accurate", [3e38, 0, -3e38]), [1, 0, 0])


@ALGORITHMS
def test_f64_keeps_its_precision(real_engine, algorithm):
    x = np.cos(np.arange(9))
    result = softmax(real_engine, algorithm, x, src="f64")
    assert_close(result, formulas.SOFTMAX[algorithm](x), STEPS, "f64")


def test_the_total_is_not_kept_in_a_narrow_type(real_engine):
    for data_type in ("bf16", "f16"):
        result = softmax(real_engine, "accurate", np.zeros(8192), src=data_type)
        assert_same(result, np.full(8192, 2.0**-13))


@pytest.mark.parametrize("axis", [0, 1])
def test_rows_longer_than_a_box(real_engine, axis):
    length = CHUNK_ELEMENTS + 5
    x = np.zeros((2, length))
    x[0, -1] = x[1, 0] = 12
    total = length - 1 + np.exp(12)
    result = softmax(real_engine, "accurate", np.moveaxis(x, 1, axis), axis)
    assert_close(np.moveaxis(result, axis, 1), np.exp(x) / total, 2 * STEPS)


def test_a_quantized_result_rounds_and_saturates(real_engine):
    attr, more = PrimitiveAttr(scales_masks={Arg.DST: 0}), {Arg.ATTR_SCALES | Arg.DST: [2.0**-8]}
    x = [[0, 0, 0], [100, 0, 0]]
    result = softmax(real_engine, "accurate", x, 1, "s8", "u8", attr=attr, more=more)
    assert_same(result, [[85, 85, 85], [255, 0, 0]])


@pytest.mark.gpu
def test_new_batch_sizes_compile_a_handful_of_kernels(gpu):
    compilations = dnnl.cache_info().compilations
    with emptied_cache(16):
        for count in range(1, 301):
            assert (softmax(gpu, "accurate", np.ones((count, 64))) == 1 / 64).all()
        assert dnnl.cache_info().size == 16
    assert dnnl.cache_info().compilations - compilations <= 8
