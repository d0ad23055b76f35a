"""Resampling: a window whose stride is a fraction. Backward is its transpose."""

import attrs

from dnnl.core.enums import Arg
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.lowerings.attributes import with_post_ops
from dnnl.engines.cuda.lowerings.lowering import Arguments, implementations, scheduled
from dnnl.engines.cuda.lowerings.windows import (
    WINDOW,
    divided,
    shared_out,
    transposed,
    window_maximum,
    window_sum,
)
from dnnl.ir.values import Value
from dnnl.ir.windows import Window, tap_count
from dnnl.primitives.resampling import ResamplingBackwardOp, ResamplingForwardOp, ResamplingOp

_F32_BITS = 23  # of a mantissa


def _window(problem: ResamplingOp, dim: int, step: tuple[int, int]) -> Window:
    src, dst = problem.src_dims[dim], problem.dst_dims[dim]
    if problem.coordinates == "corners" and src > 1:
        step = (src - 1, dst - 1) if dst > 1 else (1, 1)
    above, below = step if src and dst else (1, 1)
    divisor = gcd(above, below)
    down, up = above // divisor, below // divisor
    if problem.coordinates == "area":
        return Window(dim, src, dst, up + down - 1, up - 1, down, up)
    if problem.is_linear:
        # Output o lies at (o * down + origin) / up.
        origin = 0
        if problem.coordinates != "corners" or src == 1:
            origin, down, up = down - up, 2 * down, 2 * up
        return Window(dim, src, dst, 2 * up - 1, up - 1 - origin, down, up, is_triangular=True)
    is_centred = problem.coordinates != "floor"
    window = Window(dim, src, dst, up, up - 1 - down // 2 * is_centred, down, up)
    return _in_f32(window, is_centred) if problem.in_f32 else window


def _in_f32(exact: Window, is_centred: bool) -> Window:
    """Widens the window to the taps that f32 may give, unless it gives the exact one."""
    down, up = exact.down, exact.up
    error = (exact.source + 1) * up >> _F32_BITS - 3  # of a phase
    if not error and down >> _F32_BITS == 0:
        # Only a tie can go wrong, and only if the step is rounded down.
        shift = _F32_BITS + up.bit_length() - down.bit_length()
        shift += down << shift < up << _F32_BITS
        lost = (down << shift) % up
        if lost == 0 or 2 * lost > up:
            return exact
    width, padding = exact.width + 2 * (error + 1), exact.padding + error + 1
    return attrs.evolve(exact, width=width, padding=padding, f32_index=(is_centred / 2, down / up))


def _windows(problem: ResamplingOp) -> list[Window]:
    return [_window(problem, dim, step) for dim, step in enumerate(problem.ratios, 2)]


def _forward(problem: ResamplingForwardOp, args: Arguments) -> dict[int, Value]:
    windows = _windows(problem)
    if not problem.is_linear:
        y = window_maximum(args.load(Arg.SRC), windows)  # of one tap, so in any type
        y = y.to(problem.float_arithmetic) if problem.attr.post_ops else y
    elif problem.coordinates == "area":
        count = tap_count(windows, problem.float_arithmetic)
        y = divided(window_sum(args[Arg.SRC], windows), count, problem.dst.data_type)
    else:
        y = window_sum(args[Arg.SRC], windows)
    return {Arg.DST: with_post_ops(y, args)}


def _backward(problem: ResamplingBackwardOp, args: Arguments) -> dict[int, Value]:
    dy, windows = args[Arg.DIFF_DST], _windows(problem)
    if problem.coordinates == "area":
        dy = shared_out(dy, tap_count(windows, dy.type))
    return {Arg.DIFF_SRC: window_sum(dy, transposed(windows))}


implementations[ResamplingForwardOp] = scheduled(_forward, WINDOW)
implementations[ResamplingBackwardOp] = scheduled(_backward, WINDOW)
