"""Inner product, against values worked out by hand and against NumPy's einsum."""

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr
from dnnl.post_ops import Eltwise
from tests.helpers import assert_same, desc, run, whole_numbers
from tests.primitives.layouts import LAY_OUT

Forward = dnnl.InnerProductForward.PrimitiveDesc
BackwardData = dnnl.InnerProductBackwardData.PrimitiveDesc
BackwardWeights = dnnl.InnerProductBackwardWeights.PrimitiveDesc


def directions(engine, src, weights, bias, dst, **options):
    forward = Forward(engine, "forward_training", src, weights, bias, dst, **options)
    return (
        forward,
        BackwardData(engine, src, weights, dst, forward, **options),
        BackwardWeights(engine, src, weights, bias, dst, forward, **options),
    )


def all_results(engine, values, descs=None, **options):
    """dst, diff_src, diff_weights and diff_bias, from src, the weights, the bias and diff_dst."""
    inputs = dict(zip((Arg.SRC, Arg.WEIGHTS, Arg.BIAS, Arg.DIFF_DST), values, strict=True))
    pds = directions(engine, *descs or map(desc, values), **options)
    dst, diff_src, gradients = (run(engine, pd, inputs) for pd in pds)
    return dst, diff_src, *gradients


def check(engine, dims, lay_out, **options):
    shapes = dims, (6, *dims[1:]), (6,), (dims[0], 6)
    x, w, b, dy = values = [whole_numbers(it, seed=seed) for seed, it in enumerate(shapes)]
    rows, flat = (it.reshape(len(it), np.prod(dims[1:])) for it in (x, w))
    expected = rows @ flat.T + b, np.tensordot(dy, w, 1), np.tensordot(dy.T, x, 1), dy.sum(0)
    descs = [each(it) for each, it in zip(lay_out, shapes, strict=True)]
    for result, right in zip(all_results(engine, values, descs, **options), expected, strict=True):
        assert_same(result, right)


def test_each_direction_by_hand(engine):
    x, w = [[1, 2, 3], [4, 5, 6]], [[1, 0, 2], [0, 1, -1]]
    found = all_results(engine, [x, w, [10, 20], [[1, -1], [2, 3]]])
    assert [each.tolist() for each in found] == [
        [[17, 19], [26, 19]],
        [[1, -1, 3], [2, 3, 1]],
        [[9, 12, 15], [11, 13, 15]],
        [3, 2],
    ]


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("src", ["nhwc", "nChw8c", "flipped"])
@pytest.mark.parametrize("weights", ["nchw", "nChw8c", "blocked part"])
def test_elements_pair_up_by_their_logical_index(real_engine, src, weights):
    check(real_engine, (3, 16, 2, 3), [LAY_OUT[it] for it in (src, weights, weights, src)])


@pytest.mark.parametrize("dims", [(0, 4), (0, 4, 3), (3, 0), (3, 4, 0)])
def test_an_empty_sum_is_zero(real_engine, dims):
    check(real_engine, dims, [LAY_OUT["nhwc"], LAY_OUT["gapped"], *[LAY_OUT["nchw"]] * 2])


@pytest.mark.parametrize("mode", ["library", "user"])
def test_copies_and_a_split_sum_share_the_scratchpad(small_gpu, mode):
    attr = PrimitiveAttr(scratchpad_mode=mode, deterministic=True)
    lay_out = [LAY_OUT[it] for it in ("nhwc", "nchw", "nchw", "nchw")]
    shapes = (4, 40, 64), (6, 40, 64), (6,), (4, 6)
    forward = directions(
        small_gpu, *(f(it) for f, it in zip(lay_out, shapes, strict=True)), attr=attr
    )[0]
    reorder, matmul = forward.children()
    assert forward._plan.scratch_size > reorder.dst_desc().size
    assert matmul._plan.scratch_size
    check(small_gpu, shapes[0], lay_out, attr=attr)


def test_scales_touch_the_sum_and_not_the_bias(engine):
    x, w = [[[1, 2], [3, 200]]], [[[1, 1], [1, 0]], [[0, 0], [2, -1]]]
    masks = {Arg.SRC: 0, Arg.WEIGHTS: 1, Arg.DST: 0}
    attr = PrimitiveAttr(scales_masks=masks, post_ops=[Eltwise("relu", 0.5)])
    descs = desc(x, "u8"), desc(w, "s8"), desc([0, 0]), desc([[0, 0]], "s8")
    inputs = {Arg.SRC: x, Arg.WEIGHTS: w, Arg.BIAS: [1, -3]}
    scales = zip(masks, (0.5, [4, 1], 0.5), strict=True)
    inputs |= {Arg.ATTR_SCALES | arg: it for arg, it in scales}
    pd = Forward(engine, "forward_inference", *descs, attr=attr)
    assert_same(run(engine, pd, inputs), [[26, -100]])


def descs_of(src, weights, channels=16):
    shapes = (2, channels, 3, 3), (50, channels, 3, 3), (50,), (2, 50)
    tags = src, weights, "any", "any"
    return [MemoryDesc(dims, "f32", tag) for dims, tag in zip(shapes, tags, strict=True)]


@pytest.mark.parametrize(
    ("src", "weights", "channels", "copied"),
    [
        ("nchw", "oihw", 16, []),
        ("nhwc", "hwio", 16, []),
        ("chwn", "oihw", 16, []),
        ("nChw8c", "aBcd8b", 16, []),
        ("nChw8c", "any", 16, []),
        ("any", "hwio", 16, []),
        ("nhwc", "oihw", 16, [2]),
        ("nChw8c", "oihw", 16, [2]),
        ("nhwc", "OIhw8i8o", 16, [50]),
        ("nChw8c", "any", 12, [2]),
        ("nChw8c", "aBcd8b", 12, [2, 50]),
    ],
)
def test_only_what_is_no_matrix_is_reordered(gpu, src, weights, channels, copied):
    """`copied` has the first dim of each copy."""
    for pd in directions(gpu, *descs_of(src, weights, channels)):
        reorders = [each for each in pd.children() if each.kind == "reorder"]
        assert sorted(each.src_desc().dims[0] for each in reorders) == copied


@pytest.mark.parametrize(
    ("given", "chosen"),
    [
        (("any", "any"), ("nchw", "oihw")),
        (("nhwc", "any"), ("nhwc", "ohwi")),
        (("any", "hwio"), ("nhwc", "hwio")),
        (("nChw8c", "any"), ("nChw8c", "aBcd8b")),
    ],
)
def test_any_flattens_as_the_other_tensor_does(cpu, given, chosen):
    expected = [*descs_of(*chosen)[:2], MemoryDesc((50,), "f32"), MemoryDesc((2, 50), "f32")]
    forward, data, weights = directions(cpu, *descs_of(*given))
    assert [
        forward.src_desc(),
        forward.weights_desc(),
        forward.bias_desc(),
        forward.dst_desc(),
    ] == expected
    assert [data.diff_src_desc(), data.weights_desc(), data.diff_dst_desc()] == [
        *expected[:2],
        expected[3],
    ]
    assert [weights.src_desc(), weights.diff_weights_desc(), weights.diff_bias_desc()] == expected[
        :3
    ]
    assert (weights.prop_kind, data.bias_desc()) == (dnnl.PropKind.backward_weights, None)


@pytest.mark.parametrize(
    ("shapes", "complaint"),
    [
        ([(3,), (4, 3), (4,), (1, 4)], "src_desc: expected 2 to 5 dims"),
        (
            [(2, 3), (3, 4), (4,), (2, 4)],
            "weights_desc: expected OCx3, as src_desc is 2x3, got 3x4",
        ),
        ([(2, 3, 5), (4, 15), (4,), (2, 4)], "weights_desc: expected OCx3x5"),
        ([(2, 3), (4, 3), (4,), (2, 4, 1)], "dst_desc: expected 2x4, as src_desc is 2x3 and .*4x3"),
        ([(2, 3), (4, 3), (1, 4), (2, 4)], "bias_desc: expected 1 dim of 4, .* got 1x4"),
    ],
)
@pytest.mark.parametrize("tag", [None, "any"])
def test_dims_that_do_not_fit_are_named(cpu, shapes, complaint, tag):
    descs = [MemoryDesc(dims, "f32", tag) for dims in shapes]
    with pytest.raises(dnnl.InvalidArgumentsError, match=complaint):
        Forward(cpu, "forward", *descs)
    with pytest.raises(dnnl.InvalidArgumentsError, match=complaint.partition(":")[0]):
        BackwardWeights(cpu, *descs)


def test_attributes_that_it_does_not_take(cpu):
    descs = descs_of("any", "any")
    with pytest.raises(dnnl.UnimplementedError, match=r"only masks 0 and 1 for Arg.WEIGHTS"):
        Forward(cpu, "forward", *descs, attr=PrimitiveAttr(scales_masks={Arg.WEIGHTS: 2}))
    with pytest.raises(dnnl.UnimplementedError, match="takes no eltwise post-op"):
        BackwardWeights(cpu, *descs, attr=PrimitiveAttr(post_ops=[Eltwise("relu")]))


def test_no_other_primitive_takes_its_direction(cpu):
    md = MemoryDesc((2, 3), "f32")
    with pytest.raises(dnnl.InvalidArgumentsError, match="expected backward or backward_data"):
        dnnl.LayerNormalizationBackward.PrimitiveDesc(cpu, "backward_weights", md, md, md, 1e-5, 0)
