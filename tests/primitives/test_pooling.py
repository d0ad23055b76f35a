import itertools
import math
import pickle

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr
from dnnl.post_ops import Binary, Eltwise, Sum
from tests.helpers import assert_same, desc, results, whole_numbers

INF, NAN = math.inf, math.nan
INCLUDE, EXCLUDE = "avg_include_padding", "avg_exclude_padding"


def forward(engine, algorithm, x, kernel, strides, padding=0, dilation=0, types="f32 f32", **more):
    """The window's numbers are the same in each dim. `padding` may be a pair."""
    rank, (before, after) = np.ndim(x) - 2, np.broadcast_to(padding, 2)
    reach, (src, dst) = (kernel - 1) * (dilation + 1) + 1, types.split()
    sizes = ((size + before + after - reach) // strides + 1 for size in np.shape(x)[2:])
    descs = desc(x, src), MemoryDesc((*np.shape(x)[:2], *sizes), dst, "any")
    window = ([each] * rank for each in (strides, kernel, dilation, before, after))
    return dnnl.PoolingForward.PrimitiveDesc(engine, "forward", algorithm, *descs, *window, **more)


def backward_of(pd, layout=None):
    window = pd.strides, pd.kernel, pd.dilation, pd.padding_l, pd.padding_r
    descs = pd.src_desc(), MemoryDesc(pd.dst_desc().dims, "f32", layout or "any")
    return dnnl.PoolingBackward.PrimitiveDesc(pd.engine, pd.algorithm, *descs, *window, pd)


def trained(pd, x, dy=None):
    found = results(pd.engine, pd, {Arg.SRC: x})
    if dy is None:
        return found[Arg.DST]
    inputs = {**found, Arg.DIFF_DST: dy}
    return found[Arg.DST], results(pd.engine, backward_of(pd), inputs)[Arg.DIFF_SRC]


def by_hand(pd, x, dy):
    y, dx = np.zeros(dy.shape), np.zeros(x.shape)
    for at in np.ndindex(y.shape):
        dims = zip(at[2:], pd.strides, pd.kernel, pd.dilation, pd.padding_l, strict=True)
        sides = ([o * s + tap * (d + 1) - p for tap in range(k)] for o, s, k, d, p in dims)
        taps = [(*at[:2], *each) for each in itertools.product(*sides)]
        inside = [it for it in taps if all(0 <= i < n for i, n in zip(it, x.shape, strict=True))]
        if pd.algorithm == "pooling_max":
            inside = taps = [max(inside, key=x.__getitem__)]  # the first of equals
        for tap in inside:
            count = len(inside if pd.algorithm.endswith(EXCLUDE) else taps)
            y[at] += x[tap] / count
            dx[tap] += dy[at] / count
    return y, dx


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("algorithm", ["max", INCLUDE, EXCLUDE])
@pytest.mark.parametrize(
    ("sizes", "window"),
    [
        ((11,), (3, 2, (2, 1), 1)),
        ((5, 6), (3, 2, 1)),
        ((7, 4), (2, 3, (0, -1))),
        ((3, 4, 3), (2, 1, 1)),
    ],
)
def test_values_and_gradients_are_the_formula_s(real_engine, algorithm, sizes, window):
    x = whole_numbers((2, 2, *sizes), -2, 2)  # with many ties
    pd = forward(real_engine, algorithm, x, *window)
    dy = whole_numbers(pd.dst_desc().dims, seed=1)
    for ours, expected in zip(trained(pd, x, dy), by_hand(pd, x, dy), strict=True):
        np.testing.assert_allclose(ours, expected, atol=2e-6)


@pytest.mark.parametrize("data_type", ["f32", "bf16", "f16"])
def test_the_first_nan_or_else_the_first_maximum_wins_even_if_it_is_minus_infinity(
    engine, data_type
):
    x = np.array([[[-INF, -INF, NAN, 1, 1, NAN, 2, 3, NAN, NAN, 5, 5]]])
    pd = forward(engine, "max", x, 2, 2, types=f"{data_type} f32")
    y, dx = trained(pd, x, [[[1, 2, 3, 4, 5, 6]]])
    assert_same(y, [[[-INF, NAN, NAN, 3, NAN, 5]]])
    assert_same(dx, [[[1, 0, 2, 0, 0, 3, 0, 4, 5, 0, 6, 0]]])


@pytest.mark.parametrize("dilation", [0, 1])
def test_padding_wins_no_tie_with_minus_infinity(engine, dilation):
    x = np.full((1, 1, 3, 3), -INF)
    pd = forward(engine, "max", x, 3, 1, 1 + dilation, dilation, types="f16 f16")
    dy = np.ones((1, 1, 3, 3))
    assert_same(trained(pd, x, dy)[1], by_hand(pd, x, dy)[1])


@pytest.mark.parametrize(
    ("algorithm", "types", "empty"),
    [
        ("max", "f32 f32", -INF),
        ("max", "u8 s8", -128),
        ("max", "s8 f32", -INF),
        (INCLUDE, "f32 f32", 0),
    ],
)
def test_a_window_wholly_in_the_padding(engine, algorithm, types, empty):
    x = np.array([[[4, 4, 6, 6]]])
    y = trained(forward(engine, algorithm, x, 2, 2, 2, types=types), x)
    assert_same(y, [[[empty, 4, 6, empty]]])


@pytest.mark.parametrize(
    ("types", "empty"),
    [("s8 s8", -61), ("u8 u8", 3), ("s32 s32", 3 - 2**30), ("f32 u8", 3), ("s8 f32", -INF)],
)
def test_post_ops_take_such_a_window_as_it_would_be_stored(engine, types, empty):
    x, attr = np.array([[[4, 4, 6, 6]]]), PrimitiveAttr(post_ops=[Eltwise("linear", 0.5, 3)])
    y = trained(forward(engine, "max", x, 2, 2, 2, types=types, attr=attr), x)
    assert_same(y, [[[empty, 5, 6, empty]]])


def test_such_a_window_passes_no_gradient(engine):
    x = np.array([[[4, 5, 7, 6]]])
    assert_same(trained(forward(engine, "max", x, 2, 2, 2), x, [1, 2, 3, 4])[1], [[[0, 2, 3, 0]]])


def test_integer_averages_round_to_even(engine):
    x = np.zeros((1, 40, 6))
    x[..., 0] = np.arange(40) * 6 + 3
    y = trained(forward(engine, INCLUDE, x, 6, 1, (0, 1), types="u8 u8"), x)
    assert_same(y[0, :, 0], np.rint(np.arange(40) + 0.5))


def test_wide_integers_stay_exact_and_infinities_stay_in_their_windows(engine):
    x = np.array([[[2**62 + 1, 2**62, -(2**63), -(2**63)]]])
    assert_same(trained(forward(engine, "max", x, 2, 2, types="s64 s64"), x), x[..., ::2])
    x = np.array([[[INF, 3, 3, 3, 3]]])
    assert_same(trained(forward(engine, INCLUDE, x, 3, 1, 1), x), [[[INF, INF, 3, 3, 2]]])


def test_post_ops_follow_the_maximum(engine):
    x, bias = whole_numbers((2, 3, 4, 4)), np.array([1, -2, 3]).reshape(1, 3, 1, 1)
    attr = PrimitiveAttr(post_ops=[Binary("add", desc(bias)), Eltwise("relu")])
    pd = forward(engine, "max", x, 2, 2, types="s8 u8", attr=attr)
    y = results(engine, pd, {Arg.SRC: x, Arg.post_op(0) | Arg.SRC_1: bias})[Arg.DST]
    assert_same(y, np.maximum(x.reshape(2, 3, 2, 2, 2, 2).max((3, 5)) + bias, 0))
    with pytest.raises(dnnl.UnimplementedError, match="no sum post-op"):
        forward(engine, "max", x, 2, 2, attr=PrimitiveAttr(post_ops=[Sum()]))


def test_a_batch_past_a_grid_s_limit(engine):
    x = np.tile([1.0, 5.0, 3.0], (65537, 1, 1))
    assert_same(trained(forward(engine, "max", x, 2, 1), x), np.full((65537, 1, 2), 5))


@pytest.mark.parametrize(("kernel", "data_type"), [(15, "u8"), (16, "s32")])
def test_only_max_in_training_has_a_workspace_and_backward_reads_the_hint_s(cpu, kernel, data_type):
    x = np.zeros((2, 3, 17, 17))
    pd = forward(cpu, "max", x, kernel, 1, types="f32:nhwc f32")
    workspace = MemoryDesc(pd.dst_desc().dims, data_type, "nhwc")
    hinted = backward_of(pd, "nchw")
    assert pd.workspace_desc() == hinted.workspace_desc() == workspace
    assert pickle.loads(pickle.dumps(hinted)).workspace_desc() == workspace
    assert [each.workspace_desc() for each in hinted.implementations()] == [workspace]
    unhinted = dnnl.PoolingBackward.PrimitiveDesc(*hinted._call[0])
    assert unhinted.workspace_desc() == MemoryDesc(workspace.dims, data_type, "nchw")
    inference = dnnl.PoolingForward.PrimitiveDesc(cpu, "forward_inference", *pd._call[0][2:])
    assert inference.workspace_desc() is forward(cpu, INCLUDE, x, 2, 2).workspace_desc() is None


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"src_desc": (2, 3)}, "src_desc: expected N, C and 1 to 3 spatial dims, got 2x3"),
        ({"dst_desc": (2, 4, 4, 4)}, "dst_desc: expected the rank, N and C of src_desc, 2x3x8x8"),
        ({"dst_desc": (2, 3, 4, 5)}, "dst_desc: expected dim 3 to be 4, .* 2x3x8x8, got 2x3x4x5"),
        ({"kernel": [2]}, "kernel: expected a value for each spatial dim of 2x3x8x8, got 1"),
        ({"kernel": [2, 11]}, "kernel: expected a reach of at most 8 in dim 3 of 2x3x8x8"),
        ({"strides": [2, 0]}, "strides: expected an integer from 1"),
        ({"dilation": [0, -1]}, "dilation: expected an integer from 0"),
        ({"padding_l": 1}, "padding_l: expected a sequence"),
        ({"padding_r": [0, -3]}, "padding_r: expected at least -2"),
        ({"padding_l": [0, 2], "padding_r": [0, -2]}, "avg_exclude_padding: .* dim 3 of 2x3x8x8"),
    ],
)
def test_a_bad_shape_is_named(cpu, changes, complaint):
    given = {
        "src_desc": (2, 3, 8, 8),
        "dst_desc": (2, 3, 4, 4),
        "strides": [2, 2],
        "kernel": [2, 2],
    }
    given |= {"dilation": None, "padding_l": [0, 0], "padding_r": [0, 0]} | changes
    given |= {name: MemoryDesc(given[name], "f32") for name in ("src_desc", "dst_desc")}
    with pytest.raises(dnnl.InvalidArgumentsError, match=f"^{complaint}"):
        dnnl.PoolingForward.PrimitiveDesc(cpu, "forward", EXCLUDE, **given)
