"""Batch normalization, and its gradients."""

from typing import Any

from dnnl.core.enums import NormalizationFlags
from dnnl.core.errors import mismatch
from dnnl.core.values import as_float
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
from dnnl.primitives.batch_normalization import (
    BatchNormalizationBackward,
    BatchNormalizationForward,
)

_STATS = "mean", "variance"


def batch_norm(
    x: Any,
    scale: Any = None,
    shift: Any = None,
    *,
    mean: Any = None,
    variance: Any = None,
    eps: float = 1e-5,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """`(x - mean) / sqrt(variance + eps) * scale + shift`, for each channel of (N, C, ...).

    Without `mean` and `variance`, they are the batch's own. A 1-D `scale` or `shift` lies along
    the channels, and any other broadcasts to `x`. `out` may be `x`.
    """
    options = "forward_inference", as_float("eps", eps)
    return run(
        bind_batch_norm, options, dtype, out, x, mean, variance, scale, shift, post_ops=post_ops
    )


@binder("x", *_STATS, *AFFINE, numbers=AFFINE, optional=(*_STATS, *AFFINE))
def bind_batch_norm(call: CallDesc, prop_kind: str, eps: float) -> Binding:
    """In training, statistics that are not given are results too."""
    require_epsilon(eps)
    x, stats = call.inputs[0], [each for each in call.inputs if each.name in _STATS]
    channels, dst = (channels_of(x),), call.dst_like(x)
    if len(stats) == 1:
        raise mismatch(_STATS[stats[0].name == "mean"], f"an array, as {stats[0].name} is", None)
    for each in stats:
        each.require_shape(channels)
        if (given := each.md.data_type) != stats[0].md.data_type:
            raise mismatch(each.name, f"the type of mean, {stats[0].md.data_type}", given)
    vectors = call.inputs[1 + len(stats) :]
    affine = forward_affine(x, vectors, 1, dst.data_type, range(len(x.shape)))
    pd = BatchNormalizationForward.PrimitiveDesc._extended(
        channel_extensions(x, affine, *stats[:1]),
        *(call.engine, prop_kind, x.md, dst, eps, _flags(affine.flags, bool(stats))),
        attr=affine.attr,
    )
    return Binding(pd, x.shape, channels, has_fractions=True)


@binder("x", "diff_dst", *_STATS, "scale", optional=("scale",))
def bind_batch_norm_backward(
    call: CallDesc, prop_kind: str, eps: float, shift_type: object, were_given: bool
) -> Binding:
    """`were_given` says that the statistics are constants."""
    x, diff_dst, mean, _, *scale = call.inputs
    affine = backward_affine(scale[0] if scale else None, shift_type)
    descs = call.dst_like(x), diff_dst.md, x.md
    pd = BatchNormalizationBackward.PrimitiveDesc._extended(
        channel_extensions(x, affine, mean),
        *(call.engine, prop_kind, *descs, eps, _flags(affine.flags, were_given)),
        attr=ATTR,
    )
    return Binding(pd, x.shape, x.shape[1:2])


def _flags(flags: NormalizationFlags, has_stats: bool) -> NormalizationFlags:
    return flags | NormalizationFlags.USE_GLOBAL_STATS if has_stats else flags
