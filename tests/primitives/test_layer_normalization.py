from functools import partial
from math import inf, nan

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc
from dnnl import NormalizationFlags as Flags
from dnnl.engines.reference.tensor import CHUNK_ELEMENTS
from tests.helpers import assert_same, whole_numbers
from tests.primitives import formulas
from tests.primitives.calls import EVERY_FLAG_SET, assert_close, layer_norm, layer_norm_backward

AFFINE = Flags.USE_SCALE | Flags.USE_SHIFT
EPS = 0.125
STEPS = 16  # against the largest value of a result, whose terms cancel


def worked_out(x, flags):
    """Every tensor of both directions, whether or not the flags call for it."""
    is_centred, length = Flags.RMS_NORM not in flags, x.shape[-1]
    mean, variance = formulas.statistics(x, is_centred)
    if Flags.USE_GLOBAL_STATS in flags:
        mean, variance = np.round(mean + 1) * is_centred, np.round(variance + 2)
    scale = whole_numbers(length, 1, 8, 2) / 4 if Flags.USE_SCALE in flags else np.ones(length)
    shift = whole_numbers(length, seed=3) * (Flags.USE_SHIFT in flags)
    deviation, dy = np.sqrt(variance + EPS), whole_numbers(x.shape, seed=1)
    y, dx = (x - mean) / deviation, dy * scale / deviation
    if Flags.USE_GLOBAL_STATS not in flags:
        dx = formulas.along(partial(formulas.normalized_backward, is_centred=is_centred), -1, y, dx)
    return {
        **{Arg.SRC: x, Arg.SCALE: scale, Arg.SHIFT: shift, Arg.DST: y * scale + shift},
        Arg.MEAN: mean.reshape(x.shape[:-1] or 1),
        Arg.VARIANCE: variance.reshape(x.shape[:-1] or 1),
        **{Arg.DIFF_DST: dy, Arg.DIFF_SRC: dx},
        Arg.DIFF_SCALE: (dy * y).reshape(-1, length).sum(0),
        Arg.DIFF_SHIFT: dy.reshape(-1, length).sum(0),
    }


def vectors(flags, scale, shift):
    return [scale] * (Flags.USE_SCALE in flags) + [shift] * (Flags.USE_SHIFT in flags)


def check_both_directions(engine, x, flags, src="f32", **options):
    exact, is_given = worked_out(x, flags), Flags.USE_GLOBAL_STATS in flags
    statistics = [Arg.MEAN] * (Flags.RMS_NORM not in flags) + [Arg.VARIANCE]
    more = {a: exact[a] for a in vectors(flags, Arg.SCALE, Arg.SHIFT) + statistics * is_given}
    forward = layer_norm(engine, x, flags, src, "f32", more=more, eps=EPS, **options)
    assert list(forward) == [Arg.DST, *statistics * (not is_given)]
    inputs = {arg: exact[arg] for arg in (Arg.SRC, Arg.DIFF_DST, Arg.SCALE, *statistics)}
    backward = layer_norm_backward(engine, inputs, flags, src, "f32", eps=EPS, **options)
    assert list(backward) == [Arg.DIFF_SRC, *vectors(flags, Arg.DIFF_SCALE, Arg.DIFF_SHIFT)]
    for arg, result in (forward | backward).items():
        assert_close(result, exact[arg], STEPS, size=max(np.abs(exact[arg]).max(), 1))


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("flags", EVERY_FLAG_SET, ids=repr)
def test_every_combination_of_flags(real_engine, flags):
    check_both_directions(real_engine, whole_numbers((3, 3, 9), -4, 8), flags)


@pytest.mark.parametrize("dims", [(2, 1, 9), (1, 1, 9), (2, 1, 1)])
def test_statistics_with_a_padded_dim_of_one(real_engine, dims):
    check_both_directions(real_engine, whole_numbers(dims) / 8, AFFINE, "f32:aBc8b")


def test_an_empty_batch_has_gradients_of_zero(real_engine):
    x, stat = np.ones((2, 0, 3)), np.ones((2, 0))
    assert_same(layer_norm(real_engine, x)[Arg.MEAN], stat)
    inputs = {Arg.SRC: x, Arg.DIFF_DST: x, Arg.MEAN: stat, Arg.VARIANCE: stat, Arg.SCALE: [1] * 3}
    gradients = layer_norm_backward(real_engine, inputs, AFFINE)
    assert_same([gradients[Arg.DIFF_SCALE], gradients[Arg.DIFF_SHIFT]], np.zeros((2, 3)))


def test_empty_rows_have_statistics_of_nan(real_engine):
    x = np.ones((2, 0))
    result = layer_norm(real_engine, x)
    assert_same([result[Arg.MEAN], result[Arg.VARIANCE]], np.full((2, 2), nan))
    inputs = {Arg.SRC: x, Arg.DIFF_DST: x, Arg.MEAN: [0, 0], Arg.VARIANCE: [1, 1]}
    assert_same(layer_norm_backward(real_engine, inputs, Flags.USE_SHIFT)[Arg.DIFF_SHIFT], [])


@pytest.mark.parametrize("repeats", [1, 75])
def test_a_large_common_offset(engine, repeats):
    x, y = np.tile([[40000, 40001, 40002, 40003], [-3, -1, 1, 3]], repeats)
    result = layer_norm(engine, [x, x])
    assert_close(result[Arg.DST], [y / 2 / np.sqrt(1.25 + 1e-5)] * 2, 4)
    assert_same(result[Arg.MEAN], [40001.5] * 2)
    assert_close(result[Arg.VARIANCE], [1.25] * 2, 4)


def test_a_large_common_offset_in_the_gradient(engine):
    inputs = {Arg.SRC: [[40000, 40000, 40002, 40002]], Arg.DIFF_DST: [[8, 0, 0, 0]]}
    inputs |= {Arg.MEAN: [40001], Arg.VARIANCE: [1], Arg.SCALE: [1] * 4}
    gradients = layer_norm_backward(engine, inputs, Flags.USE_SCALE, eps=0)
    assert_close(gradients[Arg.DIFF_SRC], [[4, -4, 0, 0]], 4, size=4)
    assert_close(gradients[Arg.DIFF_SCALE], [-8, 0, 0, 0], 4)


def test_a_constant_row_has_no_variance(engine):
    result = layer_norm(engine, np.repeat([[0], [-7], [1024]], 300, 1))
    assert_same(result[Arg.DST], np.zeros((3, 300)))
    assert_same(result[Arg.VARIANCE], [0, 0, 0])


def test_nan_and_inf_stay_within_their_rows(engine):
    x = np.tile([-1.0, 1.0], (4, 150))
    x[0, 0], x[1, 299], x[2, 130] = nan, inf, -inf
    result = layer_norm(engine, x, eps=0)[Arg.DST]
    assert np.isnan(result[:3]).all()
    assert_close(result[3], x[3], 2)


def test_squares_do_not_overflow_the_type_of_src(real_engine):
    result = layer_norm(real_engine, np.tile([-6e4, 6e4], 2048), Flags.RMS_NORM, "f16")
    assert_same(result[Arg.DST], np.tile([-1, 1], 2048))
    assert_close(result[Arg.VARIANCE], [3.6e9], STEPS)


def test_f64_keeps_its_precision(real_engine):
    x = np.cos(np.arange(18)).reshape(2, 9)
    result = layer_norm(real_engine, x, src="f64", eps=EPS, stat_desc=MemoryDesc((2,), "f64"))
    for arg, values in result.items():
        assert_close(values, worked_out(x, Flags.NONE)[arg], STEPS, "f64", 1)


def test_rows_longer_than_a_box(real_engine):
    signs = np.repeat([[-1, 1]], CHUNK_ELEMENTS // 2 + 3, 1)
    result = layer_norm(real_engine, 2 * signs + 5, eps=0)
    assert_close(result[Arg.DST], signs, STEPS)
    assert_close([result[Arg.MEAN], result[Arg.VARIANCE]], [[5], [4]], STEPS)


def test_the_vectors_have_their_own_types_and_their_sums_are_wide(real_engine):
    x = np.tile([-1, 1], (4096, 1))
    inputs = {Arg.SRC: x, Arg.DIFF_DST: np.ones(x.shape), Arg.SCALE: [3, 5]}
    inputs |= {Arg.MEAN: np.zeros(4096), Arg.VARIANCE: np.ones(4096)}
    types = {"scale_shift_data_type": "s8", "diff_scale_shift_data_type": "bf16"}
    gradients = layer_norm_backward(real_engine, inputs, AFFINE, "bf16", eps=0, **types)
    assert gradients[Arg.DIFF_SCALE].dtype.name == "bfloat16"
    assert_same([gradients[Arg.DIFF_SCALE], gradients[Arg.DIFF_SHIFT]], [[-4096, 4096], [4096] * 2])


def test_backward_data_leaves_out_the_gradients_of_the_vectors(real_engine):
    exact = worked_out(whole_numbers((3, 9)), AFFINE)
    inputs = {arg: exact[arg] for arg in (Arg.SRC, Arg.DIFF_DST, Arg.SCALE, Arg.MEAN, Arg.VARIANCE)}
    gradients = layer_norm_backward(real_engine, inputs, AFFINE, eps=EPS, prop_kind="backward_data")
    assert list(gradients) == [Arg.DIFF_SRC]
    assert_close(gradients[Arg.DIFF_SRC], exact[Arg.DIFF_SRC], STEPS, size=4)


@pytest.mark.parametrize(
    ("src", "stat"),
    [
        (MemoryDesc((9,), "f64"), MemoryDesc((1,), "f32")),
        (MemoryDesc((2, 3, 9), "s8", "bca"), MemoryDesc((2, 3), "f32", "ba")),
        (MemoryDesc((2, 3, 9), "f32", "aBc8b"), MemoryDesc((2, 3), "f32", "aB8b")),
        (MemoryDesc((2, 3, 9), "f32", "baC8c"), MemoryDesc((2, 3), "f32")),
        (MemoryDesc((2, 3, 9), "f32", strides=(-10, 50, 1)), MemoryDesc((2, 3), "f32", "ba")),
    ],
)
def test_both_directions_choose_the_same_statistics(cpu, src, stat):
    plain = MemoryDesc(src.dims, "f32")
    forward = dnnl.LayerNormalizationForward.PrimitiveDesc(cpu, "forward", src, plain, EPS, 0)
    backward = dnnl.LayerNormalizationBackward.PrimitiveDesc(
        cpu, "backward", plain, plain, src, EPS, 0, forward
    )
    for pd in (forward, backward):
        assert pd.mean_desc() == pd.variance_desc() == stat


def test_inference_has_statistics_only_if_they_are_given(cpu):
    md = MemoryDesc((2, 3), "f32")
    make = partial(dnnl.LayerNormalizationForward.PrimitiveDesc, cpu, "forward_inference", md, md)
    assert make(EPS, Flags.NONE).mean_desc() is make(EPS, Flags.NONE).variance_desc() is None
    assert make(EPS, Flags.USE_GLOBAL_STATS).mean_desc() == MemoryDesc((2,), "f32")


@pytest.mark.gpu
def test_the_gradients_of_the_vectors_do_not_drift(gpu):
    x, dy = np.random.default_rng(0).standard_normal((2, 5000, 96), np.float32)
    inputs = {Arg.SRC: x, Arg.DIFF_DST: dy, Arg.SCALE: x[0]}
    inputs |= {Arg.MEAN: x.mean(1), Arg.VARIANCE: x.var(1)}
    runs = (layer_norm_backward(gpu, inputs, "use_scale|use_shift") for _ in range(20))
    assert len({b"".join(each.tobytes() for each in run.values()) for run in runs}) == 1
