"""Reduction."""

from collections.abc import Callable

import numpy as np

from dnnl.core.enums import Algorithm, Arg
from dnnl.core.host import Array
from dnnl.engines.reference.functions import saturated
from dnnl.engines.reference.post_ops import apply_post_ops
from dnnl.engines.reference.tensor import Box, Tensor, Tensors, boxes, folded, reduced_axes, whole
from dnnl.primitives.reduction import ReductionProblem, is_norm

_INT64 = np.iinfo(np.int64)
# How elements combine, and the identity among floats and among integers. The rest add.
_COMBINERS: dict[Algorithm, tuple[np.ufunc, float, int]] = {
    Algorithm.reduction_max: (np.maximum, -np.inf, _INT64.min),
    Algorithm.reduction_min: (np.minimum, np.inf, _INT64.max),
    Algorithm.reduction_mul: (np.multiply, 1.0, 1),
}


def reduction(problem: ReductionProblem, tensors: Tensors) -> None:
    for box in boxes(whole(problem.dst.dims)):
        result = _finish(problem, _total(problem, tensors[Arg.SRC], box))
        tensors[Arg.DST].write(box, apply_post_ops(problem.attr, result, tensors, box))


def _total(problem: ReductionProblem, src: Tensor, box: Box) -> Array:
    combine, identity, integer_identity = _COMBINERS.get(problem.algorithm, (np.add, 0.0, 0))
    axes = reduced_axes(problem.src.dims, problem.dst.dims)

    def fold(terms: Callable[[Box], Array], start: float) -> Array:
        return folded(combine, start, lambda part, _: terms(part), box, problem.src.dims, axes)

    if is_norm(problem.algorithm):
        return fold(lambda part: np.abs(src.read_float(part)) ** problem.p, identity)
    if not problem.is_exact or problem.length == 0:
        return fold(src.read_float, identity)
    exact = fold(src.read, integer_identity)
    return saturated(exact, fold(src.read_float, identity)) if combine is np.multiply else exact


def _finish(problem: ReductionProblem, total: Array) -> Array:
    algorithm = problem.algorithm
    if algorithm is Algorithm.reduction_mean:
        return np.asarray(total / np.float64(problem.length))
    if not is_norm(algorithm):
        return total
    total = np.maximum(total, problem.eps) if algorithm.endswith("max") else total + problem.eps
    return total if "power_p" in algorithm else np.asarray(total ** (1 / problem.p))
