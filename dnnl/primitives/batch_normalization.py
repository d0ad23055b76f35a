"""Batch normalization: the statistics are over all the elements of a channel."""

from functools import cached_property

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg, NormalizationFlags, PropKind
from dnnl.core.fields import Condition, direction, extension, input, output, require_disjoint, same
from dnnl.core.memory_desc import MemoryDesc, dense_like
from dnnl.core.op import ALL_POST_OPS
from dnnl.primitives.normalization import (
    COMMON_FLAGS,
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

_RELU, _ADD_RELU = NormalizationFlags.FUSE_NORM_RELU, NormalizationFlags.FUSE_NORM_ADD_RELU
_ADDED = Condition("with `FUSE_NORM_ADD_RELU`", lambda it: _ADD_RELU in it.flags)
_RECTIFIED = Condition("with either ReLU flag", lambda it: it.has_relu)
_TRAINING = Condition("in training", lambda it: it.prop_kind is PropKind.forward_training)


class BatchNormOp(ChannelNormOp):
    known_flags = COMMON_FLAGS | _RELU | _ADD_RELU

    @property
    def axes(self) -> tuple[int, ...]:
        return self.shared_axes

    @property
    def vector_axes(self) -> tuple[int, ...]:
        return (1,)

    @cached_property
    def stat(self) -> MemoryDesc:  # type: ignore[override]
        """(C,), f32"""
        return MemoryDesc([self.channels], self.stat_data_type or DataType.f32)

    @cached_property
    def mask(self) -> MemoryDesc:
        """u8, dense in the order of src"""
        return dense_like(self.src, data_type=DataType.u8)


class BatchNormForwardOp(BatchNormOp, kind="batch_normalization"):
    prop_kind = direction("forward")
    src = input(Arg.SRC, "data", is_shape=True, cli="")
    dst = output(
        Arg.DST,
        "dst",
        dims=same("src"),
        any_like="src",
        in_place=("src",),
        post_ops=ALL_POST_OPS,
        unless_like="src",
        cli="",
    )
    mean = input(Arg.MEAN, when=[GIVEN], **PER_ROW)
    variance = input(Arg.VARIANCE, when=[GIVEN], **PER_ROW)
    saved_mean = output(Arg.MEAN, when=[SAVED], **PER_ROW)
    saved_variance = output(Arg.VARIANCE, when=[SAVED], **PER_ROW)
    scale = input(Arg.SCALE, when=[SCALED], **VECTOR)
    shift = input(Arg.SHIFT, when=[SHIFTED], **VECTOR)
    src1 = input(Arg.SRC_1, when=[_ADDED], desc="dst")
    workspace = output(Arg.WORKSPACE, when=[_TRAINING, _RECTIFIED], desc="mask")


class BatchNormBackwardOp(BatchNormOp, kind="batch_normalization"):
    prop_kind = direction("backward")
    hinted_mask = extension(MemoryDesc, "")
    src = input(Arg.SRC, "data", is_shape=True, cli="")
    diff_src = output(
        Arg.DIFF_SRC, "diff", dims=same("src"), any_like="src", in_place=("diff_dst",), cli=""
    )
    diff_dst = input(
        Arg.DIFF_DST, "diff_dst", dims=same("src"), any_like="src", unless_like="diff_src", cli=""
    )
    mean = input(Arg.MEAN, **PER_ROW)
    variance = input(Arg.VARIANCE, **PER_ROW)
    scale = input(Arg.SCALE, when=[SCALED], **VECTOR)
    workspace = input(Arg.WORKSPACE, when=[_RECTIFIED], desc="given_mask")
    diff_scale = output(Arg.DIFF_SCALE, when=[WHOLE, SCALED], **VECTOR)
    diff_shift = output(Arg.DIFF_SHIFT, when=[WHOLE, SHIFTED], **VECTOR)
    diff_src1 = output(Arg.DIFF_SRC_1, when=[_ADDED], desc="diff_dst")

    @property
    def given_mask(self) -> MemoryDesc:
        """the hint's, or else u8, dense in the order of src"""
        return self.hinted_mask or self.mask

    def check(self) -> None:
        super().check()
        same("src").require("the workspace of hint_fwd_pd", self.given_mask.dims, self.src.dims)
        if _ADDED.holds(self):
            require_disjoint("diff_dst_desc, which Arg.DIFF_SRC_1 has too", self.diff_dst)


class BatchNormalizationForward(Primitive):
    """Normalizes each channel of Arg.SRC, of dims (N, C, ...), into Arg.DST. It may run in place.

    Arg.MEAN and Arg.VARIANCE are inputs with USE_GLOBAL_STATS, and otherwise outputs in training.
    The variance is biased, and running averages are the caller's job.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """The statistics, the scale and the shift have dims (C,)."""

        _op = BatchNormForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            src_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            epsilon: float,
            flags: NormalizationFlags | int | str,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class BatchNormalizationBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.SRC, its statistics and Arg.DIFF_DST, which it may overwrite.

    Every result has the same bits on every run.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`prop_kind` is backward, or backward_data to leave out diff_scale and diff_shift."""

        _op = BatchNormBackwardOp
        _hint = BatchNormalizationForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            diff_src_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            src_desc: MemoryDesc,
            epsilon: float,
            flags: NormalizationFlags | int | str,
            hint_fwd_pd: BatchNormalizationForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            is_hinted = isinstance(hint_fwd_pd, self._hint)
            mask = hint_fwd_pd.workspace_desc() if hint_fwd_pd and is_hinted else None
            self._create({**locals(), "hinted_mask": mask})
