"""`batch_norm` and `group_norm`."""

import numpy as np
import pytest

from dnnl import InvalidArgumentsError, ops

from .libraries import EVERY, STRIDED, assert_same, give, permuted, ramp, take
from .test_every_function import assert_close, is_row_major, layer_norm

X, VECTOR = ramp(2, 4, 3), ramp(4) / 2


def by_channel(x):
    return layer_norm(x.swapaxes(0, 1).reshape(4, -1)).reshape(4, 2, 3).swapaxes(0, 1)


def by_group(x):
    return layer_norm(x.reshape(2, 2, -1)).reshape(x.shape)


@pytest.mark.parametrize("library", EVERY)
def test_every_library_gets_its_own_kind(library):
    x, vector, squares = (give(library, each) for each in (X, VECTOR, VECTOR**2))
    column = VECTOR[:, None].astype("f8")
    given = ops.batch_norm(x, mean=vector, variance=squares, eps=1, post_ops=["relu"])
    for result, expected in [
        (ops.batch_norm(x), by_channel(X)),
        (ops.batch_norm(x, vector, squares), (by_channel(X) + column) * column),
        (given, np.maximum(X - column, 0) / np.sqrt(column**2 + 1)),
        (ops.group_norm(x, 2, shift=vector, post_ops=[("add", x)]), by_group(X) + column + X),
        (ops.group_norm(x, 4, 3, vector), layer_norm(X) * 3 + column),
    ]:
        assert (type(result), result.device) == (type(x), x.device)
        assert_close(result, expected)


@pytest.mark.parametrize("library", STRIDED)
@pytest.mark.parametrize("groups", [(), (2,)])
def test_a_result_keeps_the_axis_order_of_x_or_overwrites_it(library, groups):
    x, function = permuted(give(library, ramp(2, 3, 4)), (0, 2, 1)), ops.batch_norm
    function = ops.group_norm if groups else function
    result = function(x, *groups)
    assert is_row_major(permuted(result, (0, 2, 1)))
    assert function(x, *groups, out=x) is x
    assert_same(x, take(result))


def test_doubles_keep_their_digits_beside_any_scale_and_shift():
    x, scale, shift = X.astype("f8") / 3, ramp(8, dtype="f2")[::2], ramp(2, 1, 3)
    assert_close(ops.group_norm(x, 2, scale, shift), by_group(x) * scale[:, None] + shift, "f8")
    found = ops.batch_norm(x, mean=x.mean((0, 2)), variance=x.var((0, 2)))
    assert_close(found, by_channel(x), "f8")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.batch_norm(VECTOR), r"x: expected a shape of \(N, C, ...\), got \(4,\)"),
        (lambda: ops.batch_norm(X, mean=VECTOR), "variance: expected an array, as mean is"),
        (lambda: ops.batch_norm(X, mean=X, variance=VECTOR), r"mean: expected shape \(4,\)"),
        (lambda: ops.batch_norm(X, mean=VECTOR, variance=[1.0] * 4), "variance: .* type of mean"),
        (lambda: ops.batch_norm(X, VECTOR[:3]), r"scale: .* \(2, 4, 3\), got \(3,\)"),
        (lambda: ops.group_norm(X, 3), "groups: .* the 4 channels of 2x4x3, got 3"),
        (lambda: ops.group_norm(X, 2.0), "groups: expected an integer"),
        (lambda: ops.group_norm(X, 2, eps=-1), "eps: expected a number that is not negative"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InvalidArgumentsError, match=message):
        call()
