"""Resampling, forward and backward."""

import numpy as np

from dnnl.core.data_type import Array
from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import apply_post_ops
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.taps import Taps, each_tap, filtered
from dnnl.engines.reference.tensor import Tensors, chunks, whole
from dnnl.primitives.resampling import ResamplingBackwardOp, ResamplingForwardOp, ResamplingOp


def _taps(problem: ResamplingOp, src: int, dst: int, step: tuple[int, int]) -> Taps:
    """Coordinates are fractions of integers, so that ties are exact."""
    (above, below), o = step, np.arange(dst)
    if not dst:
        return Taps.of(o[None], src)
    if problem.coordinates == "area":
        first, stop = o * src // dst, -(-(o + 1) * src // dst)
        indices = first + np.arange((stop - first).max())[:, None]
        return Taps.of(indices, src, (indices < stop) / (stop - first))
    if not problem.is_linear:
        halves = 2 * o + (problem.coordinates != "floor")
        nearest: Array = halves * above // (2 * below)
        if problem.in_f32:
            scale = np.float32(above / below)
            nearest = np.floor(halves.astype(np.float32) / 2 * scale).astype(np.int64)
        return Taps.of(np.minimum(nearest, src - 1)[None], src)
    if problem.coordinates == "corners":
        x, unit = o * (src - 1), max(dst - 1, 1)
    else:
        x, unit = (2 * o + 1) * above - below, 2 * below
    left, past = np.divmod(np.clip(x, 0, (src - 1) * unit), unit)
    return Taps.of(np.stack([left, left + 1]), src, np.stack([unit - past, past]) / unit)


def _windows(problem: ResamplingOp) -> dict[int, Taps]:
    sizes = zip(problem.src_dims[2:], problem.dst_dims[2:], problem.ratios, strict=True)
    return {dim: _taps(problem, *each) for dim, each in enumerate(sizes, 2)}


@routines.of(ResamplingForwardOp)
def resampling_forward(problem: ResamplingForwardOp, tensors: Tensors) -> None:
    if 0 in problem.dst.dims:
        return
    src, windows = tensors[Arg.SRC], _windows(problem)
    for chunk in chunks(whole(problem.dst.dims)):
        if problem.is_linear:
            y = filtered(src, chunk, windows)
        else:
            y = next(each_tap(chunk, windows)).read(src)
        tensors[Arg.DST].write(chunk, apply_post_ops(problem.attr, y, tensors, chunk))


@routines.of(ResamplingBackwardOp)
def resampling_backward(problem: ResamplingBackwardOp, tensors: Tensors) -> None:
    if 0 in (dims := problem.diff_src.dims):
        return
    windows = {dim: taps.transposed(dims[dim]) for dim, taps in _windows(problem).items()}
    for chunk in chunks(whole(dims)):
        tensors[Arg.DIFF_SRC].write(chunk, filtered(tensors[Arg.DIFF_DST], chunk, windows))
