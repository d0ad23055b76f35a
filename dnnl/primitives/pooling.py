"""Pooling: the maximum or the average of each window, in 1 to 3 spatial dims."""

from collections.abc import Iterable
from functools import cached_property
from math import prod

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
    same,
)
from dnnl.core.layout import dims_text, keyed_text
from dnnl.core.memory_desc import MemoryDesc, dense_like
from dnnl.primitives.spatial import (
    MAX_REACH,
    SpatialOp,
    WindowDim,
    each_at_least,
    like_the_hint,
    require_windows,
)
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive

_MAX_TAPS = 2**31 - 1  # the workspace numbers them
MAX_U8_TAPS = 255  # with more, it is s32


class PoolingOp(SpatialOp):
    algorithm = algorithm_of("pooling")
    strides = each_at_least(1)
    kernel = each_at_least(1)
    dilation = each_at_least(0)
    padding_l = each_at_least(0)
    padding_r = each_at_least(-MAX_REACH)
    # What ceil mode added to the last window, which PyTorch leaves out of the divisor.
    overhang = extension(tuple, "overhang")

    @property
    def is_max(self) -> bool:
        return self.algorithm is Algorithm.pooling_max

    @property
    def counts_padding(self) -> bool:
        return self.algorithm is Algorithm.pooling_avg_include_padding

    @cached_property
    def pooled_dims(self) -> list[WindowDim]:
        spacing, overhang = (each + 1 for each in self.dilation), self.overhang or (0, 0, 0)
        sizes = self.src_dims[2:], self.dst_dims[2:], self.kernel, self.strides
        return list(map(WindowDim, *sizes, spacing, self.padding_l, overhang))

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

    def _check_dim(self, dim: int, each: WindowDim, after: int) -> None:
        where = f"in dim {dim} of {dims_text(self.src_dims)}"
        if after < -each.stride:
            raise mismatch("padding_r", f"at least {-each.stride}, the stride, {where}", after)
        require_windows(
            each, after, dim, "kernel", self.src_dims, self.dst_parameter, self.dst_dims
        )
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
