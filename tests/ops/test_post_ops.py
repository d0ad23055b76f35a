"""`post_ops=`, against the same steps one at a time."""

import numpy as np
import pytest

from dnnl import ops
from tests.helpers import logged

from .libraries import EVERY, STRIDED, assert_same, give, ramp

# Their results on small integers are exact.
CALLS = {
    "sum": lambda x, **how: ops.sum(x, 1, **how),
    "sum of all": lambda x, **how: ops.sum(x, **how),
    "max, keepdims": lambda x, **how: ops.max(x, (0, 2), keepdims=True, **how),
    "relu": ops.relu,
    "eltwise": lambda x, **how: ops.eltwise(x, "linear", 2, 1, **how),
    "subtract": lambda x, **how: ops.subtract(3, x, **how),
    "where": lambda x, **how: ops.where(x, 2, x, **how),
    "softmax": lambda x, **how: ops.softmax(x * 0, -1, **how),
    "layer_norm": lambda x, **how: ops.layer_norm(x * 0, 2, x[0, :, 0], axis=1, **how),
    "rms_norm": lambda x, **how: ops.rms_norm(x * 0, x[0, 0] * 1, **how),
}


@pytest.mark.parametrize("library", EVERY)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_steps_run_in_order_in_the_one_primitive(library, call):
    x, plain = give(library, ramp(2, 3, 4)), call(ramp(2, 3, 4))
    residual, row = ramp(*plain.shape), ramp(*plain.shape[-1:]) / 2
    for number in (0.5, -3):  # planned, then cached
        steps = [("add", give(library, residual)), ("relu", 0.25), ["mul", give(library, row)]]
        with logged("profile_exec") as events:
            result = call(x, post_ops=[*steps, "abs", ("sub", number)])
        total = plain + residual
        assert_same(result, abs(np.where(total > 0, total, total / 4) * row) - np.float32(number))
        assert len(events) == 1


def test_there_is_one_rounding_and_a_number_keeps_its_digits():
    x = np.array([2048], "f2")
    assert_same(ops.add(x, 1, post_ops=[("add", 1)]), np.array([2050], "f2"))
    assert_same(ops.abs([1.0], post_ops=[("mul", 0.1)]), [0.1])
    compared = ops.binary(x, 1, "gt", post_ops=[("mul", 2049)], dtype="f32")
    assert_same(compared, np.float32([2049]))
    assert_same(ops.relu(x, post_ops=[]), x)


@pytest.mark.parametrize("library", STRIDED)
@pytest.mark.parametrize(("function", "expected"), [(ops.add, 8), (ops.subtract, 2)])
def test_out_may_still_be_the_second_operand(library, function, expected):
    x, y = (give(library, np.float32([value])) for value in (5, 3))
    assert_same(function(x, y, out=y, post_ops=["square"]), np.float32([expected**2]))


@pytest.mark.parametrize("library", EVERY)
def test_select_masks_the_result(library):
    host = ramp(2, 3)
    steps = [("select", -np.inf, give(library, host[0] > 0))]
    expected = np.where(host[0] > 0, 2 * host, -np.inf)
    assert_same(ops.multiply(give(library, host), 2, post_ops=steps), expected)
