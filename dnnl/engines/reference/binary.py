"""Binary."""

import numpy as np

from dnnl.core.enums import Algorithm, Arg, forward_function
from dnnl.engines.reference.functions import BINARY, saturated
from dnnl.engines.reference.post_ops import apply_post_ops, scaled
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensor, Tensors, chunks, whole
from dnnl.primitives.binary import BinaryOp


@routines.of(BinaryOp)
def binary(problem: BinaryOp, tensors: Tensors) -> None:
    read = Tensor.read if problem.is_exact else Tensor.read_float
    for chunk in chunks(whole(problem.dst.dims)):
        a, b = (scaled(read(tensors[n], chunk), n, tensors, chunk) for n in (Arg.SRC_0, Arg.SRC_1))
        if problem.algorithm is Algorithm.binary_select:
            result = np.where(tensors[Arg.SRC_2].read(chunk) != 0, a, b)
        else:
            result = BINARY[forward_function(problem.algorithm)](a, b).astype(a.dtype)
        if problem.is_exact and problem.algorithm is Algorithm.binary_mul:
            result = saturated(result, a.astype(np.float64) * b)
        tensors[Arg.DST].write(chunk, apply_post_ops(problem.attr, result, tensors, chunk))
