"""Softmax, forward and backward."""

import numpy as np

from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import finished
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.rows import Rows, batches
from dnnl.engines.reference.tensor import Tensors
from dnnl.primitives.softmax import SoftmaxBackwardOp, SoftmaxForwardOp


@routines.of(SoftmaxForwardOp)
def softmax_forward(problem: SoftmaxForwardOp, tensors: Tensors) -> None:
    for rows in batches(problem.dst.dims, problem.axis):
        _forward(problem, tensors, rows)


def _forward(problem: SoftmaxForwardOp, tensors: Tensors, rows: Rows) -> None:
    x = tensors[Arg.SRC].read_float
    top = rows.maximum(lambda chunk, _: x(chunk))
    total = rows.total(lambda chunk, at: np.exp(x(chunk) - top[at]))
    for chunk, at in rows.parts():
        below = x(chunk) - top[at]
        y = below - np.log(total[at]) if problem.is_log else np.exp(below) / total[at]
        tensors[Arg.DST].write(chunk, finished(problem.attr, y, tensors, chunk))


@routines.of(SoftmaxBackwardOp)
def softmax_backward(problem: SoftmaxBackwardOp, tensors: Tensors) -> None:
    y, dy = tensors[Arg.DST].read_float, tensors[Arg.DIFF_DST].read_float
    for rows in batches(problem.dst.dims, problem.axis):
        total = rows.total(lambda chunk, _: dy(chunk) if problem.is_log else dy(chunk) * y(chunk))
        for chunk, at in rows.parts():
            if problem.is_log:
                dx = dy(chunk) - np.exp(y(chunk)) * total[at]
            else:
                dx = y(chunk) * (dy(chunk) - total[at])
            tensors[Arg.DIFF_SRC].write(chunk, dx)
