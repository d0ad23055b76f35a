"""PReLU, forward and backward."""

import numpy as np

from dnnl.core.enums import Arg
from dnnl.engines.reference.functions import prelu
from dnnl.engines.reference.tensor import Tensors, boxes, reduced_axes, sources, whole
from dnnl.primitives.prelu import PreluBackwardProblem, PreluForwardProblem


def prelu_forward(problem: PreluForwardProblem, tensors: Tensors) -> None:
    for box in boxes(whole(problem.src.dims)):
        x, weights = tensors[Arg.SRC].read_float(box), tensors[Arg.WEIGHTS].read_float(box)
        tensors[Arg.DST].write(box, prelu(x, weights))


def prelu_backward(problem: PreluBackwardProblem, tensors: Tensors) -> None:
    dims, kept = problem.src.dims, problem.weights.dims
    axes = reduced_axes(dims, kept)
    for weights_box in boxes(whole(kept)):
        weights = tensors[Arg.WEIGHTS].read_float(weights_box)
        total = np.zeros_like(weights)
        for box, place in sources(weights_box, dims, axes):
            x, dy = tensors[Arg.SRC].read_float(box), tensors[Arg.DIFF_DST].read_float(box)
            tensors[Arg.DIFF_SRC].write(box, np.where(x > 0, dy, dy * weights[place]))
            total[place] += np.where(x > 0, 0.0, dy * x).sum(axes, keepdims=True)
        tensors[Arg.DIFF_WEIGHTS].write(weights_box, total)
