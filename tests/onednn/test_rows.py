"""The values of softmax and layer normalization against oneDNN's.

Both its first implementation and its reference are asked, as they do not always agree.
"""

import numpy as np
import pytest

import dnnl
from dnnl import Arg, PrimitiveAttr
from dnnl.post_ops import Binary, Eltwise
from tests.helpers import results
from tests.onednn import oracle, ours
from tests.onednn.test_values import DIMS, TAGS, values_for
from tests.primitives.calls import EVERY_FLAG_SET, assert_close

ALGORITHMS = pytest.mark.parametrize("algorithm", ["accurate", "log"])
SCALES = {Arg.ATTR_SCALES | Arg.SRC: [0.25], Arg.ATTR_SCALES | Arg.DST: [0.125]}
ROWS = (3, 5, 19)
STEPS = 24  # oneDNN adds up to this many terms in f32


def normal(dims, seed):
    return np.random.default_rng(seed).standard_normal(dims, np.float32)


def assert_agree(describe, inputs, known_errors=None):
    pd = describe(ours)
    inputs = {arg: values for arg, values in inputs.items() if pd.arg_desc(arg)}
    mine = results(ours.CPU, pd, inputs)
    for other in (describe(oracle), describe(oracle).last()):
        for arg, theirs in other.results(inputs, mine).items():
            mended = theirs - (known_errors or {}).get(arg, 0)
            assert_close(mine[arg], mended, STEPS, size=np.abs(theirs).max())


@ALGORITHMS
@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("tag", TAGS)
def test_softmax(algorithm, axis, tag):
    def forward(side):
        md = side.MemoryDesc(DIMS, "f32", tag)
        return side.softmax_forward("forward_training", algorithm, md, md, axis)

    def backward(side):
        md = side.MemoryDesc(DIMS, "f32", tag)
        return side.softmax_backward(algorithm, md, md, md, axis)

    assert_agree(forward, {Arg.SRC: 3 * normal(DIMS, 0)})
    assert_agree(backward, {Arg.DST: normal(DIMS, 1), Arg.DIFF_DST: normal(DIMS, 2)})


def quantized(dims):
    """Attributes under which every order of the steps gives another result, and their inputs."""
    kept = (*[1] * (len(dims) - 1), dims[-1])
    chain = [Eltwise("linear", 2, 3), Binary("add", dnnl.MemoryDesc(kept, "f32"))]
    attr = PrimitiveAttr(post_ops=chain, scales_masks={Arg.SRC: 0, Arg.DST: 0})
    operand = {Arg.post_op(1) | Arg.SRC_1: normal(kept, 5)}
    return attr, {Arg.SRC: values_for("s8", dims) // 16, **operand, **SCALES}


@ALGORITHMS
def test_softmax_with_scales_and_post_ops(algorithm):
    attr, inputs = quantized(DIMS)

    def describe(side):
        descs = side.MemoryDesc(DIMS, "s8"), side.MemoryDesc(DIMS, "f32")
        return side.softmax_forward("forward_inference", algorithm, *descs, 3, attr=attr)

    assert_agree(describe, inputs)


def norm_inputs(given_statistics):
    inputs = {arg: normal(ROWS, arg) + 1 for arg in (Arg.SRC, Arg.DIFF_DST)}
    inputs |= {arg: normal(ROWS[-1], arg) for arg in (Arg.SCALE, Arg.SHIFT)}
    statistics = {Arg.MEAN: normal(ROWS[:-1], 3), Arg.VARIANCE: normal(ROWS[:-1], 4) ** 2}
    return inputs | (statistics if given_statistics else {})


@pytest.mark.parametrize("prop_kind", ["forward_training", "forward_inference"])
@pytest.mark.parametrize("flags", EVERY_FLAG_SET, ids=repr)
@pytest.mark.parametrize("tag", ["abc", "bac", "aBc8b"])
def test_layer_normalization_forward(prop_kind, flags, tag):
    def describe(side):
        md = side.MemoryDesc(ROWS, "f32", tag)
        return side.norm_forward(prop_kind, md, md, 0.125, flags)

    assert_agree(describe, norm_inputs(flags.USE_GLOBAL_STATS in flags))


@pytest.mark.parametrize("flags", EVERY_FLAG_SET, ids=repr)
def test_layer_normalization_backward(flags):
    def describe(side):
        md = side.MemoryDesc(ROWS, "f32")
        return side.norm_backward("backward", md, md, md, 0.125, flags)

    inputs, known_errors = norm_inputs(given_statistics=True), {}
    if flags.RMS_NORM in flags and flags.USE_GLOBAL_STATS not in flags:
        # oneDNN passes a gradient through the mean, although RMS normalization has none.
        scaled = inputs[Arg.DIFF_DST] * (inputs[Arg.SCALE] if flags.USE_SCALE in flags else 1)
        by_mean = scaled.mean(-1) / np.sqrt(inputs[Arg.VARIANCE] + 0.125)
        known_errors[Arg.DIFF_SRC] = -by_mean[..., None]
    assert_agree(describe, inputs, known_errors)


@pytest.mark.parametrize("flags", EVERY_FLAG_SET, ids=repr)
def test_layer_normalization_with_scales_and_post_ops(flags):
    attr, inputs = quantized(ROWS)

    def describe(side):
        descs = side.MemoryDesc(ROWS, "s8"), side.MemoryDesc(ROWS, "f32")
        return side.norm_forward("forward_training", *descs, 0.125, flags, attr=attr)

    assert_agree(describe, norm_inputs(flags.USE_GLOBAL_STATS in flags) | inputs)
