"""The reference engine's results against oneDNN's.

Only f32 and the integers go through oneDNN's arithmetic here, as it has bf16 and f16 on some
CPUs alone. Inputs stay clear of the manual's differences from oneDNN.
"""

import itertools

import numpy as np
import pytest

import dnnl
from dnnl import Arg
from dnnl.post_ops import Binary, Eltwise, Sum
from tests.helpers import assert_same, broadcasts, results, sum_inputs, whole_numbers
from tests.onednn import oracle, ours
from tests.primitives import formulas

DIMS = (2, 19, 3, 4)
TAGS = ["abcd", "acdb", "aBcd8b"]
TYPES = ["f32", "s32", "s8", "u8"]
EPSILON = 2.0**-23


def both(describe, inputs, reference=True, arg=Arg.DST):
    """Our result and oneDNN's for the descriptor that `describe(side)` makes."""
    mine, theirs = results(ours.CPU, describe(ours), inputs), describe(oracle)
    return mine[arg], (theirs.last() if reference else theirs).results(inputs, mine)[arg]


def reordered(src, dst, inputs, attr=None, dims=DIMS):
    def describe(side):
        return side.reorder(side.MemoryDesc(dims, *src), side.MemoryDesc(dims, *dst), attr)

    return both(describe, inputs, reference=False)


def reduced(algorithm, kept, inputs, src=("f32",), dst="f32", **options):
    def describe(side):
        descs = side.MemoryDesc(np.shape(inputs[Arg.SRC]), *src), side.MemoryDesc(kept, dst, "any")
        return side.reduction(algorithm, *descs, **options)

    return both(describe, inputs)


def values_for(data_type, dims=DIMS, seed=0):
    numbers = whole_numbers(dims, 0 if data_type == "u8" else -100, 100, seed)
    return numbers / 4 if data_type == "f32" else numbers


@pytest.mark.parametrize(("src", "dst"), list(itertools.product(TYPES, repeat=2)))
def test_reorder_rounds_and_saturates(src, dst):
    values = values_for(src) * (14 if src in ("f32", "s32") else 1)
    assert_same(*reordered((src, "acdb"), (dst, "aBcd8b"), {Arg.SRC: values}))


@pytest.mark.parametrize("narrow", ["bf16", "f16", "f8_e4m3", "f8_e5m2"])
def test_reorder_to_and_from_narrow_floats(narrow):
    values = np.random.default_rng(0).normal(0, 50, DIMS).astype(np.float32)
    if narrow.startswith("f8"):  # oneDNN rounds to f16 on the way
        values = values.astype(np.float16)
    mine, theirs = reordered(("f32",), (narrow,), {Arg.SRC: values})
    assert_same(mine, theirs)
    assert_same(*reordered((narrow,), ("f32",), {Arg.SRC: mine}))


def per_mask(mask, choices, seed):
    count = np.prod([extent for dim, extent in enumerate(DIMS) if mask >> dim & 1], dtype=int)
    return np.random.default_rng(seed).choice(choices, count)


@pytest.mark.parametrize("mask", [0, 1, 2, 3, 4, 6, 8, 12, 15])
@pytest.mark.parametrize("arg", [Arg.SRC, Arg.DST])
def test_reorder_scales(arg, mask):
    inputs = {Arg.SRC: values_for("f32"), Arg.ATTR_SCALES | arg: per_mask(mask, [0.25, 2, -8], 1)}
    attr = dnnl.PrimitiveAttr(scales_masks={arg: mask})
    assert_same(*reordered(("f32", "acdb"), ("s8", "abcd"), inputs, attr))


@pytest.mark.parametrize("post_ops", [[], [Sum()], [Sum(0.5)]])
@pytest.mark.parametrize(("src", "dst"), [("s8", "u8"), ("u8", "s8"), ("s32", "s32")])
def test_reorder_with_scales_zero_points_and_sum(src, dst, post_ops):
    inputs = {
        Arg.SRC: values_for(src),
        Arg.DST: values_for(dst, seed=1),
        Arg.ATTR_SCALES | Arg.SRC: per_mask(2, [0.5, 2, 3], 1),
        Arg.ATTR_SCALES | Arg.DST: [4],
        Arg.ATTR_ZERO_POINTS | Arg.SRC: [7],
        Arg.ATTR_ZERO_POINTS | Arg.DST: [-3 if dst == "s8" else 60],
    }
    attr = dnnl.PrimitiveAttr(
        post_ops=post_ops,
        scales_masks={Arg.SRC: 2, Arg.DST: 0},
        zero_points_masks={Arg.SRC: 0, Arg.DST: 0},
    )
    assert_same(*reordered((src, "acdb"), (dst, "abcd"), inputs, attr))


@pytest.mark.parametrize("dst", TYPES)
@pytest.mark.parametrize("count", [1, 2, 8, 9, 22, 64])
def test_sum(count, dst):
    specs = [(TYPES[i % 4], TAGS[i % 3]) for i in range(count)]
    scales = [(i + 1) * (-1) ** i / 32 for i in range(count)]
    arrays = [values_for(data_type, seed=i) for i, (data_type, _) in enumerate(specs)]

    def describe(side):
        srcs = [side.MemoryDesc(DIMS, *spec) for spec in specs]
        return side.add(side.MemoryDesc(DIMS, dst, "any"), scales, srcs)

    assert_same(*both(describe, sum_inputs(arrays), reference=False))


def prelu_inputs(kept):
    return {Arg.SRC: whole_numbers(DIMS), Arg.WEIGHTS: values_for("f32", kept, 1)}


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("kept", broadcasts(DIMS))
def test_prelu_forward(kept, tag):
    def describe(side):
        data = side.MemoryDesc(DIMS, "f32", tag)
        return side.prelu_forward(data, side.MemoryDesc(kept, "f32", "any"), data)

    assert_same(*both(describe, prelu_inputs(kept)))


# For weights of 1xCxHx1, oneDNN's backward pass reports success and writes nothing.
@pytest.mark.parametrize("kept", [kept for kept in broadcasts(DIMS) if kept != (1, 19, 3, 1)])
@pytest.mark.parametrize("tag", TAGS)
def test_prelu_backward(kept, tag):
    def describe(side):
        data, weights = side.MemoryDesc(DIMS, "f32", tag), side.MemoryDesc(kept, "f32", "any")
        return side.prelu_backward(data, weights, data, weights, data)

    inputs = prelu_inputs(kept) | {Arg.DIFF_DST: values_for("f32", seed=2)}
    for arg in (Arg.DIFF_SRC, Arg.DIFF_WEIGHTS):
        assert_same(*both(describe, inputs, arg=arg))


@pytest.mark.parametrize("data_type", ["s32", "s8", "u8"])
def test_prelu_of_integers(data_type):
    def describe(side):
        data = side.MemoryDesc(DIMS, data_type)
        return side.prelu_forward(data, side.MemoryDesc((1, 19, 1, 1), "f32"), data)

    weights = whole_numbers((1, 19, 1, 1)) / 4
    assert_same(*both(describe, {Arg.SRC: values_for(data_type), Arg.WEIGHTS: weights}))


@pytest.mark.parametrize("algorithm", ["max", "min", "sum", "mean"])
@pytest.mark.parametrize(
    ("src", "dst"), [("f32", "f32"), ("f32", "s8"), ("s8", "s8"), ("s8", "s32"), ("u8", "f32")]
)
def test_reduction(algorithm, src, dst):
    for kept, tag in itertools.product([(1, 19, 1, 1), (2, 1, 3, 4), (1, 1, 1, 1)], TAGS):
        assert_same(*reduced(algorithm, kept, {Arg.SRC: values_for(src)}, (src, tag), dst))


@pytest.mark.parametrize(("src", "dst"), [("f32", "f32"), ("s8", "s32"), ("s8", "s8")])
def test_product(src, dst):
    inputs = {Arg.SRC: whole_numbers(DIMS, -6, 6)}
    assert_same(*reduced("mul", (1, 19, 3, 1), inputs, (src,), dst))


@pytest.mark.parametrize("form", ["lp_max", "lp_sum", "lp_power_p_max", "lp_power_p_sum"])
@pytest.mark.parametrize(("p", "eps"), [(1, 0), (1, 300), (2, 0.5), (2.5, 3e4), (7, 0)])
def test_norm(form, p, eps):
    pair = reduced(f"norm_{form}", (1, 19, 1, 1), {Arg.SRC: values_for("f32")}, p=p, eps=eps)
    np.testing.assert_allclose(*pair, rtol=24 * EPSILON)  # oneDNN adds 24 terms in f32


def with_post_ops(post_ops, values, more=None):
    attr = dnnl.PrimitiveAttr(post_ops=post_ops)
    doubled = np.stack([values, values], axis=-1)
    return reduced("max", (*values.shape, 1), {Arg.SRC: doubled, **(more or {})}, attr=attr)


@pytest.mark.parametrize("dims", [(1, 1, 1), (6, 1, 1), (1, 7, 1), (6, 7, 1)])
@pytest.mark.parametrize("algorithm", formulas.BINARY)
def test_binary_post_op(algorithm, dims):
    operand = {Arg.post_op(0) | Arg.SRC_1: whole_numbers(dims, 1, 3, seed=1)}
    post_ops = [Binary(algorithm, dnnl.MemoryDesc(dims, "s8"))]
    assert_same(*with_post_ops(post_ops, whole_numbers((6, 7), -1, 4), operand))


def test_a_chain_runs_in_order_and_every_sum_reads_the_old_dst():
    operand = dnnl.MemoryDesc((1, 7, 1), "f32")
    chain = [Sum(0.5), Eltwise("relu", 0.25), Binary("mul", operand), Sum(2), Eltwise("square")]
    more = {
        Arg.DST: whole_numbers((6, 7, 1), seed=1),
        Arg.post_op(2) | Arg.SRC_1: whole_numbers((1, 7, 1), seed=2),
    }
    assert_same(*with_post_ops(chain, whole_numbers((6, 7)), more))
