import itertools
from math import inf, nan

import numpy as np
import pytest

import dnnl
from dnnl import Arg, InvalidArgumentsError, MemoryDesc
from tests.helpers import DTYPES, assert_same, broadcasts, prelu, prelu_backward, run, whole_numbers
from tests.primitives import formulas
from tests.primitives.exact import rounded
from tests.primitives.layouts import DIMS, LAYOUTS


def operands(dims, kept):
    return whole_numbers(dims), whole_numbers(kept, seed=1) / 4, whole_numbers(dims, seed=2)


def assert_both_passes(engine, x, weights, dy, src="f32", wei="f32"):
    assert_same(prelu(engine, x, weights, src, wei), formulas.prelu(x, weights))
    gradients = prelu_backward(engine, x, weights, dy, src, wei)
    for result, expected in zip(gradients, formulas.prelu_backward(x, weights, dy), strict=True):
        assert_same(result, expected)


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("kept", broadcasts(DIMS))
def test_every_broadcast(cpu, kept):
    assert_both_passes(cpu, *operands(DIMS, kept), "f32:nhwc", "f32:nChw8c")


@pytest.mark.parametrize(("src", "wei"), list(itertools.product(DTYPES, repeat=2)))
def test_every_pair_of_types(cpu, src, wei):
    def stored(values, data_type):
        return formulas.elementwise(lambda value: rounded(value, data_type), values)

    x, weights, dy = map(stored, operands((4, 6), (1, 6)), (src, wei, src))
    assert_same(prelu(cpu, x, weights, src, wei), stored(formulas.prelu(x, weights), src))
    expected = map(stored, formulas.prelu_backward(x, weights, dy), (src, wei))
    for pair in zip(prelu_backward(cpu, x, weights, dy, src, wei), expected, strict=True):
        assert_same(*pair)


def test_forward_selects(engine):
    result = prelu(engine, [1, 1, nan, -inf, -0.0, 0.0], [inf, nan, 2, 0, 2, 2])
    assert_same(result, [1, 1, nan, nan, 0, 0])
    assert np.signbit(result[4:]).tolist() == [True, False]
    result = prelu(engine, [inf, -inf, 5e30, -2.5], [0.25, 0.5, 0.25, 0.25])
    assert_same(result, np.float32([inf, -inf, 5e30, -0.625]))


def test_backward_selects_and_takes_the_slope_at_zero(engine):
    x, weights, dy = [0.0, -0.0, inf, 1, nan], [2, 2, 2, nan, 2], [3, 3, 3, inf, 3]
    diff_src, diff_weights = prelu_backward(engine, x, weights, dy)
    assert_same(diff_src, [6, 6, 3, inf, 6])
    assert_same(diff_weights, [0, 0, 0, 0, nan])


def test_diff_weights_is_summed_wide_and_rounded_once(engine):
    x, dy = np.full(71, -1), np.array([256] + [1] * 70)
    assert_same(prelu_backward(engine, x, [1], dy, "bf16", "bf16")[1], [-326])


def test_an_empty_batch_gives_zero_diff_weights(engine):
    nothing, weights = np.zeros((0, 3)), np.ones((1, 3))
    assert prelu(engine, nothing, weights).shape == (0, 3)
    assert_same(prelu_backward(engine, nothing, weights, nothing)[1], [[0, 0, 0]])
    assert prelu_backward(engine, nothing, nothing, nothing)[1].shape == (0, 3)


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("overwritten", [Arg.SRC, Arg.WEIGHTS])
def test_forward_in_place(engine, overwritten):
    x, weights, _ = operands(DIMS, DIMS)
    pd = dnnl.PreluForward.PrimitiveDesc(engine, "forward", *[MemoryDesc(DIMS, "f32")] * 3)
    result = run(engine, pd, {Arg.SRC: x, Arg.WEIGHTS: weights}, {Arg.DST: overwritten})
    assert_same(result, formulas.prelu(x, weights))


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize(
    ("kept", "in_place"),
    [
        ((1, 10, 1, 1), {Arg.DIFF_SRC: Arg.DIFF_DST, Arg.DIFF_WEIGHTS: Arg.WEIGHTS}),
        ((1, 1, 1, 1), {Arg.DIFF_SRC: Arg.SRC, Arg.DIFF_WEIGHTS: Arg.WEIGHTS}),
        (DIMS, {Arg.DIFF_SRC: Arg.WEIGHTS, Arg.DIFF_WEIGHTS: Arg.SRC}),
        (DIMS, {Arg.DIFF_SRC: Arg.SRC, Arg.DIFF_WEIGHTS: Arg.DIFF_DST}),
    ],
)
def test_both_gradients_in_place(engine, kept, in_place):
    arrays, descs = operands(DIMS, kept), [MemoryDesc(dims, "f32") for dims in (DIMS, kept)]
    pd = dnnl.PreluBackward.PrimitiveDesc(engine, *descs, *descs, descs[0])
    inputs = dict(zip([Arg.SRC, Arg.WEIGHTS, Arg.DIFF_DST], arrays, strict=True))
    gradients = run(engine, pd, inputs, in_place)
    for pair in zip(gradients, formulas.prelu_backward(*arrays), strict=True):
        assert_same(*pair)


@pytest.mark.parametrize(
    ("strides", "tag"),
    [((2, 90, 40, 7), "bcda"), ((-100, 1, -50, 10), "acdb"), ((10, 0, 1, 2), "abdc")],
)
def test_any_beside_a_gapped_flipped_or_broadcast_source_is_dense(cpu, strides, tag):
    free, src = MemoryDesc(DIMS, "f16", "any"), MemoryDesc(DIMS, "f32", strides=strides)
    pd = dnnl.PreluForward.PrimitiveDesc(cpu, "forward", src, free, free)
    assert pd.weights_desc() == pd.dst_desc() == MemoryDesc(DIMS, "f16", tag)


def test_gradients_follow_diff_dst_and_the_weights_whatever_the_hint(cpu):
    src, free = LAYOUTS["nchw"], MemoryDesc(DIMS, "f32", "any")
    descs = src, LAYOUTS["nChw8c"], free, free, LAYOUTS["nhwc"]
    pd = dnnl.PreluBackward.PrimitiveDesc(cpu, *descs)
    assert (pd.diff_src_desc(), pd.diff_weights_desc()) == (LAYOUTS["nhwc"], LAYOUTS["nChw8c"])
    hint = dnnl.PreluForward.PrimitiveDesc(cpu, "forward", src, src, LAYOUTS["gapped"])
    assert dnnl.PreluBackward.PrimitiveDesc(cpu, *descs, hint) == pd
    with pytest.raises(InvalidArgumentsError, match="hint_fwd_pd"):
        dnnl.PreluBackward.PrimitiveDesc(cpu, *descs, dnnl.PrimitiveAttr())
