"""Pooling: the maximum or the average of each window, in 1 to 3 spatial dims."""

from collections.abc import Iterable
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import DataType, float_arithmetic
from dnnl.core.enums import Algorithm, Arg, PropKind
from dnnl.core.errors import mismatch
from dnnl.core.fields import (
    Condition,
    algorithm_of,
    direction,
    extension,
    input,
    output,
    param,
    same,
)
from dnnl.core.layout import Dims, dims_text, keyed_text
from dnnl.core.memory_desc import MAX_BYTES, MemoryDesc, dense_like
from dnnl.core.values import as_int_between
from dnnl.primitives.spatial import SpatialOp, like_the_hint
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive

_MAX_TAPS = 2**31 - 1  # the workspace numbers them
MAX_U8_TAPS = 255  # with more, it is s32
_MAX_REACH = MAX_BYTES >> 4  # leaves an engine room to add a few such numbers


class PooledDim(NamedTuple):
    """Output o takes src's indices `o * stride - padding + k * spacing`, for k below `kernel`."""

    src: int
    dst: int
    kernel: int
    stride: int
    spacing: int
    padding: int
    overhang: int = 0  # how many indices at the very end an average never counts

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.spacing + 1

    @property
    def end(self) -> int:
        """Just past the last window."""
        return (self.dst - 1) * self.stride - self.padding + self.reach

    @property
    def may_be_empty(self) -> bool:
        """Whether a window may lie wholly in the padding."""
        is_outside = max(self.padding, self.end - self.src) >= self.reach or not self.src
        return self.dst > 0 and (is_outside or (self.kernel > 1 and self.spacing > self.src))


def _each_at_least(low: int) -> Dims:
    def check(name: str, values: Any, problem: "PoolingOp") -> Dims:
        if values is None and name == "dilation":
            return (0,) * problem.spatial_rank
        items = problem.for_each_spatial_dim(name, values)
        return tuple(as_int_between(name, each, low, _MAX_REACH) for each in items)

    return param(tuple, check)


class PoolingOp(SpatialOp):
    algorithm = algorithm_of("pooling")
    strides = _each_at_least(1)
    kernel = _each_at_least(1)
    dilation = _each_at_least(0)
    padding_l = _each_at_least(0)
    padding_r = _each_at_least(-_MAX_REACH)
    # What ceil mode added to the last window, which PyTorch leaves out of the divisor.
    overhang = extension(tuple, "overhang")

    @property
    def is_max(self) -> bool:
        return self.algorithm is Algorithm.pooling_max

    @property
    def counts_padding(self) -> bool:
        return self.algorithm is Algorithm.pooling_avg_include_padding

    @cached_property
    def pooled_dims(self) -> list[PooledDim]:
        spacing, overhang = (each + 1 for each in self.dilation), self.overhang or (0, 0, 0)
        sizes = self.src_dims[2:], self.dst_dims[2:], self.kernel, self.strides
        return list(map(PooledDim, *sizes, spacing, self.padding_l, overhang))

    @property
    def workspace_type(self) -> DataType:
        return DataType.u8 if prod(self.kernel) <= MAX_U8_TAPS else DataType.s32

    @cached_property
    def float_arithmetic(self) -> DataType:
        """The workspace holds no values, so its type does not count."""
        tensors = self.tensors.items()
        return float_arithmetic(desc.data_type for arg, desc in tensors if arg != Arg.WORKSPACE)

    def check(self) -> None:
        if prod(self.kernel) > _MAX_TAPS:
            raise mismatch("kernel", "under 2^31 taps", dims_text(self.kernel))
        for dim, (each, after) in enumerate(zip(self.pooled_dims, self.padding_r, strict=True), 2):
            self._check_dim(dim, each, after)

    def _check_dim(self, dim: int, each: PooledDim, after: int) -> None:
        where = f"in dim {dim} of {dims_text(self.src_dims)}"
        if after < -each.stride:
            raise mismatch("padding_r", f"at least {-each.stride}, the stride, {where}", after)
        padded = each.src + each.padding + after
        if padded + each.stride < each.reach or max(padded, each.reach) > _MAX_REACH:
            raise mismatch("kernel", f"a reach of at most {padded} {where}, padded", each.reach)
        if each.dst != (size := (padded - each.reach) // each.stride + 1):
            formula = f"({padded} padded - {each.reach} reached) // {each.stride} + 1"
            expected = f"dim {dim} to be {size}, {formula}, as src is {dims_text(self.src_dims)}"
            raise mismatch(self.dst_parameter, expected, dims_text(self.dst_dims))
        if self.algorithm is Algorithm.pooling_avg_exclude_padding and each.may_be_empty:
            expected = f"paddings below the kernel's reach and a dilation below the size {where}"
            given = f"{each.padding} and {after}, a reach of {each.reach}, and {each.spacing - 1}"
            raise mismatch("avg_exclude_padding", expected, given)

    def shapes_text(self) -> str:
        window = {"k": self.kernel, "s": self.strides, "d": self.dilation, "p": self.padding_l}
        return keyed_text(self.src_dims, "_", o=self.dst_dims[2:], **window)


class PoolingForwardOp(PoolingOp, kind="pooling"):
    prop_kind = direction("forward")
    src = input(Arg.SRC, "src", cli="")
    dst = output(
        Arg.DST, "dst", any_like="src", post_ops=(post_ops.Eltwise, post_ops.Binary), cli=""
    )
    workspace = output(
        Arg.WORKSPACE,
        "ws",
        desc="winners",
        when=[
            Condition("with `max`", lambda problem: problem.is_max),
            Condition("in training", lambda problem: problem.prop_kind is PropKind.forward),
        ],
    )

    @property
    def winners(self) -> MemoryDesc:
        """Like dst, in u8; in s32 past 255 taps"""
        return dense_like(self.dst, data_type=self.workspace_type)


class PoolingBackwardOp(PoolingOp, kind="pooling"):
    prop_kind = PropKind.backward_data
    diff_src = output(Arg.DIFF_SRC, "src", any_like="diff_dst", cli="")
    diff_dst = input(Arg.DIFF_DST, "dst", any_like="given_diff_src", cli="")
    workspace = input(
        Arg.WORKSPACE,
        "ws",
        dims=same("diff_dst"),
        default="winners",
        when=[Condition("with `max`", lambda problem: problem.is_max)],
        is_extension=True,
    )

    @property
    def winners(self) -> MemoryDesc:
        """The hint's, or else like diff_dst"""
        return dense_like(self.diff_dst, data_type=self.workspace_type)


class PoolingForward(Primitive):
    """Computes Arg.DST from Arg.SRC, then applies post-ops. `max` in training fills a workspace."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """The sequences have an entry for each spatial dim. A dilation of 0, or None, is dense."""

        _op = PoolingForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            algorithm: Algorithm | str,
            src_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            strides: Iterable[int],
            kernel: Iterable[int],
            dilation: Iterable[int] | None,
            padding_l: Iterable[int],
            padding_r: Iterable[int],
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class PoolingBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.DIFF_DST, and for `max` the forward pass's Arg.WORKSPACE."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """The workspace is laid out as the hint's, or without a hint like diff_dst."""

        _op = PoolingBackwardOp
        _hint = PoolingForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            algorithm: Algorithm | str,
            diff_src_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            strides: Iterable[int],
            kernel: Iterable[int],
            dilation: Iterable[int] | None,
            padding_l: Iterable[int],
            padding_r: Iterable[int],
            hint_fwd_pd: PoolingForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            given = dict(locals())
            if isinstance(hint_fwd_pd, self._hint):
                given |= like_the_hint(given, hint_fwd_pd)
                given["workspace_desc"] = hint_fwd_pd.workspace_desc()
            self._create(given)
