"""Quantized arrays, against formulas in f64."""

import copy
import io
import pickle

import ml_dtypes
import numpy as np
import pytest

import dnnl
from dnnl import ops

from .libraries import BF16, EVERY, assert_same, give, ramp, take

# The largest value, and half of the widest gap between two.
TYPES = {
    "s8": (127, 0.5),
    "u8": (255, 0.5),
    "s4": (7, 0.5),
    "u4": (15, 0.5),
    "f8_e4m3": (448, 16),
    "f8_e5m2": (57344, 4096),
    "f4_e2m1": (6, 1),
}
GROUPS = [(None, None), (0, None), (0, 2), (1, 4), (1, 7), (-1, None), (-1, 3), (-1, 1), (2, 64)]


def normal(*shape, dtype="f"):
    return np.random.default_rng(0).normal(0.5, 1, shape).astype(dtype)


def exact_scales(x, data_type, axis, group):
    x = x.astype("f8")
    if axis is None:
        low, high = x.min(keepdims=True), x.max(keepdims=True)
    else:
        starts = range(0, x.shape[axis], group or x.shape[axis])
        low, high = (each.reduceat(x, starts, axis) for each in (np.minimum, np.maximum))
    is_unsigned = data_type[0] == "u"
    span = np.maximum(high, 0) - np.minimum(low, 0) if is_unsigned else np.maximum(high, -low)
    return span / TYPES[data_type][0]


def spread(q, parameters):
    """One for each element."""
    parameters = take(parameters).astype("f8")
    if q.group is None:
        return parameters
    return parameters.take(np.arange(q.shape[q.axis]) // q.group, q.axis)


def meaning(q):
    zero_points = 0 if q.zero_points is None else spread(q, q.zero_points)
    return (take(q.values).astype("f8") - zero_points) * spread(q, q.scales)


def check(library, x, data_type, axis, group):
    q = ops.quantize(give(library, x), data_type, axis=axis, group=group)
    assert (q.shape, q.data_type, q.group) == (x.shape, data_type, group)
    assert (q.zero_points is not None) == (data_type[0] == "u")
    scales, exact = take(q.scales), exact_scales(x, data_type, axis, group)
    assert (scales.shape, scales.dtype) == (exact.shape, "f4" if x.dtype == "f8" else x.dtype)
    # They are f32's result, or the next number above it of a narrower type.
    precision, rounding = ml_dtypes.finfo(scales.dtype), 2.0**-22
    gap = np.maximum(exact * float(precision.eps), float(precision.smallest_subnormal))
    assert (exact * (1 - rounding) <= scales.astype("f8")).all()
    assert (scales.astype("f8") <= exact * (1 + rounding) + gap).all()
    largest, half_gap = TYPES[data_type]
    bound = spread(q, scales) * (half_gap + largest * rounding)
    assert (abs(meaning(q) - x.astype("f8")) <= bound).all()
    result = ops.dequantize(q)
    assert type(result) is type(give(library, x))
    assert_same(result, meaning(q).astype(x.dtype))


@pytest.mark.parametrize("data_type", TYPES)
@pytest.mark.parametrize(("axis", "group"), GROUPS)
def test_each_value_is_the_nearest_on_its_group_s_grid(data_type, axis, group):
    check("numpy", normal(3, 7, 19), data_type, axis, group)


@pytest.mark.parametrize("library", EVERY)
@pytest.mark.parametrize(("data_type", "dtype"), [("u4", BF16), ("s8", "f2"), ("f8_e4m3", "f4")])
def test_every_library(library, data_type, dtype):
    check(library, normal(37, 5, dtype=dtype), data_type, 0, 16)


@pytest.mark.parametrize("data_type", ["s8", "u8", "f8_e5m2"])
@pytest.mark.parametrize(
    ("dtype", "size"), [("f2", 1), ("f2", 1e-5), (BF16, 1), (BF16, 1e30), ("f8", 1)]
)
def test_a_narrow_scale_clips_nothing(data_type, dtype, size):
    check("numpy", (normal(200, 8) * size).astype(dtype), data_type, 1, None)


def test_values_worked_out_by_hand():
    q = ops.quantize(
        np.float16([[-5, 10, 2.4, 30, 3], [-15, -1, -7.5, -7.5, -1]]), "u4", axis=1, group=3
    )
    assert q.scales.tolist() == [[1, 2], [1, 0.5]]
    assert q.zero_points.tolist() == [[5, 0], [15, 15]]
    assert q.values.tolist() == [[0, 15, 7, 15, 2], [0, 14, 8, 0, 13]]
    q = ops.quantize([-14.0, 3.0, 5.0], "s4")
    assert (q.values.tolist(), q.scales.tolist()) == ([-7, 2, 2], [2])


@pytest.mark.parametrize("library", EVERY)
@pytest.mark.parametrize("data_type", TYPES)
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_zeros_stay_and_only_their_own_group_suffers_from_nan_or_infinity(
    library, data_type, dtype
):
    largest = TYPES[data_type][0]
    x = np.array([[0, 0], [1, np.nan], [np.inf, 1], [-1, -np.inf], [0, largest]], dtype)
    expected = np.where(np.isfinite(x).all(1, keepdims=True), x, np.nan)
    assert_same(ops.dequantize(ops.quantize(give(library, x), data_type, axis=1)), expected)


def test_a_range_may_be_wider_than_the_largest_number():
    x = np.float32([-5, 10]) * 2.0**124 * 1.5
    assert_same(ops.dequantize(ops.quantize(x, "u4")), x)


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0)])
@pytest.mark.parametrize("data_type", ["u4", "s8"])
def test_scalars_and_empty_arrays(shape, data_type):
    x = np.full(shape, 15 * 127, "f")
    for options in [{}, {"axis": 0}, {"axis": 0, "group": 2}][: 3 if shape else 1]:
        q = pickle.loads(pickle.dumps(ops.quantize(x, data_type, **options)))
        assert_same(ops.dequantize(q), x)


def test_the_axis_lies_innermost_in_aligned_rows():
    x, w = ramp(2, 70, dtype=BF16), ramp(70, 3, dtype=BF16)
    q = ops.quantize(w, "u4", axis=0, group=32)
    assert q.nbytes == 3 * 48 + 9 * 2 + 9
    assert ops.dequantize(q).strides == (2, 140)
    line = ops.explain(ops.matmul, x, q)
    assert "wei:u4::blocked:ba:1x96" in line
    assert "attr-fpmath:bf16:true" in line
    assert "wei:s8::blocked:ba:1x80" in ops.explain(ops.matmul, x, ops.quantize(w.T.copy().T, "s8"))


def wrapped(library, shape, data_type, axis, group, dtype="f"):
    """Small integers and powers of two, so that products and their sums are exact."""
    values = ramp(*shape, dtype="i1") % 4 - (0 if data_type[0] == "u" else 2)
    scales = 2.0 ** (ramp(*exact_scales(values, data_type, axis, group).shape) % 3 - 1)
    zero_points = [(scales * 2).astype("i4")] if data_type[0] == "u" else []
    arrays = (give(library, each) for each in (values, scales.astype(dtype), *zero_points))
    q = ops.Quantized(*arrays, data_type=data_type, axis=axis, group=group)
    assert np.array_equal(take(q.values), values)
    assert_same(q.scales, scales.astype(dtype))
    return q


@pytest.mark.parametrize("library", EVERY)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        (None, ("u4", 0, 16)),
        (None, ("s8", 0, None)),
        (None, ("f4_e2m1", 1, 2)),
        (("s8", 1, None), ("s8", 0, None)),
        (("u8", 1, 32), ("u4", 0, 16)),
        (("f8_e4m3", 1, None), ("f8_e4m3", None, None)),
        (("s8", 1, None), ("f8_e4m3", 0, None)),
        (("s4", 1, 8), None),
        (("f8_e5m2", None, None), None),
    ],
    ids=str,
)
def test_matmul_takes_one_for_either_operand_or_both(library, left, right):
    x, w = (
        wrapped(library, shape, *how, BF16) if how else give(library, ramp(*shape, dtype=BF16))
        for shape, how in (((3, 37), left), ((37, 5), right))
    )
    a, b = (meaning(it) if how else take(it).astype("f8") for it, how in ((x, left), (w, right)))
    bias, residual = ramp(5, dtype=BF16), ramp(3, 5, dtype=BF16)
    for _ in range(2):
        steps = ["relu", ("add", give(library, residual))]
        result = ops.matmul(x, w, give(library, bias), post_ops=steps)
        assert_same(result, (np.maximum(a @ b + bias, 0) + residual).astype(BF16))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (((9,), 0, 4), ((9,), 0, 4)),
        (((9,), 0, None), ((2, 9, 3), 1, 4)),
        (((2, 3, 9), 2, 4), ((9,), 0, 2)),
        (((3, 2, 9), 0, 2), ((9, 3), 0, 4)),
        (((2, 9), 0, None), ((2, 3, 9, 3), 1, 2)),
    ],
    ids=str,
)
def test_quantized_operands_broadcast(left, right):
    x, w = (wrapped("numpy", shape, "u4", *rest) for shape, *rest in (left, right))
    assert_same(ops.matmul(x, w), np.float32(meaning(x) @ meaning(w)))


@pytest.mark.parametrize(("axis", "group"), [(None, None), (0, 2), (1, 2), (2, None)])
def test_a_transpose_shares_the_values(axis, group):
    q = wrapped("numpy", (3, 5, 7), "u4", axis, group)
    assert_same(ops.dequantize(q.mT), ops.dequantize(q).mT)
    assert q.mT._arrays[0] is q._arrays[0]


def test_what_other_tools_make_is_copied():
    values, scales = np.array([[1, -8], [7, 0]], ml_dtypes.int4), np.array([0.5, 2])
    q = ops.Quantized(values, scales, [1, 1000], data_type="s4", axis=0)
    scales[:] = q.scales[:] = values[:] = 0
    assert_same(ops.dequantize(q), [[0, -2016], [3, -2000.0]])
    values = np.array([6, -0.5, 1.5], ml_dtypes.float4_e2m1fn)
    scales = np.array([4, 0.25], ml_dtypes.float8_e8m0fnu)
    q = ops.Quantized(values, scales, data_type="f4_e2m1", axis=0, group=2)
    assert_same(ops.dequantize(q), np.array([24, -2, 0.375], BF16))


@pytest.mark.parametrize("library", EVERY)
@pytest.mark.parametrize("data_type", ["u4", "f8_e4m3"])
def test_a_pickle_keeps_everything(library, data_type):
    q = ops.quantize(give(library, normal(37, 5)), data_type, axis=0, group=16)
    for other in (pickle.loads(pickle.dumps(q)), copy.deepcopy(q)):
        assert (repr(other), other.nbytes) == (repr(q), q.nbytes)
        assert type(other.values) is type(q.values)
        assert_same(ops.dequantize(other), take(ops.dequantize(q)))


def test_a_pickle_is_in_logical_order_and_checked():
    q = ops.Quantized([[1, 2, 3], [4, 5, 6], [7, 8, 9]], [1.0] * 3, data_type="u4", axis=0)
    state = q.__getstate__()
    assert state["values"].tobytes().hex() == "2143658719"
    with pytest.raises(dnnl.UnimplementedError, match="version 2; upgrade"):
        q.__setstate__(state | {"version": 2})
    damaged = ops.Quantized.__new__(ops.Quantized)
    damaged.__setstate__(state | {"values": state["values"][:4]})
    with pytest.raises(dnnl.InvalidArgumentsError, match="5 bytes"):
        ops.dequantize(damaged)


@pytest.mark.parametrize("is_zip", [True, False])
def test_pytorch_saves_it_in_either_format(is_zip):
    torch = pytest.importorskip("torch")
    scales = torch.tensor([0.5, 2.0**-127]).to(torch.float8_e8m0fnu)
    q = ops.Quantized(torch.tensor([6, -1.0]), scales, data_type="f4_e2m1", axis=0, group=1)
    torch.save(q, file := io.BytesIO(), _use_new_zipfile_serialization=is_zip)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert loaded.scales.dtype == scales.dtype
    assert ops.dequantize(loaded).tolist() == [3, -(2.0**-127)]


X, ONES = ramp(4, 6), np.ones((2, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.quantize(X, "f16"), "^data_type: expected one of s8, "),
        (lambda: ops.quantize(X.astype("i1"), "s4"), "^x: expected an array of f64, .* got s8"),
        (lambda: ops.quantize(X, "s8", axis=2), "^axis: expected -2 to 1"),
        (lambda: ops.quantize(X, "s8", axis=(0, 1)), "^axis: expected an integer"),
        (lambda: ops.quantize(1.0, "s8", axis=0), "^axis: expected None"),
        (lambda: ops.quantize(X, "s8", group=2), "^axis: expected the one that the groups"),
        (lambda: ops.quantize(X, "s8", axis=0, group=0), "^group: expected an integer from 1"),
        (lambda: ops.dequantize(X), "^q: expected a dnnl.ops.Quantized"),
        (lambda: ops.relu(ops.quantize(X, "s8")), "^x: expected a NumPy, .* got Quantized"),
        (lambda: ops.matmul(X, ops.quantize(X, "s4")), r"^w: expected 6 rows, .* \(4, 6\)"),
        (lambda: ops.quantize(X[0], "s8").mT, "^mT needs two dims"),
        (lambda: ops.Quantized(X, 1.0, data_type="u4"), "^values: expected numbers that u4 holds"),
        (lambda: ops.Quantized(X / 2, 1.0, data_type="s8"), "^values: expected numbers that s8"),
        (lambda: ops.Quantized(X, 1, data_type="s8"), "^scales: expected floating-point"),
        (lambda: ops.Quantized(X, ONES, data_type="s8"), r"^scales: expected shape \(1, 1\)"),
        (
            lambda: ops.Quantized(X, ONES.T, data_type="s8", axis=0, group=3),
            r"^scales: expected shape \(2, 6\), .* got \(6, 2\)",
        ),
        (lambda: ops.Quantized(X, 1.0, ONES, data_type="s8"), "^zero_points: expected shape"),
        (lambda: ops.Quantized(X, 1.0, 0.5, data_type="s8"), "^zero_points: expected integers"),
        (lambda: ops.Quantized(X, 1.0, 0, data_type="f8_e4m3"), "^zero_points: expected None"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(dnnl.InvalidArgumentsError, match=message):
        call()
