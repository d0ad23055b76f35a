"""The post-op chain."""

import numpy as np

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import Arg, forward_function
from dnnl.core.host import Array
from dnnl.engines.reference.functions import BINARY, ELTWISE, prelu
from dnnl.engines.reference.tensor import Box, Tensors


def apply_post_ops(attr: PrimitiveAttr, x: Array, tensors: Tensors, box: Box) -> Array:
    for index, post_op in enumerate(attr.post_ops):
        x = x.astype(np.float64)
        match post_op:
            case post_ops.Sum(scale, zero_point):
                x = x + scale * (tensors[Arg.DST].read_float(box) - zero_point)
            case post_ops.Eltwise(algorithm, alpha, beta):
                x = ELTWISE[forward_function(algorithm)](x, alpha or 0.0, beta or 0.0)
            case post_ops.Binary(algorithm, _):
                other = tensors[Arg.post_op(index) | Arg.SRC_1].read_float(box)
                x = BINARY[forward_function(algorithm)](x, other).astype(np.float64)
            case post_ops.Prelu():
                x = prelu(x, tensors[Arg.post_op(index) | Arg.WEIGHTS].read_float(box))
    return x
