"""Binary."""

import numpy as np

from dnnl.core.enums import Algorithm, Arg, forward_function
from dnnl.engines.reference.functions import BINARY, saturated
from dnnl.engines.reference.post_ops import apply_post_ops, scaled
from dnnl.engines.reference.tensor import Tensor, Tensors, boxes, whole
from dnnl.primitives.binary import BinaryProblem


def binary(problem: BinaryProblem, tensors: Tensors) -> None:
    read = Tensor.read if problem.is_exact else Tensor.read_float
    for box in boxes(whole(problem.dst.dims)):
        a, b = (scaled(read(tensors[n], box), n, tensors, box) for n in (Arg.SRC_0, Arg.SRC_1))
        if problem.algorithm is Algorithm.binary_select:
            result = np.where(tensors[Arg.SRC_2].read(box) != 0, a, b)
        else:
            result = BINARY[forward_function(problem.algorithm)](a, b).astype(a.dtype)
        if problem.is_exact and problem.algorithm is Algorithm.binary_mul:
            result = saturated(result, a.astype(np.float64) * b)
        tensors[Arg.DST].write(box, apply_post_ops(problem.attr, result, tensors, box))
