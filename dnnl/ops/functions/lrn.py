"""Local response normalization and its gradient."""

from typing import Any

from dnnl.core.errors import mismatch
from dnnl.core.values import as_float, as_int
from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.primitives.lrn import LrnBackward, LrnForward

Numbers = tuple[int, float, float, float]  # the size, alpha, beta and k


def lrn(
    x: Any,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """`x / (k + alpha / size * s) ** beta`, where s sums the squares of the nearest channels."""
    numbers = (
        as_int("size", size),
        as_float("alpha", alpha),
        as_float("beta", beta),
        as_float("k", k),
    )
    return run(bind_lrn, (numbers,), dtype, out, x)


@binder("x")
def bind_lrn(call: CallDesc, numbers: Numbers, is_whole: bool = False) -> Binding:
    [x] = call.inputs
    if not 2 <= len(x.shape) <= 5:
        raise mismatch("x", "N, C and up to 3 spatial axes", f"shape {x.shape}")
    if numbers[0] < 1:
        raise mismatch("size", "an integer of at least 1", numbers[0])
    given = call.engine, "forward", "across_channels", x.md, call.dst_like(x), *numbers
    pd = LrnForward.PrimitiveDesc._extended({"whole": int(is_whole)}, *given, attr=ATTR)
    return Binding(pd, x.shape, has_fractions=True)


@binder("x", "diff_dst")
def bind_lrn_backward(call: CallDesc, numbers: Numbers, is_whole: bool) -> Binding:
    x, diff_dst = call.inputs
    given = call.engine, "across_channels", call.dst_like(x), diff_dst.md, x.md, *numbers
    pd = LrnBackward.PrimitiveDesc._extended({"whole": int(is_whole)}, *given, attr=ATTR)
    return Binding(pd, x.shape)
