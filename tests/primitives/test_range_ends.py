"""Results that are right only if nothing wraps or overflows on the way."""

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr
from tests.helpers import DTYPES, assert_same, results, run, sum_inputs
from tests.primitives.calls import assert_close, binary, concat

TOP, BOTTOM, BIG, ODD = 2**63 - 1, -(2**63), 17 * 10**17, 2**53 + 1


def s64(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize(
    ("algorithm", "values", "dst", "expected"),
    [
        ("mean", [BIG] * 8, "s64", BIG),
        ("mean", [BIG] * 5000, "s64", BIG),
        ("sum", [BIG] * 5000, "s64", TOP),
        ("sum", [-BIG] * 8, "s64", BOTTOM),
        ("sum", [TOP] * 2500 + [-TOP] * 2499 + [-1], "s64", TOP - 1),
        ("sum", [BIG] * 8, "f64", 8.0 * BIG),
    ],
)
def test_a_reduction_of_s64(engine, algorithm, values, dst, expected):
    descs = MemoryDesc((len(values),), "s64"), MemoryDesc((1,), dst)
    for pd in dnnl.Reduction.PrimitiveDesc(engine, algorithm, *descs).implementations():
        assert run(engine, pd, {Arg.SRC: s64(*values)}).tolist() == [expected], pd


@pytest.mark.parametrize("count", [3, 11])
def test_a_sum_of_s64(engine, count):
    half, md = count // 2, MemoryDesc((3,), "s64")
    arrays = [s64(TOP, BOTTOM, TOP)] * (half + 1) + [s64(TOP, BOTTOM, -TOP)] * half
    pd = dnnl.Sum.PrimitiveDesc(engine, md, [1] * count, [md] * count)
    assert_same(run(engine, pd, sum_inputs(arrays)), s64(TOP, BOTTOM, TOP))


def test_binary_and_zero_points_saturate(engine):
    a, b = s64(TOP, BOTTOM, TOP, ODD), s64(1, -1, -1, 2)
    assert_same(binary(engine, "add", [a, b], "s64", "s64"), s64(TOP, BOTTOM, TOP - 1, ODD + 2))
    assert_same(binary(engine, "sub", [a, -b], "s64", "s64"), s64(TOP, BOTTOM, TOP - 1, ODD + 2))
    md, attr = MemoryDesc((4,), "s64"), PrimitiveAttr(zero_points_masks={Arg.DST: 1})
    pd = dnnl.Reorder.PrimitiveDesc(engine, md, engine, md, attr=attr)
    inputs = {Arg.SRC: a, Arg.ATTR_ZERO_POINTS | Arg.DST: b}
    assert_same(run(engine, pd, inputs), s64(TOP, BOTTOM, TOP - 1, ODD + 2))


def test_a_scale_of_one_rounds_nothing(engine):
    def scaling(arg, *scales):
        attr = PrimitiveAttr(scales_masks={arg: len(scales) - 1})
        return {"attr": attr, "more": {Arg.ATTR_SCALES | arg: scales}}

    x, md, given = s64(ODD, 3), MemoryDesc((2,), "s64"), scaling(Arg.SRC, 1, 2.5)
    pd = dnnl.Reorder.PrimitiveDesc(engine, md, engine, md, attr=given["attr"])
    assert_same(run(engine, pd, {Arg.SRC: x, **given["more"]}), s64(ODD, 8))
    assert_same(binary(engine, "add", [x, x], "s64", "s64", **scaling(Arg.SRC_1, 1)), 2 * x)
    for result in concat(engine, [x], 0, "s64", **scaling(Arg.MULTIPLE_SRC, 1)):
        assert_same(result, x)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["use_scale", "use_scale|rms_norm"])
@pytest.mark.parametrize(("size", "stat_type"), [(1e25, "f32"), (1e19, "f32"), (1e3, "f16")])
def test_a_norm_whose_variance_overflows(engine, flags, size, stat_type):
    signs, dy = np.array([[1, -1, 1, -1]] * 2), np.array([[1, 1, 1, 1], [4, 0, 0, 0]])
    x, ones = signs * np.array([[size], [2]], np.float32), np.ones(4)
    md, stat = MemoryDesc((2, 4), "f32"), MemoryDesc((2,), stat_type)
    pd = dnnl.LayerNormalizationForward.PrimitiveDesc(
        engine, "forward", md, md, 0, flags, stat_desc=stat
    )
    for each in pd.implementations():
        saved = results(engine, each, {Arg.SRC: x, Arg.SCALE: ones})
        assert_close(saved.pop(Arg.DST), signs, 4)
        with np.errstate(over="ignore"):
            variance = np.array([size**2, 4]).astype(DTYPES[stat_type])
        np.testing.assert_allclose(saved[Arg.VARIANCE], variance, rtol=1e-6)

    given = engine, "backward", md, md, md, 0, flags
    pd = dnnl.LayerNormalizationBackward.PrimitiveDesc(*given, stat_desc=stat)
    dx = dy - signs * (dy * signs).mean(1, keepdims=True) - ("rms" not in flags)
    for each in pd.implementations():
        found = results(engine, each, {**saved, Arg.SRC: x, Arg.SCALE: ones, Arg.DIFF_DST: dy})
        assert_close(found[Arg.DIFF_SCALE], [5, -1, 1, -1], 8)
        assert_close(found[Arg.DIFF_SRC] * abs(x), dx, 8, size=4)
