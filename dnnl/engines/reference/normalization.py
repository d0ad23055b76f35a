"""The normalizations, forward and backward. The tensors are indexed in the problem's `dims`."""

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import finished
from dnnl.engines.reference.rows import Rows, batches
from dnnl.engines.reference.tensor import Chunk, Tensors, chunks, whole
from dnnl.primitives.normalization import NormOp


def _read(tensors: Tensors, arg: int, chunk: Chunk, absent: float) -> Array | float:
    return tensors[arg].read_float(chunk) if arg in tensors else absent


def normalize(problem: NormOp, tensors: Tensors) -> None:
    for rows in batches(problem.dims, *problem.axes):
        mean, variance = statistics(problem, tensors, rows)
        for arg, values in ((Arg.MEAN, mean), (Arg.VARIANCE, variance)):
            if arg in problem.outputs:
                tensors[arg].write(rows.chunk, values)
        for chunk, at in rows.parts():
            y = affine(problem, tensors, chunk, mean[at], variance[at])
            if Arg.WORKSPACE in tensors:
                tensors[Arg.WORKSPACE].write(chunk, (y > 0).astype(np.float64))
            y = np.maximum(y, 0) if problem.has_relu else y
            tensors[Arg.DST].write(chunk, finished(problem.attr, y, tensors, chunk))


def statistics(problem: NormOp, tensors: Tensors, rows: Rows) -> tuple[Array, Array]:
    x, zeros = tensors[Arg.SRC].read_float, np.zeros([len(indices) for indices in rows.chunk])
    if problem.has_global_stats:
        variance = tensors[Arg.VARIANCE].read_float(rows.chunk)
        return zeros + _read(tensors, Arg.MEAN, rows.chunk, 0.0), variance
    mean = rows.mean(lambda chunk, _: x(chunk)) if problem.is_centred else zeros
    return mean, rows.mean(lambda chunk, at: (x(chunk) - mean[at]) ** 2)


def affine(problem: NormOp, tensors: Tensors, chunk: Chunk, mean: Array, variance: Array) -> Array:
    """The result before any ReLU or attribute."""
    y = (tensors[Arg.SRC].read_float(chunk) - mean) / np.sqrt(variance + problem.epsilon)
    y = y * _read(tensors, Arg.SCALE, chunk, 1.0) + _read(tensors, Arg.SHIFT, chunk, -0.0)
    return np.asarray(y + _read(tensors, Arg.SRC_1, chunk, -0.0))


def normalize_backward(problem: NormOp, tensors: Tensors) -> None:
    dims = problem.dims

    def dy(chunk: Chunk) -> Array:
        given = tensors[Arg.DIFF_DST].read_float(chunk)
        if problem.has_relu:
            return np.where(tensors[Arg.WORKSPACE].read(chunk) != 0, given, 0.0)
        return given

    def centred(chunk: Chunk) -> Array:
        return tensors[Arg.SRC].read_float(chunk) - _read(tensors, Arg.MEAN, chunk, 0.0)

    def deviation(chunk: Chunk) -> Array:
        variance = tensors[Arg.VARIANCE].read_float(chunk)
        if problem.variance_may_overflow and np.isposinf(variance).any():
            found = Rows.through(chunk, dims, problem.axes).mean(lambda part, _: centred(part) ** 2)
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
        for rows in batches(dims, *problem.shared_axes) if arg in tensors else ():
            tensors[arg].write(rows.chunk, rows.total(term))
    for chunk in chunks(whole(dims)) if Arg.DIFF_SRC_1 in tensors else ():
        tensors[Arg.DIFF_SRC_1].write(chunk, dy(chunk))

    for rows in batches(dims, *problem.axes):
        by_mean = rows.mean(lambda chunk, _: gradient(chunk))
        by_variance = rows.mean(lambda chunk, _: gradient(chunk) * normalized(chunk))
        for chunk, at in rows.parts():
            dx = gradient(chunk)
            if not problem.has_global_stats:  # which are constants, and pass on no gradient
                dx = dx - normalized(chunk) * by_variance[at]
                dx = dx - by_mean[at] if problem.is_centred else dx
            tensors[Arg.DIFF_SRC].write(chunk, dx / deviation(chunk))
