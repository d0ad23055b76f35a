"""Layer normalization, forward and backward."""

import numpy as np

from dnnl.core.enums import Arg
from dnnl.core.host import Array
from dnnl.engines.reference.post_ops import finished
from dnnl.engines.reference.rows import Rows, batches
from dnnl.engines.reference.tensor import Box, Tensors, boxes, folded, whole
from dnnl.primitives.layer_normalization import NormBackwardProblem, NormForwardProblem


def _read(tensors: Tensors, arg: int, box: Box, absent: float) -> Array | float:
    return tensors[arg].read_float(box) if arg in tensors else absent


def normalize(problem: NormForwardProblem, tensors: Tensors) -> None:
    for rows in batches(problem.src.dims, problem.axis):
        mean, variance = _statistics(problem, tensors, rows)
        for arg, values in ((Arg.MEAN, mean), (Arg.VARIANCE, variance)):
            if arg in problem.outputs:
                tensors[arg].write(rows.box, values)
        for box, place in rows.parts():
            x = tensors[Arg.SRC].read_float(box)
            y = (x - mean[place]) / np.sqrt(variance[place] + problem.epsilon)
            y = y * _read(tensors, Arg.SCALE, box, 1.0) + _read(tensors, Arg.SHIFT, box, -0.0)
            tensors[Arg.DST].write(box, finished(problem.attr, y, tensors, box))


def _statistics(problem: NormForwardProblem, tensors: Tensors, rows: Rows) -> tuple[Array, Array]:
    x, zeros = tensors[Arg.SRC].read_float, np.zeros([len(indices) for indices in rows.box])
    if problem.has_global_stats:
        variance = tensors[Arg.VARIANCE].read_float(rows.box)
        return zeros + _read(tensors, Arg.MEAN, rows.box, 0.0), variance
    mean = rows.mean(lambda box, _: x(box)) if problem.is_centred else zeros
    return mean, rows.mean(lambda box, place: (x(box) - mean[place]) ** 2)


def normalize_backward(problem: NormBackwardProblem, tensors: Tensors) -> None:
    dims, dy = problem.src.dims, tensors[Arg.DIFF_DST].read_float

    def deviation(box: Box) -> Array:
        return np.sqrt(tensors[Arg.VARIANCE].read_float(box) + problem.epsilon)

    def normalized(box: Box) -> Array:
        centred = tensors[Arg.SRC].read_float(box) - _read(tensors, Arg.MEAN, box, 0.0)
        return centred / deviation(box)

    def gradient(box: Box) -> Array:
        return dy(box) * _read(tensors, Arg.SCALE, box, 1.0)

    # These come first, as diff_src may overwrite diff_dst.
    terms = {
        Arg.DIFF_SCALE: lambda box, _: dy(box) * normalized(box),
        Arg.DIFF_SHIFT: lambda box, _: dy(box),
    }
    for arg, term in terms.items():
        for box in boxes(whole(tensors[arg].dims)) if arg in tensors else ():
            tensors[arg].write(box, folded(np.add, 0.0, term, box, dims, (*range(problem.axis),)))

    for rows in batches(dims, problem.axis):
        by_mean = rows.mean(lambda box, _: gradient(box))
        by_variance = rows.mean(lambda box, _: gradient(box) * normalized(box))
        for box, place in rows.parts():
            dx = gradient(box)
            if not problem.has_global_stats:  # which are constants, and pass on no gradient
                dx = dx - normalized(box) * by_variance[place]
                dx = dx - by_mean[place] if problem.is_centred else dx
            tensors[Arg.DIFF_SRC].write(box, dx / deviation(box))
