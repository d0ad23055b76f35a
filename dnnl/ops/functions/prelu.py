"""PReLU and its gradients."""

from typing import Any

from dnnl.core.data_type import INTEGERS
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.values import as_int
from dnnl.ops.binding import ATTR, ArrayDesc, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.shapes import aligned, position
from dnnl.primitives.prelu import PreluBackward, PreluForward


def prelu(x: Any, weights: Any, *, axis: int = 1, dtype: Any = None, out: Any = None) -> Any:
    """`x` where it is positive, else `x * weights`. `out` may be `x`.

    1-D weights lie along `axis`. Any others broadcast to `x` as in NumPy.
    """
    return run(bind_prelu, (as_int("axis", axis),), dtype, out, x, weights)


def prelu_backward(x: Any, weights: Any, diff_dst: Any, *, axis: int = 1) -> tuple[Any, Any]:
    """The gradients of `prelu` for `x` and for `weights`, each with that array's shape and type."""
    options = (as_int("axis", axis),)
    pair: tuple[Any, Any] = run(bind_prelu_backward, options, None, None, x, weights, diff_dst)
    return pair


@binder("x", "weights")
def bind_prelu(call: CallDesc, axis: int) -> Binding:
    x, weights = call.inputs
    dst = call.dst(x.shape, x.md.dims, x.md.data_type, "any")
    descs = x.md, _slopes(weights, x, axis), dst
    pd = PreluForward.PrimitiveDesc(call.engine, "forward", *descs, attr=ATTR)
    return Binding(pd, x.shape, has_fractions=weights.md.data_type not in INTEGERS)


@binder("x", "weights", "diff_dst")
def bind_prelu_backward(call: CallDesc, axis: int) -> Binding:
    x, weights, diff_dst = call.inputs
    diff_dst.require_shape(x.shape)
    slopes = _slopes(weights, x, axis)
    diff_weights = call.dst(weights.shape, slopes.dims, slopes.data_type, "any")
    descs = x.md, slopes, call.dst_like(x), diff_weights, diff_dst.md
    pd = PreluBackward.PrimitiveDesc(call.engine, *descs, attr=ATTR)
    return Binding(pd, x.shape, weights.shape)


def _slopes(weights: ArrayDesc, x: ArrayDesc, axis: int) -> MemoryDesc:
    """The weights' descriptor at the rank of x."""
    if axis != 1:  # the default must also serve a vector with one slope
        position(axis, x)
    if len(weights.shape) == 1 and weights.shape != (1,):
        return aligned(weights, x, axis, f" along axis {axis}")
    return aligned(weights, x)
