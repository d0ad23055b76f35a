"""Pooling, resizing and LRN as functions. tests/torch_api compares their binders with PyTorch."""

import numpy as np
import pytest

import dnnl
from dnnl import ops

from .libraries import EVERY, STRIDED, assert_same, give, permuted, ramp
from .test_every_function import assert_close, is_row_major


@pytest.mark.parametrize("library", EVERY)
def test_every_library_gets_its_own_kind(library):
    host = ramp(2, 3, 4, 6)
    x, blocks = give(library, host), host.reshape(2, 3, 2, 2, 3, 2)
    exact = [
        (ops.max_pool(x, 2), blocks.max((3, 5))),
        (
            ops.max_pool(x, (1, 2), stride=1, dilation=(1, 3)),
            np.maximum(host[..., :3], host[..., 3:]),
        ),
        (ops.avg_pool(x, 2, post_ops=[("mul", 4), "relu"]), np.maximum(blocks.sum((3, 5)), 0)),
        (ops.resize(x, (8, 2), "nearest"), host.repeat(2, 2)[..., 1::3]),
        (ops.resize(x, [2, 3], dtype="f16"), blocks.mean((3, 5)).astype("f2")),
    ]
    for result, expected in exact:
        assert type(result) is type(x)
        assert_same(result, expected)
    assert_close(ops.lrn(x, 5, 5, 1, 2), host / (2 + (host**2).sum(1, keepdims=True)))


@pytest.mark.parametrize(("counts", "expected"), [(True, [2, 6, 10, 6]), (False, [3, 6, 10, 12])])
@pytest.mark.parametrize("library", STRIDED)
def test_ceil_mode_divides_as_pytorch_does(library, counts, expected):
    x = give(library, np.float32([[[2, 4, 6, 8, 10, 12]]]))
    y = ops.avg_pool(
        x, 3, stride=2, padding=1, ceil_mode=True, count_padding=counts, post_ops=["abs"]
    )
    assert_same(y, np.float32([[expected]]))


def test_padding_may_differ_before_and_after():
    x = np.float32([[[[4, 8], [12, 16]]]])
    y = ops.avg_pool(x, 2, stride=1, padding=[0, (1, 0)])
    assert_same(y, np.float32([[[[4, 10]]]]))


@pytest.mark.parametrize("library", STRIDED)
def test_a_result_keeps_the_axis_order_of_x_or_fills_out(library):
    x = permuted(give(library, ramp(2, 4, 6, 3)), (0, 3, 1, 2))
    for result in (ops.max_pool(x, 2), ops.avg_pool(x, 2), ops.resize(x, 5), ops.lrn(x, 3)):
        assert is_row_major(permuted(result, (0, 2, 3, 1)))
    out = give(library, ramp(2, 3, 2, 3))
    assert ops.max_pool(x, 2, out=out) is out
    assert_same(out, ramp(2, 4, 6, 3).reshape(2, 2, 2, 3, 2, 3).max((2, 4)).transpose(0, 3, 1, 2))


def test_an_average_of_integers_warns_that_it_is_rounded():
    with pytest.warns(UserWarning, match="rounded to u8"):
        assert_same(ops.avg_pool(np.uint8([[[1, 2, 2, 3]]]), 2), np.uint8([[[2, 2]]]))


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda x: ops.max_pool(x[0, 0], 2), r"x: expected N, C and .*, got shape \(4, 6\)"),
        (lambda x: ops.max_pool(x, (2, 2, 2)), r"kernel: .* each spatial axis of \(2, 3, 4, 6\)"),
        (lambda x: ops.max_pool(x, 5), r"kernel: .* at most 4 along axis 2 of \(2, 3, 4, 6\)"),
        (lambda x: ops.max_pool(x, 2, dilation=0), "dilation: expected integers of at least 1"),
        (lambda x: ops.max_pool(x, 2.0), "kernel: expected an integer"),
        (lambda x: ops.avg_pool(x, 2, padding=[0, (1, 2, 3)]), "padding: expected items"),
        (lambda x: ops.avg_pool(x, 2, out=x), r"out: expected shape \(2, 3, 2, 3\)"),
        (lambda x: ops.resize(x, (2, -1)), "size: expected integers of at least 0"),
        (lambda x: ops.resize(x, 2, "cubic"), "algorithm: expected one of nearest, linear"),
        (lambda x: ops.lrn(x, 0), "size: expected an integer of at least 1"),
        (lambda x: ops.lrn(x, 3, out=x), "out .*x"),
    ],
)
def test_a_bad_call_is_named(call, complaint):
    with pytest.raises(dnnl.InvalidArgumentsError, match=f"^{complaint}"):
        call(ramp(2, 3, 4, 6))
