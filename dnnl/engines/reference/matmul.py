"""Matmul."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import store_result
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Chunk, Tensors, chunks, cut, whole
from dnnl.primitives.matmul import MatmulOp

K_DIMS = {Arg.SRC: -1, Arg.WEIGHTS: -2}
_WIDEST_GROUP = 32  # of dynamic scales, which a tile must hold whole


def tiles(dims: tuple[int, ...]) -> Iterator[Chunk]:
    """Square chunks of dst, for which the operands are read the fewest times."""
    for rows, columns in itertools.product(cut(dims[-2]), cut(dims[-1], _WIDEST_GROUP)):
        for batch in chunks(whole(dims[:-2]), copies=len(rows) * len(columns)):
            yield *batch, rows, columns


def _steps(tile: Chunk, k: int) -> Iterator[tuple[Chunk, Chunk]]:
    """The chunks of src and of the weights whose products add up to a tile."""
    *batch, rows, columns = tile
    lines = math.prod(map(len, batch)) * max(len(rows), len(columns))
    for (part,) in chunks((range(k),), copies=lines):
        yield (*batch, rows, part), (*batch, part, columns)


def _scales_vary_along_k(tensors: Tensors, arg: Arg) -> bool:
    scales = tensors.get(Arg.ATTR_SCALES | arg)
    return scales is not None and scales.dims[K_DIMS[arg]] != 1


def factor(tensors: Tensors, arg: Arg, chunk: Chunk) -> Array:
    """An operand less its zero points, and times those scales that cannot wait for the sum."""
    x = tensors[arg].read_float(chunk)
    if zero_points := tensors.get(Arg.ATTR_ZERO_POINTS | arg):
        x -= zero_points.read_float(chunk)
    if _scales_vary_along_k(tensors, arg):
        x *= tensors[Arg.ATTR_SCALES | arg].read_float(chunk)
    return x


def outer_scale(tensors: Tensors, tile: Chunk) -> Array:
    """The product of the operands' other scales."""
    scale = np.ones(())
    for arg in K_DIMS:
        if Arg.ATTR_SCALES | arg in tensors and not _scales_vary_along_k(tensors, arg):
            scale = scale * tensors[Arg.ATTR_SCALES | arg].read_float(tile)
    return scale


@routines.of(MatmulOp)
def matmul(problem: MatmulOp, tensors: Tensors) -> None:
    for tile in tiles(problem.dst.dims):
        x = np.zeros([len(indices) for indices in tile])
        for left, right in _steps(tile, problem.k):
            x += factor(tensors, Arg.SRC, left) @ factor(tensors, Arg.WEIGHTS, right)
        x *= outer_scale(tensors, tile)
        if problem.bias:
            x += tensors[Arg.BIAS].read_float(tile)
        store_result(problem.attr, x, tensors, tile)
