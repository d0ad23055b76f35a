"""Group normalization: the statistics are over some adjacent channels of one sample.

With a group for each channel, it is instance normalization.
"""

from functools import cached_property

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg, NormalizationFlags, PropKind
from dnnl.core.errors import mismatch
from dnnl.core.fields import direction, input, output, param, same
from dnnl.core.layout import Dims, dims_text
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import ALL_POST_OPS
from dnnl.core.values import as_int
from dnnl.primitives.normalization import (
    GIVEN,
    PER_ROW,
    SAVED,
    SCALED,
    SHIFTED,
    VECTOR,
    WHOLE,
    ChannelNormOp,
)
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive


def _groups(name: str, value: object, problem: "GroupNormOp") -> int:
    groups, channels = as_int(name, value), problem.channels
    if groups < 1 or channels % groups:
        expected = f"a divisor of the {channels} channels of {dims_text(problem.src.dims)}"
        raise mismatch(name, expected, groups)
    return groups


class GroupNormOp(ChannelNormOp):
    groups = param(int, _groups)

    @cached_property
    def dims(self) -> Dims:
        """The channels are split into the groups, and the channels of a group."""
        batch, channels, *spatial = self.src.dims
        return batch, self.groups, channels // self.groups, *spatial

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(2, len(self.dims)))

    @property
    def vector_axes(self) -> tuple[int, ...]:
        return 1, 2

    @cached_property
    def stat(self) -> MemoryDesc:  # type: ignore[override]
        """(N, `groups`), row-major f32"""
        return MemoryDesc(self.dims[:2], self.stat_data_type or DataType.f32)

    def shapes_text(self) -> str:
        text = super().shapes_text()
        return f"g{self.groups}{'_' * text[0].isdigit()}{text}"


class GroupNormForwardOp(GroupNormOp, kind="group_normalization"):
    prop_kind = direction("forward")
    src = input(Arg.SRC, "src", scales="common", is_shape=True, cli="")
    dst = output(
        Arg.DST,
        "dst",
        dims=same("src"),
        any_like="src",
        in_place=("src",),
        scales="common",
        post_ops=ALL_POST_OPS,
        cli="",
    )
    mean = input(Arg.MEAN, when=[GIVEN], **PER_ROW)
    variance = input(Arg.VARIANCE, when=[GIVEN], **PER_ROW)
    saved_mean = output(Arg.MEAN, when=[SAVED], **PER_ROW)
    saved_variance = output(Arg.VARIANCE, when=[SAVED], **PER_ROW)
    scale = input(Arg.SCALE, when=[SCALED], **VECTOR)
    shift = input(Arg.SHIFT, when=[SHIFTED], **VECTOR)


class GroupNormBackwardOp(GroupNormOp, kind="group_normalization"):
    prop_kind = direction("backward")
    src = input(Arg.SRC, "src", is_shape=True, cli="")
    diff_dst = input(Arg.DIFF_DST, "dst", dims=same("src"), any_like="src", cli="")
    mean = input(Arg.MEAN, **PER_ROW)
    variance = input(Arg.VARIANCE, **PER_ROW)
    scale = input(Arg.SCALE, when=[SCALED], **VECTOR)
    diff_src = output(
        Arg.DIFF_SRC, "diff_src", dims=same("src"), any_like="src", in_place=("diff_dst",), cli=""
    )
    diff_scale = output(Arg.DIFF_SCALE, when=[WHOLE, SCALED], **VECTOR)
    diff_shift = output(Arg.DIFF_SHIFT, when=[WHOLE, SHIFTED], **VECTOR)


class GroupNormalizationForward(Primitive):
    """Normalizes each group of channels of each sample of Arg.SRC, of dims (N, C, ...).

    It may run in place. Arg.MEAN and Arg.VARIANCE are inputs with USE_GLOBAL_STATS, and otherwise
    outputs in training.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`groups` divides C. The statistics have dims (N, groups), and scale and shift (C,)."""

        _op = GroupNormForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            src_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            groups: int,
            epsilon: float,
            flags: NormalizationFlags | int | str,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class GroupNormalizationBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.SRC, its statistics and Arg.DIFF_DST, which it may overwrite.

    Every result has the same bits on every run.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`prop_kind` is backward, or backward_data to leave out diff_scale and diff_shift."""

        _op = GroupNormBackwardOp
        _hint = GroupNormalizationForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            diff_src_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            src_desc: MemoryDesc,
            groups: int,
            epsilon: float,
            flags: NormalizationFlags | int | str,
            hint_fwd_pd: GroupNormalizationForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
