"""Axes, broadcasting and promotion are NumPy's."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from dnnl import ops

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
