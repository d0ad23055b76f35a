"""Convolution, its transpose, and their gradients, with PyTorch's weights and parameters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from dnnl.core.data_type import INTEGERS
from dnnl.core.enums import Arg
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.values import as_int
from dnnl.ops.binding import ATTR, Binding, CallDesc, Shape, binder
from dnnl.ops.calls import run
from dnnl.ops.post_ops import PostOps
from dnnl.ops.promotion import product_type
from dnnl.ops.spatial import (
    Padding,
    Sizes,
    as_padding,
    as_sizes,
    at_least,
    padding_pairs,
    resized,
)
from dnnl.primitives import convolution, deconvolution
from dnnl.primitives.matmul import require_factors
from dnnl.runtime.primitive_desc import PrimitiveDesc, described


class Conv(NamedTuple):
    """A convolution as PyTorch states it."""

    stride: int | Shape
    padding: int | tuple[int | Shape, ...]
    dilation: int | Shape
    groups: int
    output_padding: int | Shape | None  # None unless it is transposed
    fpmath_mode: str

    @property
    def is_transposed(self) -> bool:
        return self.output_padding is not None


def conv(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    fpmath_mode: str = "strict",
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """Convolves (N, IC, spatial...) with `w`, (OC, IC/groups, K...), and adds `bias`, (OC,).

    The kernel is not flipped, and a dilation of 1 is dense. Types and `fpmath_mode` are `matmul`'s.
    """
    options = (_conv(stride, padding, dilation, groups, None, fpmath_mode),)
    return run(bind_convolution, options, dtype, out, x, w, bias, post_ops=post_ops)


def conv_transpose(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    fpmath_mode: str = "strict",
    dtype: Any = None,
    out: Any = None,
    post_ops: PostOps = None,
) -> Any:
    """The transpose of `conv` with the same `w`, which here is (IC, OC/groups, K...).

    `padding` crops the result, and `output_padding` lengthens it at the end.
    """
    tail = as_sizes("output_padding", output_padding)
    options = (_conv(stride, padding, dilation, groups, tail, fpmath_mode),)
    return run(bind_convolution, options, dtype, out, x, w, bias, post_ops=post_ops)


def _conv(stride: Any, padding: Any, dilation: Any, groups: Any, tail: Any, mode: str) -> Conv:
    window = as_sizes("stride", stride), as_padding(padding), as_sizes("dilation", dilation)
    return Conv(*window, as_int("groups", groups), tail, mode)


class Geometry(NamedTuple):
    """A `Conv` with a value for each spatial dim. The output padding is taken off `after`."""

    strides: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]
    dilations: Sequence[int]

    def sizes(self, x: Sequence[int], kernel: Sequence[int], is_transposed: bool) -> Shape:
        """The result's, from the spatial ones of its source."""
        found = []
        for size, taps, stride, before, after, dilation in zip(x, kernel, *self, strict=True):
            lost = (taps - 1) * dilation + 1 - before - after
            found.append(
                (size - 1) * stride + lost if is_transposed else (size - lost) // stride + 1
            )
        return tuple(found)


def _geometry(conv: Conv, shape: Shape) -> Geometry:
    strides = at_least(1, "stride", conv.stride, shape)
    dilations = at_least(1, "dilation", conv.dilation, shape)
    tails = at_least(0, "output_padding", conv.output_padding or 0, shape)
    if any(tail >= max(steps) for tail, *steps in zip(tails, strides, dilations, strict=True)):
        raise mismatch(
            "output_padding", "less than the stride or the dilation", conv.output_padding
        )
    before, after = zip(*padding_pairs(conv.padding, shape), strict=True)
    return Geometry(strides, before, [a - b for a, b in zip(after, tails, strict=True)], dilations)


def _result_shape(conv: Conv, geometry: Geometry, x: Shape, w: Shape) -> Shape:
    groups, because = conv.groups, f"as x has shape {x}"
    if groups < 1 or x[1] % groups:
        raise mismatch("groups", f"a divisor of the {x[1]} channels of x", groups)
    if conv.is_transposed and (len(w) != len(x) or w[0] != x[1]):
        raise mismatch("w", f"shape ({x[1]}, OC/groups, K...), {because}", w)
    if not conv.is_transposed and (len(w) != len(x) or w[1] * groups != x[1] or w[0] % groups):
        because += f" and {groups} groups share OC" if groups > 1 else ""
        raise mismatch("w", f"shape (OC, {x[1] // groups}, K...), {because}", w)
    if min(w[2:]) < 1 or min(sizes := geometry.sizes(x[2:], w[2:], conv.is_transposed)) < 1:
        raise mismatch("w", f"a kernel that leaves a result, given the padding, {because}", w)
    return x[0], w[1] * groups if conv.is_transposed else w[0], *sizes


def _weights(conv: Conv, w: MemoryDesc) -> MemoryDesc:
    """As oneDNN has them."""
    if conv.groups > 1:
        w = w.reshape((conv.groups, w.dims[0] // conv.groups, *w.dims[1:]))
    if not conv.is_transposed:
        return w
    order, oc = list(range(len(w.dims))), int(conv.groups > 1)
    order[oc : oc + 2] = oc + 1, oc
    return w.permute_axes(order)


def _described(
    ops: tuple[type[Op], type[Op]], call: CallDesc, conv: Conv, geometry: Geometry, **descs: Any
) -> PrimitiveDesc:
    """`ops` are the convolution's and the deconvolution's."""
    strides, before, after, dilations = geometry
    if conv.is_transposed and any(a <= -b for a, b in zip(after, strides, strict=True)):
        descs["has_long_tail"] = True
    return described(
        ops[conv.is_transposed],
        engine=call.engine,
        algorithm="direct",
        strides=strides,
        dilates=[each - 1 for each in dilations],
        padding_l=before,
        padding_r=after,
        attr=attrs.evolve(ATTR, fpmath_mode=conv.fpmath_mode),
        **descs,
    )


@binder("x", "w", "bias", optional=["bias"])
def bind_convolution(call: CallDesc, conv: Conv, channels_last: bool | None = None) -> Binding:
    x, w, *biases = call.inputs
    geometry = _geometry(conv, x.shape)
    shape = _result_shape(conv, geometry, x.shape, w.shape)
    require_factors("convolution", x=x.md, w=w.md)
    for bias in biases:
        bias.require_shape(shape[1:2])
    pd = _described(
        (convolution.ConvolutionForwardOp, deconvolution.DeconvolutionForwardOp),
        call,
        conv,
        geometry,
        prop_kind="forward_inference",
        src_desc=x.md,
        weights_desc=_weights(conv, w.md),
        bias_desc=biases[0].md if biases else None,
        dst_desc=resized(call, x, shape, channels_last, product_type(x, w)),
    )
    has_fractions = any(each.md.data_type not in INTEGERS for each in biases)
    return Binding(pd, shape, has_fractions=has_fractions, arrays={Arg.WEIGHTS: w.md})


@binder("w", "diff_dst")
def bind_convolution_backward_data(
    call: CallDesc, conv: Conv, channels_last: bool, sizes: Shape
) -> Binding:
    """`sizes` are src's spatial ones."""
    w, diff_dst = call.inputs
    channels = w.shape[0] if conv.is_transposed else w.shape[1] * conv.groups
    shape = diff_dst.shape[0], channels, *sizes
    pd = _described(
        (convolution.ConvolutionBackwardDataOp, deconvolution.DeconvolutionBackwardDataOp),
        call,
        conv,
        _geometry(conv, shape),
        diff_src_desc=resized(call, diff_dst, shape, channels_last),
        weights_desc=_weights(conv, w.md),
        diff_dst_desc=diff_dst.md,
    )
    return Binding(pd, shape, arrays={Arg.WEIGHTS: w.md})


@binder("x", "diff_dst")
def bind_convolution_backward_weights(
    call: CallDesc, conv: Conv, channels_last: bool, kernel: Shape, has_bias: bool
) -> Binding:
    x, diff_dst = call.inputs
    rows, columns = (x, diff_dst) if conv.is_transposed else (diff_dst, x)
    shape = rows.shape[1], columns.shape[1] // conv.groups, *kernel
    diff_w, channels = resized(call, x, shape, channels_last), diff_dst.shape[1:2]
    pd = _described(
        (convolution.ConvolutionBackwardWeightsOp, deconvolution.DeconvolutionBackwardWeightsOp),
        call,
        conv,
        _geometry(conv, x.shape),
        src_desc=x.md,
        diff_weights_desc=_weights(conv, diff_w),
        diff_bias_desc=MemoryDesc(channels, diff_w.data_type) if has_bias else None,
        diff_dst_desc=diff_dst.md,
    )
    return Binding(pd, shape, channels, arrays={Arg.DIFF_WEIGHTS: diff_w})
