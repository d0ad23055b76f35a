"""The promises about arithmetic, on both engines."""

from math import inf, nan

import numpy as np
import pytest

import dnnl
from dnnl import Arg, MemoryDesc, PrimitiveAttr
from dnnl.post_ops import Eltwise
from tests.helpers import (
    DTYPES,
    Buffer,
    add,
    assert_same,
    prelu,
    prelu_backward,
    reduce,
    reorder,
    run,
)
from tests.primitives.exact import INTEGER_RANGES

PAST_F32 = 2**24 + 1
PAST_F64 = 2**53 + 1


def test_arithmetic_is_in_at_least_f32(engine):
    assert_same(reduce(engine, "sum", [256] + [1] * 70, src="bf16", dst="bf16"), [326])
    assert_same(reduce(engine, "mean", [60000, 60000], src="f16", dst="f16"), [60000])


def test_arithmetic_is_in_f64_where_a_tensor_is_f64_or_a_wide_integer(engine):
    assert_same(reduce(engine, "sum", [2**24, 1], dst="f64"), [PAST_F32])
    assert_same(reduce(engine, "mean", [PAST_F32] * 3, src="s32", dst="s32"), [PAST_F32])
    assert_same(prelu(engine, [PAST_F32, -PAST_F32], [3], "s32"), [PAST_F32, -3 * PAST_F32])
    assert_same(reorder(engine, [PAST_F32], "s32", "s32", src_scales=[3]), [3 * PAST_F32])
    assert_same(add(engine, [[2**24], [0.5]], "f32", "s64", scales=[1, 2]), [PAST_F32])


def test_the_result_is_rounded_once_to_nearest_even(engine):
    # Through f32, the first two would become ties and round down.
    assert_same(reorder(engine, [1 + 2**-8 + 2**-40], "f64", "bf16"), [1 + 2**-7])
    assert_same(reorder(engine, [2**30 + 2**22 + 1], "s32", "bf16"), [2**30 + 2**23])
    assert_same(reduce(engine, "mean", [[1, 2], [2, 3]], src="s8", dst="s8"), [[2], [2]])
    halved = [Eltwise("linear", 0.5, 0)]
    assert_same(reduce(engine, "sum", [100, 101], src="s8", dst="s8", post_ops=halved), [100])


def test_subnormals_are_kept(engine):
    tiny = 2.0**-133
    assert_same(reorder(engine, [tiny], "f32", "bf16"), [tiny])
    assert_same(add(engine, [[tiny], [tiny]], scales=[1, 0.5]), [1.5 * tiny])
    assert_same(prelu(engine, [tiny, -tiny], [0.5, 0.5]), [tiny, -tiny / 2])
    assert_same(reduce(engine, "max", [0, tiny]), [tiny])


@pytest.mark.parametrize("algorithm", ["sum", "max"])
def test_every_implementation_of_a_long_reduction_keeps_subnormals(engine, algorithm):
    descs = MemoryDesc((2**16,), "f32"), MemoryDesc((1,), "f32")
    for pd in dnnl.Reduction.PrimitiveDesc(engine, algorithm, *descs).implementations():
        expected = 2.0**-133 if algorithm == "sum" else 2.0**-149
        assert run(engine, pd, {Arg.SRC: 2.0**-149}).tolist() == [expected], pd.impl_info_str()


@pytest.mark.parametrize("dst", INTEGER_RANGES)
def test_float_to_integer_saturates_and_nan_becomes_zero(engine, dst):
    low, high = INTEGER_RANGES[dst]
    result = reorder(engine, [nan, inf, -inf, 1e30, -1e30, high + 1, 0.5, 1.5, 2.5], "f32", dst)
    assert result.tolist() == [0, high, low, high, low, high, 0, 2, 2]


@pytest.mark.parametrize("dst", ["f16", "bf16", "f8_e4m3", "f8_e5m2"])
def test_float_conversions_give_what_numpy_and_ml_dtypes_give(engine, dst):
    edges = [nan, inf, -inf, -0.0, 3.4e38, 65519, 65520, 464, 465, 61439, 61440]
    spread = np.random.default_rng(0).normal(size=500) * 2.0 ** np.linspace(-30, 20, 500)
    values = np.concatenate([edges, spread]).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = values.astype(DTYPES[dst])
    result = reorder(engine, values, "f32", dst)
    assert_same(result, expected)
    assert np.signbit(result[3].astype(np.float32))


@pytest.mark.parametrize(
    ("algorithm", "values", "data_type", "expected"),
    [
        ("max", [PAST_F64, PAST_F64 - 1], "s64", PAST_F64),
        ("min", [PAST_F64, PAST_F64 + 1], "s64", PAST_F64),
        ("sum", [PAST_F64, 2], "s64", PAST_F64 + 2),
        ("mul", [3**20, -(3**19)], "s64", -(3**39)),
        ("sum", [2**31 - 1, 1], "s32", 2**31 - 1),
        ("sum", [2**31 - 1, 2**31 - 1, -(2**31)], "s32", 2**31 - 2),
        ("mul", [127] * 5, "s8", 127),
        ("mul", [127] * 4 + [-128], "s8", -128),
        ("mul", [127] * 40 + [0], "s8", 0),
    ],
)
def test_integer_reductions_are_exact_then_saturated(
    engine, algorithm, values, data_type, expected
):
    assert reduce(engine, algorithm, values, src=data_type, dst=data_type).tolist() == [expected]


@pytest.mark.usefixtures("chunks")
def test_a_product_beyond_64_bits_saturates_on_the_reference_engine(cpu):
    rows = [[127] * 200, [127] * 199 + [-1], [127] * 199 + [0], [2] * 64 + [1] * 136]
    assert reduce(cpu, "mul", rows, src="s8", dst="s8").tolist() == [[127], [-128], [0], [127]]


def test_integer_reorders_and_sums_are_exact_then_saturated(engine):
    assert reorder(engine, [PAST_F64], "s64", "s64", src_zero_points=[-2]).tolist() == [2**53 + 3]
    assert reorder(engine, [2**40, -(2**40), 7], "s64", "s8").tolist() == [127, -128, 7]
    assert add(engine, [[PAST_F64], [2]], "s64", "s64").tolist() == [PAST_F64 + 2]
    inputs = [[2**31 - 1] * 2] * 8 + [[-(2**31), 0]] * 7
    chained = add(engine, inputs, "s32", "s32", impl="ref:sum_many_inputs")
    assert chained.tolist() == [2**31 - 8, 2**31 - 1]


def test_an_s32_reorder_whose_scales_are_one_is_exact(engine):
    values = [PAST_F32, -(2**31) + 1]
    assert reorder(engine, values, "s32", "s32", src_scales=[1], dst_scales=[1]).tolist() == values


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("algorithm", ["max", "min"])
def test_max_and_min_propagate_nan(engine, algorithm):
    assert np.isnan(reduce(engine, algorithm, np.where(np.eye(20), nan, 9))).all()


@pytest.mark.parametrize(
    ("algorithm", "data_type", "identity"),
    [
        ("sum", "f32", 0),
        ("mul", "f32", 1),
        ("mean", "f32", nan),
        ("max", "f32", -inf),
        ("min", "f32", inf),
        ("norm_lp_sum", "f32", 0),
        ("max", "s8", -128),
        ("mean", "s8", 0),
    ],
)
def test_reducing_an_empty_axis_writes_the_identity(engine, algorithm, data_type, identity):
    result = reduce(engine, algorithm, np.zeros((3, 0)), src=data_type, dst=data_type)
    assert_same(result, [[identity]] * 3)


def mean_of_repeats(engine, value, data_type, count):
    """The source repeats one row, so that it takes little memory."""
    row = Buffer(MemoryDesc((2**13,), data_type), engine, value).memory
    src = dnnl.Memory(MemoryDesc((count // 2**13, 2**13), data_type, strides=(0, 1)), engine, row)
    dst = dnnl.Memory(MemoryDesc((1, 1), data_type), engine)
    pd = dnnl.Reduction.PrimitiveDesc(engine, "mean", src.desc, dst.desc)
    dnnl.Reduction(pd).execute(dnnl.Stream(engine), {Arg.SRC: src, Arg.DST: dst})
    return dst.numpy().item()


def test_a_long_sum_is_not_one_running_total(engine):
    assert mean_of_repeats(engine, 1, "f32", 2**25) == 1  # f32 stops counting at 2^24
    assert mean_of_repeats(engine, 255, "u8", 2**24) == 255  # s32 wraps


def test_the_mean_of_two_to_the_31_ones_is_one(cpu):
    assert mean_of_repeats(cpu, 1, "f32", 2**31) == 1


def test_padding_is_zero_and_gaps_are_untouched(engine):
    """`run` checks both on every output; here zero would not come out of the arithmetic."""
    x, gapped = np.ones((2, 3)), MemoryDesc((2, 3), "f32", strides=(9, 2))
    assert_same(reorder(engine, x, "f32", "u8:aB8b", dst_zero_points=[[5]]), 6 * x)
    assert_same(add(engine, [x, x], "f32:aB8b", "f32:aB8b", scales=[inf, 1]), inf * x)
    assert_same(prelu(engine, -x, [[inf]], "f32:aB8b"), -inf * x)
    assert_same(prelu_backward(engine, -x, [[inf]], x, "f32:aB8b", "f32:aB8b")[1], [[-6]])
    for dst in ("f32:aB8b", gapped):
        shifted = [Eltwise("linear", 1, 1)]
        assert_same(reduce(engine, "sum", x, (2, 3), dst=dst, post_ops=shifted), 2 * x)


def test_a_deterministic_reduction_repeats_its_bits(engine):
    values = np.random.default_rng(0).normal(size=(20000, 3))
    descs = MemoryDesc(values.shape, "f32"), MemoryDesc((1, 3), "f32")
    attr = PrimitiveAttr(deterministic=True)
    for pd in dnnl.Reduction.PrimitiveDesc(engine, "sum", *descs, attr=attr).implementations():
        assert len({run(engine, pd, {Arg.SRC: values}).tobytes() for _ in range(4)}) == 1
