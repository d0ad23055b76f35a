"""Batch and group normalization against oneDNN: values, refusals and verbose lines."""

import numpy as np
import pytest

from dnnl import Arg, NormalizationFlags, PrimitiveAttr
from tests.helpers import results
from tests.onednn import oracle, ours, test_verbose
from tests.onednn.test_refusals import INFERENCE, INVALID, TRAINING, outcomes, request
from tests.onednn.test_rows import STEPS, assert_agree, normal, quantized
from tests.primitives.calls import assert_close

DIMS = 3, 16, 2, 5
FLAGS = pytest.mark.parametrize("flags", [*map(NormalizationFlags, range(8))], ids=repr)
TAGS = pytest.mark.parametrize("tag", ["abcd", "acdb", "aBcd8b"])
KINDS = pytest.mark.parametrize(("kind", "groups"), [("batch", ()), ("group", (4,))])


def inputs_for(groups, given_statistics):
    inputs = {arg: normal(DIMS, arg) + 1 for arg in (Arg.SRC, Arg.DIFF_DST)}
    inputs |= {arg: normal(DIMS[1], arg) for arg in (Arg.SCALE, Arg.SHIFT)}
    dims = (DIMS[0], *groups) if groups else DIMS[1]
    statistics = {Arg.MEAN: normal(dims, 3), Arg.VARIANCE: normal(dims, 4) ** 2}
    return inputs | (statistics if given_statistics else {})


@KINDS
@FLAGS
@TAGS
def test_both_directions(kind, groups, flags, tag):
    def forward(side):
        md = side.MemoryDesc(DIMS, "f32", tag)
        return getattr(side, f"{kind}_norm_forward")(TRAINING, md, md, *groups, 0.125, flags)

    def backward(side):
        md = side.MemoryDesc(DIMS, "f32", tag)
        return getattr(side, f"{kind}_norm_backward")("backward", md, md, md, *groups, 0.125, flags)

    assert_agree(forward, inputs_for(groups, flags.USE_GLOBAL_STATS in flags))
    assert_agree(backward, inputs_for(groups, given_statistics=True))


@FLAGS
def test_a_fused_relu_through_each_side_s_own_workspace(flags):
    flags |= flags.FUSE_NORM_RELU
    found = []
    for side in (ours, oracle):
        md, known = side.MemoryDesc(DIMS, "f32"), inputs_for((), flags.USE_GLOBAL_STATS in flags)
        for pd, outputs in (
            (side.batch_norm_forward(TRAINING, md, md, 0.125, flags), (Arg.DST, Arg.WORKSPACE)),
            (side.batch_norm_backward("backward", md, md, md, 0.125, flags), (Arg.DIFF_SRC,)),
        ):
            inputs = {arg: values for arg, values in known.items() if pd.arg_desc(arg)}
            outputs += () if Arg.MEAN in known else (Arg.MEAN, Arg.VARIANCE)
            if side is ours:
                known |= results(ours.CPU, pd, inputs)
            else:
                wanted = (arg for arg in (Arg.DIFF_SCALE, Arg.DIFF_SHIFT) if pd.arg_desc(arg))
                known |= pd.results(inputs, [*outputs, *wanted])
        found.append(known)
    for arg in found[0].keys() - {Arg.WORKSPACE}:
        assert_close(found[0][arg], found[1][arg], STEPS, size=np.abs(found[1][arg]).max())


def test_group_normalization_with_a_scale_and_post_ops():
    """oneDNN takes a scale only on an integer tensor."""
    attr, inputs = quantized(DIMS)
    attr = PrimitiveAttr(post_ops=attr.post_ops, scales_masks={Arg.SRC: 0})
    del inputs[Arg.ATTR_SCALES | Arg.DST]

    def describe(side):
        descs = (side.MemoryDesc(DIMS, each, "acdb") for each in ("s8", "f32"))
        return side.group_norm_forward(INFERENCE, *descs, 4, 0.125, 0x6, attr=attr)

    assert_agree(describe, inputs_for((4,), given_statistics=False) | inputs)


@pytest.mark.parametrize(
    "make",
    [
        request("batch_norm_forward", TRAINING, "4", "4", 1e-5, 0),
        request("batch_norm_forward", TRAINING, "2x4", "2x5", 1e-5, 0),
        request("batch_norm_forward", TRAINING, "2x4:f32:any", "2x4", 1e-5, 0),
        request("batch_norm_forward", TRAINING, "2x4", "2x4", 1e-5, 0x20),
        request("group_norm_forward", TRAINING, "4", "4", 2, 1e-5, 0),
        request("group_norm_forward", TRAINING, "2x4", "2x4", 3, 1e-5, 0),
        request("group_norm_forward", TRAINING, "2x4", "2x4", 2, 1e-5, 0x8),
    ],
)
def test_both_call_it_invalid(make):
    assert outcomes(make) == (INVALID, INVALID)


@pytest.mark.parametrize(
    "make",
    [
        request("batch_norm_forward", TRAINING, "2x4x3x5:f32:acdb", "2x4x3x5:f32:any", 1e-5, 0x6),
        request("batch_norm_forward", INFERENCE, "2x4", "2x4", 1e-5, 0x9),
        request("batch_norm_forward", INFERENCE, "2x4x1x1x1x2", "2x4x1x1x1x2", 1e-5, 0),
        request("batch_norm_backward", "backward", "2x4x3:f32:any", "2x4x3", "2x4x3", 1e-5, 0x6),
        request("group_norm_forward", TRAINING, "2x4x3x2x5", "2x4x3x2x5:f32:any", 2, 1e-5, 0x7),
        request("group_norm_backward", "backward", "2x4:f32:any", "2x4", "2x4", 2, 1e-5, 0x2),
    ],
)
def test_exec_line(make, capfd):
    test_verbose.test_exec_line(make, capfd)
