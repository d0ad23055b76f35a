import functools
import math
from fractions import Fraction

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr
from dnnl.post_ops import Eltwise, Sum
from tests.helpers import assert_same, desc, run, whole_numbers


def forward(engine, algorithm, x, sizes, data_type="f32", **more):
    descs = desc(x, data_type), MemoryDesc((*np.shape(x)[:2], *sizes), data_type, "any")
    return dnnl.ResamplingForward.PrimitiveDesc(engine, "forward", algorithm, *descs, **more)


def resized(engine, algorithm, x, *sizes, **more):
    return run(engine, forward(engine, algorithm, x, sizes, **more), {Arg.SRC: x})


def matrix(algorithm, before, after):
    weights = np.zeros((after, before))
    for o in range(after):
        x = Fraction((2 * o + 1) * before, 2 * after) - Fraction(1, 2)
        left = math.floor(x)
        shares = [(left, 1 - (x - left)), (left + 1, x - left)]
        for i, share in shares if algorithm == "linear" else [(math.floor(x + Fraction(1, 2)), 1)]:
            weights[o, min(max(i, 0), before - 1)] += share
    return weights


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("algorithm", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("before", "after"),
    [((7,), (19,)), ((19,), (3,)), ((1, 5), (4, 1)), ((4, 6), (8, 3)), ((2, 3, 5), (5, 3, 4))],
)
def test_values_are_a_matrix_s_and_gradients_its_transpose_s(real_engine, algorithm, before, after):
    x, dy = whole_numbers((2, 2, *before)), whole_numbers((2, 2, *after), seed=1)
    whole = functools.reduce(np.kron, map(functools.partial(matrix, algorithm), before, after))
    pd = forward(real_engine, algorithm, x, after)
    backward = dnnl.ResamplingBackward.PrimitiveDesc(real_engine, algorithm, desc(x), desc(dy), pd)
    y, dx = run(real_engine, pd, {Arg.SRC: x}), run(real_engine, backward, {Arg.DIFF_DST: dy})
    np.testing.assert_allclose(y.reshape(4, -1), x.reshape(4, -1) @ whole.T, atol=4e-6)
    np.testing.assert_allclose(dx.reshape(4, -1), dy.reshape(4, -1) @ whole, atol=1e-5)


@pytest.mark.parametrize(
    "expected", [[1, 5, 9, 13, 16, 20, 24], [1, 3, 5, 8, 10, 13, 15, 17, 20, 22, 24]]
)
def test_ties_are_decided_exactly(engine, expected):
    assert_same(resized(engine, "nearest", [[np.arange(26)]], len(expected)), [[expected]])


def test_nearest_copies_any_value(engine):
    x = np.array([[[2**63 - 1, -(2**63), 2**53 + 1]]])
    assert_same(resized(engine, "nearest", x, 6, data_type="s64"), x.repeat(2, -1))
    x = np.array([[[-np.inf, np.nan, -0.0, np.inf]]])
    y = resized(engine, "nearest", x, 8, data_type="f16")
    assert_same(y, x.repeat(2, -1))
    assert np.signbit(y[0, 0, 4])


def test_an_infinity_reaches_only_the_outputs_that_weigh_it(engine):
    y = resized(engine, "linear", [[[1, np.inf, 1]]], 9)
    assert_same(y, [[[1, 1, *[np.inf] * 5, 1, 1]]])


def test_the_sum_post_op_reads_dst(engine):
    attr = PrimitiveAttr(post_ops=[Sum(2), Eltwise("linear", 1, 0.5)])
    pd = forward(engine, "linear", [[[0, 4]]], [4], attr=attr)
    y = run(engine, pd, {Arg.SRC: [[[0, 4]]], Arg.DST: [[[10, 20, 30, 40]]]})
    assert_same(y, [[[20.5, 41.5, 63.5, 84.5]]])


def test_factors_size_a_dst_that_is_left_out(cpu):
    src = MemoryDesc((2, 3, 5, 7), "bf16", "nhwc")
    given = cpu, "forward", "linear", src
    pd = dnnl.ResamplingForward.PrimitiveDesc(*given, None, factors=[2, 0.7])
    assert pd.dst_desc() == MemoryDesc((2, 3, 10, 4), "bf16", "nhwc")
    assert dnnl.ResamplingForward.PrimitiveDesc(*given, src, factors=[2, 2]).dst_desc() == src


@pytest.mark.parametrize(
    ("src", "dst", "factors", "complaint"),
    [
        ((2, 3), (2, 3), None, "src_desc: expected N, C and 1 to 3 spatial dims, got 2x3"),
        ((2, 3, 4), (2, 3, 4, 4), None, "dst_desc: expected the rank, N and C of src_desc, 2x3x4"),
        ((2, 3, 0), (2, 3, 4), None, "src_desc: expected elements to fill 2x3x4 from, got 2x3x0"),
        ((2, 3, 4), None, None, "dst_desc: expected a dnnl.MemoryDesc, as there are no factors"),
        ((2, 3, 4), None, [2, 2], "factors: expected a value for each spatial dim of 2x3x4"),
        ((2, 3, 4), None, [math.nan], "factors: expected positive numbers"),
        ((1, 1, 2**30), (1, 1, 2**30), None, "dst_desc: expected sizes whose products"),
    ],
)
def test_a_bad_shape_is_named(cpu, src, dst, factors, complaint):
    descs = (dims and MemoryDesc(dims, "f32") for dims in (src, dst))
    with pytest.raises(dnnl.InvalidArgumentsError, match=f"^{complaint}"):
        dnnl.ResamplingForward.PrimitiveDesc(cpu, "forward", "linear", *descs, factors=factors)


@pytest.mark.parametrize(
    ("size", "factor", "result"),
    [(100, 0.29, 29), (10, np.float32(0.7), 7), (2**24 + 1, 2, 2**25 + 2)],
)
def test_a_factor_s_rounding_loses_no_element(cpu, size, factor, result):
    given = cpu, "forward", "nearest", dnnl.MemoryDesc((1, 1, size), "f32"), None
    assert (
        dnnl.ResamplingForward.PrimitiveDesc(*given, factors=[factor]).dst_desc().dims[2] == result
    )
