"""One call for each operation: arrays in, an array of the same library out.

NumPy arrays, lists and CPU tensors run on the reference engine. CuPy arrays and CUDA tensors run
on their GPU, on their library's current stream. Axes, `keepdims` and broadcasting are NumPy's.
`dtype=` sets the result's type, and `out=` is an array to fill and return.
"""

from dnnl.ops.functions.binary import binary
from dnnl.ops.functions.concat import concat
from dnnl.ops.functions.eltwise import eltwise
from dnnl.ops.functions.layer_normalization import layer_norm, rms_norm
from dnnl.ops.functions.prelu import prelu, prelu_backward
from dnnl.ops.functions.reduction import max, mean, min, norm, prod, sum
from dnnl.ops.functions.reorder import reorder
from dnnl.ops.functions.shuffle import shuffle
from dnnl.ops.functions.softmax import log_softmax, softmax
from dnnl.ops.functions.sum import add_n

__all__ = [
    "add_n",
    "binary",
    "concat",
    "eltwise",
    "layer_norm",
    "log_softmax",
    "max",
    "mean",
    "min",
    "norm",
    "prelu",
    "prelu_backward",
    "prod",
    "reorder",
    "rms_norm",
    "shuffle",
    "softmax",
    "sum",
]

# Pickles then name the public path.
for _name in __all__:
    globals()[_name].__module__ = __name__
