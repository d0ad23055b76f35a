"""Layer and RMS normalization, and their gradients."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from dnnl.core.data_type import DataType, as_data_type, float_arithmetic
from dnnl.core.enums import Arg, NormalizationFlags
from dnnl.core.errors import invalid, mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.post_ops import Binary
from dnnl.core.values import as_float, as_int
from dnnl.ops.binding import ATTR, ArrayDesc, Binding, CallDesc, attr_for, binder
from dnnl.ops.calls import run
from dnnl.ops.post_ops import PostOps
from dnnl.ops.promotion import with_held_numbers
from dnnl.ops.shapes import aligned, position
from dnnl.primitives.layer_normalization import (
    LayerNormalizationBackward,
    LayerNormalizationForward,
)

_FLAGS = {"scale": NormalizationFlags.USE_SCALE, "shift": NormalizationFlags.USE_SHIFT}
_POST_OPS = {"scale": "mul", "shift": "add"}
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


@binder("x", *_FLAGS, numbers=_FLAGS, optional=_FLAGS)
def bind_norm(call: CallDesc, prop_kind: str, is_rms: bool, eps: float, axis: int = -1) -> Binding:
    """In training, the statistics are results too."""
    if not eps >= 0:
        raise mismatch("eps", "a number that is not negative", eps)
    x, *affine = call.inputs
    axis, rank = position(axis, x), len(x.md.dims)
    order = (*range(axis), *range(axis + 1, rank), axis)  # the primitive normalizes its last dim
    places = list(map(order.index, range(rank)))
    src, dst = x.md.permute_axes(places), call.dst_like(x).permute_axes(places)
    attr, vector_type = attr_for((Arg[it.name.upper()], it) for it in affine), _vector_type(affine)
    vector = MemoryDesc(src.dims[-1:], vector_type)
    if any(each.is_weak or each.md != vector for each in affine):
        # The primitive's own are dense vectors of one type. Post-ops take whatever broadcasts.
        held = with_held_numbers(call.inputs, dst.data_type)[1:]
        mds = {it.name: aligned(it, x, axis if len(it.shape) == 1 else -1) for it in held}
        steps = [Binary(_POST_OPS[name], md.permute_axes(places)) for name, md in mds.items()]
        operands = ((Arg.post_op(index) | Arg.SRC_1, it) for index, it in enumerate(held))
        affine, attr = [], attr_for(operands, attrs.evolve(ATTR, post_ops=steps))
    stat_tag = None if call.is_row_major else "any"
    pd = LayerNormalizationForward.PrimitiveDesc(
        call.engine,
        prop_kind,
        src,
        dst,
        eps,
        _flags(is_rms, affine),
        stat_desc=MemoryDesc(src.dims[:-1] or (1,), float_arithmetic([x.md.data_type]), stat_tag),
        scale_shift_data_type=vector_type,
        attr=attr,
    )
    moved = order if axis != rank - 1 else ()
    return Binding(pd, x.shape, src.dims[:-1], has_fractions=True, order=moved)


@binder("x", "diff_dst", "mean", "variance", "scale", optional=("mean", "scale"))
def bind_norm_backward(call: CallDesc, prop_kind: str, eps: float, shift_type: object) -> Binding:
    """Of the shift, the gradients need only its type: None if there was no shift."""
    given = {each.name: each for each in call.inputs}
    x, scale = given["x"], [given["scale"]] if "scale" in given else []
    flags = _flags("mean" not in given, scale)
    if shift_type is not None:
        flags |= NormalizationFlags.USE_SHIFT
    vector_type = _vector_type(scale) if shift_type is None else as_data_type("bias", shift_type)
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
