"""Inner product, forward and backward."""

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.engines.reference.matmul import tiles
from dnnl.engines.reference.post_ops import store_result
from dnnl.engines.reference.quantization import rounded_stochastically
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Chunk, Tensors, chunks, cut, reduced, whole
from dnnl.primitives.inner_product import (
    InnerProductBackwardDataOp,
    InnerProductBackwardWeightsOp,
    InnerProductForwardOp,
    InnerProductOp,
)


def product_of_scales(tensors: Tensors, tile: Chunk) -> Array:
    """Those of src and of the weights, for a tile of dst."""
    scale = np.ones(())
    for arg in (Arg.SRC, Arg.WEIGHTS):
        if scales := tensors.get(Arg.ATTR_SCALES | arg):
            scale = scale * scales.read_float((tile[1], *whole(scales.dims[1:]))).ravel()
    return scale


@routines.of(InnerProductForwardOp)
def forward(problem: InnerProductForwardOp, tensors: Tensors) -> None:
    for tile in tiles(problem.dst.dims):
        rows, columns = tile
        x = np.zeros((len(rows), len(columns)))
        for part in chunks(whole(problem.src.dims[1:]), copies=max(x.shape)):
            src = tensors[Arg.SRC].read_float((rows, *part)).reshape(len(rows), -1)
            weights = tensors[Arg.WEIGHTS].read_float((columns, *part)).reshape(len(columns), -1)
            x += src @ weights.T
        x *= product_of_scales(tensors, tile)
        if problem.bias:
            x += tensors[Arg.BIAS].read_float(tile)
        store_result(problem.attr, x, tensors, tile)


def _gradient(problem: InnerProductOp, tensors: Tensors) -> None:
    """Each row of the output is a sum of the second factor's rows, weighted by diff_dst."""
    diff_dst, other = (tensors[arg] for arg in problem.factors)
    output, summed = tensors[problem.outputs[0]], problem.summed[0].start
    runs = cut(other.dims[0])
    for rows in cut(output.dims[0]):
        for part in chunks(whole(output.dims[1:]), copies=max(map(len, [rows, *runs]))):
            chunk = rows, *part
            x = np.zeros([len(indices) for indices in chunk])
            for run in runs:
                weights = diff_dst.read_float((rows, run) if summed else (run, rows))
                x += np.tensordot(weights, other.read_float((run, *part)), (summed, 0))
            if problem.attr.rounding_modes:
                x = rounded_stochastically(x, output, tensors[Arg.ATTR_ROUNDING_SEED], chunk)
            output.write(chunk, x)


def write_diff_bias(tensors: Tensors) -> None:
    """If there is one: diff_dst, summed over all but the channels."""
    diff_dst, diff_bias = tensors[Arg.DIFF_DST], tensors.get(Arg.DIFF_BIAS)
    axes = 0, *range(2, len(diff_dst.dims))
    for chunk in chunks(whole(diff_bias.dims)) if diff_bias else ():
        total = reduced(
            np.add, 0.0, lambda part, _: diff_dst.read_float(part), chunk, diff_dst.dims, axes
        )
        tensors[Arg.DIFF_BIAS].write(chunk, total)


@routines.of(InnerProductBackwardDataOp, InnerProductBackwardWeightsOp)
def backward(problem: InnerProductOp, tensors: Tensors) -> None:
    _gradient(problem, tensors)
    write_diff_bias(tensors)
