"""Softmax, forward and backward."""

import numpy as np

from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import finished
from dnnl.engines.reference.rows import Rows, batches
from dnnl.engines.reference.tensor import Tensors
from dnnl.primitives.softmax import SoftmaxBackwardProblem, SoftmaxForwardProblem


def softmax_forward(problem: SoftmaxForwardProblem, tensors: Tensors) -> None:
    for rows in batches(problem.dst.dims, problem.axis):
        _forward(problem, tensors, rows)


def _forward(problem: SoftmaxForwardProblem, tensors: Tensors, rows: Rows) -> None:
    x = tensors[Arg.SRC].read_float
    top = rows.maximum(lambda box, _: x(box))
    total = rows.total(lambda box, place: np.exp(x(box) - top[place]))
    for box, place in rows.parts():
        below = x(box) - top[place]
        y = below - np.log(total[place]) if problem.is_log else np.exp(below) / total[place]
        tensors[Arg.DST].write(box, finished(problem.attr, y, tensors, box))


def softmax_backward(problem: SoftmaxBackwardProblem, tensors: Tensors) -> None:
    y, dy = tensors[Arg.DST].read_float, tensors[Arg.DIFF_DST].read_float
    for rows in batches(problem.dst.dims, problem.axis):
        total = rows.total(lambda box, _: dy(box) if problem.is_log else dy(box) * y(box))
        for box, place in rows.parts():
            if problem.is_log:
                dx = dy(box) - np.exp(y(box)) * total[place]
            else:
                dx = y(box) * (dy(box) - total[place])
            tensors[Arg.DIFF_SRC].write(box, dx)
