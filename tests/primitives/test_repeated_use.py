"""Eltwise, binary, concat, softmax and normalization, run again on other addresses and shapes."""

import numpy as np
import pytest

import dnnl
from dnnl import Arg, Memory, MemoryDesc, Stream
from dnnl.post_ops import Eltwise
from tests.helpers import Buffer, assert_same, emptied_cache, primitive_of
from tests.primitives import calls

RMS = "rms_norm|use_scale"
MD, HALF = MemoryDesc((2, 512), "bf16"), MemoryDesc((2, 256), "bf16")
# How to make each descriptor, its inputs, and the output that they give.
CASES = {
    "eltwise": (
        lambda engine: dnnl.EltwiseForward.PrimitiveDesc(engine, "forward", "relu", MD, MD, 0.25),
        {Arg.SRC: -2},
        (Arg.DST, -0.5),
    ),
    "binary": (
        lambda engine: dnnl.Binary.PrimitiveDesc(engine, "sub", MD, MD, MD),
        {Arg.SRC_0: -2, Arg.SRC_1: 3},
        (Arg.DST, -5),
    ),
    "concat": (
        lambda engine: dnnl.Concat.PrimitiveDesc(engine, MD, 1, [HALF, HALF]),
        {Arg.MULTIPLE_SRC: 3, Arg.MULTIPLE_SRC + 1: 3},
        (Arg.DST, 3),
    ),
    "softmax": (
        lambda engine: dnnl.SoftmaxForward.PrimitiveDesc(engine, "forward", "accurate", MD, MD, 1),
        {Arg.SRC: -2},
        (Arg.DST, 1 / 512),
    ),
    "softmax backward": (
        lambda engine: dnnl.SoftmaxBackward.PrimitiveDesc(engine, "accurate", MD, MD, MD, 1),
        {Arg.DST: 1 / 256, Arg.DIFF_DST: 256},
        (Arg.DIFF_SRC, -1),
    ),
    "normalization": (
        lambda engine: dnnl.LayerNormalizationForward.PrimitiveDesc(
            engine, "forward_inference", MD, MD, 0, RMS
        ),
        {Arg.SRC: -2, Arg.SCALE: 3},
        (Arg.DST, -3),
    ),
    "normalization backward": (
        lambda engine: dnnl.LayerNormalizationBackward.PrimitiveDesc(
            engine, "backward_data", MD, MD, MD, 0, RMS
        ),
        {Arg.SRC: 2, Arg.VARIANCE: 1, Arg.SCALE: 2, Arg.DIFF_DST: 1},
        (Arg.DIFF_SRC, -6),
    ),
}


@pytest.mark.parametrize(("make", "inputs", "expected"), CASES.values(), ids=CASES)
def test_one_primitive_runs_on_aligned_buffers_and_on_slices(real_engine, make, inputs, expected):
    pd, (output, value) = make(real_engine), expected
    primitive = primitive_of(pd)
    for sliced in [None, *inputs, output]:
        buffers, args = {}, {}
        for arg, fill in {**inputs, output: 7}.items():
            md = pd.arg_desc(arg)
            count = np.prod(md.dims)
            longer = MemoryDesc((count + 1,), md.data_type)
            buffers[arg] = Buffer(longer, real_engine, fill)
            part = longer.submemory_desc((count,), (int(arg == sliced),))
            args[arg] = Memory(md, real_engine, Memory(part, real_engine, buffers[arg].memory))
        primitive.execute(Stream(real_engine), args)
        assert_same(buffers[output].flat(), np.roll([value] * 1024 + [7], int(sliced == output)))


@pytest.mark.parametrize("order", [1, -1])
def test_the_cache_tells_results_apart(real_engine, order):
    def eltwise(*function):
        return calls.eltwise(real_engine, Eltwise(*function), [-4])

    def softmax(axis):
        return calls.softmax(real_engine, "accurate", [[0, 0], [-np.inf, 0]], axis)[0]

    def norm(flags, eps):
        return calls.layer_norm(real_engine, [1, 7], flags, eps=eps)[Arg.DST]

    cases = [
        (lambda: eltwise("linear", 2, 1), [-7]),
        (lambda: eltwise("linear", 3, 1), [-11]),
        (lambda: eltwise("linear", 3, 2), [-10]),
        (lambda: softmax(0), [1, 0.5]),
        (lambda: softmax(1), [0.5, 0.5]),
        (lambda: norm("none", 0), [-1, 1]),
        (lambda: norm("none", 7), [-0.75, 0.75]),
        (lambda: norm("rms_norm", 0), [0.2, 1.4]),
    ]
    with emptied_cache(100):
        for compute, expected in cases[::order] * 2:
            calls.assert_close(compute(), expected, 4)


@pytest.mark.gpu
def test_new_batch_sizes_compile_a_handful_of_kernels(gpu):
    compilations = dnnl.cache_info().compilations
    with emptied_cache(16):
        for count in range(1, 301):
            assert (calls.softmax(gpu, "accurate", np.ones((count, 64))) == 1 / 64).all()
        assert dnnl.cache_info().size == 16
    assert dnnl.cache_info().compilations - compilations <= 8


@pytest.mark.gpu
def test_the_gradients_of_the_vectors_do_not_drift(gpu):
    x, dy = np.random.default_rng(0).standard_normal((2, 5000, 96), np.float32)
    inputs = {Arg.SRC: x, Arg.DIFF_DST: dy, Arg.SCALE: x[0]}
    inputs |= {Arg.MEAN: x.mean(1), Arg.VARIANCE: x.var(1)}
    runs = (calls.layer_norm_backward(gpu, inputs, "use_scale|use_shift") for _ in range(20))
    assert len({b"".join(each.tobytes() for each in run.values()) for run in runs}) == 1
