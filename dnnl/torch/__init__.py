"""Differentiable PyTorch functions and modules, for autograd, autocast and torch.compile."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    message = "dnnl.torch needs PyTorch; install it, or dnnl's `torch` extra"
    raise ModuleNotFoundError(message, name="torch") from None

from dnnl.torch.backend.registration import register as _register
from dnnl.torch.backend.report import explain
from dnnl.torch.functions.batch_normalization import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    batch_norm,
)
from dnnl.torch.functions.convolution import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from dnnl.torch.functions.eltwise import GELU, SiLU, gelu, relu, silu
from dnnl.torch.functions.group_normalization import (
    GroupNorm,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
    group_norm,
    instance_norm,
)
from dnnl.torch.functions.layer_normalization import LayerNorm, RMSNorm, layer_norm, rms_norm
from dnnl.torch.functions.lrn import LocalResponseNorm, local_response_norm
from dnnl.torch.functions.matmul import linear
from dnnl.torch.functions.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AvgPool1d,
    AvgPool2d,
    AvgPool3d,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from dnnl.torch.functions.prelu import PReLU, prelu
from dnnl.torch.functions.resampling import Upsample, interpolate
from dnnl.torch.functions.sdpa import scaled_dot_product_attention
from dnnl.torch.functions.shuffle import channel_shuffle
from dnnl.torch.functions.softmax import log_softmax, softmax
from dnnl.torch.functions.sum import add_n
from dnnl.torch.modules import conversion_report, convert

__all__ = [
    "GELU",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LayerNorm",
    "LocalResponseNorm",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "PReLU",
    "RMSNorm",
    "SiLU",
    "Upsample",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "add_n",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "channel_shuffle",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "conversion_report",
    "convert",
    "explain",
    "gelu",
    "group_norm",
    "instance_norm",
    "interpolate",
    "layer_norm",
    "linear",
    "local_response_norm",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "prelu",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "silu",
    "softmax",
]

_register()

# A saved model then names the public path.
for _name in __all__:
    globals()[_name].__module__ = __name__
