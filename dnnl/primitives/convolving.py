"""What convolution and deconvolution share. Each of their passes is one of a convolution's three.

A convolution relates three tensors, which are named as in cuDNN:

    y[n, g * Y + j, o] = the sum over c and k of x[n, g * X + c, o * stride - padding + k * spacing]
                         * w[g, j, c, k]

A pass computes one of them, or its gradient, from the two others. A deconvolution only names them
otherwise: its src is y, its dst is x, and its weights have j and c exchanged. So an engine that
goes by `x`, `w`, `y` and `tensors` need not tell the two apart.
"""

from collections.abc import Mapping
from functools import cached_property
from math import prod
from typing import Any, ClassVar, cast

from dnnl.core.data_type import INTEGERS
from dnnl.core.enums import Algorithm, Arg, PropKind, arg_name, as_member
from dnnl.core.errors import mismatch
from dnnl.core.fields import Param, descriptor, direction, input, output
from dnnl.core.layout import Dims, dims_text, keyed_text
from dnnl.core.memory_desc import MemoryDesc, is_any, ordered
from dnnl.core.op import ALL_POST_OPS
from dnnl.core.values import as_instance
from dnnl.primitives.matmul import require_factors
from dnnl.primitives.spatial import MAX_REACH, SpatialOp, WindowDim, each_at_least, require_windows

_SRC = {"any_like": "src_order", "cli": ""}
_WEIGHTS = {"any_like": "weights_order", "cli": ""}
_BIAS = {"any_like": "vector", "is_optional": True, "is_always_logged": True}
_DST = {"any_like": "dst_order", "cli": ""}


def direct(family: str) -> Algorithm:
    """Every algorithm gives the same sum, and the descriptor reports the one that runs."""

    def check(name: str, value: object, _: object) -> Algorithm:
        as_member(name, value, Algorithm, f"{family}_")
        return Algorithm[f"{family}_direct"]

    return cast(Algorithm, Param("alg", Algorithm, check, family))


def convolution_text(src: Dims, dst: Dims, groups: Dims, *window: Dims) -> str:
    """As oneDNN writes a problem. `window` has the kernel, strides, dilation and padding."""
    keys: dict[str, Any] = dict(zip("oksdp", (dst[2:], *window), strict=True))
    spatial = keyed_text(src, "_", **keys).partition("_")[2]
    return "".join(f"g{each}" for each in groups) + f"mb{src[0]}_ic{src[1]}oc{dst[1]}_{spatial}"


class ConvolutionOp(SpatialOp):
    """In `tensors`, w is (G, Y, X, K...), and the bias and the weights' scales broadcast to dst."""

    x: ClassVar[Arg]
    w: ClassVar[Arg]
    y: ClassVar[Arg]
    factors: ClassVar[tuple[Arg, Arg]]  # those two of them that it reads
    is_transposed: ClassVar[bool] = False  # a deconvolution
    same_dims = ("N",)

    strides = each_at_least(1)
    dilates = each_at_least(0)
    padding_l = each_at_least(0)
    padding_r = each_at_least(-MAX_REACH)

    @property
    def weights_parameter(self) -> str:
        return "weights_desc" if self.w is Arg.WEIGHTS else "diff_weights_desc"

    @cached_property
    def weights_dims(self) -> Dims:
        """(G, OC/G, IC/G, K...), checked before any layout is resolved."""
        name, src, dst = self.weights_parameter, self.src_dims, self.dst_dims
        given = as_instance(name, self.given[name], MemoryDesc).dims
        dims = given if len(given) > len(src) else (1, *given)
        if len(dims) != len(src) + 1:
            ranks = f"{len(src)} dims, (OC, IC, K...), or {len(src) + 1} with groups"
            expected = f"{ranks}, as {self.src_parameter} is {dims_text(src)}"
            raise mismatch(name, expected, dims_text(given))
        for letters, parameter, tensor, channels in (
            ("IC", self.src_parameter, src, dims[2]),
            ("OC", self.dst_parameter, dst, dims[1]),
        ):
            if dims[0] * channels != tensor[1]:
                what = f"G * {letters}/G" if dims == given else letters
                expected = f"{what} to be {tensor[1]}, as {parameter} is {dims_text(tensor)}"
                raise mismatch(name, expected, dims_text(given))
        if 0 in dims[3:]:
            raise mismatch(name, "a kernel of at least one tap", dims_text(given))
        return dims

    @property
    def has_groups(self) -> bool:
        """Whether the user's weights have that dim."""
        return len(self.given[self.weights_parameter].dims) == len(self.weights_dims)

    @property
    def groups(self) -> int:
        return self.weights_dims[0]

    @property
    def kernel(self) -> Dims:
        return self.weights_dims[3:]

    @cached_property
    def windows(self) -> list[WindowDim]:
        """For each spatial dim. Their `src` is x's size, and their `dst` y's."""
        sizes = self.src_dims[2:], self.dst_dims[2:]
        x, y = reversed(sizes) if self.is_transposed else sizes
        spacing = (each + 1 for each in self.dilates)
        return list(map(WindowDim, x, y, self.kernel, self.strides, spacing, self.padding_l))

    @property
    def terms(self) -> int:
        """The most products in one element of the result."""
        if self.outputs[0] == self.w:
            return self.dst_dims[0] * prod(self.dst_dims[2:])
        return self.weights_dims[2 if self.is_forward else 1] * prod(self.kernel)

    @property
    def is_depthwise(self) -> bool:
        """Whether there are several groups, each with one channel of x."""
        return self.groups > 1 and self.weights_dims[1 if self.is_transposed else 2] == 1

    def _data_order(self, other: str) -> MemoryDesc:
        if self.is_depthwise and not is_any(self.given[other]):
            return cast(MemoryDesc, self.given[other])
        return ordered([0, *range(2, len(self.src_dims)), 1])

    @property
    def src_order(self) -> MemoryDesc:
        """channels last; if depthwise, dst"""
        return self._data_order(self.dst_parameter)

    @property
    def dst_order(self) -> MemoryDesc:
        """channels last; if depthwise, src"""
        return self._data_order(self.src_parameter)

    @property
    def weights_order(self) -> MemoryDesc:
        """IC innermost"""
        g, oc, ic, *kernel = range(len(self.weights_dims))
        order = [g, oc, *kernel, ic]
        return ordered(order if self.has_groups else [dim - 1 for dim in order[1:]])

    @property
    def vector(self) -> MemoryDesc:
        """row-major"""
        name, channels = "bias_desc" if self.is_forward else "diff_bias_desc", self.dst_dims[1]
        if (dims := self.given[name].dims) != (channels,):
            because = f"as {self.dst_parameter} is {dims_text(self.dst_dims)}"
            raise mismatch(name, f"1 dim of {channels}, {because}", dims_text(dims))
        return ordered([0])

    @property
    def channel_dims(self) -> Dims:
        return 1, self.dst_dims[1], *(1,) * self.spatial_rank

    @cached_property
    def tensors(self) -> Mapping[int, MemoryDesc]:
        tensors, rank = dict(super().tensors), len(self.weights_dims)
        tensors[self.w] = tensors[self.w].reshape(self.weights_dims)
        if self.is_transposed:
            tensors[self.w] = tensors[self.w].permute_axes([0, 2, 1, *range(3, rank)])
        for arg, own_rank in (Arg.ATTR_SCALES, rank - 1), (Arg.ATTR_ZERO_POINTS, rank):
            if desc := tensors.get(arg | self.w):
                dims = 1, prod(desc.dims), *(1,) * (own_rank - 2)
                tensors[arg | self.w] = MemoryDesc(dims, desc.data_type)
        return tensors

    def least_padding_r(self, stride: int) -> int:
        return 1 - stride

    def check(self) -> None:
        if self.given.get("bias_desc") or self.given.get("diff_bias_desc"):
            _ = self.vector
        names = [self.src_parameter, self.dst_parameter]
        x, y = reversed(names) if self.is_transposed else names
        image, result = self.given[x].dims, self.given[y].dims
        for dim, (each, after) in enumerate(zip(self.windows, self.padding_r, strict=True), 2):
            if after < (least := self.least_padding_r(each.stride)):
                expected = f"at least {least}, 1 less the stride, in dim {dim}"
                raise mismatch("padding_r", expected, after)
            require_windows(each, after, dim, self.weights_parameter, image, y, result)
        parameters = (str(self.own_fields[arg].parameter) for arg in self.factors)
        require_factors(self.kind, **{name: self.given[name] for name in parameters})

    def shapes_text(self) -> str:
        groups = self.weights_dims[: self.has_groups]
        window = self.kernel, self.strides, self.dilates, self.padding_l
        return convolution_text(self.src_dims, self.dst_dims, groups, *window)


class ForwardOp(ConvolutionOp):
    factors = Arg.SRC, Arg.WEIGHTS

    prop_kind = direction("forward")
    src = input(Arg.SRC, "src", scales="common", zero_points="any", **_SRC)
    weights = input(
        Arg.WEIGHTS, "wei", scales="any", zero_points="common", small_types=True, **_WEIGHTS
    )
    bias = input(Arg.BIAS, "bia", full_dims="channel_dims", **_BIAS)
    dst = output(Arg.DST, "dst", scales="any", zero_points="any", post_ops=ALL_POST_OPS, **_DST)

    def check(self) -> None:
        super().check()
        for arg in self.attr.zero_points.keys() & self.factors:
            if (data_type := self.own_tensors[arg].data_type) not in INTEGERS:
                raise mismatch(f"zero points of {arg_name(arg)}", "an integer tensor", data_type)

    def unsupported_attribute(self) -> str | None:
        per_oc, takes = 3 if self.has_groups else 1, f"{self.kind} takes only masks 0 and"
        if self.attr.scales_masks.get(Arg.WEIGHTS, 0) not in (0, per_oc):
            return f"unsupported scales: {takes} {per_oc} for these Arg.WEIGHTS"
        if self.attr.zero_points_masks.get(Arg.SRC, 0) not in (0, 2):
            return f"unsupported zero points: {takes} 2 for Arg.SRC"
        return super().unsupported_attribute()


class BackwardDataOp(ConvolutionOp):
    factors = Arg.DIFF_DST, Arg.WEIGHTS
    no_bias = None

    prop_kind = PropKind.backward_data
    diff_src = output(Arg.DIFF_SRC, "src", **_SRC)
    weights = input(Arg.WEIGHTS, "wei", **_WEIGHTS)
    bias = descriptor("bia", desc="no_bias", is_always_logged=True)
    diff_dst = input(Arg.DIFF_DST, "dst", **_DST)


class BackwardWeightsOp(ConvolutionOp):
    factors = Arg.DIFF_DST, Arg.SRC

    prop_kind = PropKind.backward_weights
    src = input(Arg.SRC, "src", **_SRC)
    diff_weights = output(Arg.DIFF_WEIGHTS, "wei", **_WEIGHTS)
    diff_bias = output(Arg.DIFF_BIAS, "bia", full_dims="channel_dims", **_BIAS)
    diff_dst = input(Arg.DIFF_DST, "dst", **_DST)
