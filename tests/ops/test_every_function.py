"""What holds for every function, against NumPy."""

import math

import numpy as np
import pytest

from dnnl import ops

from .libraries import BF16, EVERY, STRIDED, assert_same, give, permuted, ramp, take


def softmax(x, axis=-1):
    powers = np.exp(x.astype("f8"))
    return powers / powers.sum(axis, keepdims=True)


def rms_norm(x, eps=1e-5):
    return x / np.sqrt((x.astype("f8") ** 2).mean(-1, keepdims=True) + eps)


def layer_norm(x, eps=1e-5):
    return rms_norm(x - x.mean(-1, np.float64, keepdims=True), eps)


def along_channels(norm, x):
    """Over axis 1, with `x[0, :, 0]` as the scale."""
    return (norm(x.swapaxes(1, 2)) * x[0, :, 0]).swapaxes(1, 2)


def assert_close(result, expected, dtype="f"):
    """To within a few roundings of the largest value."""
    result = take(result)
    assert (result.shape, result.dtype) == (expected.shape, dtype)
    assert abs(result - expected).max() <= 8 * np.finfo(dtype).eps * abs(expected).max()


def is_row_major(array):
    return array.is_contiguous() if hasattr(array, "permute") else array.flags.c_contiguous


# Of one array, with a result of its shape.
MAPS = {
    "add_n": lambda x, **how: ops.add_n([x, x], [2, 0.5], **how),
    "binary": lambda x, **how: ops.binary(1, x, "sub", **how),
    "eltwise": lambda x, **how: ops.eltwise(x, "abs", **how),
    "prelu": lambda x, **how: ops.prelu(x, x, axis=-1, **how),
    **{name: getattr(ops, name) for name in ("softmax", "log_softmax", "layer_norm")},
    "rms_norm": lambda x, **how: ops.rms_norm(x, eps=0, **how),
    "norm of axis 0": lambda x, **how: ops.layer_norm(x, axis=0, **how),
}


@pytest.mark.parametrize("library", EVERY)
@pytest.mark.parametrize("number", [2, -4], ids=["first", "cached"])
def test_every_library_gets_its_own_kind(library, number):
    host, row = ramp(2, 3, 4), ramp(4) / 2
    x, vector, mask = (give(library, each) for each in (host, row, host > 0))
    diff_src, diff_weights = ops.prelu_backward(x, vector, x, axis=2)
    exact = [
        (ops.sum(x, (0, -1)), host.sum((0, -1))),
        (ops.sum(x), host.sum()),
        (ops.mean(x, 2, keepdims=True), host.mean(2, keepdims=True)),
        (ops.max(x, 1), host.max(1)),
        (ops.min(x, 1), host.min(1)),
        (ops.prod(x, 2), host.prod(2)),
        (ops.norm(x, 1, 2), abs(host).sum(2)),
        (ops.add_n([x, x], [2, 0.5]), 2.5 * host),
        (ops.prelu(x, vector, axis=-1), np.where(host > 0, host, host * row)),
        (diff_src, np.where(host > 0, host, host * row)),
        (diff_weights, (np.minimum(host, 0) ** 2).sum((0, 1))),
        (ops.reorder(x, dtype="bf16"), host.astype(BF16)),
        (ops.eltwise(x, "linear", 0.5, number), host / 2 + number),
        (ops.binary(vector, x, "sub"), row - host),
        (ops.binary(x, number, "div"), host / number),
        (ops.binary(number / 4, x, "lt"), (number / 4 < host).astype("u1")),
        (ops.binary(x, np.float32(number), "max"), np.maximum(host, number)),
        (ops.binary(x, -np.inf, "select", condition=mask), np.where(host > 0, host, -np.inf)),
        (ops.shuffle(x, 2, -1), host[..., [0, 2, 1, 3]]),
        (ops.relu(x), np.maximum(host, 0)),
        (ops.abs(x), abs(host)),
        (ops.where(mask, x, vector), np.where(host > 0, host, row)),
        *(
            (getattr(ops, name)(x, number), getattr(np, name)(host, number))
            for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")
        ),
        (ops.concat([x, x[:, :0], x[:, 1:]], -2), np.hstack([host, host[:, 1:]])),
    ]
    rounded = [
        (ops.softmax(x), softmax(host)),
        (ops.log_softmax(x, 1), np.log(softmax(host, 1))),
        (ops.layer_norm(x), layer_norm(host)),
        (ops.layer_norm(x, vector, vector * 3, eps=0.5), (layer_norm(host, 0.5) + 3) * row),
        (ops.layer_norm(x, shift=vector), layer_norm(host) + row),
        (ops.layer_norm(x, number, vector), layer_norm(host) * number + row),
        (ops.rms_norm(x, vector), rms_norm(host) * row),
        (ops.layer_norm(x, x[0, :, 0] * 1, 2, axis=1), along_channels(layer_norm, host) + 2),
        (ops.rms_norm(x, x[:1, :, :1], axis=-2), along_channels(rms_norm, host)),
    ]
    for check, pairs in ((assert_same, exact), (assert_close, rounded)):
        for result, expected in pairs:
            assert (type(result), result.device) == (type(x), x.device)
            check(result, expected)


@pytest.mark.parametrize("library", EVERY)
@pytest.mark.parametrize("function", MAPS.values(), ids=MAPS)
def test_scalars_and_empty_arrays(library, function):
    assert_same(function(give(library, np.float32(-2))), function(np.float32([-2]))[0])
    for empty in (np.zeros((0, 3), "f"), np.zeros((3, 0), "f")):
        assert_same(function(give(library, empty)), empty)


@pytest.mark.parametrize("library", STRIDED)
@pytest.mark.parametrize("function", MAPS.values(), ids=MAPS)
def test_a_result_keeps_the_axis_order_of_x_or_overwrites_it(library, function):
    x = permuted(give(library, ramp(2, 4, 5, 3)), (0, 3, 1, 2))
    result = function(x)
    assert is_row_major(permuted(result, (0, 2, 3, 1)))
    assert function(x, out=x) is x
    assert_same(x, take(result))


@pytest.mark.parametrize("library", STRIDED)
def test_the_first_whole_array_decides_the_axis_order_but_reorder_is_row_major(library):
    x = permuted(give(library, ramp(2, 4, 5, 3)), (0, 3, 1, 2))
    bias, row_major = give(library, ramp(3, 1, 1)), ops.reorder(x)
    assert is_row_major(row_major)
    assert_same(row_major, take(x))
    for result in [
        ops.add_n([x, row_major]),
        ops.binary(x, row_major, "add"),
        ops.binary(bias, x, "add"),
        ops.concat([x, row_major], 1),
        ops.prelu_backward(x, bias, row_major)[0],
        ops.sum(x, 2, keepdims=True),
    ]:
        assert is_row_major(permuted(result, (0, 2, 3, 1)))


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


FRACTIONS = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": np.vectorize(lambda x: x / 2 * (1 + math.erf(x / math.sqrt(2)))),
}


@pytest.mark.filterwarnings("error")
def test_an_everyday_function_gives_f32_for_fractions_of_integers():
    x = np.array([1, 2, 3], "i1")
    for name, formula in FRACTIONS.items():
        assert_close(getattr(ops, name)(x), formula(x.astype("f8")))
    assert_close(ops.divide(x, 4), x / 4)
    assert_same(ops.gelu(x, "tanh", dtype="f64"), ops.eltwise(x, "gelu_tanh", dtype="f64"))
    for result in (ops.relu(x), ops.abs(x), ops.maximum(x, 0), ops.eltwise(x, "clip", 0, np.inf)):
        assert_same(result, x)
    assert_same(ops.abs(x, post_ops=[("gt", 0.5), ("mul", x), ("pow", 1, 1)]), x)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("function", "rounded"),
    [
        (ops.softmax, [0, 0, 1]),
        (ops.layer_norm, [-1, 0, 1]),
        (lambda x, **how: ops.eltwise(x, "logistic", **how), [1, 1, 1]),
        (lambda x, **how: ops.eltwise(x, "linear", 0.5, 0, **how), [0, 1, 2]),
        (lambda x, **how: ops.add_n([x], [0.5], **how), [0, 1, 2]),
        (lambda x, **how: ops.prelu(-x, 0.5, **how), [0, -1, -2]),
        (lambda x, **how: ops.relu(x, post_ops=[("div", 2)], **how), [0, 1, 2]),
    ],
)
def test_any_other_keeps_the_type_and_warns_unless_told(function, rounded):
    x, rounded = np.array([1, 2, 3], "i4"), np.array(rounded, "i4")
    for _ in range(2):
        with pytest.warns(UserWarning, match="rounded to s32.*dtype='f32'") as caught:
            assert_same(function(x), rounded)
        assert caught[0].filename == __file__
    assert_same(function(x, dtype="s32"), rounded)
    assert_same(function(x, out=np.empty(3)), function(x.astype("f8")))


def test_a_vector_of_scales_that_spells_the_shape_is_still_one():
    assert_close(ops.rms_norm(ramp(2, 2), (2, 2)), 2 * rms_norm(ramp(2, 2)))
