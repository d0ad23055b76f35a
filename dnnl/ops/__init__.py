"""One call for each operation: arrays in, an array of the same library out.

NumPy arrays, lists and CPU tensors run on the reference engine. CuPy arrays and CUDA tensors run
on their GPU, on their library's current stream. Axes, `keepdims` and broadcasting are NumPy's.
`dtype=` sets the result's type, and `out=` is an array to fill and return. `post_ops=` lists
steps to fuse, such as `["relu", ("add", residual)]`.
"""

from dnnl.ops.explaining import explain
from dnnl.ops.functions.batch_normalization import batch_norm
from dnnl.ops.functions.binary import (
    add,
    binary,
    divide,
    maximum,
    minimum,
    multiply,
    subtract,
    where,
)
from dnnl.ops.functions.concat import concat
from dnnl.ops.functions.convolution import conv, conv_transpose
from dnnl.ops.functions.eltwise import abs, eltwise, exp, gelu, log, relu, sigmoid, silu, sqrt, tanh
from dnnl.ops.functions.group_normalization import group_norm
from dnnl.ops.functions.layer_normalization import layer_norm, rms_norm
from dnnl.ops.functions.lrn import lrn
from dnnl.ops.functions.matmul import matmul
from dnnl.ops.functions.pooling import avg_pool, max_pool
from dnnl.ops.functions.prelu import prelu, prelu_backward
from dnnl.ops.functions.quantize import dequantize, quantize
from dnnl.ops.functions.reduction import max, mean, min, norm, prod, sum
from dnnl.ops.functions.reorder import reorder
from dnnl.ops.functions.resampling import resize
from dnnl.ops.functions.sdpa import attention
from dnnl.ops.functions.shuffle import shuffle
from dnnl.ops.functions.softmax import log_softmax, softmax
from dnnl.ops.functions.sum import add_n
from dnnl.ops.fusing.decorator import fuse
from dnnl.ops.quantized import Quantized

__all__ = [
    "Quantized",
    "abs",
    "add",
    "add_n",
    "attention",
    "avg_pool",
    "batch_norm",
    "binary",
    "concat",
    "conv",
    "conv_transpose",
    "dequantize",
    "divide",
    "eltwise",
    "exp",
    "explain",
    "fuse",
    "gelu",
    "group_norm",
    "layer_norm",
    "log",
    "log_softmax",
    "lrn",
    "matmul",
    "max",
    "max_pool",
    "maximum",
    "mean",
    "min",
    "minimum",
    "multiply",
    "norm",
    "prelu",
    "prelu_backward",
    "prod",
    "quantize",
    "relu",
    "reorder",
    "resize",
    "rms_norm",
    "shuffle",
    "sigmoid",
    "silu",
    "softmax",
    "sqrt",
    "subtract",
    "sum",
    "tanh",
    "where",
]

# Pickles then name the public path.
for _name in __all__:
    _function = globals()[_name]
    _function.__module__, _function.__name__, _function.__qualname__ = __name__, _name, _name
