"""Group normalization, and its gradients."""

from typing import Any

from dnnl.core.values import as_float, as_int
from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.normalization import (
    AFFINE,
    backward_affine,
    channel_extensions,
    channels_of,
    forward_affine,
    require_epsilon,
)
from dnnl.ops.post_ops import PostOps
from dnnl.primitives.group_normalization import (
    GroupNormalizationBackward,
    GroupNormalizationForward,
)


def group_norm(
    x: Any,
    groups: int,
    scale: Any = None,
    shift: Any = None,
    *,
    eps: float = 1e-5,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """Normalizes each of so many groups of channels, in each sample of (N, C, ...).

    `groups=C` is instance normalization. A 1-D `scale` or `shift` lies along the channels, and any
    other broadcasts to `x`. `out` may be `x`.
    """
    options = "forward_inference", as_float("eps", eps), as_int("groups", groups)
    return run(bind_group_norm, options, dtype, out, x, scale, shift, post_ops=post_ops)


@binder("x", *AFFINE, numbers=AFFINE, optional=AFFINE)
def bind_group_norm(call: CallDesc, prop_kind: str, eps: float, groups: int) -> Binding:
    """In training, the statistics are results too."""
    require_epsilon(eps)
    x, *vectors = call.inputs
    channels_of(x)
    dst = call.dst_like(x)
    affine = forward_affine(x, vectors, 1, dst.data_type, range(len(x.shape)))
    pd = GroupNormalizationForward.PrimitiveDesc._extended(
        channel_extensions(x, affine),
        *(call.engine, prop_kind, x.md, dst, groups, eps, affine.flags),
        attr=affine.attr,
    )
    return Binding(pd, x.shape, (x.shape[0], groups), has_fractions=True)


@binder("x", "diff_dst", "mean", "variance", "scale", optional=("scale",))
def bind_group_norm_backward(
    call: CallDesc, prop_kind: str, eps: float, shift_type: object, groups: int
) -> Binding:
    x, diff_dst, mean, _, *scale = call.inputs
    affine = backward_affine(scale[0] if scale else None, shift_type)
    pd = GroupNormalizationBackward.PrimitiveDesc._extended(
        channel_extensions(x, affine, mean),
        *(call.engine, prop_kind, call.dst_like(x), diff_dst.md, x.md, groups, eps, affine.flags),
        attr=ATTR,
    )
    return Binding(pd, x.shape, x.shape[1:2])
