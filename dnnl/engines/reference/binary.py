"""Binary."""

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Algorithm, Arg, forward_function
from dnnl.engines.reference.functions import BINARY
from dnnl.engines.reference.integers import exact_at_unit_scales, recovered, saturated
from dnnl.engines.reference.post_ops import all_scales, apply_post_ops, scaled
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Chunk, Tensors, chunks, whole
from dnnl.primitives.binary import BinaryOp

_SOURCES = Arg.SRC_0, Arg.SRC_1


@routines.of(BinaryOp)
def binary(problem: BinaryOp, tensors: Tensors) -> None:
    for chunk in chunks(whole(problem.dst.dims)):
        a, b = (scaled(tensors[n].read_float(chunk), n, tensors, chunk) for n in _SOURCES)
        result = _combined(problem, a, b, tensors, chunk)
        if problem.is_exact or problem.is_exact_at_unit_scales:
            a, b = (tensors[n].read(chunk) for n in _SOURCES)
            exact = _combined(problem, a, b, tensors, chunk)
            estimate = _combined(problem, a.astype(np.float64), b, tensors, chunk)
            if problem.algorithm is Algorithm.binary_mul:
                exact = saturated(exact, estimate)
            else:
                exact = recovered(exact, estimate, problem.dst.data_type)
            scales = all_scales(problem.attr, tensors, chunk)
            result = exact_at_unit_scales(exact, result, scales, problem.dst.data_type)
        tensors[Arg.DST].write(chunk, apply_post_ops(problem.attr, result, tensors, chunk))


def _combined(problem: BinaryOp, a: Array, b: Array, tensors: Tensors, chunk: Chunk) -> Array:
    if problem.algorithm is Algorithm.binary_select:
        return np.where(tensors[Arg.SRC_2].read(chunk) != 0, a, b)
    return np.asarray(BINARY[forward_function(problem.algorithm)](a, b), a.dtype)
