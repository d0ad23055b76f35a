"""The reference engine, under the names that `oracle` gives oneDNN."""

from functools import partial

import dnnl
from dnnl import MemoryDesc

__all__ = ["CPU", "MemoryDesc", "add", "prelu_backward", "prelu_forward", "reduction", "reorder"]

CPU = dnnl.Engine("cpu")
add = partial(dnnl.Sum.PrimitiveDesc, CPU)
prelu_forward = partial(dnnl.PreluForward.PrimitiveDesc, CPU, "forward_training")
prelu_backward = partial(dnnl.PreluBackward.PrimitiveDesc, CPU)
reduction = partial(dnnl.Reduction.PrimitiveDesc, CPU)


def reorder(src, dst, attr=None):
    return dnnl.Reorder.PrimitiveDesc(CPU, src, CPU, dst, attr=attr)
