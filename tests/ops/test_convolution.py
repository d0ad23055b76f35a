"""`conv` and `conv_transpose`. tests/torch_api compares their binder with PyTorch."""

import numpy as np
import pytest

import dnnl
from dnnl import ops

from .libraries import EVERY, STRIDED, assert_same, give, permuted, ramp
from .test_every_function import is_row_major


def correlated(x, w):
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, w)


@pytest.mark.parametrize("library", EVERY)
def test_dilation_with_groups_and_a_stride(library):
    x = give(library, np.arange(18, dtype="f").reshape(1, 2, 9))
    w = give(library, np.float32([[[1, 2, 3]], [[-1, 0, 1]]]))
    y = ops.conv(x, w, stride=2, padding=2, dilation=3, groups=2)
    assert type(y) is type(x)
    assert_same(y, np.float32([[[14, 24, 36, 18], [13, 6, 6, -13]]]))


@pytest.mark.parametrize("library", EVERY)
def test_the_transpose_scatters_crops_and_lengthens(library):
    x, w = give(library, np.float32([[[1, 10]]])), give(library, np.float32([[[1, 2, 3]]]))
    assert_same(ops.conv_transpose(x, w, stride=2), np.float32([[[1, 2, 13, 20, 30]]]))
    y = ops.conv_transpose(
        x, w, stride=2, padding=[(1, 0)], output_padding=1, post_ops=[("add", 1)]
    )
    assert_same(y, np.float32([[[3, 14, 21, 31, 1]]]))


@pytest.mark.parametrize("library", STRIDED)
def test_uneven_padding_a_bias_and_post_ops_in_the_order_of_x(library):
    x, w, bias, z = ramp(2, 4, 5, 3).transpose(0, 3, 1, 2), ramp(4, 3, 2, 3), ramp(4), ramp(4, 4)
    expected = correlated(np.pad(x, [(0, 0), (0, 0), (0, 1), (1, 0)]), w) + bias[:, None, None]
    given = permuted(give(library, ramp(2, 4, 5, 3)), (0, 3, 1, 2)), give(library, w)
    how = {"padding": [(0, 1), (1, 0)], "post_ops": [("add", give(library, z)), "relu"]}
    y = ops.conv(*given, give(library, bias), **how)
    assert is_row_major(permuted(y, (0, 2, 3, 1)))
    assert_same(y, np.maximum(expected + z, 0))
    out = give(library, np.zeros(expected.shape, "f8"))
    assert ops.conv(*given, give(library, bias), **how, out=out) is out
    assert_same(out, np.maximum(expected + z, 0).astype("f8"))


def test_bytes_sum_in_s32():
    x, w = np.full((1, 67, 2), 250, "u1"), np.full((1, 67, 1), -128, "i1")
    assert_same(ops.conv(x, w), np.full((1, 1, 2), -2144000, "i4"))
    with pytest.raises(dnnl.UnimplementedError, match=r"^x: convolution multiplies u8 only by"):
        ops.conv(x, w.astype("f"))


def test_weights_that_run_backwards_flip_the_kernel():
    x, w = ramp(1, 2, 6), ramp(2, 1, 3)
    expected = [np.convolve(x[0, c], w[c, 0], "valid") for c in range(2)]
    assert_same(ops.conv(x, w[..., ::-1], groups=2), np.float32([expected]))


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda x, w: ops.conv(x[0, 0], w), r"x: expected N, C and .*, got shape \(5, 6\)"),
        (lambda x, w: ops.conv(x, w[0]), r"w: expected shape \(OC, 4, K...\), as x has shape"),
        (lambda x, w: ops.conv(x, w, groups=2), r"w: expected shape \(OC, 2, K...\)"),
        (lambda x, w: ops.conv(x, w[:, :1], groups=4), "w: .* and 4 groups share OC"),
        (lambda x, w: ops.conv(x, w, groups=3), "groups: expected a divisor of the 4 channels"),
        (lambda x, w: ops.conv(x, w, groups=0), "groups: expected a divisor"),
        (lambda x, w: ops.conv(x, w, dilation=3), "w: expected a kernel that leaves a result"),
        (lambda x, w: ops.conv(x, w, dilation=0), "dilation: expected integers of at least 1"),
        (lambda x, w: ops.conv(x, w, stride=(1, 2, 3)), "stride: .* each spatial axis"),
        (lambda x, w: ops.conv(x, w, padding=-1), "padding: expected items of at least 0"),
        (lambda x, w: ops.conv(x, w, x[0, 0, 0, :5]), r"bias: expected shape \(6,\)"),
        (lambda x, w: ops.conv(x, w, fpmath_mode="fast"), "fpmath_mode: expected one of"),
        (lambda x, w: ops.conv(x, w[:4], padding=1, out=x), "out .*x"),
        (lambda x, w: ops.conv_transpose(x, w), r"w: expected shape \(4, OC/groups, K...\)"),
        (lambda x, w: ops.conv_transpose(x, w[:4], output_padding=1), "output_padding: .* less"),
        (lambda x, w: ops.conv_transpose(x, w[:4], padding=4), "w: expected a kernel that leaves"),
    ],
)
def test_a_bad_call_is_named(call, complaint):
    with pytest.raises(dnnl.InvalidArgumentsError, match=f"^{complaint}"):
        call(ramp(2, 4, 5, 6), ramp(6, 4, 3, 3))
