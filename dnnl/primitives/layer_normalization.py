"""Layer normalization: dst = (src - mean) / sqrt(variance + epsilon) * scale + shift.

The statistics are over the last dim. RMS normalization has no mean, and its variance is the mean
of the squares.
"""

from functools import cached_property
from typing import Any

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import DataType, as_data_type
from dnnl.core.enums import Arg, NormalizationFlags, PropKind
from dnnl.core.fields import (
    Condition,
    descriptor,
    direction,
    input,
    output,
    param,
    require_disjoint,
    same,
)
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import MemoryDesc, describe, layout_of
from dnnl.core.op import ALL_POST_OPS
from dnnl.core.tags import Tag
from dnnl.primitives.normalization import (
    COMMON_FLAGS,
    GIVEN,
    PER_ROW,
    SAVED,
    SCALED,
    SHIFTED,
    VECTOR,
    WHOLE,
    NormOp,
)
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive

_STAT = {
    "dims": same("default_stat", "src_desc without its last"),
    "any_like": "default_stat",
    "default": "default_stat",
    "is_always_logged": True,
}
_DIFF_VECTOR = {"desc": "diff_vector", "full_dims": "vector_dims"}

_CENTRED = Condition("without `RMS_NORM`", lambda it: it.is_centred)
_USED = Condition("", lambda it: it.has_global_stats or it.saves_stats)


def _data_type(name: str, value: object, _: object) -> DataType:
    return as_data_type(name, value)


class LayerNormOp(NormOp):
    known_flags = COMMON_FLAGS | NormalizationFlags.RMS_NORM

    scale_shift_data_type = param(DataType, _data_type)

    @property
    def axis(self) -> int:
        return len(self.src.dims) - 1

    @property
    def axes(self) -> tuple[int, ...]:
        return (self.axis,)

    @property
    def vector_axes(self) -> tuple[int, ...]:
        return self.axes

    @cached_property
    def vector(self) -> MemoryDesc:
        """a dense vector of `scale_shift_data_type`"""
        return MemoryDesc(self.src.dims[-1:], self.scale_shift_data_type)

    @cached_property
    def default_stat(self) -> MemoryDesc:
        """src without its last dim, or row-major if that dim is blocked"""
        tag, dims = layout_of(self.src).tag, self.src.dims[:-1]
        if not dims or self.axis in self.src.inner_idxs:
            return MemoryDesc(dims or (1,), DataType.f32)
        others = Tag(tuple(dim for dim in tag.order if dim != self.axis), tag.blocks)
        return describe(Layout.dense(dims, others), DataType.f32)


class NormForwardOp(LayerNormOp, kind="layer_normalization"):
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
    stat = descriptor("stats", when=[_USED], **_STAT)
    mean = input(Arg.MEAN, when=[GIVEN, _CENTRED], **PER_ROW)
    variance = input(Arg.VARIANCE, when=[GIVEN], **PER_ROW)
    saved_mean = output(Arg.MEAN, when=[SAVED, _CENTRED], **PER_ROW)
    saved_variance = output(Arg.VARIANCE, when=[SAVED], **PER_ROW)
    scale = input(Arg.SCALE, "scale", when=[SCALED], **VECTOR)
    shift = input(Arg.SHIFT, "shift", when=[SHIFTED], **VECTOR)

    def check(self) -> None:
        if self.saves_stats:
            require_disjoint("stat_desc", self.stat)


class NormBackwardOp(LayerNormOp, kind="layer_normalization"):
    prop_kind = direction("backward")
    diff_scale_shift_data_type = param(DataType, _data_type)
    src = input(Arg.SRC, "src", is_shape=True, cli="")
    diff_dst = input(Arg.DIFF_DST, "dst", dims=same("src"), any_like="src", cli="")
    stat = descriptor("stats", **_STAT)
    mean = input(Arg.MEAN, when=[_CENTRED], **PER_ROW)
    variance = input(Arg.VARIANCE, **PER_ROW)
    scale = input(Arg.SCALE, "scale", when=[SCALED], **VECTOR)
    shift = descriptor("shift", when=[SHIFTED], **VECTOR)  # which oneDNN logs, and does not read
    # In oneDNN this `any` follows src, where those of the other gradients follow diff_dst.
    diff_src = output(
        Arg.DIFF_SRC, "diff_src", dims=same("src"), any_like="src", in_place=("diff_dst",), cli=""
    )
    diff_scale = output(Arg.DIFF_SCALE, "diff_scale", when=[WHOLE, SCALED], **_DIFF_VECTOR)
    diff_shift = output(Arg.DIFF_SHIFT, "diff_shift", when=[WHOLE, SHIFTED], **_DIFF_VECTOR)

    @cached_property
    def diff_vector(self) -> MemoryDesc:
        """a dense vector of `diff_scale_shift_data_type`"""
        return MemoryDesc(self.src.dims[-1:], self.diff_scale_shift_data_type)


class LayerNormalizationForward(Primitive):
    """Normalizes Arg.SRC over its last dim into Arg.DST. It may run in place.

    Arg.MEAN and Arg.VARIANCE are inputs with USE_GLOBAL_STATS, and otherwise outputs in training.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """The statistics have src's dims but the last, and are f32 unless `stat_desc` says."""

        _op = NormForwardOp

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            src_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            epsilon: float,
            flags: NormalizationFlags | int | str,
            *,
            stat_desc: MemoryDesc | None = None,
            scale_shift_data_type: Any = "f32",
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())


class LayerNormalizationBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.SRC, its statistics and Arg.DIFF_DST, which it may overwrite.

    Arg.DIFF_SCALE and Arg.DIFF_SHIFT have the same bits on every run.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`prop_kind` is backward, or backward_data to leave out diff_scale and diff_shift."""

        _op = NormBackwardOp
        _hint = LayerNormalizationForward.PrimitiveDesc

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            diff_src_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            src_desc: MemoryDesc,
            epsilon: float,
            flags: NormalizationFlags | int | str,
            hint_fwd_pd: LayerNormalizationForward.PrimitiveDesc | None = None,
            *,
            stat_desc: MemoryDesc | None = None,
            scale_shift_data_type: Any = "f32",
            diff_scale_shift_data_type: Any = "f32",
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
