"""What the descriptors refuse, and tell apart."""

from functools import partial
from math import inf, nan

import numpy as np
import pytest

import dnnl
from dnnl import Arg, InvalidArgumentsError, MemoryDesc, PrimitiveAttr
from dnnl import NormalizationFlags as Flags
from dnnl.post_ops import Binary, Prelu, Sum
from dnnl.runtime.primitive import primitive_of
from tests.core.examples import (
    ANY,
    CONDITION,
    MD,
    ROW,
    binary_pd,
    concat_pd,
    eltwise_backward_pd,
    eltwise_pd,
    norm_backward_pd,
    norm_pd,
    prelu_backward_pd,
    prelu_pd,
    reduction_pd,
    reorder_pd,
    softmax_backward_pd,
    softmax_pd,
)
from tests.helpers import DTYPES

SQUARE, FLAT = MemoryDesc((2, 2), "f32"), MemoryDesc((3,), "f32")
REPEATING = MemoryDesc((2, 3), "f32", strides=(0, 1))
UNFIT = PrimitiveAttr(post_ops=[Binary("add", MemoryDesc((1, 2), "f32"))])
HINT = prelu_pd(dnnl.Engine("cpu"))


def sum_pd(engine, dst=MD, scales=(1, 1), srcs=(MD, MD)):
    return dnnl.Sum.PrimitiveDesc(engine, dst, scales, srcs)


def attr(**given):
    return {"attr": PrimitiveAttr(**given)}


@pytest.mark.parametrize(
    ("make", "changes", "complaint"),
    [
        (reorder_pd, {"src": ANY}, "src_desc: expected a definite layout"),
        (reorder_pd, {"dst": ANY}, "dst_desc: expected a definite layout"),
        (reorder_pd, attr(scales_masks={Arg.DST: 4}), "scales of Arg.DST: expected a mask below 4"),
        (
            reorder_pd,
            {"src": MemoryDesc(MD.dims, "u8")} | attr(zero_points_masks={Arg.SRC: 5}),
            "zero points of Arg.SRC: .* below 4",
        ),
        (reorder_pd, attr(zero_points_masks={Arg.SRC: 0}), "expected an integer tensor, got f32"),
        (sum_pd, {"srcs": [], "scales": []}, "at least one input"),
        (sum_pd, {"scales": [1]}, "scales: expected one for each of 2 inputs, got 1"),
        (sum_pd, {"scales": 1}, "scales: expected a sequence"),
        (sum_pd, {"scales": ["1", 1]}, "scales: expected a real number"),
        (sum_pd, {"srcs": [MD, ROW]}, r"src_descs\[1\]: .* 2x3, got 1x3"),
        (sum_pd, {"srcs": [None, MD]}, r"src_descs\[0\]: expected a dnnl.MemoryDesc"),
        (sum_pd, {"dst": SQUARE}, "dst_desc: .* 2x3, got 2x2"),
        (prelu_pd, {"prop_kind": "backward"}, "prop_kind: expected forward"),
        *(
            (prelu_backward_pd, {name: SQUARE}, f"^{name}_desc: expected .*x3, got 2x2")
            for name in ("weights", "diff_src", "diff_weights", "diff_dst")
        ),
        (reduction_pd, {"dst": FLAT}, "dst_desc: expected rank 2, as src_desc is 2x3, got rank 1"),
        (reduction_pd, {"dst": MemoryDesc((0, 3), "f32")}, "expected dim 0 to be 1 or 2"),
        *((reduction_pd, {"p": p}, "p: expected") for p in (0.99, 0, -2, inf, nan, None, "2")),
        (reduction_pd, attr(post_ops=[Sum(), Binary("add", FLAT)]), r"\[1\].src1_desc: .* rank 2"),
        (reduction_pd, attr(post_ops=[Sum(), Prelu(4)]), r"\[1\].mask: expected a mask below 4"),
        (eltwise_pd, attr(post_ops=[Binary("select", MD, FLAT)]), r"\[0\].src2_desc: .* rank 2"),
        (eltwise_pd, {"dst": SQUARE}, "dst_desc: expected the dims of src_desc, 2x3, got 2x2"),
        (eltwise_pd, {"algorithm": "binary_add"}, "algorithm: expected one of relu"),
        (eltwise_pd, {"algorithm": "swish", "alpha": None}, "eltwise_swish requires alpha"),
        (eltwise_pd, {"beta": None}, "eltwise_linear requires beta"),
        (eltwise_pd, {"algorithm": "clip"}, "expected alpha <= beta"),
        (eltwise_pd, {"alpha": "2"}, "alpha: expected a real number"),
        (eltwise_backward_pd, {"algorithm": "elu_use_dst_for_bwd", "alpha": -1}, "alpha >= 0"),
        (eltwise_backward_pd, {"data": ANY}, "data_desc: expected a definite layout"),
        (eltwise_backward_pd, {"diff_src": ROW}, "diff_src_desc: expected the dims of data_desc"),
        (eltwise_backward_pd, {"diff_src": REPEATING}, "diff_src_desc: an output must not overlap"),
        (
            eltwise_backward_pd,
            {"hint_fwd_pd": HINT},
            "hint_fwd_pd: expected a dnnl.EltwiseForward",
        ),
        (binary_pd, {"src1": FLAT}, "src1_desc: expected rank 2, as dst_desc is 2x3, got rank 1"),
        (binary_pd, {"src1": SQUARE}, "src1_desc: expected dim 1 to be 1 or 3"),
        (binary_pd, {"dst": ROW}, "src0_desc: expected dim 0 to be 1"),
        (binary_pd, {"dst": None}, "dst_desc: expected a dnnl.MemoryDesc"),
        (binary_pd, {"algorithm": "select"}, "src2_desc: expected the condition"),
        (binary_pd, {"algorithm": "select", "src2_desc": SQUARE}, "src2_desc: expected dim 1"),
        (binary_pd, {"src2_desc": CONDITION}, "src2_desc: expected None"),
        (concat_pd, {"srcs": []}, "src_descs: expected at least one input"),
        (concat_pd, {"srcs": MD}, "src_descs: expected a sequence"),
        (concat_pd, {"srcs": [MD, ANY]}, r"src_descs\[1\]: expected a definite layout"),
        (concat_pd, {"srcs": [MD, SQUARE]}, r"src_descs\[1\]: expected .*2x3.* dim 0, got 2x2"),
        (concat_pd, {"srcs": [MD, MemoryDesc((2,), "f32")], "axis": 1}, r"src_descs\[1\]"),
        (concat_pd, {"axis": 2}, "axis: expected an integer from -2 to 1, got 2"),
        (concat_pd, {"dst": MD}, "dst_desc: expected the dims of the joined inputs, 3x3, got 2x3"),
        (concat_pd, {"dst": REPEATING, "srcs": [ROW] * 2}, "an output must not overlap itself"),
        (softmax_pd, {"axis": -3}, "axis: expected an integer from -2 to 1, got -3"),
        (softmax_pd, {"axis": None}, "axis: expected an integer"),
        (softmax_pd, {"dst": SQUARE}, "dst_desc: expected the dims of src_desc, 2x3, got 2x2"),
        (softmax_pd, {"algorithm": "fast"}, "algorithm: expected one of accurate, log"),
        (softmax_backward_pd, {"axis": 2}, "axis: expected an integer from -2 to 1"),
        (softmax_backward_pd, {"hint_fwd_pd": HINT}, "hint_fwd_pd: expected a dnnl.SoftmaxForward"),
        (norm_pd, {"prop_kind": "backward"}, "expected forward_training or forward_inference"),
        (norm_pd, {"epsilon": -1}, "epsilon: expected a number that is not negative, got -1"),
        (norm_pd, {"epsilon": nan}, "epsilon: expected a number that is not negative"),
        (norm_pd, {"stat_desc": FLAT}, "stat_desc: expected .*2, got 3"),
        (norm_pd, {"stat_desc": MemoryDesc((2,), "f32", strides=(0,))}, "stat_desc: an output"),
        (norm_pd, {"scale_shift_data_type": "f4"}, "scale_shift_data_type: expected one of f64"),
        (norm_pd, {"flags": 0x8}, "for layer_normalization, got FUSE_NORM_RELU"),
        (norm_backward_pd, {"prop_kind": "forward"}, "expected backward or backward_data"),
        (norm_backward_pd, {"diff_scale_shift_data_type": None}, "diff_scale_shift_data_type"),
        (norm_backward_pd, {"hint_fwd_pd": HINT}, "hint_fwd_pd: expected a dnnl.LayerNorm"),
        *(
            (norm_pd, {"flags": flags}, "flags: expected any of NONE, USE_GLOBAL_STATS")
            for flags in (0x40, -1, True, None, 2.0, "", "use_scale,use_shift")
        ),
        *(
            (make, changes, complaint)
            for make in (eltwise_pd, binary_pd, softmax_pd, norm_pd, reduction_pd)
            for changes, complaint in [
                ({"dst": REPEATING}, "dst_desc: an output must not overlap itself"),
                ({"attr": UNFIT}, r"post_ops\[0\].src1_desc: expected dim 1"),
            ]
        ),
    ],
)
def test_a_malformed_request_explains_itself(cpu, make, changes, complaint):
    with pytest.raises(InvalidArgumentsError, match=complaint):
        make(cpu, **changes)


def arrays_for(pd):
    """A separate array of ones for each argument."""
    return {arg: np.ones(md.dims, DTYPES[md.data_type]) for arg, md in pd._arguments.items()}


@pytest.mark.parametrize(
    ("make", "output", "other"),
    [
        (reorder_pd, Arg.DST, Arg.SRC),
        (partial(reduction_pd, dst=MD), Arg.DST, Arg.SRC),
        (eltwise_backward_pd, Arg.DIFF_SRC, Arg.SRC),
        (partial(eltwise_backward_pd, algorithm="exp_use_dst_for_bwd"), Arg.DIFF_SRC, Arg.DST),
        (partial(binary_pd, src1=MD), Arg.DST, Arg.SRC_1),
        (partial(binary_pd, algorithm="select", src2_desc=MD), Arg.DST, Arg.SRC_2),
        (partial(concat_pd, srcs=[MD]), Arg.DST, Arg.MULTIPLE_SRC),
        (softmax_backward_pd, Arg.DIFF_SRC, Arg.DST),
        (norm_pd, Arg.MEAN, Arg.VARIANCE),
        (norm_backward_pd, Arg.DIFF_SRC, Arg.SRC),
        (norm_backward_pd, Arg.DIFF_SCALE, Arg.SCALE),
        (norm_backward_pd, Arg.DIFF_SCALE, Arg.DIFF_SHIFT),
    ],
)
def test_an_output_that_may_not_be_in_place(cpu, make, output, other):
    args = arrays_for(make(cpu))
    with pytest.raises(InvalidArgumentsError, match=f"{output.name} overlaps Arg.{other.name}"):
        primitive_of(make(cpu)).execute(dnnl.Stream(cpu), args | {output: args[other]})
    assert all((array == 1).all() for array in args.values())


@pytest.mark.parametrize("make", [eltwise_pd, binary_pd, softmax_pd, norm_pd])
def test_in_place_needs_the_same_address_and_descriptor(cpu, make):
    buffer = np.ones(7, np.float32)
    src = buffer[:6].reshape(2, 3)
    for dst in (buffer[1:].reshape(2, 3), src.view(np.int32), buffer[:6].reshape(3, 2).T):
        pd = make(cpu, dst=dnnl.Memory.from_array(dst).desc)
        args = arrays_for(pd) | {Arg.SRC: src, Arg.DST: dst}
        with pytest.raises(InvalidArgumentsError, match="same address, layout and type"):
            primitive_of(pd).execute(dnnl.Stream(cpu), args)


def test_statistics_must_be_writable_only_where_they_are_saved(cpu):
    args = arrays_for(norm_pd(cpu))
    args[Arg.VARIANCE].flags.writeable = False
    with pytest.raises(InvalidArgumentsError, match="VARIANCE: expected writable memory"):
        primitive_of(norm_pd(cpu)).execute(dnnl.Stream(cpu), args)
    args[Arg.SHIFT][:] = 7
    given = norm_pd(cpu, flags="use_global_stats|use_scale|use_shift")
    primitive_of(given).execute(dnnl.Stream(cpu), args)
    assert (args[Arg.DST] == 7).all()


def test_an_argument_that_the_flags_do_not_call_for_is_refused(cpu):
    args = arrays_for(norm_pd(cpu))
    with pytest.raises(InvalidArgumentsError, match="MEAN is not an argument of this layer_norm"):
        primitive_of(norm_pd(cpu, flags=Flags(0x26))).execute(dnnl.Stream(cpu), args)


def test_spelling_and_hints_do_not_change_a_descriptor(cpu):
    assert softmax_pd(cpu, "LOG", MD, 1) == softmax_pd(cpu, dnnl.Algorithm.softmax_log, ANY, -1)
    assert eltwise_pd(cpu, "tanh") == eltwise_pd(cpu, "eltwise_tanh", alpha=None, beta=None)
    for flags in (6, Flags.USE_SHIFT | Flags.USE_SCALE, "USE_SHIFT | use_scale|none"):
        assert norm_pd(cpu, flags=flags) == norm_pd(cpu)
    for backward, forward in [
        (eltwise_backward_pd, eltwise_pd),
        (softmax_backward_pd, softmax_pd),
        (norm_backward_pd, norm_pd),
    ]:
        assert backward(cpu, hint_fwd_pd=forward(cpu)) == backward(cpu)


def test_a_repr_shows_flags_and_keywords(cpu):
    assert repr(Flags.NONE) == "NormalizationFlags.NONE"
    assert repr(norm_pd(cpu, scale_shift_data_type=np.float16)).endswith(
        "0.5, NormalizationFlags.USE_SCALE | NormalizationFlags.USE_SHIFT,"
        " scale_shift_data_type=DataType.f16, impl='ref:any')"
    )
