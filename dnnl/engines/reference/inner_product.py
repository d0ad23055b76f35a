"""Inner product, forward and backward."""

from collections.abc import Iterator

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.engines.reference.matmul import tiles
from dnnl.engines.reference.post_ops import apply_post_ops
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Chunk, Tensors, chunks, cut, reduced, whole
from dnnl.primitives.inner_product import (
    InnerProductBackwardDataOp,
    InnerProductBackwardWeightsOp,
    InnerProductForwardOp,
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
        x = apply_post_ops(problem.attr, x, tensors, tile)
        if scales := tensors.get(Arg.ATTR_SCALES | Arg.DST):
            x = x / scales.read_float(tile)
        tensors[Arg.DST].write(tile, x)


def _gradient(
    tensors: Tensors, output: Arg, other: Arg, kept: int
) -> Iterator[tuple[Chunk, Array]]:
    """Row i of `output` weighs the rows of `other` by diff_dst at index i of its dim `kept`."""
    dims, length = tensors[output].dims, tensors[other].dims[0]
    for rows in cut(dims[0]):
        for part in chunks(whole(dims[1:]), copies=max(len(rows), len(cut(length or 1)[0]))):
            total = np.zeros([len(indices) for indices in (rows, *part)])
            for terms in cut(length):
                diff_dst = tensors[Arg.DIFF_DST].read_float(
                    (terms, rows) if kept else (rows, terms)
                )
                total += np.tensordot(
                    diff_dst, tensors[other].read_float((terms, *part)), (1 - kept, 0)
                )
            yield (rows, *part), total


@routines.of(InnerProductBackwardDataOp)
def backward_data(problem: InnerProductBackwardDataOp, tensors: Tensors) -> None:
    for chunk, total in _gradient(tensors, Arg.DIFF_SRC, Arg.WEIGHTS, kept=0):
        tensors[Arg.DIFF_SRC].write(chunk, total)


@routines.of(InnerProductBackwardWeightsOp)
def backward_weights(problem: InnerProductBackwardWeightsOp, tensors: Tensors) -> None:
    for chunk, total in _gradient(tensors, Arg.DIFF_WEIGHTS, Arg.SRC, kept=1):
        tensors[Arg.DIFF_WEIGHTS].write(chunk, total)
    diff_dst = tensors[Arg.DIFF_DST]
    for chunk in chunks(whole(problem.bias_dims)) if problem.diff_bias else ():
        total = reduced(
            np.add, 0.0, lambda part, _: diff_dst.read_float(part), chunk, diff_dst.dims, (0,)
        )
        tensors[Arg.DIFF_BIAS].write(chunk, total)
