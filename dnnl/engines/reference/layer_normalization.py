"""Layer normalization, forward and backward."""

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import finished
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.rows import Rows, batches
from dnnl.engines.reference.tensor import Chunk, Tensors, chunks, reduced, whole
from dnnl.primitives.layer_normalization import NormBackwardOp, NormForwardOp


def _read(tensors: Tensors, arg: int, chunk: Chunk, absent: float) -> Array | float:
    return tensors[arg].read_float(chunk) if arg in tensors else absent


@routines.of(NormForwardOp)
def normalize(problem: NormForwardOp, tensors: Tensors) -> None:
    for rows in batches(problem.src.dims, problem.axis):
        mean, variance = _statistics(problem, tensors, rows)
        for arg, values in ((Arg.MEAN, mean), (Arg.VARIANCE, variance)):
            if arg in problem.outputs:
                tensors[arg].write(rows.chunk, values)
        for chunk, at in rows.parts():
            x = tensors[Arg.SRC].read_float(chunk)
            y = (x - mean[at]) / np.sqrt(variance[at] + problem.epsilon)
            y = y * _read(tensors, Arg.SCALE, chunk, 1.0) + _read(tensors, Arg.SHIFT, chunk, -0.0)
            tensors[Arg.DST].write(chunk, finished(problem.attr, y, tensors, chunk))


def _statistics(problem: NormForwardOp, tensors: Tensors, rows: Rows) -> tuple[Array, Array]:
    x, zeros = tensors[Arg.SRC].read_float, np.zeros([len(indices) for indices in rows.chunk])
    if problem.has_global_stats:
        variance = tensors[Arg.VARIANCE].read_float(rows.chunk)
        return zeros + _read(tensors, Arg.MEAN, rows.chunk, 0.0), variance
    mean = rows.mean(lambda chunk, _: x(chunk)) if problem.is_centred else zeros
    return mean, rows.mean(lambda chunk, at: (x(chunk) - mean[at]) ** 2)


@routines.of(NormBackwardOp)
def normalize_backward(problem: NormBackwardOp, tensors: Tensors) -> None:
    dims, dy = problem.src.dims, tensors[Arg.DIFF_DST].read_float

    def centred(chunk: Chunk) -> Array:
        return tensors[Arg.SRC].read_float(chunk) - _read(tensors, Arg.MEAN, chunk, 0.0)

    def deviation(chunk: Chunk) -> Array:
        variance = tensors[Arg.VARIANCE].read_float(chunk)
        if problem.variance_may_overflow and np.isposinf(variance).any():
            rows = Rows((*chunk[:-1], range(1)), dims, problem.axis)
            found = rows.mean(lambda part, _: centred(part) ** 2)
            variance = np.where(np.isposinf(variance), found, variance)
        return np.sqrt(variance + problem.epsilon)

    def normalized(chunk: Chunk) -> Array:
        return centred(chunk) / deviation(chunk)

    def gradient(chunk: Chunk) -> Array:
        return dy(chunk) * _read(tensors, Arg.SCALE, chunk, 1.0)

    # These come first, as diff_src may overwrite diff_dst.
    terms = {
        Arg.DIFF_SCALE: lambda chunk, _: dy(chunk) * normalized(chunk),
        Arg.DIFF_SHIFT: lambda chunk, _: dy(chunk),
    }
    for arg, term in terms.items():
        for chunk in chunks(whole(tensors[arg].dims)) if arg in tensors else ():
            tensors[arg].write(
                chunk, reduced(np.add, 0.0, term, chunk, dims, (*range(problem.axis),))
            )

    for rows in batches(dims, problem.axis):
        by_mean = rows.mean(lambda chunk, _: gradient(chunk))
        by_variance = rows.mean(lambda chunk, _: gradient(chunk) * normalized(chunk))
        for chunk, at in rows.parts():
            dx = gradient(chunk)
            if not problem.has_global_stats:  # which are constants, and pass on no gradient
                dx = dx - normalized(chunk) * by_variance[at]
                dx = dx - by_mean[at] if problem.is_centred else dx
            tensors[Arg.DIFF_SRC].write(chunk, dx / deviation(chunk))
