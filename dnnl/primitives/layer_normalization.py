"""Layer normalization: dst = (src - mean) / sqrt(variance + epsilon) * scale + shift.

The statistics are over the last dim. RMS normalization has no mean, and its variance is the mean
of the squares.
"""

from functools import cached_property, partial
from typing import Any

import attrs

from dnnl.core import primitive_desc
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import DataType, as_data_type
from dnnl.core.engine import Engine
from dnnl.core.enums import Arg, NormalizationFlags, PropKind, as_flags
from dnnl.core.errors import mismatch
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import MemoryDesc, describe, layout_of
from dnnl.core.primitive import Primitive
from dnnl.core.primitive_desc import Request
from dnnl.core.problem import ALL_POST_OPS, Problem, Summary
from dnnl.core.tags import Tag
from dnnl.core.values import as_float, as_instance, float_bits
from dnnl.primitives import checks

_Flags = NormalizationFlags
_LETTERS = {
    _Flags.USE_GLOBAL_STATS: "G",
    _Flags.USE_SCALE: "C",
    _Flags.USE_SHIFT: "H",
    _Flags.RMS_NORM: "M",
}
_STATISTICS = (Arg.MEAN, Arg.VARIANCE)
_VECTORS = (Arg.SCALE, Arg.SHIFT, Arg.DIFF_SCALE, Arg.DIFF_SHIFT)
_LOGGED_IF_PRESENT = (Arg.SCALE, Arg.SHIFT, Arg.DIFF_SRC, Arg.DIFF_SCALE, Arg.DIFF_SHIFT)


@attrs.frozen(cache_hash=True)
class NormProblem(Problem):
    kind = "layer_normalization"

    prop_kind: PropKind
    epsilon: float = attrs.field(eq=float_bits)
    flags: NormalizationFlags
    src: MemoryDesc
    stat: MemoryDesc
    vector_type: DataType  # of scale and shift

    @property
    def axis(self) -> int:
        return len(self.src.dims) - 1

    @property
    def is_centred(self) -> bool:
        return _Flags.RMS_NORM not in self.flags

    @property
    def has_global_stats(self) -> bool:
        return _Flags.USE_GLOBAL_STATS in self.flags

    def with_full_rank(self, arg: int, desc: MemoryDesc) -> MemoryDesc:
        if arg in _STATISTICS:
            return desc.reshape((*self.src.dims[:-1], 1))
        return desc.reshape((1,) * self.axis + desc.dims) if arg in _VECTORS else desc

    def _statistics(self) -> dict[int, MemoryDesc]:
        return dict.fromkeys(_STATISTICS if self.is_centred else [Arg.VARIANCE], self.stat)

    def _vector(self, arg: int, flag: _Flags, data_type: DataType) -> dict[int, MemoryDesc]:
        return {arg: MemoryDesc(self.src.dims[-1:], data_type)} if flag in self.flags else {}

    def _summary(self, dst: Arg) -> Summary:
        shift = self._vector(Arg.SHIFT, _Flags.USE_SHIFT, self.vector_type)
        present = self.own_tensors() | shift
        labels: list[tuple[str, int]] = [("src", Arg.SRC), ("dst", dst), ("stats", Arg.VARIANCE)]
        labels += [(arg.name.lower(), arg) for arg in _LOGGED_IF_PRESENT if arg in present]
        letters = "".join(letter for flag, letter in _LETTERS.items() if flag in self.flags)
        return Summary(labels, [self.src.dims], self.prop_kind, f"flags:{letters}", shift)


@attrs.frozen(cache_hash=True)
class NormForwardProblem(NormProblem):
    takes_post_ops = ALL_POST_OPS

    dst: MemoryDesc

    @property
    def saves_stats(self) -> bool:
        return self.prop_kind is PropKind.forward_training and not self.has_global_stats

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        return (Arg.DST, *(self._statistics() if self.saves_stats else ()))

    def may_overwrite(self, output: int, source: int) -> bool:
        return (output, source) == (Arg.DST, Arg.SRC)

    def takes_one_scale(self, arg: int) -> bool:
        return arg in (Arg.SRC, Arg.DST)

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {
            Arg.SRC: self.src,
            Arg.DST: self.dst,
            **(self._statistics() if self.saves_stats or self.has_global_stats else {}),
            **self._vector(Arg.SCALE, _Flags.USE_SCALE, self.vector_type),
            **self._vector(Arg.SHIFT, _Flags.USE_SHIFT, self.vector_type),
        }

    def summary(self) -> Summary:
        return self._summary(Arg.DST)


@attrs.frozen(cache_hash=True)
class NormBackwardProblem(NormProblem):
    diff_src: MemoryDesc
    diff_dst: MemoryDesc
    diff_vector_type: DataType

    def _diff_vectors(self) -> dict[int, MemoryDesc]:
        if self.prop_kind is PropKind.backward_data:
            return {}
        diff_scale = self._vector(Arg.DIFF_SCALE, _Flags.USE_SCALE, self.diff_vector_type)
        return diff_scale | self._vector(Arg.DIFF_SHIFT, _Flags.USE_SHIFT, self.diff_vector_type)

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        return (Arg.DIFF_SRC, *self._diff_vectors())

    def may_overwrite(self, output: int, source: int) -> bool:
        return (output, source) == (Arg.DIFF_SRC, Arg.DIFF_DST)

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {
            Arg.SRC: self.src,
            Arg.DIFF_DST: self.diff_dst,
            Arg.DIFF_SRC: self.diff_src,
            **self._statistics(),
            **self._vector(Arg.SCALE, _Flags.USE_SCALE, self.vector_type),
            **self._diff_vectors(),
        }

    def summary(self) -> Summary:
        return self._summary(Arg.DIFF_DST)


def _epsilon(value: float) -> float:
    epsilon = as_float("epsilon", value)
    if not epsilon >= 0:
        raise mismatch("epsilon", "a number that is not negative", epsilon)
    return epsilon


def _stat(stat_desc: MemoryDesc | None, src: MemoryDesc) -> MemoryDesc:
    """By default f32, and laid out like src without its last dim; row-major if that is blocked."""
    axis, tag = len(src.dims) - 1, layout_of(src).tag
    if axis == 0 or axis in src.inner_idxs:
        default = MemoryDesc(src.dims[:-1] or (1,), DataType.f32)
    else:
        others = Tag(tuple(dim for dim in tag.order if dim != axis), tag.blocks)
        default = describe(Layout.dense(src.dims[:-1], others), DataType.f32)
    if stat_desc is None:
        return default
    return checks.same_dims("stat_desc", stat_desc, "src_desc without its last", default)


def _keywords(stat_desc: MemoryDesc | None, **types: DataType) -> tuple[tuple[str, Any], ...]:
    """Those that differ from their defaults."""
    stat = [] if stat_desc is None else [("stat_desc", stat_desc)]
    return (*stat, *(each for each in types.items() if each[1] is not DataType.f32))


def _check_forward(
    engine: Engine,
    prop_kind: PropKind | str,
    descs: tuple[MemoryDesc, MemoryDesc, MemoryDesc | None],
    epsilon: float,
    given_flags: object,
    vector_type: Any,
    attr: PrimitiveAttr,
) -> Request:
    as_instance("engine", engine, Engine)
    prop_kind = checks.direction(prop_kind, "forward")
    src, dst_desc, stat_desc = descs
    checks.definite("src_desc", src)
    dst = checks.output("dst_desc", checks.same_dims("dst_desc", dst_desc, "src_desc", src))
    epsilon, flags = _epsilon(epsilon), as_flags("flags", given_flags)
    vector_type = as_data_type("scale_shift_data_type", vector_type)
    attr, stat = checks.with_checked_post_ops(attr, dst), _stat(stat_desc, src)
    problem = NormForwardProblem(attr, prop_kind, epsilon, flags, src, stat, vector_type, dst)
    if problem.saves_stats:
        checks.output("stat_desc", stat)
    return Request(
        engine,
        problem,
        (engine, prop_kind, src, dst_desc, epsilon, flags),
        checks.any_among({Arg.DST: dst_desc}),
        _keywords(stat_desc, scale_shift_data_type=vector_type),
    )


def _check_backward(
    engine: Engine,
    prop_kind: PropKind | str,
    descs: tuple[MemoryDesc, MemoryDesc, MemoryDesc, MemoryDesc | None],
    epsilon: float,
    given_flags: object,
    given_types: tuple[Any, Any],
    hint: object,
    attr: PrimitiveAttr,
) -> Request:
    as_instance("engine", engine, Engine)
    checks.hint(hint, LayerNormalizationForward.PrimitiveDesc)
    prop_kind = checks.direction(prop_kind, "backward")
    diff_src_desc, diff_dst_desc, src, stat_desc = descs
    checks.definite("src_desc", src)
    # In oneDNN this `any` follows src, where those of the other gradients follow diff_dst.
    diff_src = checks.same_dims("diff_src_desc", diff_src_desc, "src_desc", src)
    diff_src, diff_dst = checks.gradients(diff_src, diff_dst_desc, "src_desc", src)
    epsilon, flags = _epsilon(epsilon), as_flags("flags", given_flags)
    vector_type = as_data_type("scale_shift_data_type", given_types[0])
    diff_type = as_data_type("diff_scale_shift_data_type", given_types[1])
    shared = attr, prop_kind, epsilon, flags, src, _stat(stat_desc, src), vector_type
    return Request(
        engine,
        NormBackwardProblem(*shared, diff_src, diff_dst, diff_type),
        (engine, prop_kind, diff_src_desc, diff_dst_desc, src, epsilon, flags),
        checks.any_among({Arg.DIFF_SRC: diff_src_desc, Arg.DIFF_DST: diff_dst_desc}),
        _keywords(
            stat_desc, scale_shift_data_type=vector_type, diff_scale_shift_data_type=diff_type
        ),
    )


class LayerNormalizationForward(Primitive):
    """Normalizes Arg.SRC over its last dim into Arg.DST. It may run in place.

    Arg.MEAN and Arg.VARIANCE are inputs with USE_GLOBAL_STATS, and otherwise outputs in training.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """The statistics have src's dims but the last, and are f32 unless `stat_desc` says."""

        _kind = NormProblem.kind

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
            given = prop_kind, (src_desc, dst_desc, stat_desc), epsilon, flags
            self._create(partial(_check_forward, engine, *given, scale_shift_data_type), attr, impl)


class LayerNormalizationBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.SRC, its statistics and Arg.DIFF_DST, which it may overwrite.

    Arg.DIFF_SCALE and Arg.DIFF_SHIFT have the same bits on every run.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`prop_kind` is backward, or backward_data to leave out diff_scale and diff_shift."""

        _kind = NormProblem.kind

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
            descs = diff_src_desc, diff_dst_desc, src_desc, stat_desc
            types = scale_shift_data_type, diff_scale_shift_data_type
            given = prop_kind, descs, epsilon, flags, types, hint_fwd_pd
            self._create(partial(_check_backward, engine, *given), attr, impl)
