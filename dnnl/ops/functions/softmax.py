"""Softmax and its gradient."""

from typing import Any

from dnnl.core.values import as_int
from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.post_ops import PostOps
from dnnl.ops.shapes import position
from dnnl.primitives.softmax import SoftmaxBackward, SoftmaxForward


def softmax(
    x: Any, axis: int = -1, *, dtype: Any = None, out: Any = None, post_ops: PostOps = None
) -> Any:
    """`exp(x)` over its sum along `axis`. An entry of -inf gives 0. `out` may be `x`."""
    return run(bind_softmax, ("accurate", as_int("axis", axis)), dtype, out, x, post_ops=post_ops)


def log_softmax(
    x: Any, axis: int = -1, *, dtype: Any = None, out: Any = None, post_ops: PostOps = None
) -> Any:
    """The logarithm of `softmax`, which does not underflow on the way. `out` may be `x`."""
    return run(bind_softmax, ("log", as_int("axis", axis)), dtype, out, x, post_ops=post_ops)


@binder("x")
def bind_softmax(call: CallDesc, algorithm: str, axis: int) -> Binding:
    [x] = call.inputs
    given = x.md, call.dst_like(x), position(axis, x)
    pd = SoftmaxForward.PrimitiveDesc(call.engine, "forward", algorithm, *given, attr=ATTR)
    return Binding(pd, x.shape, has_fractions=True)


@binder("dst", "diff_dst")
def bind_softmax_backward(call: CallDesc, algorithm: str, axis: int) -> Binding:
    dst, diff_dst = call.inputs
    descs = call.dst_like(dst), diff_dst.md, dst.md
    pd = SoftmaxBackward.PrimitiveDesc(call.engine, algorithm, *descs, axis, attr=ATTR)
    return Binding(pd, dst.shape)
