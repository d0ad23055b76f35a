"""Moves NumPy arrays to and from each array library."""

import ml_dtypes
import numpy as np
import pytest

BF16 = np.dtype(ml_dtypes.bfloat16)
STRIDED = ["numpy", "torch", *(pytest.param(n, marks=pytest.mark.gpu) for n in ("cupy", "cuda"))]
EVERY = [*STRIDED, "jax"]  # JAX is on the GPU if there is one


def give(library, array):
    """A row-major copy in `library`, where "cuda" is PyTorch on the GPU."""
    array = np.array(array, order="C")
    if library == "numpy":
        return array
    if library in ("cupy", "jax"):
        return pytest.importorskip("cupy" if library == "cupy" else "jax.numpy").asarray(array)
    torch = pytest.importorskip("torch")
    if array.dtype == BF16:
        tensor = torch.from_numpy(array.astype("f")).bfloat16()
    else:
        tensor = torch.from_numpy(array)
    return tensor.cuda() if library == "cuda" else tensor


def take(array):
    if type(array).__module__ == "cupy":
        return array.get()
    if type(array).__module__ != "torch":
        return np.asarray(array)
    if str(array.dtype) == "torch.bfloat16":
        return array.float().cpu().numpy().astype(BF16)
    return array.cpu().numpy()


def permuted(array, order):
    return array.permute(order) if hasattr(array, "permute") else array.transpose(order)


def assert_same(result, expected):
    result, expected = take(result), np.asarray(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(result.astype("f8"), expected.astype("f8"))


def ramp(*shape, dtype="f"):
    """Small integers of both signs, whose sums are exact in every float type."""
    return (np.arange(np.prod(shape, dtype=int)) * 7 % 11 - 5).reshape(shape).astype(dtype)
