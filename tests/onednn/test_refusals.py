"""What oneDNN refuses, we refuse in the same way or accept on purpose."""

import pytest

from dnnl import Arg, MemoryDesc, PrimitiveAttr
from dnnl.post_ops import Binary, Eltwise, Prelu, Sum
from tests.onednn import oracle, ours
from tests.onednn.test_layouts import attempt

INVALID, UNIMPLEMENTED, ACCEPTED = "invalid_arguments", "unimplemented", "accepted"
TRAINING, INFERENCE = "forward_training", "forward_inference"
KEYWORDS = {"p", "src2_desc", "stat_desc", "scale_shift_data_type"}


def described(side, spec):
    """The descriptor for "2x3", "2x3:s8" or "2x3:f32:ba", or a list of them. The rest stays."""
    if isinstance(spec, list):
        return [described(side, each) for each in spec]
    if not isinstance(spec, str) or not spec[0].isdigit():
        return spec
    dims, data_type, *tag = (spec if ":" in spec else spec + ":f32").split(":")
    return side.MemoryDesc([*map(int, dims.split("x"))], data_type, *tag)


def request(kind, *specs, **options):
    """The keywords that are not the constructor's own make the attributes."""

    def make(side):
        given = described(side, list(specs))
        own = {name: described(side, options[name]) for name in options.keys() & KEYWORDS}
        attr = PrimitiveAttr(**{name: options[name] for name in options.keys() - KEYWORDS})
        if kind == "add":
            return side.add(given[0], [1] * len(given[1:]), given[1:], attr=attr)
        if hasattr(side, kind):
            return getattr(side, kind)(*given, attr=attr, **own)
        return side.reduction(kind, *given, attr=attr, **own)

    return pytest.param(make, id=" ".join(map(str, [kind, *specs, *options.values()])))


def strided(strides):
    return pytest.param(lambda side: side.MemoryDesc((2, 3), "f32", strides=strides), id="strides")


def outcomes(make):
    results = (attempt(make, side) for side in (ours, oracle))
    return tuple(result if isinstance(result, str) else ACCEPTED for result in results)


@pytest.mark.parametrize(
    "make",
    [
        request("reorder", "x".join("1" * 13)),
        request("reorder", "2x-3"),
        request("reorder", "2x3:f32:abc"),
        request("reorder", "2x3", "2x3:f32:any"),
        request("reorder", "2x3:f32:any", "2x3"),
        request("reorder", "2x3", "3x2"),
        request("reorder", "2x3", "2x3:s8", zero_points_masks={Arg.SRC: 0}),
        request("reorder", "2x3:s8", "2x3", zero_points_masks={Arg.DST: 0}),
        request("add", "2x3"),
        request("add", "2x3", "2x3", "1x3"),
        request("add", "3x2", "2x3", "2x3"),
        request("add", "2x3", "2x3:f32:any", "2x3"),
        request("prelu_forward", "2x3", "3", "2x3"),
        request("prelu_forward", "2x4", "1x2", "2x4"),
        request("prelu_forward", "2x3", "1x3", "2x2"),
        request("prelu_forward", "2x3:f32:any", "1x3", "2x3"),
        request("prelu_backward", "2x3", "1x3", "2x3", "1x3", "2x2"),
        request("sum", "2x3", "2"),
        request("sum", "2x4", "2x2"),
        request("sum", "2x3:f32:any", "2x1"),
        request("norm_lp_sum", "2x3", "2x1", p=0.5),
        request("norm_lp_max", "2x3", "2x1", p=float("inf")),
        request("norm_lp_power_p_sum", "2x3", "2x1", p=float("nan")),
        request("sum", "2x3", "2x1", post_ops=[Binary("add", MemoryDesc((2,), "f32"))]),
        request("eltwise_forward", TRAINING, "relu", "2x3", "3x2"),
        request("eltwise_forward", TRAINING, "relu", "2x3:f32:any", "2x3"),
        request("eltwise_forward", "backward", "relu", "2x3", "2x3"),
        request("eltwise_forward", TRAINING, "clip", "2x3", "2x3", 2, 1),
        request("eltwise_forward", TRAINING, "relu_use_dst_for_bwd", "2x3", "2x3", -1),
        request("eltwise_backward", "elu_use_dst_for_bwd", "2x3", "2x3", "2x3", -1),
        request("eltwise_backward", "relu", "2x3", "2x2", "2x3"),
        request("binary", "add", "2x3", "3", "2x3"),
        request("binary", "add", "2x4", "2x2", "2x4"),
        request("binary", "add", "2x3", "2x3", "1x3"),
        request("binary", "add", "2x3:f32:any", "2x3", "2x3"),
        request("binary", "select", "2x3", "2x3", "2x3"),
        request("binary", "select", "2x3", "2x3", "2x3", src2_desc="2x2:s8"),
        request("concat", None, 0, []),
        request("concat", None, 0, ["2x3", "2x4"]),
        request("concat", None, 0, ["2x3", "2x3x1"]),
        request("concat", "5x3", 0, ["2x3", "2x3"]),
        request("concat", None, 0, ["2x3", "2x3:f32:any"]),
        request("softmax_forward", TRAINING, "log", "2x3", "2x3", 2),
        request("softmax_forward", TRAINING, "log", "2x3:f32:any", "2x3", 1),
        request("softmax_backward", "log", "2x3", "2x3", "2x3:f32:any", 1),
        request("norm_forward", TRAINING, "2x3", "2x4", 1e-5, 0),
        request("norm_forward", TRAINING, "2x3:f32:any", "2x3", 1e-5, 0),
        request("norm_forward", TRAINING, "2x3", "2x3", 1e-5, 0x8),  # fuse_norm_relu
        request("norm_backward", "backward", "2x3", "2x4", "2x3", 1e-5, 0),
    ],
)
def test_malformed_for_both(make):
    assert outcomes(make) == (INVALID, INVALID)


@pytest.mark.parametrize(
    "make",
    [
        request("reorder", "2x3", "2x3", post_ops=[Sum(), Sum()]),
        request("reorder", "2x3", "2x3", post_ops=[Eltwise("relu")]),
        request("add", "2x3", "2x3", "2x3", post_ops=[Eltwise("relu")]),
        request("add", "2x3", "2x3", "2x3", scales_masks={Arg.DST: 0}),
        request("prelu_forward", "2x3", "1x3", "2x3", post_ops=[Sum()]),
        request("prelu_forward", "2x3", "1x3", "2x3", scales_masks={Arg.SRC: 0}),
        request("sum", "2x3", "2x1", scales_masks={Arg.SRC: 0}),
        request("sum", "2x3:s8", "2x1:s8", zero_points_masks={Arg.DST: 0}),
        request("eltwise_forward", TRAINING, "relu", "2x3", "2x3", scales_masks={Arg.SRC: 0}),
        request("eltwise_backward", "relu", "2x3", "2x3", "2x3", post_ops=[Eltwise("relu")]),
        request("binary", "add", "2x3", "2x3", "2x3", scales_masks={Arg.SRC_1: 2}),
        request("binary", "add", "2x3", "2x3", "2x3", scales_masks={Arg.DST: 0}),
        request("binary", "add", "2x3:s8", "2x3:s8", "2x3:s8", zero_points_masks={Arg.SRC: 0}),
        request("concat", None, 0, ["2x3", "2x3"], post_ops=[Eltwise("relu")]),
        request("concat", None, 0, ["2x3", "2x3"], scales_masks={Arg.MULTIPLE_SRC: 1}),
        request("concat", None, 0, ["2x3", "2x3"], scales_masks={Arg.DST: 0}),
        request("softmax_forward", TRAINING, "log", "2:s8", "2:s8", 0, scales_masks={Arg.SRC: 1}),
        request("softmax_backward", "log", "2x3", "2x3", "2x3", 1, post_ops=[Eltwise("relu")]),
        request("norm_forward", INFERENCE, "2x3:s8", "2x3", 1e-5, 0, scales_masks={Arg.SRC: 1}),
        request("norm_backward", "backward", *["2x3"] * 3, 1e-5, 0, scales_masks={Arg.SRC: 0}),
    ],
)
def test_unimplemented_in_both(make):
    assert outcomes(make) == (UNIMPLEMENTED, UNIMPLEMENTED)


@pytest.mark.parametrize(
    "make",
    [
        strided((-3, 1)),
        strided((2, 1)),
        request("prelu_forward", *["2x2x2x2x2x2"] * 3),
        request("prelu_forward", "2x3", "1x3", "2x3:f32:ba"),
        request("prelu_forward", "2x3", "1x3", "2x3:s8"),
        request("sum", "2x3", "2x3"),
        request("sum", "2x3:f64", "2x1:f64"),
        request("norm_lp_sum", "2x3:s8", "2x1"),
        request("sum", "2x3", "2x1", post_ops=[Sum(1, 4)]),
        request("sum", "2x3", "2x1", post_ops=[Prelu(1)]),
        request("sum", "2x3", "2x1", accumulation_mode="f32"),
        request("eltwise_forward", TRAINING, "relu", "2x3", "2x3:s8:ba"),
        request("eltwise_forward", TRAINING, "tanh", "2x3:s8", "2x3:s8"),
        request("eltwise_forward", TRAINING, "relu", "2x3", "2x3", post_ops=[Eltwise("tanh")]),
        request("eltwise_backward", "round", "2x3", "2x3", "2x3"),
        request("binary", "add", "1x3", "1x3", "2x3"),
        request("binary", "select", "2x3", "2x3", "2x3", src2_desc="2x3"),
        request("concat", None, 0, ["2x3", "2x3:s8"]),
        request("softmax_forward", TRAINING, "log", "2x3", "2x3", -1),
        request("softmax_forward", TRAINING, "log", "2x3", "2x3", 1, scales_masks={Arg.SRC: 0}),
        request("softmax_forward", TRAINING, "log", "2x3", "2x3", 1, post_ops=[Sum()]),
        request("norm_forward", TRAINING, "3", "3", 1e-5, 0),
        request("norm_forward", TRAINING, *["2x2x2x2x2x2"] * 2, 1e-5, 0),
        request("norm_forward", TRAINING, "2x3", "2x3", 1e-5, 0, stat_desc="2:bf16"),
        request("norm_forward", INFERENCE, "2x3", "2x3", 1e-5, 0, scales_masks={Arg.DST: 0}),
        request("norm_backward", "backward_data", "2x3", "2x3", "2x3", 1e-5, 0x2),
    ],
)
def test_accepted_by_us_alone(make):
    assert outcomes(make) in [(ACCEPTED, INVALID), (ACCEPTED, UNIMPLEMENTED)]


@pytest.mark.parametrize(
    "make",
    [
        request("prelu_backward", "2x3", "1x3", "2x3", "2x1", "2x3"),
        request("sum", "2x3", "2x1", post_ops=[Binary("add", MemoryDesc((2, 3), "f32"))]),
        request("eltwise_backward", "relu", "2x3", "2x3", "2x3:f32:any"),
        request("binary", "add", "2x3", "2x3", "2x3", src2_desc="2x3:s8"),
        request("softmax_forward", TRAINING, "log", "2x3", "2x4", 0),
        request("norm_forward", TRAINING, "2x3", "2x3", -1.0, 0),
        request("norm_backward", "backward", "2x3", "2x3", "2x3:f32:any", 1e-5, 0),
    ],
)
def test_unchecked_by_onednn(make):
    assert outcomes(make) == (INVALID, ACCEPTED)
