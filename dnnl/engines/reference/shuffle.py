"""Shuffle, forward and backward."""

from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensors, chunks, whole
from dnnl.primitives.shuffle import ShuffleBackwardOp, ShuffleForwardOp, ShuffleOp


@routines.of(ShuffleForwardOp, ShuffleBackwardOp)
def shuffle(problem: ShuffleOp, tensors: Tensors) -> None:
    """dst[column * rows + row] = src[row * columns + column]"""
    src, dst = tensors[problem.source], tensors[problem.outputs[0]]
    axis, (rows, columns) = problem.axis, problem.matrix
    for chunk in chunks(whole((*src.dims[:axis], rows, columns, *src.dims[axis + 1 :]))):
        before, (down, across), after = chunk[:axis], chunk[axis : axis + 2], chunk[axis + 2 :]
        # A chunk has whole rows or a part of one, so it is one range of the source's axis.
        taken = range(down[0] * columns + across[0], down[-1] * columns + across[-1] + 1)
        values = src.read_for(dst, (*before, taken, *after)).reshape([*map(len, chunk)])
        for number, column in enumerate(across):
            placed = range(column * rows + down.start, column * rows + down.stop)
            dst.write((*before, placed, *after), values.take(number, axis + 1))
