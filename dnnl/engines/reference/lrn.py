"""Local response normalization, forward and backward."""

from collections.abc import Callable

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Chunk, Tensor, Tensors, chunks, whole
from dnnl.primitives.lrn import LrnBackwardOp, LrnForwardOp, LrnOp


def window_sums(
    problem: LrnOp, terms: Callable[[Chunk], Array], chunk: Chunk, before: int, after: int
) -> Array:
    """Over a chunk. `terms` is asked for the chunk with its neighbours."""
    region = list(chunk)
    for axis in problem.axes:
        stop = min(chunk[axis].stop + after, problem.src.dims[axis])
        region[axis] = range(max(chunk[axis].start - before, 0), stop)
    sums = terms(tuple(region))
    for axis in problem.axes:
        rows, own, near = sums.swapaxes(0, axis), chunk[axis], region[axis]
        sums = np.zeros((len(own), *rows.shape[1:]))
        for shift in range(-min(before, len(near)), min(after, len(near)) + 1):
            start, stop = max(own.start + shift, near.start), min(own.stop + shift, near.stop)
            if start < stop:
                taken = rows[start - near.start : stop - near.start]
                sums[start - shift - own.start : stop - shift - own.start] += taken
        sums = sums.swapaxes(0, axis)
    return sums


def base(problem: LrnOp, src: Tensor, chunk: Chunk) -> Array:
    """What is raised to -beta."""
    squares = window_sums(problem, lambda part: src.read_float(part) ** 2, chunk, *problem.sides)
    total: Array = problem.k + problem.scale * squares
    return total


@routines.of(LrnForwardOp)
def lrn_forward(problem: LrnForwardOp, tensors: Tensors) -> None:
    src = tensors[Arg.SRC]
    for chunk in chunks(whole(src.dims)):
        y = src.read_float(chunk) * base(problem, src, chunk) ** -problem.beta
        tensors[Arg.DST].write(chunk, y)


@routines.of(LrnBackwardOp)
def lrn_backward(problem: LrnBackwardOp, tensors: Tensors) -> None:
    src, dy, beta = tensors[Arg.SRC], tensors[Arg.DIFF_DST].read_float, problem.beta

    def through_base(part: Chunk) -> Array:
        return np.asarray(dy(part) * src.read_float(part) * base(problem, src, part) ** (-beta - 1))

    for chunk in chunks(whole(src.dims)):
        others = window_sums(problem, through_base, chunk, *reversed(problem.sides))
        own = dy(chunk) * base(problem, src, chunk) ** -beta
        dx = own - 2 * problem.scale * beta * src.read_float(chunk) * others
        tensors[Arg.DIFF_SRC].write(chunk, dx)
