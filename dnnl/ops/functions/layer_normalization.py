"""Layer and RMS normalization, and their gradients."""

from collections.abc import Sequence
from typing import Any

import attrs

from dnnl.core import post_ops
from dnnl.core.data_type import DataType, float_arithmetic
from dnnl.core.enums import NormalizationFlags
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.values import as_float
from dnnl.ops.binding import ATTR, ArrayDesc, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.promotion import with_held_numbers
from dnnl.ops.shapes import aligned
from dnnl.primitives.layer_normalization import (
    LayerNormalizationBackward,
    LayerNormalizationForward,
)

_FLAGS = {"scale": NormalizationFlags.USE_SCALE, "shift": NormalizationFlags.USE_SHIFT}
_POST_OPS = {"scale": "mul", "shift": "add"}


def layer_norm(
    x: Any,
    scale: Any = None,
    shift: Any = None,
    *,
    eps: float = 1e-5,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """`(x - mean) / sqrt(variance + eps) * scale + shift`, over the last axis. `out` may be `x`.

    `scale` and `shift` broadcast to `x`.
    """
    options = "forward_inference", False, as_float("eps", eps)
    affine = () if scale is None and shift is None else (scale, shift)
    return run(bind_norm, options, dtype, out, x, *affine)


def rms_norm(
    x: Any, scale: Any = None, *, eps: float = 1e-5, dtype: Any = None, out: Any = None
) -> Any:
    """`x / sqrt(mean(x ** 2) + eps) * scale`, over the last axis. `out` may be `x`.

    `scale` broadcasts to `x`.
    """
    options = "forward_inference", True, as_float("eps", eps)
    return run(bind_norm, options, dtype, out, x, *(() if scale is None else (scale,)))


@binder("x", *_FLAGS, numbers=_FLAGS, optional=_FLAGS)
def bind_norm(call: CallDesc, prop_kind: str, is_rms: bool, eps: float) -> Binding:
    """In training, the statistics are results too."""
    if not eps >= 0:
        raise mismatch("eps", "a number that is not negative", eps)
    x, *affine = call.inputs
    dst, attr, vector_type = call.dst_like(x), ATTR, _vector_type(affine)
    vector = MemoryDesc(x.md.dims[-1:], vector_type)
    if any(each.is_weak or each.md != vector for each in affine):
        # The primitive's own are dense vectors of one type. Post-ops take whatever broadcasts.
        held = with_held_numbers(call.inputs, dst.data_type)[1:]
        steps = [post_ops.Binary(_POST_OPS[each.name], aligned(each, x)) for each in held]
        affine, attr = [], attrs.evolve(ATTR, post_ops=steps)
    pd = LayerNormalizationForward.PrimitiveDesc(
        call.engine,
        prop_kind,
        x.md,
        dst,
        eps,
        _flags(is_rms, affine),
        stat_desc=MemoryDesc(x.shape[:-1] or (1,), float_arithmetic([x.md.data_type]), "any"),
        scale_shift_data_type=vector_type,
        attr=attr,
    )
    return Binding(pd, x.shape, x.shape[:-1])


@binder("x", "diff_dst", "mean", "variance", "scale", optional=("mean", "scale"))
def bind_norm_backward(call: CallDesc, prop_kind: str, eps: float, shift_type: object) -> Binding:
    """Of the shift, the gradients need only its type: None if there was no shift."""
    given = {each.name: each for each in call.inputs}
    x, scale = given["x"], [given["scale"]] if "scale" in given else []
    flags = _flags("mean" not in given, scale)
    if shift_type is not None:
        flags |= NormalizationFlags.USE_SHIFT
    vector_type = shift_type or _vector_type(scale)
    pd = LayerNormalizationBackward.PrimitiveDesc(
        call.engine,
        prop_kind,
        call.dst_like(x),
        given["diff_dst"].md,
        x.md,
        eps,
        flags,
        stat_desc=given["variance"].md,
        scale_shift_data_type=vector_type,
        diff_scale_shift_data_type=vector_type,
        attr=ATTR,
    )
    return Binding(pd, x.shape, x.shape[-1:])


def _flags(is_rms: bool, vectors: Sequence[ArrayDesc]) -> NormalizationFlags:
    flags = NormalizationFlags.RMS_NORM if is_rms else NormalizationFlags.NONE
    for vector in vectors:
        flags |= _FLAGS[vector.name]
    return flags


def _vector_type(vectors: Sequence[ArrayDesc]) -> DataType:
    return vectors[0].md.data_type if vectors else DataType.f32
