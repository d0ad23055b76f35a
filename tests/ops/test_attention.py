"""`ops.attention`."""

import numpy as np
import pytest

import dnnl
from dnnl import ops

from .libraries import EVERY, STRIDED, assert_same, give, permuted, ramp, take


def formula(q, k, v, keep=True):
    k, v = (np.repeat(each.astype("f8"), q.shape[1] // k.shape[1], 1) for each in (k, v))
    weights = np.exp(q @ k.swapaxes(2, 3) / q.shape[3] ** 0.5) * keep
    return weights / weights.sum(3, keepdims=True) @ v


def assert_close(result, expected):
    np.testing.assert_allclose(take(result), expected, rtol=0, atol=1e-5)


Q, K, V = ramp(2, 4, 3, 8) / 4, ramp(2, 2, 5, 8) / 4, ramp(2, 2, 5, 6)


@pytest.mark.parametrize("library", EVERY)
def test_every_library_gets_its_own_kind(library):
    q, k, v = (give(library, each) for each in (Q, K, V))
    keep = np.tri(3, 5, 2, bool)
    for result in (
        ops.attention(q, k, v, causal="bottom_right"),
        ops.attention(q, k, v, give(library, keep)),
        ops.attention(q, k, v, give(library, np.where(keep, 0, -np.inf).astype("f"))),
    ):
        assert type(result) is type(q)
        assert_close(result, formula(Q, K, V, keep))
    assert_close(ops.attention(q, k, v, scale=0), formula(0 * Q, K, V))


@pytest.mark.parametrize("library", STRIDED)
def test_views_of_a_cache_are_read_in_place_and_the_result_has_the_order_of_q(library):
    cache = np.full((2, 2, 9, 2, 8), np.nan, "f")
    cache[:, :, :5] = [K.swapaxes(1, 2), -K.swapaxes(1, 2)]
    k, v = permuted(give(library, cache), (0, 1, 3, 2, 4))[:, :, :, :5]
    q = permuted(give(library, Q.swapaxes(1, 2)), (0, 2, 1, 3))
    result = ops.attention(q, k, v)
    assert_close(result, formula(Q, K, -K))
    assert take(result).swapaxes(1, 2).flags.c_contiguous or library == "cupy"
    out = give(library, np.zeros(Q.shape, "f"))
    assert ops.attention(q, k, v, out=out) is out
    assert_same(out, take(result))


def test_types_promote():
    assert ops.attention(Q.astype("f2"), K.astype("f2"), V).dtype == "f"
    assert ops.attention(Q, K, V, np.zeros(5), dtype="f16").dtype == "f2"


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ((Q[0], K, V), dnnl.InvalidArgumentsError, "^q: .*4 dims"),
        ((Q, K.swapaxes(2, 3), V), dnnl.InvalidArgumentsError, "^k: .*as q is 2x4x3x8"),
        ((Q, K, V[:, :, 1:]), dnnl.InvalidArgumentsError, "^v: .*as k is 2x2x5x8"),
        ((Q, K, V, np.ones(3)), dnnl.InvalidArgumentsError, r"^mask: .*\(2, 4, 3, 5\)"),
        ((Q, K, V, np.ones(5, int)), dnnl.UnimplementedError, "^mask: .*bool"),
        ((Q, K, V.astype("i1")), dnnl.UnimplementedError, "^v: .*floats"),
    ],
)
def test_errors_use_the_callers_names(inputs, error, message):
    with pytest.raises(error, match=message):
        ops.attention(*inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_each_length_of_a_growing_cache(dtype):
    cupy = pytest.importorskip("cupy")
    q, k = cupy.zeros((1, 1, 1, 64), dtype), cupy.zeros((1, 1, 1000, 64), dtype)
    v = k + cupy.arange(1000, dtype=dtype)[:, None]
    before = dnnl.cache_info().compilations
    found = [ops.attention(q, k[:, :, :n], v[:, :, :n]) for n in range(1, 1001)]
    assert dnnl.cache_info().compilations - before <= 1
    expected = np.arange(1000)[:, None] / 2 + np.zeros(64)
    np.testing.assert_allclose(cupy.concatenate(found).get()[:, 0, 0], expected, rtol=1e-6)
