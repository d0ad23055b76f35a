from functools import partial
from math import inf, log, nan

import numpy as np
import pytest

from dnnl import Arg, PrimitiveAttr
from dnnl.engines.reference.tensor import CHUNK_ELEMENTS
from dnnl.post_ops import Binary, Eltwise, Prelu, Sum
from tests.helpers import assert_same, desc, whole_numbers
from tests.primitives import formulas
from tests.primitives.calls import assert_close, softmax, softmax_backward
from tests.primitives.layouts import (
    DIMS,
    EMPTY,
    LAYOUT_PAIRS,
    LAYOUTS,
    REPEATED,
    TWELVE_DIMS,
    TWELVE_TAGS,
)

ALGORITHMS = pytest.mark.parametrize("algorithm", formulas.SOFTMAX)
STEPS = 16  # for an exponential of at most 4, a sum of ten and a quotient


def check_both_directions(engine, algorithm, x, axis, first="f32", second="f32", in_place=False):
    exact = formulas.along(formulas.SOFTMAX[algorithm], axis, x)
    result = softmax(engine, algorithm, x, axis, first, second, in_place=in_place and Arg.SRC)
    assert_close(result, exact, STEPS, size=algorithm == "log")
    y, dy = np.float32(exact), whole_numbers(x.shape, seed=1) / 8
    overwritten = in_place and Arg.DIFF_DST
    result = softmax_backward(engine, algorithm, y, dy, axis, first, second, in_place=overwritten)
    exact = formulas.along(partial(formulas.softmax_backward, algorithm), axis, y, dy)
    assert_close(result, exact, STEPS, size=1)


@ALGORITHMS
@pytest.mark.parametrize(("first", "second"), LAYOUT_PAIRS)
def test_every_axis_and_layout(real_engine, algorithm, first, second):
    for axis in (0, 1, -2, 3):
        x = whole_numbers(DIMS, seed=axis % 4) / 4
        check_both_directions(real_engine, algorithm, x, axis, LAYOUTS[first], LAYOUTS[second])


@ALGORITHMS
@pytest.mark.usefixtures("boxes")
@pytest.mark.parametrize(("layout", "axis"), [("nhwc", 1), ("nChw8c", 1), ("flipped", 3)])
def test_in_place(real_engine, algorithm, layout, axis):
    x, md = whole_numbers(DIMS) / 4, LAYOUTS[layout]
    check_both_directions(real_engine, algorithm, x, axis, md, md, in_place=True)


@pytest.mark.parametrize("axis", [1, 3])
def test_a_source_that_repeats_its_values(real_engine, axis):
    x = np.broadcast_to(whole_numbers((1, 10, 2, 1)) / 4, DIMS)
    check_both_directions(real_engine, "accurate", x, axis, REPEATED, "f32:any")


@ALGORITHMS
@pytest.mark.parametrize("dims", [(1,), (7,), (5, 1)])
def test_rank_one_and_rows_of_one(real_engine, algorithm, dims):
    check_both_directions(real_engine, algorithm, whole_numbers(dims) / 4, -1)


@pytest.mark.parametrize("dims", EMPTY)
def test_empty_tensors(real_engine, dims):
    x = np.ones(dims)
    for axis in range(len(dims)):
        assert_same(softmax(real_engine, "accurate", x, axis), x)
        assert_same(softmax_backward(real_engine, "log", x, x, axis), x)


@pytest.mark.parametrize("axis", [0, 1, 2, 11])
def test_twelve_dims(real_engine, axis):
    specs = (f"f32:{tag}" for tag in TWELVE_TAGS)
    check_both_directions(real_engine, "log", whole_numbers(TWELVE_DIMS) / 4, axis, *specs)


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


@ALGORITHMS
def test_the_src_scale_then_the_post_ops_then_the_dst_scale(real_engine, algorithm):
    x, old, row = whole_numbers((4, 3), -2, 2), whole_numbers((4, 3)), np.array([[1, -2, 3]])
    chain = [Eltwise("linear", 2, 3), Sum(0.5), Binary("mul", desc(row)), Prelu(0)]
    attr = PrimitiveAttr(post_ops=chain, scales_masks={Arg.SRC: 0, Arg.DST: 0})
    more = {Arg.ATTR_SCALES | Arg.SRC: [0.25], Arg.ATTR_SCALES | Arg.DST: [8], Arg.DST: old}
    more |= {Arg.post_op(2) | Arg.SRC_1: row, Arg.post_op(3) | Arg.WEIGHTS: [0.5]}
    y = formulas.along(formulas.SOFTMAX[algorithm], 1, x) / 4
    expected = formulas.prelu((2 * y + 3 + old / 2) * row, 0.5) / 8
    result = softmax(real_engine, algorithm, x, 1, "s8", "f32", attr=attr, more=more)
    assert_close(result, expected, STEPS, size=1)


def test_a_quantized_result_rounds_and_saturates(real_engine):
    attr, more = PrimitiveAttr(scales_masks={Arg.DST: 0}), {Arg.ATTR_SCALES | Arg.DST: [2.0**-8]}
    x = [[0, 0, 0], [100, 0, 0]]
    result = softmax(real_engine, "accurate", x, 1, "s8", "u8", attr=attr, more=more)
    assert_same(result, [[85, 85, 85], [255, 0, 0]])
