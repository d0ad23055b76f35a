"""Batch and group normalization. Here 0 groups stands for batch normalization."""

import pickle
from functools import partial

import numpy as np
import pytest

import dnnl
from dnnl import Arg, InvalidArgumentsError, MemoryDesc
from dnnl import NormalizationFlags as Flags
from dnnl.testing.bounds import roundings_in_sum
from tests.helpers import assert_same, desc, results, whole_numbers
from tests.primitives.calls import assert_close
from tests.primitives.layouts import DIMS, LAY_OUT

AFFINE = Flags.USE_SCALE | Flags.USE_SHIFT
RELU, ADD_RELU = Flags.FUSE_NORM_RELU, Flags.FUSE_NORM_ADD_RELU
EPS = 0.125
STEPS = 16  # against the largest value of a result, whose terms cancel
BOTH = pytest.mark.parametrize("groups", [0, 2], ids=["batch", "group"])
CPU = dnnl.Engine("cpu")


def forward(engine, md, groups, flags=0, eps=EPS, prop_kind="forward"):
    primitive = dnnl.GroupNormalizationForward if groups else dnnl.BatchNormalizationForward
    return primitive.PrimitiveDesc(engine, prop_kind, md, md, *[groups] * bool(groups), eps, flags)


def backward(engine, md, groups, flags=0, eps=EPS, prop_kind="backward", hint=None):
    primitive = dnnl.GroupNormalizationBackward if groups else dnnl.BatchNormalizationBackward
    given = md, md, md, *[groups] * bool(groups), eps, flags, hint
    return primitive.PrimitiveDesc(engine, prop_kind, *given)


def each_result(pd, inputs):
    """The outputs of every implementation, from those of `inputs` that it takes."""
    taken = {arg: inputs[arg] for arg in pd._problem.inputs}
    return [results(pd.engine, each, taken) for each in pd.implementations()]


def worked_out(x, groups, flags, eps=EPS):
    """Every tensor of both directions, whether or not the flags call for it."""
    x, (batch, channels, *_) = x.astype("f8"), x.shape
    parts = (groups, channels // groups) if groups else (channels, 1)
    mean_of = partial(np.mean, axis=(2, 3) if groups else (0, 3), keepdims=True)
    rows, dy, other = (
        each.reshape(batch, *parts, -1)
        for each in (x, whole_numbers(x.shape, seed=1), whole_numbers(x.shape, seed=4))
    )
    mean = mean_of(rows)
    variance = mean_of((rows - mean) ** 2)
    if Flags.USE_GLOBAL_STATS in flags:
        mean, variance = np.round(mean + 1), np.round(variance + 2)
    scale = whole_numbers((*parts, 1), 1, 8, 2) / 4 if Flags.USE_SCALE in flags else np.ones(1)
    shift = (whole_numbers((*parts, 1), seed=3) + 0.3) * (Flags.USE_SHIFT in flags)
    z = (rows - mean) / np.sqrt(variance + eps)
    y = z * scale + shift + other * (ADD_RELU in flags)
    passed = y > 0 if flags & (RELU | ADD_RELU) else np.ones(y.shape)
    h = dy * passed * scale
    if Flags.USE_GLOBAL_STATS not in flags:
        h = h - mean_of(h) - z * mean_of(h * z)
    whole = {
        **{Arg.SRC: rows, Arg.SRC_1: other, Arg.DST: y * passed, Arg.WORKSPACE: passed},
        **{Arg.DIFF_DST: dy, Arg.DIFF_SRC_1: dy * passed},
        Arg.DIFF_SRC: h / np.sqrt(variance + eps),
    }
    stat_dims = (batch, groups) if groups else channels
    return {arg: values.reshape(x.shape) for arg, values in whole.items()} | {
        **{Arg.MEAN: mean.reshape(stat_dims), Arg.VARIANCE: variance.reshape(stat_dims)},
        **{Arg.SCALE: scale.ravel(), Arg.SHIFT: shift.ravel()},
        Arg.DIFF_SCALE: (dy * passed * z).sum((0, 3)).ravel(),
        Arg.DIFF_SHIFT: (dy * passed).sum((0, 3)).ravel(),
    }


def check_both_directions(engine, md, groups, flags):
    exact = worked_out(whole_numbers(md.dims), groups, flags)
    for pd in (forward(engine, md, groups, flags), backward(engine, md, groups, flags)):
        for found in each_result(pd, exact):
            for arg, result in found.items():
                assert_close(result, exact[arg], STEPS, size=max(np.abs(exact[arg]).max(), 1))


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("flags", [*map(Flags, range(8))], ids=repr)
@pytest.mark.parametrize(
    ("groups", "more"), [(0, 0), (0, RELU), (0, ADD_RELU), (1, 0), (2, 0), (10, 0)]
)
def test_every_flag(real_engine, groups, flags, more):
    check_both_directions(real_engine, MemoryDesc(DIMS, "f32"), groups, flags | more)


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("dims", [(5, 18), (1, 18, 3), (2, 18, 1, 2, 3), (2, 2, 2, 1, 2, 3)])
@BOTH
def test_ranks(real_engine, groups, dims):
    check_both_directions(real_engine, MemoryDesc(dims, "f32"), groups, AFFINE)


@pytest.mark.parametrize("layout", LAY_OUT)
@pytest.mark.parametrize("groups", [2, 5])
def test_groups_in_every_layout(real_engine, groups, layout):
    check_both_directions(real_engine, LAY_OUT[layout](DIMS), groups, AFFINE)


def test_the_arguments_follow_the_flags_and_the_direction():
    def arguments(make, groups, flags, **options):
        pd = make(CPU, MemoryDesc((2, 4, 3), "bf16"), groups, flags, **options)
        return {
            arg.name: md.dims for arg in Arg if (md := pd.arg_desc(arg)) and md.dims != (2, 4, 3)
        }

    assert arguments(forward, 0, 0) == {"MEAN": (4,), "VARIANCE": (4,)}
    assert arguments(forward, 2, Flags.USE_SHIFT, prop_kind="forward_inference") == {"SHIFT": (4,)}
    statistics = {"MEAN": (2, 2), "VARIANCE": (2, 2), "SCALE": (4,)}
    assert arguments(backward, 2, AFFINE, prop_kind="backward_data") == statistics
    assert arguments(backward, 2, AFFINE) == statistics | {"DIFF_SCALE": (4,), "DIFF_SHIFT": (4,)}
    md = MemoryDesc((2, 4), "f64")
    assert forward(CPU, md, 0).mean_desc() == MemoryDesc((4,), "f32")
    assert forward(CPU, md, 0, RELU, prop_kind="forward_inference").workspace_desc() is None


def test_backward_reads_the_workspace_of_its_hint():
    nhwc, nchw = (LAY_OUT[name](DIMS) for name in ("nhwc", "nchw"))
    hint = forward(CPU, nhwc, 0, RELU)
    assert backward(CPU, nhwc, 0, RELU).workspace_desc() == hint.workspace_desc()
    assert backward(CPU, nchw, 0, RELU).workspace_desc() != hint.workspace_desc()
    pd = backward(CPU, nchw, 0, RELU, hint=hint)
    for each in (pd, pickle.loads(pickle.dumps(pd)), *pd.implementations()):
        assert each.workspace_desc() == hint.workspace_desc()
    exact = worked_out(whole_numbers(DIMS), 0, RELU)
    assert_close(each_result(pd, exact)[0][Arg.DIFF_SRC], exact[Arg.DIFF_SRC], STEPS, size=4)


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("tag", ["abc", "acb"])
@pytest.mark.parametrize("mean", [4e4, 4e6])
def test_a_large_mean_after_an_outlier(engine, groups, tag, mean):
    """Neither 0 nor the first element is near enough to the mean to take the squares about it."""
    x = mean + whole_numbers((2, 4, 8192))
    x[0, :, 0] = 0
    exact = worked_out(x, groups, Flags.NONE)
    for found in each_result(forward(engine, desc(x, f"f32:{tag}"), groups), exact):
        assert_close(found[Arg.MEAN], exact[Arg.MEAN], 4)
        assert_close(found[Arg.VARIANCE], exact[Arg.VARIANCE], roundings_in_sum(16384) / 2)


@BOTH
def test_a_large_common_offset_and_a_constant(engine, groups):
    x = np.array([[[40000, 40001, 40002, 40003], [1e7 + 1] * 4]])
    for found in each_result(forward(engine, desc(x, "f32"), groups, eps=1e-5), {Arg.SRC: x}):
        assert_close(found[Arg.DST][0, 0], [-1.341635, -0.447212, 0.447212, 1.341635], 8)
        assert not found[Arg.DST][0, 1].any()
        assert_same(found[Arg.VARIANCE].ravel(), np.float32([1.25, 0]))


@pytest.mark.slow
@BOTH
def test_a_variance_that_overflows(engine, groups):
    x = np.tile([1e25, -1e25], (1, 4, 2))
    md, exact = desc(x, "f32"), worked_out(x, groups, Flags.USE_SCALE)
    for found in each_result(forward(engine, md, groups, Flags.USE_SCALE), exact):
        assert np.isposinf(found[Arg.VARIANCE]).all()
        assert_close(found[Arg.DST], exact[Arg.DST], STEPS)
    exact[Arg.VARIANCE] = exact[Arg.VARIANCE] * np.inf
    for found in each_result(backward(engine, md, groups, Flags.USE_SCALE), exact):
        for arg, result in found.items():
            assert_close(result, exact[arg], STEPS, size=np.abs(exact[arg]).max())


@BOTH
def test_a_nan_spoils_only_its_own_statistics(engine, groups):
    x = whole_numbers((2, 4, 8)).astype("f")
    x[1, 3, 5] = np.nan
    exact = worked_out(x, groups, Flags.NONE)
    for found in each_result(forward(engine, desc(x, "f32"), groups), exact):
        assert_close(found[Arg.DST], exact[Arg.DST], STEPS, size=1)


def test_a_batch_past_the_limit_of_a_grids_y(engine):
    x = np.tile([1, 5], (65537, 1, 1))
    for found in each_result(forward(engine, desc(x, "f32"), 0, eps=1e-5), {Arg.SRC: x}):
        assert_close([found[Arg.MEAN], found[Arg.VARIANCE]], [[3], [4]], 4)
        assert_close(found[Arg.DST], np.tile([-0.9999988, 0.9999988], (65537, 1, 1)), 4)


@BOTH
@pytest.mark.parametrize("dims", [(0, 4, 3), (3, 4, 0)])
def test_an_empty_batch_has_no_statistics_and_no_gradients(engine, groups, dims):
    md = MemoryDesc(dims, "f32")
    inputs = {Arg.SRC: np.zeros(dims), Arg.DIFF_DST: np.zeros(dims), Arg.SCALE: np.ones(4)}
    for found in each_result(forward(engine, md, groups), inputs):
        assert np.isnan([found[Arg.MEAN], found[Arg.VARIANCE]]).all()
        inputs |= found
    for found in each_result(backward(engine, md, groups, AFFINE), inputs):
        assert_same(found[Arg.DIFF_SCALE], np.zeros(4, "f"))
        assert_same(found[Arg.DIFF_SHIFT], np.zeros(4, "f"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda md: forward(CPU, md(4), 0), "src_desc: expected at least 2 dims, N and C, got 4"),
        (lambda md: backward(CPU, md(4), 1), "src_desc: expected at least 2 dims"),
        (lambda md: forward(CPU, md(2, 6, 5), 4), "groups: .* the 6 channels of 2x6x5, got 4"),
        (lambda md: forward(CPU, md(2, 6), -1), "groups: expected a divisor"),
        (lambda md: forward(CPU, md(2, 6), 0, Flags.RMS_NORM), "flags: .*, got RMS_NORM"),
        (lambda md: forward(CPU, md(2, 6), 2, RELU), "group_normalization, got FUSE_NORM_RELU"),
        (lambda md: forward(CPU, md(2, 6), 0, eps=-1), "epsilon: expected a number that is not"),
        (
            lambda md: backward(CPU, md(2, 6), 0, RELU, hint=forward(CPU, md(3, 6), 0, RELU)),
            "the workspace of hint_fwd_pd: expected the dims of src_desc, 2x6, got 3x6",
        ),
        (
            lambda md: backward(CPU, md(2, 6), 0, hint=forward(CPU, md(2, 6), 2)),
            "hint_fwd_pd: expected a dnnl.BatchNormalizationForward.PrimitiveDesc",
        ),
        (
            lambda md: dnnl.LayerNormalizationForward.PrimitiveDesc(
                CPU, "forward", md(2), md(2), 0, RELU
            ),
            "layer_normalization, got FUSE_NORM_RELU",
        ),
    ],
)
def test_a_malformed_request_is_explained(make, message):
    with pytest.raises(InvalidArgumentsError, match=message):
        make(lambda *dims: MemoryDesc(dims, "f32"))
