"""Pooling: a reduction over each window. Backward, each element of src gathers from its windows."""

import math

from dnnl.core.data_type import INTEGERS, DataType, integer_range
from dnnl.core.enums import Arg
from dnnl.core.errors import require
from dnnl.engines.cuda.lowerings.attributes import with_post_ops
from dnnl.engines.cuda.lowerings.lowering import (
    POINTWISE,
    REDUCE,
    SHORT_REDUCE,
    Arguments,
    implementations,
    scheduled,
)
from dnnl.engines.cuda.lowerings.windows import (
    WINDOW,
    comparable,
    divided,
    shared_out,
    transposed,
    window_maximum,
    window_sum,
)
from dnnl.ir.operands import AffineIndex, IndexMap
from dnnl.ir.reducers import MAXIMUM, reduce, sum_of
from dnnl.ir.values import Value, call, scalar, where
from dnnl.ir.windows import (
    ARGMAX,
    TAP_NUMBER,
    TapCount,
    Window,
    conditional_sum,
    tap_count,
    windowed,
)
from dnnl.primitives.pooling import PoolingBackwardOp, PoolingForwardOp, PoolingOp

# A thread for each of such windows would leave too few busy, and those in the same memory bank.
_MIN_REDUCED_ROW, _MIN_REDUCED_TAPS = 16, 512
_MAX_PAIRED_TAPS = 2**16  # 16-bit floats are compared in pairs, whose numbers have 16 bits too


def _windows(problem: PoolingOp) -> list[Window]:
    return [
        Window(dim, it.src, it.dst, it.reach, it.padding, it.stride, dilation=it.spacing)
        for dim, it in enumerate(problem.pooled_dims, 2)
    ]


def _divisor(problem: PoolingOp) -> TapCount | int:
    dims = problem.pooled_dims
    if problem.counts_padding:
        counted = [(-each.padding, each.end - each.overhang) for each in dims]
    else:
        counted = [(0, each.src) for each in dims]
    pairs = zip(dims, counted, strict=True)
    if all(low <= -each.padding and each.end <= high for each, (low, high) in pairs):
        return math.prod(problem.kernel)
    return tap_count(_windows(problem), problem.float_arithmetic, counted)


def _finished(problem: PoolingForwardOp, args: Arguments, x: Value) -> Value:
    return with_post_ops(x.to(problem.float_arithmetic), args) if problem.attr.post_ops else x


def _forward(problem: PoolingForwardOp, args: Arguments) -> dict[int, Value]:
    windows = _windows(problem)
    if not problem.is_max:
        count: Value | int = _divisor(problem)
        if any(each.overhang and each.overhang >= each.reach for each in problem.pooled_dims):
            count = call("max", count, 1)  # the last window has nothing to count
        mean = divided(window_sum(args[Arg.SRC], windows), count, problem.dst.data_type)
        return {Arg.DST: with_post_ops(mean, args)}
    x, winner = comparable(args.load(Arg.SRC)), None
    if Arg.WORKSPACE in args:
        if math.prod(problem.kernel) > _MAX_PAIRED_TAPS and x.type in (DataType.f16, DataType.bf16):
            x = x.to(DataType.f32)
        best, winner = windowed(ARGMAX, [x, TAP_NUMBER], windows, fill=-math.inf)
    else:
        best = window_maximum(x, windows)
    if any(each.may_be_empty for each in problem.pooled_dims):
        count, dst_type = tap_count(windows, DataType.s32), problem.dst.data_type
        stays_whole = dst_type in INTEGERS and not problem.attr.post_ops
        best = best.to(dst_type if stays_whole else problem.float_arithmetic)
        lowest = integer_range(dst_type)[0] if dst_type in INTEGERS else -math.inf
        best = where(count, best, scalar(lowest, best.type))
        winner = winner and where(count, winner, count)
    return {Arg.DST: _finished(problem, args, best)} | ({Arg.WORKSPACE: winner} if winner else {})


def _backward(problem: PoolingBackwardOp, args: Arguments) -> dict[int, Value]:
    dy, windows = args[Arg.DIFF_DST], transposed(_windows(problem))
    if problem.is_max:
        won = call("eq", args.load(Arg.WORKSPACE, DataType.s32), TAP_NUMBER)
        return {Arg.DIFF_SRC: conditional_sum(dy, won, windows)}
    if isinstance(divisor := _divisor(problem), TapCount):
        return {Arg.DIFF_SRC: window_sum(shared_out(dy, divisor), windows)}
    return {Arg.DIFF_SRC: window_sum(dy, windows) * (1 / divisor)}


def _as_blocks(problem: PoolingOp, args: Arguments, src_arg: int) -> range:
    """Where large windows tile src, each spatial dim splits in two, and pooling is a reduction.

    Gives the axes of the taps.
    """
    dims = problem.pooled_dims
    tile = all(
        (it.padding, it.spacing, it.dst * it.kernel, it.end) == (0, 1, it.src, it.src)
        for it in dims
    )
    require(tile and 0 not in problem.src_dims, "its windows do not tile src")
    is_long = (
        problem.kernel[-1] >= _MIN_REDUCED_ROW or math.prod(problem.kernel) >= _MIN_REDUCED_TAPS
    )
    is_large = is_long or all(each.dst == 1 for each in dims)
    require(is_large, "its windows are small")
    require(Arg.WORKSPACE not in args, "it takes no workspace")
    split = (*problem.dst_dims, *problem.kernel)
    for arg, desc in problem.tensors.items():
        indices = []
        for dim, extent in enumerate(desc.dims):
            steps = [int(each == dim and extent > 1) for each in range(len(split))]
            if arg == src_arg and dim >= 2:
                steps[dim], steps[dim + len(dims)] = problem.kernel[dim - 2], 1
            indices.append(AffineIndex(tuple(steps)))
        args.index(arg, IndexMap(split, indices))
    return range(len(problem.dst_dims), len(split))


def _reduced(problem: PoolingForwardOp, args: Arguments) -> dict[int, Value]:
    axes, x = _as_blocks(problem, args, Arg.SRC), args.load(Arg.SRC)
    if problem.is_max:
        x = comparable(x) if x.type in INTEGERS else args[Arg.SRC]
        return {Arg.DST: _finished(problem, args, reduce(MAXIMUM, [x], axes)[0])}
    mean = divided(sum_of(args[Arg.SRC], axes), math.prod(problem.kernel), problem.dst.data_type)
    return {Arg.DST: with_post_ops(mean, args)}


def _broadcast(problem: PoolingBackwardOp, args: Arguments) -> dict[int, Value]:
    _as_blocks(problem, args, Arg.DIFF_SRC)
    return {Arg.DIFF_SRC: args[Arg.DIFF_DST] * (1 / math.prod(problem.kernel))}


implementations[PoolingForwardOp] = [
    *scheduled(_reduced, SHORT_REDUCE | REDUCE)[:3],
    *scheduled(_forward, WINDOW),
]
implementations[PoolingBackwardOp] = [
    *scheduled(_broadcast, POINTWISE)[:1],
    *scheduled(_backward, WINDOW),
]
