"""Reductions."""

from typing import Any

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.errors import mismatch
from dnnl.core.values import as_bool, as_float
from dnnl.ops.binding import ATTR, Binding, CallDesc, Shape, binder
from dnnl.ops.calls import run
from dnnl.ops.options import Axes, as_axes
from dnnl.ops.post_ops import PostOps
from dnnl.ops.shapes import position
from dnnl.primitives.reduction import Reduction

_INTEGER_RESULTS = {
    "sum": DataType.s64,
    "mul": DataType.s64,
    "mean": DataType.f32,
    "norm_lp_sum": DataType.f32,
}


def sum(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """The sum over `axis`, by default all axes. Integers give s64."""
    return run(bind_reduction, ("sum", as_axes(axis), keepdims), dtype, out, x, post_ops=post_ops)


def mean(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """The mean over `axis`, by default all axes. Integers give f32."""
    return run(bind_reduction, ("mean", as_axes(axis), keepdims), dtype, out, x, post_ops=post_ops)


def max(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """The largest value over `axis`, by default all axes. NaN propagates."""
    return run(bind_reduction, ("max", as_axes(axis), keepdims), dtype, out, x, post_ops=post_ops)


def min(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """The smallest value over `axis`, by default all axes. NaN propagates."""
    return run(bind_reduction, ("min", as_axes(axis), keepdims), dtype, out, x, post_ops=post_ops)


def prod(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """The product over `axis`, by default all axes. Integers give s64."""
    return run(bind_reduction, ("mul", as_axes(axis), keepdims), dtype, out, x, post_ops=post_ops)


def norm(
    x: Any,
    p: float = 2,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """The vector norm over `axis`, by default all axes, for finite p >= 1. Integers give f32."""
    options = "norm_lp_sum", as_axes(axis), keepdims, as_float("p", p)
    return run(bind_reduction, options, dtype, out, x, post_ops=post_ops)


@binder("x")
def bind_reduction(
    call: CallDesc, algorithm: str, axes: Shape | None, keepdims: object, p: float = 2.0
) -> Binding:
    [x] = call.inputs
    if not isinstance(keepdims, int):
        keepdims = as_bool("keepdims", keepdims)
    reduced = range(len(x.md.dims)) if axes is None else [position(axis, x) for axis in axes]
    if len(set(reduced)) < len(reduced):
        raise mismatch("axis", "each axis once", axes)
    dims = tuple(1 if axis in reduced else extent for axis, extent in enumerate(x.md.dims))
    shape = tuple(dims[axis] for axis in range(len(x.shape)) if keepdims or axis not in reduced)
    data_type = x.md.data_type
    if data_type in INTEGERS:
        data_type = _INTEGER_RESULTS.get(algorithm, data_type)
    dst = call.dst(shape, dims, data_type, "any")
    pd = Reduction.PrimitiveDesc(call.engine, algorithm, x.md, dst, p, attr=ATTR)
    return Binding(pd, shape)
