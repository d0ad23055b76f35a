"""Pooling and its gradient."""

from typing import Any, NamedTuple

from dnnl.core.errors import mismatch
from dnnl.core.values import as_bool
from dnnl.ops.binding import ATTR, Binding, CallDesc, Shape, binder
from dnnl.ops.calls import run
from dnnl.ops.post_ops import PostOps
from dnnl.ops.spatial import Padding, Sizes, as_padding, as_sizes, at_least, padding_pairs, resized
from dnnl.primitives.pooling import PoolingBackward, PoolingForward


class Pool(NamedTuple):
    """A pooling as PyTorch states it."""

    algorithm: str
    kernel: int | Shape
    stride: int | Shape
    padding: int | tuple[int | Shape, ...]
    dilation: int | Shape
    ceil_mode: bool


def max_pool(
    x: Any,
    kernel: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """The largest value in each window of (N, C, spatial...). Padding never wins, and NaN does."""
    pool = _pool("max", kernel, stride, padding, dilation, ceil_mode)
    return run(bind_pooling, (pool,), dtype, out, x, post_ops=post_ops)


def avg_pool(
    x: Any,
    kernel: Sizes,
    *,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_padding: bool = True,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """The mean of each window of (N, C, spatial...). What `ceil_mode` adds is never counted."""
    counts = as_bool("count_padding", count_padding)
    algorithm = "avg_include_padding" if counts else "avg_exclude_padding"
    pool = _pool(algorithm, kernel, stride, padding, 1, ceil_mode)
    return run(bind_pooling, (pool,), dtype, out, x, post_ops=post_ops)


def _pool(algorithm: str, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: Any) -> Pool:
    kernel = as_sizes("kernel", kernel)
    stride = kernel if stride is None else as_sizes("stride", stride)
    padding, dilation = as_padding(padding), as_sizes("dilation", dilation)
    return Pool(algorithm, kernel, stride, padding, dilation, as_bool("ceil_mode", ceil))


def pooled_size(
    size: int, reach: int, stride: int, before: int, after: int, ceil_mode: bool
) -> int:
    """Ceil mode keeps a last window that is cut short, unless it starts in the padding."""
    count = (size + before + after - reach + (stride - 1) * ceil_mode) // stride + 1
    return count - 1 if ceil_mode and (count - 1) * stride >= size + before else count


class _Windows(NamedTuple):
    """A pooling as oneDNN states it."""

    shape: Shape  # of the result
    arguments: tuple[Shape, ...]  # from `strides` to `padding_r`
    extensions: dict[str, Any]


def _windows(pool: Pool, shape: Shape) -> _Windows:
    kernel = at_least(1, "kernel", pool.kernel, shape)
    strides = at_least(1, "stride", pool.stride, shape)
    dilation = tuple(each - 1 for each in at_least(1, "dilation", pool.dilation, shape))
    dims = []
    for dim, (before, after) in enumerate(padding_pairs(pool.padding, shape)):
        size, stride = shape[2 + dim], strides[dim]
        reach = (kernel[dim] - 1) * (dilation[dim] + 1) + 1
        if (count := pooled_size(size, reach, stride, before, after, pool.ceil_mode)) < 1:
            expected = f"a reach of at most {size + before + after} along axis {2 + dim} of {shape}"
            raise mismatch("kernel", expected, reach)
        used = (
            max((count - 1) * stride + reach - size - before, -stride) if pool.ceil_mode else after
        )
        dims.append((count, before, used, max(used - after, 0)))
    sizes, padding_l, padding_r, overhang = zip(*dims, strict=True)
    is_counted = pool.algorithm == "avg_include_padding" and any(overhang)
    arguments = strides, kernel, dilation, padding_l, padding_r
    return _Windows((*shape[:2], *sizes), arguments, {"overhang": overhang if is_counted else None})


@binder("x")
def bind_pooling(
    call: CallDesc,
    pool: Pool,
    channels_last: bool | None = None,
    prop_kind: str = "forward_inference",
) -> Binding:
    [x] = call.inputs
    shape, arguments, extensions = _windows(pool, x.shape)
    given = prop_kind, pool.algorithm, x.md, resized(call, x, shape, channels_last), *arguments
    pd = PoolingForward.PrimitiveDesc._extended(extensions, call.engine, *given, attr=ATTR)
    return Binding(pd, shape, shape, has_fractions=pool.algorithm != "max")


@binder("diff_dst", "workspace", optional=["workspace"])
def bind_pooling_backward(call: CallDesc, pool: Pool, channels_last: bool, sizes: Shape) -> Binding:
    """`sizes` are src's spatial ones."""
    diff_dst, *workspace = call.inputs
    shape = (*diff_dst.shape[:2], *sizes)
    _, arguments, extensions = _windows(pool, shape)
    extensions["workspace_desc"] = workspace[0].md if workspace else None
    given = pool.algorithm, resized(call, diff_dst, shape, channels_last), diff_dst.md, *arguments
    pd = PoolingBackward.PrimitiveDesc._extended(extensions, call.engine, *given, attr=ATTR)
    return Binding(pd, shape)
