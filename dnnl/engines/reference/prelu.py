"""PReLU, forward and backward."""

import numpy as np

from dnnl.core.enums import Arg
from dnnl.engines.reference.functions import prelu
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensors, chunks, reduced_axes, sources, whole
from dnnl.primitives.prelu import PreluBackwardOp, PreluForwardOp


@routines.of(PreluForwardOp)
def prelu_forward(problem: PreluForwardOp, tensors: Tensors) -> None:
    for chunk in chunks(whole(problem.src.dims)):
        x, weights = tensors[Arg.SRC].read_float(chunk), tensors[Arg.WEIGHTS].read_float(chunk)
        tensors[Arg.DST].write(chunk, prelu(x, weights))


@routines.of(PreluBackwardOp)
def prelu_backward(problem: PreluBackwardOp, tensors: Tensors) -> None:
    dims, kept = problem.src.dims, problem.weights.dims
    axes = reduced_axes(dims, kept)
    for weights_chunk in chunks(whole(kept)):
        weights = tensors[Arg.WEIGHTS].read_float(weights_chunk)
        total = np.zeros_like(weights)
        for chunk, at in sources(weights_chunk, dims, axes):
            x, dy = tensors[Arg.SRC].read_float(chunk), tensors[Arg.DIFF_DST].read_float(chunk)
            tensors[Arg.DIFF_SRC].write(chunk, np.where(x > 0, dy, dy * weights[at]))
            total[at] += np.where(x > 0, 0.0, dy * x).sum(axes, keepdims=True)
        tensors[Arg.DIFF_WEIGHTS].write(weights_chunk, total)
