"""Differentiable PyTorch functions and modules, for autograd, autocast and torch.compile."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    message = "dnnl.torch needs PyTorch; install it, or dnnl's `torch` extra"
    raise ModuleNotFoundError(message, name="torch") from None

from dnnl.torch.functions.eltwise import GELU, SiLU, gelu, silu
from dnnl.torch.functions.layer_normalization import LayerNorm, RMSNorm, layer_norm, rms_norm
from dnnl.torch.functions.prelu import PReLU, prelu
from dnnl.torch.functions.shuffle import channel_shuffle
from dnnl.torch.functions.softmax import log_softmax, softmax
from dnnl.torch.functions.sum import add_n
from dnnl.torch.modules import conversion_report, convert

__all__ = [
    "GELU",
    "LayerNorm",
    "PReLU",
    "RMSNorm",
    "SiLU",
    "add_n",
    "channel_shuffle",
    "conversion_report",
    "convert",
    "gelu",
    "layer_norm",
    "log_softmax",
    "prelu",
    "rms_norm",
    "silu",
    "softmax",
]

# A saved model then names the public path.
for _name in __all__:
    globals()[_name].__module__ = __name__
