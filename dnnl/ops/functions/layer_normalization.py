"""Layer and RMS normalization, and their gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dnnl.core.data_type import float_arithmetic
from dnnl.core.enums import NormalizationFlags
from dnnl.core.errors import invalid
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.values import as_float, as_int
from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.normalization import AFFINE, Affine, backward_affine, forward_affine, require_epsilon
from dnnl.ops.post_ops import PostOps
from dnnl.ops.shapes import position
from dnnl.primitives.layer_normalization import (
    LayerNormalizationBackward,
    LayerNormalizationForward,
)

_SEQUENCES = tuple, list


def layer_norm(
    x: Any,
    scale: Any = None,
    shift: Any = None,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """`(x - mean) / sqrt(variance + eps) * scale + shift`, along `axis`. `out` may be `x`.

    A 1-D `scale` or `shift` lies along `axis`. Any other broadcasts to `x`.
    """
    if isinstance(scale, _SEQUENCES):
        _refuse_a_shape("layer_norm", x, scale)
    options = "forward_inference", False, as_float("eps", eps), as_int("axis", axis)
    if scale is None and shift is None:  # as each None would lengthen the call's key
        return run(bind_norm, options, dtype, out, x, post_ops=post_ops)
    return run(bind_norm, options, dtype, out, x, scale, shift, post_ops=post_ops)


def rms_norm(
    x: Any,
    scale: Any = None,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """`x / sqrt(mean(x ** 2) + eps) * scale`, along `axis`. `out` may be `x`.

    A 1-D `scale` lies along `axis`. Any other broadcasts to `x`.
    """
    if isinstance(scale, _SEQUENCES):
        _refuse_a_shape("rms_norm", x, scale)
    options = "forward_inference", True, as_float("eps", eps), as_int("axis", axis)
    if scale is None:
        return run(bind_norm, options, dtype, out, x, post_ops=post_ops)
    return run(bind_norm, options, dtype, out, x, scale, post_ops=post_ops)


def _refuse_a_shape(function: str, x: Any, scale: Sequence[Any]) -> None:
    """PyTorch's function has `normalized_shape` in this place, which would broadcast."""
    shape = tuple(x.shape) if hasattr(x, "shape") else np.shape(np.array(x, object))
    is_shape = (
        bool(scale)
        and all(type(it) is int for it in scale)
        and shape[-len(scale) :] == tuple(scale)
    )
    # A whole vector of scales may spell the shape by chance.
    if type(scale).__name__ == "Size" or (is_shape and len(scale) != shape[-1]):
        raise invalid(
            "scale",
            f": got {scale}, which is the shape to normalize over; call ops.{function}(x, weight),"
            f" or dnnl.torch.{function}(x, normalized_shape, weight) for PyTorch's order",
        )


@binder("x", *AFFINE, numbers=AFFINE, optional=AFFINE)
def bind_norm(call: CallDesc, prop_kind: str, is_rms: bool, eps: float, axis: int = -1) -> Binding:
    """In training, the statistics are results too."""
    require_epsilon(eps)
    x, *vectors = call.inputs
    axis, rank = position(axis, x), len(x.md.dims)
    order = (*range(axis), *range(axis + 1, rank), axis)  # the primitive normalizes its last dim
    places = list(map(order.index, range(rank)))
    src, dst = x.md.permute_axes(places), call.dst_like(x).permute_axes(places)
    affine = forward_affine(x, vectors, axis, dst.data_type, places)
    stat_tag = None if call.is_row_major else "any"
    pd = LayerNormalizationForward.PrimitiveDesc(
        call.engine,
        prop_kind,
        src,
        dst,
        eps,
        _flags(is_rms, affine),
        stat_desc=MemoryDesc(src.dims[:-1] or (1,), float_arithmetic([x.md.data_type]), stat_tag),
        scale_shift_data_type=affine.data_type,
        attr=affine.attr,
    )
    moved = order if axis != rank - 1 else ()
    return Binding(pd, x.shape, src.dims[:-1], has_fractions=True, order=moved)


@binder("x", "diff_dst", "mean", "variance", "scale", optional=("mean", "scale"))
def bind_norm_backward(call: CallDesc, prop_kind: str, eps: float, shift_type: object) -> Binding:
    given = {each.name: each for each in call.inputs}
    x, affine = given["x"], backward_affine(given.get("scale"), shift_type)
    pd = LayerNormalizationBackward.PrimitiveDesc(
        call.engine,
        prop_kind,
        call.dst_like(x),
        given["diff_dst"].md,
        x.md,
        eps,
        _flags("mean" not in given, affine),
        stat_desc=given["variance"].md,
        scale_shift_data_type=affine.data_type,
        diff_scale_shift_data_type=affine.data_type,
        attr=ATTR,
    )
    return Binding(pd, x.shape, x.shape[-1:])


def _flags(is_rms: bool, affine: Affine) -> NormalizationFlags:
    return affine.flags | NormalizationFlags.RMS_NORM if is_rms else affine.flags
