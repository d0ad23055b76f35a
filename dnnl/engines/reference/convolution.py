"""Convolution's three passes, a tap at a time. Each tap is a matrix product for each group."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.engines.reference.inner_product import write_diff_bias
from dnnl.engines.reference.post_ops import store_result
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Chunk, Tensors, chunks, whole
from dnnl.primitives.convolution import (
    ConvolutionBackwardDataOp,
    ConvolutionBackwardWeightsOp,
    ConvolutionForwardOp,
)
from dnnl.primitives.convolving import ConvolutionOp
from dnnl.primitives.spatial import WindowDim

Reader = Callable[[Arg, Chunk], Array]  # of a factor


def factor(tensors: Tensors, arg: Arg, chunk: Chunk) -> Array:
    """Less its zero points."""
    x, zero_points = tensors[arg].read_float(chunk), tensors.get(Arg.ATTR_ZERO_POINTS | arg)
    return x - zero_points.read_float(chunk) if zero_points else x


def product_of_scales(tensors: Tensors, chunk: Chunk) -> Array:
    found = (tensors.get(Arg.ATTR_SCALES | arg) for arg in (Arg.SRC, Arg.WEIGHTS))
    return np.asarray(math.prod(each.read_float(chunk) for each in found if each))


def _paired(window: WindowDim, tap: int, xs: range, ys: range) -> tuple[range, range]:
    """Those of these indices of x and of y that a tap joins."""
    shift, stride = tap * window.spacing - window.padding, window.stride
    first = max(ys.start, -((shift - xs.start) // stride))
    stop = max(min(ys.stop, -((shift - xs.stop) // stride)), first)
    return range(first * stride + shift, stop * stride + shift, stride), range(first, stop)


def _taps(
    windows: Sequence[WindowDim], kernel: Chunk, xs: Chunk, ys: Chunk
) -> Iterator[tuple[Chunk, ...]]:
    """Each tap that joins any of these points, with those of x and of y."""
    dims = (
        [(range(k, k + 1), *_paired(window, k, x, y)) for k in taps]
        for window, taps, x, y in zip(windows, kernel, xs, ys, strict=True)
    )
    for picked in itertools.product(*([it for it in dim if it[1]] for dim in dims)):
        yield tuple(zip(*picked, strict=True))


def _within(part: Chunk, chunk: Chunk) -> Any:
    """The index of a part in an array whose last dims lie over a chunk."""
    pairs = zip(part, chunk, strict=True)
    return ..., *(slice(it.start - own.start, it.stop - own.start, it.step) for it, own in pairs)


def _channels(groups: range, own: range, size: int) -> range:
    """Of x or y. Several groups come only with all their channels."""
    return range(groups[0] * size + own.start, groups[-1] * size + own.stop)


def _by_group(read: Reader, arg: Arg, chunk: Chunk, groups: range) -> Array:
    """A matrix for each group, with a row for each channel."""
    return read(arg, chunk).swapaxes(0, 1).reshape(len(groups), len(chunk[1]) // len(groups), -1)


def _data_sums(problem: ConvolutionOp, read: Reader) -> Iterator[tuple[Chunk, Array]]:
    """Of y from x, or of x from y."""
    is_y, source = problem.outputs[0] == problem.y, problem.factors[0]
    batch, _, *sizes = problem.tensors[problem.outputs[0]].dims
    count, y_size, x_size, *kernel = problem.tensors[problem.w].dims
    size, summed = (y_size, x_size) if is_y else (x_size, y_size)
    others, region = whole(problem.tensors[source].dims[2:]), whole((batch, *sizes, count, size))
    for images, *own, groups, channels in chunks(region, copies=max(summed // max(size, 1), 1)):
        points = tuple(own)
        total = np.zeros([len(it) for it in (groups, channels, images, *points)])
        sides = (others, points) if is_y else (points, others)
        pair = (channels, range(summed)) if is_y else (range(summed), channels)
        for tap, xs, ys in _taps(problem.windows, whole(tuple(kernel)), *sides) if summed else ():
            taken, reached = (xs, ys) if is_y else (ys, xs)
            chunk = images, _channels(groups, range(summed), summed), *taken
            w = read(problem.w, (groups, *pair, *tap)).reshape(len(groups), *map(len, pair))
            products = (w if is_y else w.swapaxes(1, 2)) @ _by_group(read, source, chunk, groups)
            part = total[_within(reached, points)]
            part += products.reshape(part.shape)
        chunk = images, _channels(groups, channels, size), *points
        yield chunk, total.reshape(-1, *total.shape[2:]).swapaxes(0, 1)


def _weight_sums(problem: ConvolutionOp, read: Reader) -> Iterator[tuple[Chunk, Array]]:
    count, y_size, x_size, *kernel = problem.tensors[problem.w].dims
    xs, (batch, _, *sizes) = problem.tensors[problem.x].dims[2:], problem.tensors[problem.y].dims
    for *own, groups, rows, columns in chunks(whole((*kernel, count, y_size, x_size))):
        taps = tuple(own)
        total = np.zeros([len(it) for it in (groups, rows, columns, *taps)])
        x_channels, y_channels = _channels(groups, columns, x_size), _channels(groups, rows, y_size)
        for images, *ys in chunks(whole((batch, *sizes)), max(len(x_channels), len(y_channels))):
            for tap, x_points, y_points in _taps(problem.windows, taps, whole(xs), tuple(ys)):
                x = _by_group(read, problem.x, (images, x_channels, *x_points), groups)
                y = _by_group(read, problem.y, (images, y_channels, *y_points), groups)
                part = total[_within(tap, taps)]
                part += (y @ x.swapaxes(1, 2)).reshape(part.shape)
        yield (groups, rows, columns, *taps), total


def sums(problem: ConvolutionOp, read: Reader) -> Iterator[tuple[Chunk, Array]]:
    """Each chunk of the result, before any attribute or bias."""
    return (_weight_sums if problem.outputs[0] == problem.w else _data_sums)(problem, read)


def before_post_ops(problem: ConvolutionOp, tensors: Tensors) -> Iterator[tuple[Chunk, Array]]:
    for chunk, x in sums(problem, partial(factor, tensors)):
        x *= product_of_scales(tensors, chunk)
        if bias := tensors.get(Arg.BIAS):
            x += bias.read_float(chunk)
        yield chunk, x


@routines.of(ConvolutionForwardOp)
def forward(problem: ConvolutionOp, tensors: Tensors) -> None:
    for chunk, x in before_post_ops(problem, tensors):
        store_result(problem.attr, x, tensors, chunk)


@routines.of(ConvolutionBackwardDataOp, ConvolutionBackwardWeightsOp)
def backward(problem: ConvolutionOp, tensors: Tensors) -> None:
    for chunk, x in sums(problem, partial(factor, tensors)):
        tensors[problem.outputs[0]].write(chunk, x)
    write_diff_bias(tensors)
