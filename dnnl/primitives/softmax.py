"""Softmax: exp(src) over its sum along an axis, or the logarithm of that."""

from functools import cached_property, partial

import attrs

from dnnl.core import primitive_desc
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.engine import Engine
from dnnl.core.enums import Algorithm, Arg, PropKind, as_member
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.primitive import Primitive
from dnnl.core.primitive_desc import Request
from dnnl.core.problem import ALL_POST_OPS, Problem, Summary
from dnnl.core.values import as_instance
from dnnl.primitives import checks


@attrs.frozen(cache_hash=True)
class _SoftmaxProblem(Problem):
    kind = "softmax"

    algorithm: Algorithm
    axis: int
    dst: MemoryDesc

    @property
    def is_log(self) -> bool:
        return self.algorithm is Algorithm.softmax_log

    def _summary(self, labels: list[tuple[str, int]], prop_kind: PropKind) -> Summary:
        return Summary(labels, [self.dst.dims], prop_kind, f"alg:{self.algorithm} axis:{self.axis}")


@attrs.frozen(cache_hash=True)
class SoftmaxForwardProblem(_SoftmaxProblem):
    takes_post_ops = ALL_POST_OPS

    prop_kind: PropKind
    src: MemoryDesc

    def may_overwrite(self, output: int, source: int) -> bool:
        return source == Arg.SRC

    def takes_one_scale(self, arg: int) -> bool:
        return arg in (Arg.SRC, Arg.DST)

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {Arg.SRC: self.src, Arg.DST: self.dst}

    def summary(self) -> Summary:
        return self._summary([("src", Arg.SRC), ("dst", Arg.DST)], self.prop_kind)


@attrs.frozen(cache_hash=True)
class SoftmaxBackwardProblem(_SoftmaxProblem):
    diff_src: MemoryDesc
    diff_dst: MemoryDesc

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        return (Arg.DIFF_SRC,)

    def may_overwrite(self, output: int, source: int) -> bool:
        return source == Arg.DIFF_DST

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {Arg.DST: self.dst, Arg.DIFF_DST: self.diff_dst, Arg.DIFF_SRC: self.diff_src}

    def summary(self) -> Summary:
        labels = {"src": Arg.DIFF_SRC, "dst": Arg.DST, "diff_dst": Arg.DIFF_DST}
        return self._summary(list(labels.items()), PropKind.backward_data)


def _check_forward(
    engine: Engine,
    prop_kind: PropKind | str,
    algorithm: Algorithm | str,
    src: MemoryDesc,
    dst_desc: MemoryDesc,
    axis: int,
    attr: PrimitiveAttr,
) -> Request:
    as_instance("engine", engine, Engine)
    prop_kind = checks.direction(prop_kind, "forward")
    algorithm = as_member("algorithm", algorithm, Algorithm, "softmax_")
    axis = checks.axis_of(axis, checks.definite("src_desc", src))
    dst = checks.output("dst_desc", checks.same_dims("dst_desc", dst_desc, "src_desc", src))
    attr = checks.with_checked_post_ops(attr, dst)
    return Request(
        engine,
        SoftmaxForwardProblem(attr, algorithm, axis, dst, prop_kind, src),
        (engine, prop_kind, algorithm, src, dst_desc, axis),
        checks.any_among({Arg.DST: dst_desc}),
    )


def _check_backward(
    engine: Engine,
    algorithm: Algorithm | str,
    descs: tuple[MemoryDesc, MemoryDesc, MemoryDesc],
    axis: int,
    hint: object,
    attr: PrimitiveAttr,
) -> Request:
    as_instance("engine", engine, Engine)
    checks.hint(hint, SoftmaxForward.PrimitiveDesc)
    algorithm = as_member("algorithm", algorithm, Algorithm, "softmax_")
    diff_src_desc, diff_dst_desc, dst = descs
    diff_src, diff_dst = checks.gradients(diff_src_desc, diff_dst_desc, "dst_desc", dst)
    axis = checks.axis_of(axis, dst)
    return Request(
        engine,
        SoftmaxBackwardProblem(attr, algorithm, axis, dst, diff_src, diff_dst),
        (engine, algorithm, *descs, axis),
        checks.any_among({Arg.DIFF_SRC: diff_src_desc, Arg.DIFF_DST: diff_dst_desc}),
    )


class SoftmaxForward(Primitive):
    """Computes Arg.DST from Arg.SRC, then applies scales and post-ops. It may run in place."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`algorithm` is softmax_accurate or softmax_log."""

        _kind = SoftmaxForwardProblem.kind

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            algorithm: Algorithm | str,
            src_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            axis: int,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            check = partial(_check_forward, engine, prop_kind, algorithm, src_desc, dst_desc, axis)
            self._create(check, attr, impl)


class SoftmaxBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.DST and Arg.DIFF_DST, which it may overwrite."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`hint_fwd_pd` is there for code ported from oneDNN, and changes nothing."""

        _kind = SoftmaxBackwardProblem.kind

        def __init__(
            self,
            engine: Engine,
            algorithm: Algorithm | str,
            diff_src_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            axis: int,
            hint_fwd_pd: SoftmaxForward.PrimitiveDesc | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            descs = diff_src_desc, diff_dst_desc, dst_desc
            check = partial(_check_backward, engine, algorithm, descs, axis, hint_fwd_pd)
            self._create(check, attr, impl)
