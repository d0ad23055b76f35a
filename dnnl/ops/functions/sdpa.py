"""Scaled dot-product attention and its gradients."""

from typing import Any

from dnnl.core.memory_desc import MemoryDesc, resolved
from dnnl.core.values import as_float
from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.promotion import promoted
from dnnl.ops.shapes import require_broadcast, with_rank
from dnnl.primitives.sdpa import (
    SdpaBackward,
    SdpaForward,
    as_causal,
    require_heads,
    require_types,
)

_PLAIN = None, None


def attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    *,
    scale: float | None = None,
    causal: str | None = None,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """`softmax(scale * q @ k.T + mask) @ v` for each head. `scale` defaults to 1 / sqrt(D).

    q is (B, H, Sq, D), k (B, Hkv, Skv, D) and v (B, Hkv, Skv, Dv), where Hkv divides H. A mask
    broadcasts to (B, H, Sq, Skv), and one of bool or u8 keeps the scores where it is true.
    `causal` is "top_left" or "bottom_right". A row that sees nothing gives zeros.
    """
    if scale is None and causal is None:
        return run(bind_attention, _PLAIN, dtype, out, q, k, v, mask)
    options = None if scale is None else as_float("scale", scale), as_causal("causal", causal)
    return run(bind_attention, options, dtype, out, q, k, v, mask)


def _mask_desc(call: CallDesc) -> MemoryDesc | None:
    """After the checks of all four inputs, in the caller's words."""
    q, k, v, *others = call.inputs
    require_heads(q=q.shape, k=k.shape, v=v.shape)
    mask = next((each for each in others if each.name == "mask"), None)
    for each in filter(None, (q, k, v, mask)):
        require_types(each.name, each.md.data_type, each is mask)
    if mask is None:
        return None
    require_broadcast(mask, (*q.shape[:3], k.shape[2]))
    return mask.md.reshape(with_rank(mask.shape, 4))


@binder("q", "k", "v", "mask", optional=("mask",))
def bind_attention(
    call: CallDesc, scale: float | None, causal: str | None, is_training: bool = False
) -> Binding:
    """In training, a second result has each row's log-sum-exp."""
    (q, k, v), mask = call.inputs[:3], _mask_desc(call)
    shape = *q.shape[:3], v.shape[3]
    dst = resolved(call.dst(shape, shape, promoted([q, k, v]), "any"), q.md)
    given = call.engine, "forward" if is_training else "forward_inference", q.md, k.md, v.md, dst
    pd = SdpaForward.PrimitiveDesc(*given, mask_desc=mask, scale=scale, causal=causal, attr=ATTR)
    return Binding(pd, shape, shape[:3])


@binder("q", "k", "v", "mask", "dst", "lse", "diff_dst", optional=("mask",))
def bind_attention_backward(
    call: CallDesc,
    scale: float | None,
    causal: str | None,
    wants_diff_mask: bool = False,
    is_deterministic: bool = True,
) -> Binding:
    (q, k, v, *masks, dst, _, diff_dst), mask = call.inputs, _mask_desc(call)
    diff_mask = MemoryDesc(mask.dims, mask.data_type) if mask and wants_diff_mask else None
    pd = SdpaBackward.PrimitiveDesc(
        call.engine,
        *(call.dst_like(q), call.dst_like(k), call.dst_like(v), diff_dst.md),
        *(q.md, k.md, v.md, dst.md),
        mask_desc=mask,
        diff_mask_desc=diff_mask,
        scale=scale,
        causal=causal,
        attr=ATTR if is_deterministic else None,
    )
    return Binding(pd, q.shape, other_shapes=[each.shape for each in (k, v, *masks)])
