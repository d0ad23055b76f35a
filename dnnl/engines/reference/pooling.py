"""Pooling, forward and backward."""

import math

import numpy as np

from dnnl.core.data_type import INTEGERS, Array
from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import apply_post_ops
from dnnl.engines.reference.rounding import narrow
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.taps import Tap, Taps, each_tap, filtered, weighted_sum
from dnnl.engines.reference.tensor import Chunk, Tensor, Tensors, chunks, whole
from dnnl.primitives.pooling import PoolingBackwardOp, PoolingForwardOp, PoolingOp
from dnnl.primitives.spatial import WindowDim


def _taps(dim: WindowDim) -> Taps:
    starts = np.arange(dim.dst) * dim.stride - dim.padding
    return Taps.of(starts + np.arange(dim.kernel)[:, None] * dim.spacing, dim.src)


def _divisors(problem: PoolingOp, dim: WindowDim) -> Array:
    taps = _taps(dim)
    counted = taps.indices < dim.end - dim.overhang if problem.counts_padding else taps.weights
    return np.asarray(np.maximum(counted.sum(0), 1))  # a window wholly in the overhang gives 0


def _number(problem: PoolingOp, tap: Tap) -> Array:
    return np.asarray(np.ravel_multi_index(tap.numbers, problem.kernel))


@routines.of(PoolingForwardOp)
def pooling_forward(problem: PoolingForwardOp, tensors: Tensors) -> None:
    if 0 in problem.dst.dims:
        return
    src, windows = tensors[Arg.SRC], dict(enumerate(map(_taps, problem.pooled_dims), 2))
    divisors = [_divisors(problem, dim) for dim in problem.pooled_dims]
    for chunk in chunks(whole(problem.dst.dims)):
        if problem.is_max:
            result, winners = _maximum(problem, src, chunk, windows)
            if Arg.WORKSPACE in problem.outputs:
                tensors[Arg.WORKSPACE].write(chunk, winners)
        else:
            own = (it[at.start : at.stop] for it, at in zip(divisors, chunk[2:], strict=True))
            result = filtered(src, chunk, windows) / math.prod(np.ix_(*own))
        tensors[Arg.DST].write(chunk, apply_post_ops(problem.attr, result, tensors, chunk))


def _maximum(
    problem: PoolingForwardOp, src: Tensor, chunk: Chunk, windows: dict[int, Taps]
) -> tuple[Array, Array]:
    """With the number of the first tap that has it, or the first NaN. Of no taps, that is 0."""
    shape = [len(each) for each in chunk]
    best = np.zeros(shape, np.int64 if problem.src.data_type in INTEGERS else np.float64)
    winners = np.full(shape, -1)
    for tap in each_tap(chunk, windows):
        x = tap.read(src)
        wins = (tap.weight != 0) & ((winners < 0) | (x > best) | (np.isnan(x) & ~np.isnan(best)))
        best, winners = np.where(wins, x, best), np.where(wins, _number(problem, tap), winners)
    if (winners < 0).any():
        if problem.dst.data_type in INTEGERS:
            best[winners < 0] = narrow(np.array(-np.inf), problem.dst.data_type)
        else:
            best = np.where(winners < 0, -np.inf, best)
    return best, np.maximum(winners, 0)


@routines.of(PoolingBackwardOp)
def pooling_backward(problem: PoolingBackwardOp, tensors: Tensors) -> None:
    windows, dy = {}, tensors[Arg.DIFF_DST]
    for number, dim in enumerate(problem.pooled_dims, 2):
        taps = _taps(dim)
        if not problem.is_max:
            taps = taps._replace(weights=taps.weights / np.maximum(_divisors(problem, dim), 1))
        windows[number] = taps.transposed(dim.src)

    def if_it_won(tap: Tap) -> tuple[Tap, Array]:
        won = tap.read(tensors[Arg.WORKSPACE]) == _number(problem, tap)
        return tap, np.where(won, tap.read(dy), 0)

    for chunk in chunks(whole(problem.diff_src.dims)):
        if problem.is_max:
            dx = weighted_sum(chunk, map(if_it_won, each_tap(chunk, windows)))
        else:
            dx = filtered(dy, chunk, windows)
        tensors[Arg.DIFF_SRC].write(chunk, dx)
