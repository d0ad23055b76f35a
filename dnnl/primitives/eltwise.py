"""Eltwise: a function of each element, and its gradient."""

import math
from functools import cached_property, partial

import attrs
import numpy as np

from dnnl.core import post_ops, primitive_desc
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, NUMPY_TYPES, DataType
from dnnl.core.engine import Engine
from dnnl.core.enums import Algorithm, Arg, PropKind, forward_function
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.primitive import Primitive
from dnnl.core.primitive_desc import Request
from dnnl.core.problem import ALL_POST_OPS, Problem, Summary
from dnnl.core.values import as_instance
from dnnl.primitives import checks


def _auxiliary(function: post_ops.Eltwise) -> str:
    return f"alg:{function.algorithm} alpha:{function.alpha or 0:g} beta:{function.beta or 0:g}"


@attrs.frozen(cache_hash=True)
class EltwiseForwardProblem(Problem):
    kind = "eltwise"
    takes_post_ops = ALL_POST_OPS

    prop_kind: PropKind
    function: post_ops.Eltwise
    src: MemoryDesc
    dst: MemoryDesc

    def may_overwrite(self, output: int, source: int) -> bool:
        return source == Arg.SRC

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {Arg.SRC: self.src, Arg.DST: self.dst}

    def summary(self) -> Summary:
        labels: list[tuple[str, int]] = [("data", Arg.SRC)]
        if self.dst != self.src:  # which oneDNN does not allow, and so has no label for
            labels.append(("dst", Arg.DST))
        return Summary(labels, [self.src.dims], self.prop_kind, _auxiliary(self.function))


@attrs.frozen(cache_hash=True)
class EltwiseBackwardProblem(Problem):
    kind = "eltwise"

    function: post_ops.Eltwise
    data: MemoryDesc
    diff_src: MemoryDesc
    diff_dst: MemoryDesc

    @property
    def data_arg(self) -> Arg:
        return Arg.DST if self.function.algorithm.endswith("_use_dst_for_bwd") else Arg.SRC

    @property
    def parameters(self) -> tuple[float, float]:
        """alpha and beta. A clip's are rounded, so that a clipped value equals its bound."""
        alpha, beta = post_ops.parameters_of(self.function)
        if not forward_function(self.function.algorithm).startswith("clip"):
            return alpha, beta
        is_stored = self.data_arg == Arg.DST and self.data.data_type not in INTEGERS
        data_type = self.data.data_type if is_stored else self.float_arithmetic
        return _rounded(alpha, data_type), _rounded(beta, data_type)

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        return (Arg.DIFF_SRC,)

    def may_overwrite(self, output: int, source: int) -> bool:
        return source == Arg.DIFF_DST

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {self.data_arg: self.data, Arg.DIFF_DST: self.diff_dst, Arg.DIFF_SRC: self.diff_src}

    def summary(self) -> Summary:
        labels: list[tuple[str, int]] = [("data", self.data_arg), ("diff", Arg.DIFF_SRC)]
        if self.diff_dst != self.diff_src:
            labels.append(("diff_dst", Arg.DIFF_DST))
        return Summary(labels, [self.data.dims], PropKind.backward_data, _auxiliary(self.function))


def _rounded(value: float, data_type: DataType) -> float:
    with np.errstate(all="ignore"):
        nearest = float(np.array(value).astype(NUMPY_TYPES[data_type]))
    return nearest if math.isfinite(nearest) else value


def _check_forward(
    engine: Engine,
    prop_kind: PropKind | str,
    given_function: tuple[Algorithm | str, float | None, float | None],
    src: MemoryDesc,
    dst_desc: MemoryDesc,
    attr: PrimitiveAttr,
) -> Request:
    as_instance("engine", engine, Engine)
    prop_kind = checks.direction(prop_kind, "forward")
    function = post_ops.Eltwise(*given_function)
    checks.definite("src_desc", src)
    dst = checks.output("dst_desc", checks.same_dims("dst_desc", dst_desc, "src_desc", src))
    attr = checks.with_checked_post_ops(attr, dst)
    return Request(
        engine,
        EltwiseForwardProblem(attr, prop_kind, function, src, dst),
        (engine, prop_kind, function.algorithm, src, dst_desc, function.alpha, function.beta),
        checks.any_among({Arg.DST: dst_desc}),
    )


def _check_backward(
    engine: Engine,
    given_function: tuple[Algorithm | str, float | None, float | None],
    descs: tuple[MemoryDesc, MemoryDesc, MemoryDesc],
    hint: object,
    attr: PrimitiveAttr,
) -> Request:
    as_instance("engine", engine, Engine)
    checks.hint(hint, EltwiseForward.PrimitiveDesc)
    function = post_ops.Eltwise(*given_function)
    diff_src_desc, diff_dst_desc, data = descs
    diff_src, diff_dst = checks.gradients(diff_src_desc, diff_dst_desc, "data_desc", data)
    return Request(
        engine,
        EltwiseBackwardProblem(attr, function, data, diff_src, diff_dst),
        (engine, function.algorithm, *descs, function.alpha, function.beta),
        checks.any_among({Arg.DIFF_SRC: diff_src_desc, Arg.DIFF_DST: diff_dst_desc}),
    )


class EltwiseForward(Primitive):
    """Computes Arg.DST from Arg.SRC, then applies the post-ops. It may run in place."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`alpha` and `beta` are required where the algorithm uses them, except relu's alpha."""

        _kind = EltwiseForwardProblem.kind

        def __init__(
            self,
            engine: Engine,
            prop_kind: PropKind | str,
            algorithm: Algorithm | str,
            src_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            alpha: float | None = None,
            beta: float | None = None,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            function = algorithm, alpha, beta
            check = partial(_check_forward, engine, prop_kind, function, src_desc, dst_desc)
            self._create(check, attr, impl)


class EltwiseBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.DIFF_DST, which it may overwrite, and Arg.SRC.

    The `use_dst_for_bwd` algorithms take Arg.DST in place of Arg.SRC.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`data_desc` describes src or dst, whichever the algorithm takes."""

        _kind = EltwiseBackwardProblem.kind

        def __init__(
            self,
            engine: Engine,
            algorithm: Algorithm | str,
            diff_src_desc: MemoryDesc,
            diff_dst_desc: MemoryDesc,
            data_desc: MemoryDesc,
            alpha: float | None = None,
            beta: float | None = None,
            *,
            hint_fwd_pd: EltwiseForward.PrimitiveDesc | None = None,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            descs = diff_src_desc, diff_dst_desc, data_desc
            check = partial(_check_backward, engine, (algorithm, alpha, beta), descs, hint_fwd_pd)
            self._create(check, attr, impl)
