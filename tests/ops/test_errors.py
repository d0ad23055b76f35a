"""Bad input says what is wrong, in the caller's words."""

import itertools

import numpy as np
import pytest

from dnnl import InvalidArgumentsError, ops
from dnnl.ops.calls import run
from dnnl.ops.functions.layer_normalization import bind_norm_backward

from .libraries import assert_same, ramp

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
        (lambda: ops.add_n(itertools.repeat(X)), "arrays: expected at most 3072"),
        (lambda: ops.concat([X] * 3073), "arrays: expected at most 3072"),
        (lambda: ops.add_n([X, X[0]]), r"arrays\[1\]: expected shape \(2, 3\), got \(3,\)"),
        (lambda: ops.add_n([X, X], []), "scales: expected one for each of 2 inputs, got 0"),
        (lambda: ops.prelu(X, [1, 2]), r"weights: .* \(2, 3\) along axis 1, got \(2,\)"),
        (lambda: ops.prelu(X, [1], axis=2), "axis: expected -2 to 1"),
        (lambda: ops.prelu(X, X[None]), r"weights: .* \(2, 3\), got \(1, 2, 3\)"),
        (lambda: ops.prelu_backward(X, 1, X.T), r"diff_dst: expected shape \(2, 3\)"),
        (lambda: ops.eltwise(X, "gelu"), "algorithm: expected one of relu, .*got 'gelu'"),
        (lambda: ops.eltwise(X, ["relu"]), "algorithm: expected one of"),
        (lambda: ops.eltwise(X, "swish"), "eltwise_swish requires alpha"),
        (lambda: ops.eltwise(X, "elu", "1"), "alpha: expected a real number"),
        (lambda: ops.binary(X, X, "pow"), "algorithm: expected one of add, "),
        (lambda: ops.binary(X, X.T, "add"), r"y: .* broadcasts with \(2, 3\), got \(3, 2\)"),
        (lambda: ops.binary(X, None, "add"), "y: expected a NumPy, CuPy, PyTorch or JAX array"),
        (lambda: ops.binary(X, 1j, "add"), "y: .*expected one of f64"),
        (lambda: ops.binary(X, np.int16(1), "add"), "y: expected one of f64"),
        (lambda: ops.binary(2**63, [1], "add"), "x: expected a number that s64 can hold"),
        (lambda: ops.binary(X, 10**400, "add"), "y: expected a number that f32 can hold"),
        (lambda: ops.binary(X, X, "select"), "condition: expected the array"),
        (lambda: ops.binary(X, X, "add", condition=X), "condition: expected None"),
        (lambda: ops.binary(X, 1, "add", out=X[0]), r"out: expected shape \(2, 3\), got \(3,\)"),
        (lambda: ops.binary(X + 1, X[1], "add", out=X), "^out overlaps y: "),
        (lambda: ops.binary(X[::-1], X, "add", out=X), "^out overlaps x: "),
        (lambda: ops.binary(X, X, "sub", out=X, dtype="f64"), "out: expected dtype f64, got f32"),
        (lambda: ops.concat([]), "arrays: expected at least one"),
        (lambda: ops.concat([1, 2]), r"arrays\[0\]: expected at least one dim"),
        (lambda: ops.concat([X, X.T]), r"arrays\[1\]: .* \(2, 3\) but for axis 0, got \(3, 2\)"),
        (lambda: ops.concat([X[0], 1]), r"arrays\[1\]: .* got \(\)"),
        (lambda: ops.concat([X], 2), r"axis: expected -2 to 1, as arrays\[0\] has shape"),
        (lambda: ops.concat([X], None), "axis: expected an integer, got None"),
        (lambda: ops.concat([X[1], X[0]], out=X.ravel()), r"^out overlaps arrays\[0\]: "),
        (lambda: ops.softmax(X, 2), r"axis: expected -2 to 1, as x has shape \(2, 3\), got 2"),
        (lambda: ops.log_softmax(X, (0, 1)), r"axis: expected an integer, got \(0, 1\)"),
        (lambda: ops.softmax(X, out=X[::-1]), "^out overlaps x: "),
        (lambda: ops.layer_norm(X, [1, 2]), r"scale: .* broadcasts to \(2, 3\), got \(2,\)"),
        (lambda: ops.layer_norm(X, shift=X[None]), r"shift: .* \(2, 3\), got \(1, 2, 3\)"),
        (lambda: ops.layer_norm(X + 1, shift=X[0], out=X), "^out overlaps shift: "),
        (lambda: ops.layer_norm(X + 1, 2, X[:, :1], out=X), "^out overlaps shift: "),
        (lambda: ops.layer_norm(X, eps=-1), "eps: expected a number that is not negative"),
        (lambda: ops.rms_norm(X, eps=None), "eps: expected a real number, got None"),
        (lambda: ops.layer_norm(X, (3,), X[0]), r"scale: got \(3,\), .* ops.layer_norm\(x, weight"),
        (lambda: ops.rms_norm(X.tolist(), [2, 3]), r"scale: .* dnnl.torch.rms_norm\(x, normalized"),
        (lambda: ops.layer_norm(X, axis=2), "axis: expected -2 to 1"),
        (lambda: ops.gelu(X, "erf"), "approximate: expected 'none' or 'tanh', got 'erf'"),
        (lambda: ops.relu(X, post_ops="tanh"), "post_ops: expected a sequence"),
        (lambda: ops.relu(X, post_ops=["abs"] * 33), "post_ops: expected at most 32"),
        (lambda: ops.relu(X, post_ops=["abs", X]), r"post_ops\[1\]: algorithm: expected"),
        (lambda: ops.relu(X, post_ops=["swish"]), r"post_ops\[0\]: .* requires alpha"),
        (lambda: ops.relu(X, post_ops=[("elu", 1, 2, 3)]), "at most alpha and beta"),
        (lambda: ops.relu(X, post_ops=["add"]), r"post_ops\[0\]: .* expected an operand"),
        (lambda: ops.sum(X, 0, post_ops=[("add", X)]), r"\[0\]\[1\]: .* broadcasts to \(3,\)"),
        (lambda: ops.relu(X + 1, post_ops=[("add", X)], out=X), r"^out overlaps post_ops\[0\]"),
        (lambda: ops.explain(X), "function: expected a function"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(call, message):
    ops.sum(X, 1), ops.sum(X), ops.add_n([X, X])  # their cached forms must not hide the fault
    with pytest.raises(InvalidArgumentsError, match=message) as caught:
        call()
    assert caught.value.argument in str(caught.value)
    assert_same(X, ramp(2, 3))


def test_an_array_that_its_primitive_would_misread_is_refused():
    x, mean, variance = np.ones((2, 3, 4)), np.ones((3, 2)).T, np.ones((2, 3))
    with pytest.raises(InvalidArgumentsError, match=r"^mean: expected the layout"):
        run(
            bind_norm_backward,
            ("backward_data", 1e-5, None),
            None,
            None,
            x,
            x,
            mean,
            variance,
            None,
        )
