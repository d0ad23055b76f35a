"""Differentiable PyTorch functions and modules, for autograd, autocast and torch.compile."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    message = "dnnl.torch needs PyTorch; install it, or dnnl's `torch` extra"
    raise ModuleNotFoundError(message, name="torch") from None

from dnnl.torch.functional import add_n, gelu, layer_norm, log_softmax, prelu, rms_norm, softmax
from dnnl.torch.modules import LayerNorm, PReLU, RMSNorm, convert

__all__ = [
    "LayerNorm",
    "PReLU",
    "RMSNorm",
    "add_n",
    "convert",
    "gelu",
    "layer_norm",
    "log_softmax",
    "prelu",
    "rms_norm",
    "softmax",
]

# A saved model then names the public path.
PReLU.__module__ = LayerNorm.__module__ = RMSNorm.__module__ = __name__
