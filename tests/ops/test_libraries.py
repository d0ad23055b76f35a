"""Each library's arrays go in as they are, and the same kind comes out."""

import os
import subprocess
import sys

import numpy as np
import pytest

from dnnl import InvalidArgumentsError, ops

from .libraries import BF16, EVERY, STRIDED, assert_same, give, permuted, ramp

SLOPES = np.array([0.5, -2, 0.25], "f")


@pytest.mark.parametrize("library", STRIDED)
@pytest.mark.parametrize(
    "view",
    [lambda x: permuted(x, (2, 0, 1)), lambda x: x[1:, :, 1::2], lambda x: x[:, None, 1]],
    ids=["transposed", "stepped", "indexed"],
)
def test_views_as_inputs_and_as_out(library, view):
    host = ramp(4, 3, 6)
    x, target = view(give(library, host)), give(library, np.zeros_like(host))
    assert_same(ops.sum(x, 1), view(host).sum(1))
    assert_same(ops.add_n([x, x]), 2 * view(host))
    out = view(target)[:, 0]
    assert ops.sum(x, 1, out=out) is out
    expected = np.zeros_like(host)
    view(expected)[:, 0] = view(host).sum(1)
    assert_same(target, expected)


@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_flipped_arrays(library):
    host = ramp(4, 3)
    x, weights = give(library, host)[::-1, ::-1], give(library, SLOPES)[::-1]
    assert_same(ops.prelu(x, weights), np.where(host > 0, host, host * SLOPES)[::-1, ::-1])
    assert_same(ops.max(x, 0), host.max(0)[::-1])


@pytest.mark.parametrize("library", EVERY)
def test_reductions_of_scalars_and_empty_arrays(library):
    scalar, empty = give(library, np.float32(-3)), give(library, np.zeros((0, 3), "f"))
    assert_same(ops.sum(scalar, keepdims=True), np.float32(-3))
    assert_same(ops.max(empty, 0), np.full(3, -np.inf, "f"))
    assert_same(ops.sum(empty, 1), np.zeros(0, "f"))
    diff_src, diff_weights = ops.prelu_backward(empty, give(library, SLOPES), empty)
    assert_same(diff_src, np.zeros((0, 3), "f"))
    assert_same(diff_weights, np.zeros(3, "f"))


@pytest.mark.parametrize("library", STRIDED)
@pytest.mark.parametrize(
    ("dtype", "total", "mean", "largest"),
    [("?", "i8", "f4", "u1"), ("i8", "i8", "f4", "i8"), ("f8",) * 4, (BF16,) * 4],
)
def test_result_types(library, dtype, total, mean, largest):
    host = ramp(3, 4, dtype=dtype)
    x, exact = give(library, host), host.astype("f8")
    assert_same(ops.sum(x, 1), exact.sum(1).astype(total))
    assert_same(ops.mean(x, 1), exact.mean(1).astype(mean))
    assert_same(ops.max(x, 1), exact.max(1).astype(largest))


@pytest.mark.parametrize("library", EVERY)
def test_complex_numbers_are_refused(library):
    with pytest.raises(InvalidArgumentsError, match="x: array type: expected one of f64"):
        ops.sum(give(library, np.ones(3, np.complex64)))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("first", "second"), [("cupy", "numpy"), ("torch", "cuda"), ("cuda", "cupy")]
)
def test_mixed_devices_and_gpu_libraries_are_refused(first, second):
    with pytest.raises(InvalidArgumentsError, match=r"weights: expected a \w+ array on .pu:0"):
        ops.prelu(give(first, ramp(2, 3)), give(second, SLOPES))


def test_libraries_mix_on_the_host_and_the_first_decides():
    x = give("torch", ramp(2, 3))
    assert type(ops.prelu(x, [0.5, 1, 2])) is type(x)
    assert_same(ops.add_n([ramp(2, 3), x]), 2 * ramp(2, 3))


def test_a_tensor_whose_gradient_would_be_lost_is_refused_even_when_cached():
    torch = pytest.importorskip("torch")
    x = torch.nn.Parameter(torch.ones(3))
    with torch.no_grad():
        assert ops.sum(x).item() == 3
    with pytest.raises(InvalidArgumentsError, match=r"x: .*gradient; use dnnl.torch"):
        ops.sum(x)
    with pytest.raises(InvalidArgumentsError, match=r"out: .*gradient"):
        ops.reorder(torch.zeros(3), out=x)
    assert ops.sum(x.detach()).item() == 3
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(InvalidArgumentsError, match="gradient"):
        ops.sum(forward_ad.make_dual(x.detach(), torch.ones(3)))


def test_tensors_without_plain_data_are_refused():
    torch = pytest.importorskip("torch")
    with torch.inference_mode():
        assert ops.reorder(torch.ones(2, 2), out=torch.empty(2, 2)).sum() == 4
    for tensor in (torch.ones(2, 2).to_sparse(), torch.ones(2, 2, device="meta")):
        with pytest.raises(InvalidArgumentsError, match="x: expected a strided tensor"):
            ops.reorder(tensor)


@pytest.mark.parametrize("shape", [(1, 3, 1, 4), (3, 1, 1), (2, 1, 3)])
def test_jax_arrays_with_dims_of_one(shape):
    x = ramp(*shape)
    assert_same(ops.sum(give("jax", x), 1, keepdims=True), x.sum(1, keepdims=True))
    assert_same(ops.sum(give("jax", x), 0), x.sum(0))


def test_jax_gets_only_types_that_it_can_hold():
    jax = pytest.importorskip("jax")
    x = give("jax", np.full(4, 2**30, "i4"))
    assert_same(ops.sum(x), np.int32(2**31 - 1))
    with pytest.raises(InvalidArgumentsError, match="jax_enable_x64 for f64"):
        ops.sum(x, dtype="f64")
    with jax.enable_x64(True):
        assert_same(ops.sum(x), np.int64(2**32))


def test_jax_arrays_are_neither_written_nor_traced():
    jax = pytest.importorskip("jax")
    x = give("jax", ramp(2, 3))
    with pytest.raises(InvalidArgumentsError, match="read-only"):
        ops.sum(x, 0, out=give("jax", ramp(3)))
    with pytest.raises(InvalidArgumentsError, match="inside jit"):
        jax.jit(ops.sum)(x)


def test_jax_arrays_that_differ_only_in_layout():
    layout = pytest.importorskip("jax.experimental.layout")
    host, jax = ramp(5, 3), sys.modules["jax"]
    plain = give("jax", host)
    transposed = jax.device_put(plain, layout.Format(layout.Layout((1, 0)), plain.sharding))
    for x in (transposed, plain, transposed):
        assert_same(ops.sum(x, 0), host.sum(0))
        assert_same(ops.abs(x), abs(host))


def test_a_jax_result_lies_on_the_device_of_the_input():
    pytest.importorskip("jax")
    script = """
import jax, dnnl
for device in jax.devices()[::-1]:
    for rows in (2, 0):
        assert dnnl.ops.relu(jax.numpy.ones((rows, 3), device=device)).device == device
print(len(jax.devices()))
"""
    variables = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=variables).strip() == b"2"
