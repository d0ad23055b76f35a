"""`ops.matmul` against NumPy, on inputs whose products and sums are exact."""

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn

import dnnl
from dnnl import ops

from .libraries import BF16, EVERY, STRIDED, assert_same, give, permuted, ramp, take

SHAPES = [
    ((3, 4), (4, 5)),
    ((4,), (4, 5)),
    ((3, 4), (4,)),
    ((4,), (4,)),
    ((2, 3, 4), (4, 5)),
    ((4,), (2, 4, 5)),
    ((2, 3, 4), (4,)),
    ((2, 1, 3, 4), (6, 4, 1)),
    ((2, 0), (0, 3)),
    ((0, 3, 4), (1, 4, 5)),
]


@pytest.mark.parametrize("library", EVERY)
@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_ranks_and_broadcasting_are_numpy_s(library, left, right):
    x, w = ramp(*left), ramp(*right)
    product = x @ w
    bias, residual = ramp(*product.shape[-1:]), ramp(*product.shape)
    arrays = [give(library, each) for each in (x, w, bias, residual)]
    assert_same(result := ops.matmul(*arrays[:2]), product)
    assert type(result) is type(arrays[0])
    fused = ops.matmul(*arrays[:3], post_ops=["relu", ("mul", 2), ("add", arrays[3])])
    assert_same(fused, np.maximum(product + bias, 0) * 2 + residual)


@pytest.mark.parametrize("shape", [(), (1,), (3, 1), (2, 1, 5), (2, 3, 5)])
def test_a_bias_broadcasts_against_the_result(shape):
    x, w, bias = ramp(2, 3, 4), ramp(4, 5), ramp(*shape)
    assert_same(ops.matmul(x, w, bias), x @ w + bias)


@pytest.mark.parametrize("library", STRIDED)
def test_operands_and_out_may_have_any_strides(library):
    x, w = ramp(2, 8, 3), ramp(5, 4)
    given = permuted(give(library, x), (0, 2, 1))[..., ::2], give(library, w).T
    expected = x.swapaxes(1, 2)[..., ::2] @ w.T
    assert_same(ops.matmul(*given), expected)
    whole = give(library, np.zeros((10, 3, 2), "f2"))
    out = permuted(whole[::2], (2, 1, 0))
    assert ops.matmul(*given, out=out) is out
    assert_same(out, expected.astype("f2"))
    assert not take(whole)[1::2].any()


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("f2", "f2", "f2"),
        (BF16, BF16, BF16),
        ("f2", BF16, "f4"),
        ("f4", "f8", "f8"),
        ("f2", "i1", "f2"),
        (float8_e4m3fn, float8_e4m3fn, "f4"),
        ("i1", "i1", "i4"),
        ("u1", "i1", "i4"),
        ("?", "u1", "i4"),
    ],
)
def test_result_types(left, right, result):
    x, w = abs(ramp(3, 4)).astype(left), abs(ramp(4, 5)).astype(right)
    expected = x.astype("f8") @ w.astype("f8")
    assert_same(ops.matmul(x, w), expected.astype(result))
    assert_same(ops.matmul(x, w, dtype="f64"), expected)


@pytest.mark.parametrize("library", EVERY)
def test_sums_are_wide_and_f32_is_not_tf32(library):
    x, w = np.full((1, 67), 250, "u1"), np.tile(np.int8([120, -128]), (67, 1))
    assert_same(ops.matmul(give(library, x), give(library, w)), np.int32([[2010000, -2144000]]))
    x = np.full((128, 128), 1 + 2**-12, "f")
    assert_same(ops.matmul(give(library, x), give(library, np.eye(128, dtype="f"))), x)


def test_fpmath_mode_reaches_the_primitive():
    x = ramp(4, 4)
    assert "attr-fpmath:tf32" in ops.explain(ops.matmul, x, x, fpmath_mode="tf32")
    assert "attr-fpmath" not in ops.explain(ops.matmul, x, x)


def test_a_bias_with_fractions_warns_of_an_integer_result():
    x = np.ones((1, 2), "i1")
    with pytest.warns(UserWarning, match="rounded to s32"):
        assert_same(ops.matmul(x, x.T, np.float32([0.75])), np.int32([[3]]))


X, W = ramp(3, 4), ramp(4, 4)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ((X, X), {}, r"^w: expected 4 rows, as x has shape \(3, 4\), got shape \(3, 4\)"),
        ((X, ramp(1)), {}, r"^w: expected 4 rows"),
        ((2.0, W), {}, r"^x: expected at least one dim"),
        ((X, None), {}, r"^w: expected a NumPy"),
        ((ramp(2, 3, 4), ramp(3, 4, 4)), {}, r"^w: expected batch dims that broadcast"),
        ((X, W, ramp(3)), {}, r"^bias: expected a shape that broadcasts to \(3, 4\), got \(3,\)"),
        ((X[0], W, X), {}, r"^bias: expected a shape that broadcasts to \(4,\)"),
        ((X, W), {"fpmath_mode": "fast"}, r"^fpmath_mode: "),
        ((X, W), {"out": ramp(4, 3)}, r"^out: expected shape \(3, 4\)"),
        ((X, W), {"out": X}, r"^out overlaps x"),
    ],
)
def test_bad_input_is_explained(arrays, options, message):
    with pytest.raises(dnnl.InvalidArgumentsError, match=message):
        ops.matmul(*arrays, **options)


def test_wide_integers_are_declined_by_name():
    with pytest.raises(dnnl.UnimplementedError, match=r"^x: .* got s64"):
        ops.matmul([[1, 2]], [[3], [4]])
