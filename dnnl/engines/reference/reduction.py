"""Reduction."""

from collections.abc import Callable

import numpy as np

from dnnl.core.data_type import Array, DataType
from dnnl.core.enums import Algorithm, Arg
from dnnl.engines.reference.integers import recovered, saturated
from dnnl.engines.reference.post_ops import apply_post_ops
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Chunk, Tensor, Tensors, chunks, reduced, whole
from dnnl.primitives.reduction import ReductionOp

_INT64 = np.iinfo(np.int64)
# How elements combine, and the identity among floats and among integers. The rest add.
_COMBINERS: dict[Algorithm, tuple[np.ufunc, float, int]] = {
    Algorithm.reduction_max: (np.maximum, -np.inf, _INT64.min),
    Algorithm.reduction_min: (np.minimum, np.inf, _INT64.max),
    Algorithm.reduction_mul: (np.multiply, 1.0, 1),
}


@routines.of(ReductionOp)
def reduction(problem: ReductionOp, tensors: Tensors) -> None:
    for chunk in chunks(whole(problem.dst.dims)):
        result = _finish(problem, _total(problem, tensors[Arg.SRC], chunk))
        tensors[Arg.DST].write(chunk, apply_post_ops(problem.attr, result, tensors, chunk))


def _total(problem: ReductionOp, src: Tensor, chunk: Chunk) -> Array:
    combine, identity, integer_identity = _COMBINERS.get(problem.algorithm, (np.add, 0.0, 0))

    def total(terms: Callable[[Chunk], Array], start: float) -> Array:
        return reduced(combine, start, lambda part, _: terms(part), chunk, src.dims, problem.axes)

    if problem.is_norm:
        return total(lambda part: np.abs(src.read_float(part)) ** problem.p, identity)
    if not problem.is_exact or problem.length == 0:
        return total(src.read_float, identity)
    exact = total(src.read, integer_identity)
    if problem.may_wrap:
        in_floats = problem.algorithm is Algorithm.reduction_mean or problem.attr.post_ops
        data_type = DataType.f64 if in_floats else problem.dst.data_type
        return recovered(exact, total(src.read_float, identity), data_type)
    return saturated(exact, total(src.read_float, identity)) if combine is np.multiply else exact


def _finish(problem: ReductionOp, total: Array) -> Array:
    algorithm = problem.algorithm
    if algorithm is Algorithm.reduction_mean:
        return np.asarray(total / np.float64(problem.length))
    if not problem.is_norm:
        return total
    total = np.maximum(total, problem.eps) if algorithm.endswith("max") else total + problem.eps
    return total if "power_p" in algorithm else np.asarray(total ** (1 / problem.p))
