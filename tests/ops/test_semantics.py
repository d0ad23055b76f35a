"""Axes, broadcasting and promotion are NumPy's, and bad input says what is wrong."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from dnnl import InvalidArgumentsError, ops

from .libraries import BF16, assert_same, ramp


@st.composite
def views(draw):
    """A read-only array that is sliced, flipped, broadcast and transposed at random."""
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    x = np.asarray(ramp(*shape, dtype="f8")[draw(hnp.basic_indices(shape, allow_newaxis=True))])
    wider = [draw(st.sampled_from([1, 3])) if extent == 1 else extent for extent in x.shape]
    return np.broadcast_to(x, wider).transpose(draw(st.permutations(range(x.ndim))))


@settings(max_examples=150, deadline=None)
@given(views(), st.booleans(), st.data())
def test_reductions_of_any_view_over_any_axes(x, keepdims, data):
    axis = data.draw(st.none() | hnp.valid_tuple_axes(x.ndim))
    assert_same(ops.sum(x, axis, keepdims=keepdims), x.sum(axis, keepdims=keepdims))
    assert_same(ops.min(x, axis), x.min(axis, initial=np.inf))
    np.testing.assert_allclose(ops.norm(x, 3, axis), np.cbrt((abs(x) ** 3).sum(axis)), rtol=1e-14)


@settings(max_examples=100, deadline=None)
@given(views(), st.data())
def test_prelu_with_any_weights_that_broadcast(x, data):
    trailing = x.shape[data.draw(st.integers(0, x.ndim)) :]
    shape = tuple(data.draw(st.sampled_from([1, extent])) for extent in trailing)
    weights, diff_dst = ramp(*shape, dtype="f8"), ramp(*x.shape, dtype="f8")
    assert_same(ops.prelu(x, weights, axis=-1), np.where(x > 0, x, x * weights))
    diff_src, diff_weights = ops.prelu_backward(x, weights, diff_dst, axis=-1)
    assert_same(diff_src, np.where(x > 0, diff_dst, diff_dst * weights))
    expected = np.zeros(weights.size)
    owners = np.broadcast_to(np.arange(weights.size).reshape(shape), x.shape)
    np.add.at(expected, owners, np.minimum(x, 0) * diff_dst)
    assert_same(diff_weights, expected.reshape(shape))


def test_one_dimensional_weights_lie_along_axis():
    x, slopes = -np.arange(1.0, 19).reshape(1, 3, 2, 3), [0.5, 1.5, 2.5]
    assert ops.prelu(x, slopes)[0, 0, 0].tolist() == [-0.5, -1, -1.5]
    assert ops.prelu(x, slopes, axis=-1)[0, 0, 0].tolist() == [-0.5, -3, -7.5]


def test_lists_numbers_and_numpy_integers_serve():
    assert_same(ops.sum([[1, 2], [3, 4]], np.int32(1), keepdims=np.True_), [[3], [7]])
    assert_same(ops.sum([[1, 2], [3, 4]], [0, 1]), 10)
    assert_same(ops.prelu([-2.0, 3.0], 0.25), [-0.5, 3])
    assert_same(ops.add_n(np.float32(n) for n in range(20)), np.float32(190))
    assert_same(ops.norm([3, 4]), np.float32(5))


def test_add_n_promotes_as_numpy_does():
    for pair in itertools.product(["f8", "f4", "f2", "i8", "i4", "i1", "u1", "?"], repeat=2):
        common = np.result_type(*pair)
        expected = np.full(2, 2, {"int16": "i4", "bool": "u1"}.get(common.name, common))
        assert_same(ops.add_n(np.ones(2, dtype) for dtype in pair), expected)


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        (BF16, "f2", "f4"),
        (BF16, "i1", BF16),
        (BF16, "i4", "f8"),
        (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, "f2"),
    ],
)
def test_add_n_promotes_the_types_that_numpy_lacks(first, second, common):
    assert_same(ops.add_n([np.ones(2, first), np.ones(2, second)]), np.full(2, 2, common))


def test_dtype_and_out_set_the_type_and_the_result_is_rounded_once():
    x = np.array([2048, 1, 1], "f2")
    assert_same(ops.sum(x[:2], dtype=np.float32), np.float32(2049))
    assert_same(ops.sum(x[:2], out=np.empty((), "f8")), 2049.0)
    assert_same(ops.add_n(x), np.float16(2050))


def test_prelu_and_add_n_run_in_place():
    x, y = np.array([[-4.0, 2]]), np.ones((1, 2))
    assert ops.prelu(x, [0.5, 9], out=x) is x
    assert ops.add_n([y, x], [10, 1], out=x) is x
    assert x.tolist() == [[8, 12]]


X = ramp(2, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.sum(X, (1, -1)), r"axis: expected each axis once, got \(1, -1\)"),
        (lambda: ops.sum(X, 2), r"axis: expected -2 to 1, as x has shape \(2, 3\), got 2"),
        (lambda: ops.sum(X, 1.0), "axis: expected an integer, got 1.0"),
        (lambda: ops.sum(X, (True,)), "axis: expected an integer, got True"),
        (lambda: ops.sum(X, keepdims=[]), "keepdims: expected True or False"),
        (lambda: ops.sum(X, dtype=[]), "dtype: expected one of"),
        (lambda: ops.sum("12"), "x: expected a NumPy, CuPy, PyTorch or JAX array, got str"),
        (lambda: ops.sum([[1], [2, 3]]), "x: .*inhomogeneous"),
        (lambda: ops.sum(np.ma.array(X)), "x: .*masked"),
        (lambda: ops.sum(X, 0, out=np.zeros((1, 3))), r"out: expected shape \(3,\), got \(1, 3\)"),
        (lambda: ops.sum(X, 0, out=[0, 0, 0]), "out: expected an array to fill, got a list"),
        (lambda: ops.sum(X, 0, out=np.zeros(3, bool)), "out: expected an array of numbers"),
        (lambda: ops.sum(X, 0, out=np.zeros(3), dtype="f32"), "out: expected dtype f32, got f64"),
        (lambda: ops.sum(X, 0, out=X[0]), "^out overlaps x: "),
        (lambda: ops.add_n([X + 1, X[::-1]], out=X), r"^out overlaps arrays\[1\]: "),
        (lambda: ops.reorder(X, out=np.broadcast_to(X + 1, X.shape)), "^out: expected writable"),
        (lambda: ops.reorder(X, out=np.broadcast_to(0.0, X.shape)), "^out: expected separate"),
        (lambda: ops.norm(X, np.inf), "p: expected a finite number of at least 1"),
        (lambda: ops.norm(X, "fro"), "p: expected a real number"),
        (lambda: ops.add_n([]), "arrays: expected at least one"),
        (lambda: ops.add_n(3), "arrays: expected a sequence"),
        (lambda: ops.add_n(itertools.repeat(X)), "at most 3072"),
        (lambda: ops.add_n([X, X[0]]), r"arrays\[1\]: expected shape \(2, 3\), got \(3,\)"),
        (lambda: ops.add_n([X, X], []), "scales: expected one for each of 2 inputs, got 0"),
        (lambda: ops.prelu(X, [1, 2]), r"weights: .* \(2, 3\) along axis 1, got \(2,\)"),
        (lambda: ops.prelu(X, [1], axis=2), "axis: expected -2 to 1"),
        (lambda: ops.prelu(X, X[None]), r"weights: .* \(2, 3\), got \(1, 2, 3\)"),
        (lambda: ops.prelu_backward(X, 1, X.T), r"diff_dst: expected shape \(2, 3\)"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(call, message):
    ops.sum(X, 1), ops.sum(X), ops.add_n([X, X])  # their cached forms must not hide the fault
    with pytest.raises(InvalidArgumentsError, match=message):
        call()
    assert_same(X, ramp(2, 3))
