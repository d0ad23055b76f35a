"""The reference engine's results and gradients against PyTorch's autograd, in f64."""

import numpy as np
import pytest

from dnnl import Arg, MemoryDesc
from dnnl import NormalizationFlags as Flags
from dnnl.post_ops import Eltwise
from tests.primitives import calls, formulas

torch = pytest.importorskip("torch")
F = torch.nn.functional

ALPHA, BETA = 0.375, 1.25
ELTWISE = {
    **{n: getattr(torch, n) for n in ("tanh", "square", "abs", "sqrt", "exp", "log", "round")},
    "relu": lambda x: F.leaky_relu(x, ALPHA),
    "elu": lambda x: F.elu(x, ALPHA),
    "linear": lambda x: ALPHA * x + BETA,
    "soft_relu": lambda x: F.softplus(x, ALPHA),
    "hardsigmoid": lambda x: (ALPHA * x + BETA).clamp(0, 1),
    "hardswish": lambda x: x * (ALPHA * x + BETA).clamp(0, 1),
    "logistic": torch.sigmoid,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "gelu_erf": F.gelu,
    "swish": lambda x: x * torch.sigmoid(ALPHA * x),
    "mish": F.mish,
    "clip": lambda x: x.clamp(ALPHA, BETA),
    "clip_v2": lambda x: F.hardtanh(x, ALPHA, BETA),
    "pow": lambda x: ALPHA * x**BETA,
}
X, DY = 2 * np.random.default_rng(0).standard_normal((2, 3, 4, 17))


def differentiated(function, *arrays):
    """The result, and the gradient of each array."""
    leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    result = function(*leaves)
    gradients = torch.autograd.grad(result, leaves, torch.tensor(DY))
    return [tensor.detach().numpy() for tensor in (result, *gradients)]


def assert_agree(mine, theirs):
    for result, expected in zip(mine, theirs, strict=True):
        calls.assert_close(result, expected, 32, "f64", np.abs(expected).max())


@pytest.mark.parametrize("algorithm", formulas.ELTWISE_NAMES)
def test_eltwise(cpu, algorithm):
    name, function = algorithm.removesuffix("_use_dst_for_bwd"), Eltwise(algorithm, ALPHA, BETA)
    x = np.abs(X) if name in ("sqrt", "log", "pow") else X
    y = calls.eltwise(cpu, function, x, "f64")
    dx = calls.eltwise_backward(cpu, function, x if name == algorithm else y, DY, "f64")
    assert_agree([y, dx], differentiated(ELTWISE[name], x))


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("algorithm", "theirs"), [("accurate", F.softmax), ("log", F.log_softmax)])
def test_softmax(cpu, algorithm, theirs, axis):
    y = calls.softmax(cpu, algorithm, X, axis, "f64")
    dx = calls.softmax_backward(cpu, algorithm, y, DY, axis, "f64")
    assert_agree([y, dx], differentiated(lambda x: theirs(x, axis), X))


@pytest.mark.parametrize("is_rms", [False, True])
def test_layer_normalization(cpu, is_rms):
    def theirs(x, scale, shift):
        if is_rms:
            return F.rms_norm(x, scale.shape, scale, 1e-5) + shift
        return F.layer_norm(x, scale.shape, scale, shift, 1e-5)

    flags = Flags.USE_SCALE | Flags.USE_SHIFT | (Flags.RMS_NORM if is_rms else 0)
    vectors = {Arg.SCALE: X[0, 0], Arg.SHIFT: X[0, 1]}
    wide = {"stat_desc": MemoryDesc(X.shape[:-1], "f64"), "scale_shift_data_type": "f64"}
    forward = calls.layer_norm(cpu, X, flags, "f64", more=vectors, **wide)
    inputs = {Arg.SRC: X, Arg.DIFF_DST: DY, **vectors, **forward}
    backward = calls.layer_norm_backward(
        cpu, inputs, flags, "f64", diff_scale_shift_data_type="f64", **wide
    )
    assert_agree(
        [forward[Arg.DST], *backward.values()], differentiated(theirs, X, *vectors.values())
    )
