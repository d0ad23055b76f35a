"""Softmax and the normalizations against their formulas."""

import numpy as np
import pytest

from dnnl import InvalidArgumentsError, ops

from .libraries import EVERY, STRIDED, assert_same, give, ramp, take


def softmax(x, axis=-1):
    powers = np.exp(x.astype("f8"))
    return powers / powers.sum(axis, keepdims=True)


def rms_norm(x, eps=1e-5):
    return x / np.sqrt((x.astype("f8") ** 2).mean(-1, keepdims=True) + eps)


def layer_norm(x, eps=1e-5):
    return rms_norm(x - x.mean(-1, np.float64, keepdims=True), eps)


def assert_close(result, expected, dtype="f"):
    """To within a few roundings of the largest value."""
    result = take(result)
    assert (result.shape, result.dtype) == (expected.shape, dtype)
    assert abs(result - expected).max() <= 8 * np.finfo(dtype).eps * abs(expected).max()


@pytest.mark.parametrize("library", EVERY)
def test_every_library_gets_its_own_kind(library):
    host, scale, shift = ramp(2, 3, 4), ramp(4), ramp(4) / 2
    x, weight, bias = (give(library, each) for each in (host, scale, shift))
    for _ in range(2):  # planned, then remembered
        for result, expected in [
            (ops.softmax(x), softmax(host)),
            (ops.log_softmax(x, 1), np.log(softmax(host, 1))),
            (ops.layer_norm(x), layer_norm(host)),
            (ops.layer_norm(x, weight, bias, eps=0.5), layer_norm(host, 0.5) * scale + shift),
            (ops.layer_norm(x, shift=bias), layer_norm(host) + shift),
            (ops.layer_norm(x, 2, bias), layer_norm(host) * 2 + shift),
            (ops.rms_norm(x, weight), rms_norm(host) * scale),
        ]:
            assert (type(result), result.device) == (type(x), x.device)
            assert_close(result, expected)


@pytest.mark.parametrize(
    ("scale", "shift"),
    [
        (ramp(8)[::2], ramp(4)[::-1]),
        (ramp(4, dtype="f2"), [1, 2, 3, 4]),
        (ramp(3, 1), ramp(3, 4)),
        (0.1, 3),
    ],
    ids=["strided", "two types", "broadcast", "numbers"],
)
def test_scale_and_shift_are_anything_that_broadcasts(scale, shift):
    x = ramp(4, 3, dtype="f8").T
    assert_close(ops.layer_norm(x, scale, shift), layer_norm(x) * scale + shift, "f8")
    assert_close(ops.rms_norm(x, scale), rms_norm(x) * scale, "f8")


@pytest.mark.parametrize("library", STRIDED)
def test_each_runs_in_place(library):
    host = ramp(3, 4)
    for function, formula in [
        (ops.softmax, softmax),
        (ops.layer_norm, layer_norm),
        (ops.rms_norm, rms_norm),
    ]:
        x = give(library, host)
        assert function(x, out=x) is x
        assert_close(x, formula(host))


def test_masks_and_large_offsets():
    assert ops.softmax([5, -np.inf, 5]).tolist() == [0.5, 0, 0.5]
    assert_close(ops.log_softmax(np.full(3, -1e7, "f")), np.full(3, -np.log(3)))
    assert_close(ops.layer_norm(np.arange(40000, 40004, dtype="f")), layer_norm(np.arange(4)))


def test_integers_keep_their_type_unless_told():
    x = np.array([0, 9, 0], "i4")
    assert_same(ops.softmax(x), np.array([0, 1, 0], "i4"))
    assert_close(ops.softmax(x, dtype="f32"), softmax(x))
    assert_close(ops.layer_norm(x, out=np.empty(3)), layer_norm(x), "f8")


@pytest.mark.parametrize("library", EVERY)
def test_scalars_and_empty_arrays(library):
    scalar = give(library, np.float32(-3))
    assert_same(ops.softmax(scalar), np.float32(1))
    assert_same(ops.rms_norm(scalar, eps=0), np.float32(-1))
    for empty in (np.zeros((0, 3), "f"), np.zeros((3, 0), "f")):
        for function in (ops.softmax, ops.log_softmax, ops.layer_norm, ops.rms_norm):
            assert_same(function(give(library, empty)), empty)


X = ramp(2, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.softmax(X, 2), r"axis: expected -2 to 1, as x has shape \(2, 3\), got 2"),
        (lambda: ops.log_softmax(X, (0, 1)), r"axis: expected an integer, got \(0, 1\)"),
        (lambda: ops.softmax(X, out=X[::-1]), "^out overlaps x: "),
        (lambda: ops.layer_norm(X, [1, 2]), r"scale: .* broadcasts to \(2, 3\), got \(2,\)"),
        (lambda: ops.layer_norm(X, shift=X[None]), r"shift: .* \(2, 3\), got \(1, 2, 3\)"),
        (lambda: ops.layer_norm(X + 1, shift=X[0], out=X), "^out overlaps shift: "),
        (lambda: ops.layer_norm(X + 1, 2, X[:, :1], out=X), "^out overlaps shift: "),
        (lambda: ops.layer_norm(X, eps=-1), "eps: expected a number that is not negative"),
        (lambda: ops.rms_norm(X, eps=None), "eps: expected a real number, got None"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(call, message):
    with pytest.raises(InvalidArgumentsError, match=message):
        call()
    assert_same(X, ramp(2, 3))
