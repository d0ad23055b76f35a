"""One call for each operation: arrays in, an array of the same library out.

NumPy arrays, lists and CPU tensors run on the reference engine. CuPy arrays and CUDA tensors run
on their GPU, on their library's current stream. Axes, `keepdims` and broadcasting are NumPy's.
`dtype=` sets the result's type, and `out=` is an array to fill and return.
"""

from dnnl.ops.functions import (
    add_n,
    binary,
    concat,
    eltwise,
    layer_norm,
    log_softmax,
    max,
    mean,
    min,
    norm,
    prelu,
    prelu_backward,
    prod,
    reorder,
    rms_norm,
    softmax,
    sum,
)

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
    "softmax",
    "sum",
]

# Pickles then name the public path.
for _name in __all__:
    globals()[_name].__module__ = __name__
