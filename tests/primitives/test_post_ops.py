from math import inf, nan

import numpy as np
import pytest

from dnnl import Arg, MemoryDesc
from dnnl.post_ops import Binary, Eltwise, Prelu, Sum
from tests.helpers import DTYPES, assert_same, broadcasts, desc, mask_of, reduce, whole_numbers
from tests.primitives import formulas
from tests.primitives.layouts import DIMS, LAYOUTS

OPERAND = Arg.post_op(0) | Arg.SRC_1


def after(engine, values, post_ops, more=None, dst="f64"):
    """The post-ops alone: each value is the maximum of itself."""
    return reduce(engine, "max", values, np.shape(values), "f64", dst, post_ops=post_ops, more=more)


LIMITS = {  # at -inf, -1000, 1000 and inf
    Eltwise("abs"): [inf, 1000, 1000, inf],
    Eltwise("clip", -1, 2): [-1, -1, 2, 2],
    Eltwise("clip_v2", -inf, 2): [-inf, -1000, 2, 2],
    Eltwise("elu", 2): [-2, -2, 1000, inf],
    Eltwise("exp"): [0, 0, inf, inf],
    Eltwise("gelu_erf"): [0, 0, 1000, inf],
    Eltwise("gelu_tanh"): [0, 0, 1000, inf],
    Eltwise("hardsigmoid", 0.25, 0.5): [0, 0, 1, 1],
    Eltwise("hardswish", 0.25, 0.5): [0, 0, 1000, inf],
    Eltwise("linear", -2, 1): [inf, 2001, -1999, -inf],
    Eltwise("logistic"): [0, 0, 1, 1],
    Eltwise("mish"): [0, 0, 1000, inf],
    Eltwise("relu"): [0, 0, 1000, inf],
    Eltwise("relu", 0.5): [-inf, -500, 1000, inf],
    Eltwise("round"): [-inf, -1000, 1000, inf],
    Eltwise("soft_relu", 1): [0, 0, 1000, inf],
    Eltwise("soft_relu", -1): [-inf, -1000, 0, 0],
    Eltwise("square"): [inf, 1e6, 1e6, inf],
    Eltwise("swish", 1): [0, 0, 1000, inf],
    Eltwise("swish", -1): [-inf, -1000, 0, 0],
    Eltwise("tanh"): [-1, -1, 1, 1],
}


@pytest.mark.parametrize("post_op", LIMITS, ids=lambda op: f"{op.algorithm}:{op.alpha}")
def test_eltwise_reaches_its_limits_and_propagates_nan(engine, post_op):
    result = after(engine, [-inf, -1000, 1000, inf, nan], [post_op])
    assert_same(result, [*LIMITS[post_op], nan])


@pytest.mark.parametrize(
    ("post_op", "x", "expected"),
    [
        (Eltwise("gelu_erf"), -10, -7.619853024160526e-23),
        (Eltwise("logistic"), -100, 3.720075976020836e-44),
        (Eltwise("soft_relu", 1), -100, 3.720075976020836e-44),
        (Eltwise("elu", 1), -1e-20, -1e-20),
        (Eltwise("pow", 1, 0.5), -inf, inf),
        (Eltwise("pow", 3, 0), 0, 3),
        (Eltwise("pow", 1, -1), -4, -0.25),
    ],
)
def test_eltwise_where_a_plain_formula_fails(cpu, post_op, x, expected):
    # erfc magnifies the rounding of its argument by x squared.
    np.testing.assert_allclose(after(cpu, [x], [post_op]), [expected], rtol=100 * 2.0**-52)


@pytest.mark.parametrize("algorithm", formulas.BINARY)
def test_binary_with_every_broadcast(cpu, algorithm):
    values = whole_numbers(DIMS, -1, 4)
    for dims in broadcasts(DIMS):
        other = whole_numbers(dims, 1, 3, seed=1)
        result = after(cpu, values, [Binary(algorithm, desc(other, "s8:nhwc"))], {OPERAND: other})
        assert_same(result, formulas.elementwise(formulas.BINARY[algorithm], values, other))


@pytest.mark.usefixtures("chunks")
def test_a_binary_operand_has_any_type_and_layout(cpu):
    values, other = whole_numbers(DIMS), whole_numbers(DIMS, 0, 8, seed=1)
    for md in [*LAYOUTS.values(), *(desc(other, f"{name}:any") for name in DTYPES)]:
        assert_same(after(cpu, values, [Binary("sub", md)], {OPERAND: other}), values - other)


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("dims", broadcasts(DIMS))
def test_prelu_weights_are_flat_and_row_major(cpu, dims):
    values, weights = whole_numbers(DIMS), whole_numbers(dims, seed=1) / 4
    more = {Arg.post_op(0) | Arg.WEIGHTS: weights.ravel()}
    result = after(cpu, values, [Prelu(mask_of(dims))], more, "f32:nhwc")
    assert_same(result, formulas.prelu(values, weights))


@pytest.mark.usefixtures("chunks")
def test_a_chain_runs_in_order_on_the_finished_result_and_each_sum_reads_the_old_dst(engine):
    values, old, row = whole_numbers((9, 4)), whole_numbers((9, 1), seed=1), np.arange(9)[:, None]
    chain = [Sum(0.5, 2), Eltwise("relu"), Binary("sub", desc(row)), Prelu(0), Sum(-2)]
    more = {Arg.DST: old, Arg.post_op(2) | Arg.SRC_1: row, Arg.post_op(3) | Arg.WEIGHTS: [3]}

    def formula(mean, old, row):
        x = max(mean + (old - 2) / 2, 0) - row
        return (x if x > 0 else 3 * x) - 2 * old

    expected = formulas.elementwise(formula, values.mean(1, keepdims=True), old, row)
    assert_same(reduce(engine, "mean", values, post_ops=chain, more=more), expected)


@pytest.mark.parametrize(("data_type", "true"), [("u8:any", 7), ("f64", 1e-300)])
def test_select_keeps_the_result_where_the_condition_is_not_zero(engine, data_type, true):
    values, other, condition = [[1, nan, inf], [4, 5, -inf]], [[-inf], [9]], [[true, 0, true]]
    more = {OPERAND: other, Arg.post_op(0) | Arg.SRC_2: condition}
    select = Binary("select", desc(other), desc(condition, data_type))
    assert_same(after(engine, values, [select], more), [[1, -inf, inf], [4, 9, -inf]])


def test_thirty_two_post_ops(cpu):
    chain = [Binary("add", MemoryDesc((1,), "s8"))] * 32
    more = {Arg.post_op(index) | Arg.SRC_1: [index] for index in range(32)}
    assert after(cpu, [4], chain, more).tolist() == [500]
