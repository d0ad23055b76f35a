"""Convolution and deconvolution, against values worked out by hand and their defining loops."""

import itertools
import pickle

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr
from dnnl.post_ops import Binary, Depthwise, Eltwise
from dnnl.runtime.primitive import primitive_of
from tests.cuda.compare import check
from tests.helpers import Buffer, assert_same, desc, run, whole_numbers
from tests.primitives.layouts import LAY_OUT

CPU = dnnl.Engine("cpu")
Forward = dnnl.ConvolutionForward.PrimitiveDesc
DW = Arg.ATTR_POST_OP_DW
DENSE = [1], None, [0], [0]


def directions(kind, engine, descs, window, **options):
    forward, data, weights = (
        getattr(dnnl, kind + each).PrimitiveDesc
        for each in ("Forward", "BackwardData", "BackwardWeights")
    )
    hint = forward(engine, "forward", "direct", *descs, *window, **options)
    return (
        hint,
        data(engine, "direct", *descs[:2], descs[3], *window, hint, **options),
        weights(engine, "direct", *descs, *window, hint, **options),
    )


def all_results(kind, engine, values, window, lay_out=None):
    """dst, diff_src, diff_weights and diff_bias, from src, the weights, the bias and diff_dst."""
    inputs = dict(zip((Arg.SRC, Arg.WEIGHTS, Arg.BIAS, Arg.DIFF_DST), values, strict=True))
    descs = [lay_out(np.shape(it)) if lay_out else desc(it) for it in values]
    pds = directions(kind, engine, descs, window)
    dst, diff_src, gradients = (run(engine, pd, inputs) for pd in pds)
    return dst, diff_src, *gradients


def by_loops(kind, src, w, bias, dy, window):
    """The same, for weights with groups."""
    strides, dilates, before, _ = map(np.array, window)
    spatial = tuple(range(2, dy.ndim))
    dst = np.zeros(dy.shape) + np.expand_dims(bias, (0, *spatial))
    dx, dw, (groups, oc, ic, *kernel) = np.zeros(src.shape), np.zeros(w.shape), w.shape
    image, windows = (src, dy) if kind == "Convolution" else (dy, src)
    for g, o, k in itertools.product(
        range(groups), np.ndindex(windows.shape[2:]), np.ndindex(*kernel)
    ):
        i = o * strides + k * (dilates + 1) - before
        if (i >= 0).all() and (i < image.shape[2:]).all():
            a, b = (i, o) if kind == "Convolution" else (o, i)
            a, b = ((slice(None), slice(g * n, g * n + n), *at) for n, at in ((ic, a), (oc, b)))
            dst[b] += src[a] @ w[(g, ..., *k)].T
            dx[a] += dy[b] @ w[(g, ..., *k)]
            dw[(g, ..., *k)] += dy[b].T @ src[a]
    return dst, dx, dw, dy.sum((0, *spatial))


def test_each_direction_by_hand(engine):
    values = [[[1, 2, 3, 4]]], [[[10, 1]]], [100], [[[1, -1, 2]]]
    found = all_results("Convolution", engine, values, ([2], None, [1], [1]))
    assert [each.ravel().tolist() for each in found] == [
        [101, 123, 140],
        [1, -10, -1, 20],
        [6, -2],
        [2],
    ]


def test_each_direction_of_a_deconvolution_by_hand():
    values = [[[1, -1, 2]]], [[[10, 1]]], [100], [[[1, 2, 3, 4]]]
    found = all_results("Deconvolution", CPU, values, ([2], None, [1], [1]))
    assert [each.ravel().tolist() for each in found] == [
        [101, 90, 99, 120],
        [1, 23, 40],
        [6, -2],
        [10],
    ]


# The image, the weights, the result's sizes, and the window.
PROBLEMS = {
    "dilated": ((2, 4, 9), (2, 3, 2, 3), (4,), ([2], [2], [2], [2])),
    "cropped": ((1, 2, 8, 6), (1, 3, 2, 1, 2), (3, 2), ([3, 3], [0, 0], [0, 0], [-1, -1])),
    "padded past the kernel": ((2, 3, 2), (3, 1, 1, 2), (8,), ([1], [0], [3], [4])),
    "3-D": (
        (1, 2, 3, 4, 2),
        (2, 2, 1, 2, 3, 1),
        (2, 2, 2),
        ([1, 2, 1], [0] * 3, [0, 1, 0], [0] * 3),
    ),
    "no images": ((0, 2, 5), (1, 3, 2, 2), (4,), ([1], [0], [0], [0])),
    "no channels": ((2, 0, 5), (1, 3, 0, 2), (4,), ([1], [0], [0], [0])),
    "nothing but padding": ((2, 2, 0), (1, 3, 2, 2), (2,), ([1], [0], [1], [2])),
}


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("kind", ["Convolution", "Deconvolution"])
@pytest.mark.parametrize("layout", ["nhwc", "flipped"])
@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_every_direction_is_its_formula(real_engine, kind, layout, problem):
    src, weights, sizes, window = problem
    dst = src[0], weights[0] * weights[1], *sizes
    if kind == "Deconvolution":
        src, dst, weights = dst, src, (weights[0], weights[2], weights[1], *weights[3:])
    values = [whole_numbers(it, seed=i) for i, it in enumerate((src, weights, dst[1:2], dst))]
    found = all_results(kind, real_engine, values, window, LAY_OUT[layout])
    for result, expected in zip(found, by_loops(kind, *values, window), strict=True):
        assert_same(result, expected)


def test_a_padded_tap_adds_nothing_whatever_the_zero_points(engine):
    masks = {Arg.SRC: 2, Arg.WEIGHTS: 0, Arg.DST: 0}
    attr = PrimitiveAttr(zero_points_masks=masks, scales_masks={Arg.WEIGHTS: 3, Arg.DST: 0})
    x, w = [[[11, 12], [23, 20]]], [[[[2, 3]]], [[[5, 0]]]]
    descs = desc(x, "u8"), desc(w, "s8"), MemoryDesc((2,), "f32"), MemoryDesc((1, 2, 3), "s8")
    pd = Forward(engine, "forward", "direct", *descs, [1], None, [1], [1], attr=attr)
    inputs = {Arg.SRC: x, Arg.WEIGHTS: w, Arg.BIAS: [1, 2]}
    inputs |= {Arg.ATTR_SCALES | Arg.WEIGHTS: [1, 10], Arg.ATTR_SCALES | Arg.DST: [0.5]}
    inputs |= {
        Arg.ATTR_ZERO_POINTS | a: b for a, b in zip(masks, [[10, 20], [1], [-7]], strict=True)
    }
    assert run(engine, pd, inputs).tolist() == [[[-1, 5, -1], [-63, 127, -3]]]


def test_dilation_with_groups_and_a_stride(engine):
    x, w = np.arange(18).reshape(1, 2, 9), [[[[1, 2, 3]]], [[[-1, 0, 1]]]]
    descs = desc(x), desc(w), None, MemoryDesc((1, 2, 4), "f32")
    pd = Forward(engine, "forward", "direct", *descs, [2], [2], [2], [2])
    y = run(engine, pd, {Arg.SRC: x, Arg.WEIGHTS: w})
    assert_same(y, [[[14, 24, 36, 18], [13, 6, 6, -13]]])


@pytest.mark.slow
def test_the_weights_gradient_is_the_same_each_time(real_engine):
    descs = [MemoryDesc(it, "f32") for it in [(64, 3, 32, 32), (4, 3, 3, 3), (4,), (64, 4, 30, 30)]]
    window, attr = ([1, 1], None, [0, 0], [0, 0]), PrimitiveAttr(deterministic=True)
    random = np.random.default_rng(0)
    for pd in directions("Convolution", real_engine, descs, window, attr=attr)[2].implementations():
        args = {
            a: Buffer(it, real_engine, random.normal(size=it.dims)).memory
            for a, it in pd._arguments.items()
        }
        call, found = primitive_of(pd).bind(dnnl.Stream(real_engine), args), set()
        for _ in range(100):
            call()
            found.add(b"".join(args[arg].numpy().tobytes() for arg in pd._problem.outputs))
        assert len(found) == 1, pd.impl_info_str()


@pytest.mark.parametrize(
    ("src", "weights", "expected"),
    [
        ("any", (8, 4, 3, 3), ("nhwc", "ohwi", "nhwc")),
        ("nchw", (2, 4, 2, 3, 3), ("nchw", "gohwi", "nhwc")),
        ("nchw", (4, 2, 1, 3, 3), ("nchw", "gohwi", "nchw")),
    ],
)
def test_any_is_channels_last_but_a_depthwise_result_follows_its_source(src, weights, expected):
    shapes = (2, 4, 5, 5), weights, (2, 8, 3, 3)
    x, w, y = map(MemoryDesc, shapes, ["f32"] * 3, [src, "any", "any"])
    pd = Forward(CPU, "forward", "auto", x, w, None, y, [1, 1], None, [0, 0], [0, 0])
    chosen = [pd.src_desc(), pd.weights_desc(), pd.dst_desc()]
    assert chosen == [*map(MemoryDesc, shapes, ["f32"] * 3, expected)]
    assert (pd.algorithm, pd.dilates) == (dnnl.Algorithm.convolution_direct, (0, 0))
    assert pickle.loads(pickle.dumps(pd)) == pd


def fused(engine, *chain, kernel=1, **attr):
    shapes = (1, 1, 1, 3), (1, 1, 1, kernel), (1, 1, 1, 4 - kernel)
    src, weights, between = map(MemoryDesc, shapes, ["f32", "f32", "u8"])
    given = src, weights, None, between, [1, 1], None, [0, 0], [0, 0]
    return Forward(engine, "forward", "direct", *given, attr=PrimitiveAttr(post_ops=chain, **attr))


@pytest.mark.parametrize("mode", ["library", "user"])
def test_the_depthwise_post_op_reads_a_rounded_tensor(engine, mode):
    before, after = (MemoryDesc((1, 1, 1, n), "f32", "any") for n in (3, 2))
    chain = Binary("add", before), Depthwise("s8", "f32", "f32", 3, 2, 1), Binary("mul", after)
    scales = dict.fromkeys([Arg.DST, DW | Arg.WEIGHTS, DW | Arg.DST], 0)
    pd = fused(engine, *chain, scales_masks=scales, scratchpad_mode=mode)
    assert pd.dst_desc() == MemoryDesc((1, 1, 1, 2), "f32")
    assert pickle.loads(pickle.dumps(pd)) == pd
    inputs = {Arg.SRC: [1, 2, 3], Arg.WEIGHTS: 3, Arg.post_op(0) | Arg.SRC_1: [0, -9, 0]}
    inputs |= {
        DW | Arg.WEIGHTS: np.arange(9),
        DW | Arg.BIAS: 1,
        Arg.post_op(2) | Arg.SRC_1: [1, -1],
    }
    args = {
        arg: Buffer(md, engine, np.resize(inputs.get(arg, 0), md.dims)).memory
        for arg, md in pd._arguments.items()
        if not arg & Arg.ATTR_SCALES
    }
    args |= {Arg.ATTR_SCALES | arg: it for arg, it in zip(scales, [2.0, 3.0, 0.5], strict=True)}
    dnnl.ConvolutionForward(pd).execute(dnnl.Stream(engine), args)
    # [3, -3, 9] / 2 is stored as [2, 0, 4]. Only the kernel's middle row, [3, 4, 5], meets it.
    assert args[Arg.DST].numpy().ravel().tolist() == [(8 * 6 + 1) * 2, -(16 * 6 + 1) * 2]


@pytest.mark.slow
def test_the_depthwise_post_op_in_benchdnn(gpu):
    chain = "relu+dw:k3s2p1:bf16+add:f32:per_tensor"
    check(gpu, f"--conv --dt=bf16 --attr-post-ops={chain} mb2_ic8oc16_ih7kh1")


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["s4", "f4_e2m1"])
def test_4_bit_weights_that_are_copied_with_padding(gpu, weights):
    check(
        gpu, f"--conv --dt=bf16:{weights}:bf16 --attr-scales=wei:per_oc mb1_ic3oc16_iw20kw7sw3pw3"
    )


STEP = Depthwise("s8", None, "f32", 3, 1, 1)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: fused(CPU, STEP, kernel=2), "follows only a 2-D 1x1 convolution"),
        (lambda: fused(CPU, STEP, zero_points_masks={Arg.DST: 0}), "only scales and post-ops"),
        (lambda: fused(CPU, STEP, scales_masks={Arg.DST: 2}), "only mask 0 for Arg.DST"),
        (lambda: fused(CPU, STEP, scales_masks={DW | Arg.WEIGHTS: 1}), "only masks 0 and 3"),
        (lambda: fused(CPU, STEP, scales_masks={DW | Arg.BIAS: 0}), r"DW \| Arg.BIAS"),
        (lambda: fused(CPU, Eltwise("relu"), scales_masks={DW | Arg.DST: 0}), r"DW \| Arg.DST"),
        (lambda: fused(CPU, scales_masks={Arg.SRC: 2}), "only mask 0 for Arg.SRC"),
    ],
)
def test_what_is_not_offered_is_named(make, reason):
    with pytest.raises(dnnl.UnimplementedError, match=reason):
        make()


@pytest.mark.parametrize(
    ("shapes", "window", "message"),
    [
        ([(2, 4), (6, 4), None, (2, 6)], DENSE, "src_desc: expected N, C and 1 to 3 spatial dims"),
        ([(2, 4, 8), (6, 4), None, (2, 6, 6)], DENSE, r"weights_desc: .* \(OC, IC, K...\), or 4"),
        ([(2, 4, 8), (6, 3, 3), None, (2, 6, 6)], DENSE, "weights_desc: expected IC to be 4, as"),
        ([(2, 4, 8), (2, 6, 2, 3), None, (2, 6, 6)], DENSE, r"weights_desc: .* G \* OC/G to be 6"),
        ([(2, 4, 8), (6, 4, 0), None, (2, 6, 9)], DENSE, "weights_desc: .* at least one tap"),
        ([(2, 4, 8), (6, 4, 11), None, (2, 6, 0)], DENSE, "weights_desc: .* reach of at most 8"),
        ([(2, 4, 8), (6, 4, 3), (1, 6), (2, 6, 6)], DENSE, "bias_desc: expected 1 dim of 6"),
        ([(2, 4, 8), (6, 4, 3), None, (3, 6, 6)], DENSE, "dst_desc: expected the rank and N of"),
        ([(2, 4, 8), (6, 4, 3), None, (2, 6, 7)], DENSE, r"dst_desc: .* to be 6, \(8 padded - 3"),
        ([(2, 4, 8), (6, 4, 3), None, (2, 6, 2)], ([2], None, [0], [-2]), "padding_r: .* least -1"),
        (
            [(2, 4, 8), (6, 4, 3), None, (2, 6, 6)],
            ([1, 1], *DENSE[1:]),
            "strides: expected a value",
        ),
        (
            [(2, 4, 8), (6, 4, 3), None, (2, 6, 6)],
            ([1], [-1], [0], [0]),
            "dilates: expected an int",
        ),
    ],
)
def test_a_malformed_request_is_explained(shapes, window, message):
    descs = [each and MemoryDesc(each, "f32") for each in shapes]
    with pytest.raises(dnnl.InvalidArgumentsError, match=f"^{message}"):
        Forward(CPU, "forward", "direct", *descs, *window)
