"""Differentiable PyTorch functions and modules, for autograd, autocast and torch.compile."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    message = "dnnl.torch needs PyTorch; install it, or dnnl's `torch` extra"
    raise ModuleNotFoundError(message, name="torch") from None

from dnnl.torch.functional import add_n, prelu
from dnnl.torch.modules import PReLU, convert

__all__ = ["PReLU", "add_n", "convert", "prelu"]

# A saved model then names the public path.
PReLU.__module__ = __name__
