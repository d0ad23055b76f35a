"""What the normalizations share: dst = (src - mean) / sqrt(variance + epsilon) * scale + shift.

They differ in their rows, the sets of elements that have one mean and one variance.
"""

import math
from functools import cached_property
from typing import ClassVar

from dnnl.core.data_type import INTEGERS, DataType, largest
from dnnl.core.enums import NormalizationFlags, PropKind, as_flags
from dnnl.core.errors import mismatch
from dnnl.core.fields import Condition, extension, param
from dnnl.core.layout import Dims, dims_text, keyed_text
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.values import as_float

PER_ROW = {"desc": "stat", "full_dims": "stat_dims"}
VECTOR = {"desc": "vector", "full_dims": "vector_dims"}

GIVEN = Condition("with `USE_GLOBAL_STATS`", lambda it: it.has_global_stats)
SAVED = Condition("in training without `USE_GLOBAL_STATS`", lambda it: it.saves_stats)
SCALED = Condition("with `USE_SCALE`", lambda it: NormalizationFlags.USE_SCALE in it.flags)
SHIFTED = Condition("with `USE_SHIFT`", lambda it: NormalizationFlags.USE_SHIFT in it.flags)
WHOLE = Condition("in `backward`", lambda it: it.prop_kind is PropKind.backward)

COMMON_FLAGS = (
    NormalizationFlags.USE_GLOBAL_STATS
    | NormalizationFlags.USE_SCALE
    | NormalizationFlags.USE_SHIFT
)
_MAX_KEYED_DIMS = 5
_RELU_FLAGS = NormalizationFlags.FUSE_NORM_RELU | NormalizationFlags.FUSE_NORM_ADD_RELU


def _epsilon(name: str, value: object, _: object) -> float:
    if not (epsilon := as_float(name, value)) >= 0:
        raise mismatch(name, "a number that is not negative", epsilon)
    return epsilon


def _flags(name: str, value: object, problem: "NormOp") -> NormalizationFlags:
    if (flags := as_flags(name, value)) not in problem.known_flags:
        known = ", ".join(str(each.name) for each in problem.known_flags)
        raise mismatch(name, f"any of {known} for {problem.kind}", flags.name)
    return flags


class NormOp(Op):
    known_flags: ClassVar[NormalizationFlags] = COMMON_FLAGS

    epsilon = param(float, _epsilon)
    flags = param(NormalizationFlags, _flags, "flags")
    src: MemoryDesc
    stat: MemoryDesc

    @property
    def dims(self) -> Dims:
        """Those that the properties below count in: src's, unless a row takes part of a dim."""
        return self.src.dims

    @property
    def axes(self) -> tuple[int, ...]:
        """The dims that a row runs along."""
        raise NotImplementedError

    @property
    def vector_axes(self) -> tuple[int, ...]:
        """The dims that scale and shift vary along."""
        raise NotImplementedError

    @property
    def shared_axes(self) -> tuple[int, ...]:
        """The others, along which their gradients are summed."""
        return tuple(dim for dim in range(len(self.dims)) if dim not in self.vector_axes)

    @property
    def row_length(self) -> int:
        return math.prod(self.dims[axis] for axis in self.axes)

    @property
    def row_dims(self) -> Dims:
        return tuple(1 if dim in self.axes else n for dim, n in enumerate(self.dims))

    @property
    def stat_dims(self) -> Dims:
        """The statistics' dims at src's rank."""
        return self.row_dims[: len(self.src.dims)]

    @property
    def vector_dims(self) -> Dims:
        """The scale's dims at src's rank."""
        return tuple(n if dim == self.vector_axes[0] else 1 for dim, n in enumerate(self.src.dims))

    @property
    def is_centred(self) -> bool:
        return NormalizationFlags.RMS_NORM not in self.flags

    @property
    def has_global_stats(self) -> bool:
        return NormalizationFlags.USE_GLOBAL_STATS in self.flags

    @property
    def has_relu(self) -> bool:
        return bool(self.flags & _RELU_FLAGS)

    @property
    def saves_stats(self) -> bool:
        return self.prop_kind is PropKind.forward_training and not self.has_global_stats

    @property
    def variance_may_overflow(self) -> bool:
        """Whether forward may have saved an infinity for a row whose result was right."""
        if self.has_global_stats or self.stat.data_type in INTEGERS:
            return False
        return largest(self.src.data_type) > math.sqrt(largest(self.stat.data_type))


class ChannelNormOp(NormOp):
    """Of a tensor of (N, C, spatial...), with a scale and a shift for each channel."""

    # They are f32 in oneDNN. PyTorch's may have the type of src.
    stat_data_type = extension(DataType, "stat_dt")
    scale_shift_data_type = extension(DataType, "ss_dt")

    @cached_property
    def channels(self) -> int:
        if len(dims := self.src.dims) < 2:
            raise mismatch("src_desc", "at least 2 dims, N and C", dims_text(dims))
        return dims[1]

    @cached_property
    def vector(self) -> MemoryDesc:
        """(C,), f32"""
        return MemoryDesc([self.channels], self.scale_shift_data_type or DataType.f32)

    def check(self) -> None:
        _ = self.channels

    def shapes_text(self) -> str:
        dims = self.src.dims
        return keyed_text(dims) if len(dims) <= _MAX_KEYED_DIMS else dims_text(dims)
