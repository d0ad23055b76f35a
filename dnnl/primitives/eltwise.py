"""Eltwise: a function of each element, and its gradient."""

import math
from functools import cached_property

import numpy as np

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, NUMPY_TYPES, DataType
from dnnl.core.enums import Algorithm, Arg, PropKind, forward_function
from dnnl.core.fields import (
    Condition,
    algorithm_of,
    descriptor,
    direction,
    input,
    output,
    param,
    same,
)
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import ALL_POST_OPS, Op
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive

_FROM_DST = Condition("with a `use_dst_for_bwd` algorithm", lambda it: it.reads_dst)
_FROM_SRC = Condition("with any other algorithm", lambda it: not it.reads_dst)


class EltwiseOp(Op):
    algorithm = algorithm_of("eltwise")
    alpha = param(float, lambda _, __, problem: problem.function.alpha, "alpha")
    beta = param(float, lambda _, __, problem: problem.function.beta, "beta")

    @cached_property
    def function(self) -> post_ops.Eltwise:
        return post_ops.Eltwise(self.algorithm, self.given["alpha"], self.given["beta"])


class EltwiseForwardOp(EltwiseOp, kind="eltwise"):
    prop_kind = direction("forward")
    src = input(Arg.SRC, "data", is_shape=True, cli="")
    dst = output(
        Arg.DST,
        "dst",
        dims=same("src"),
        any_like="src",
        in_place=("src",),
        post_ops=ALL_POST_OPS,
        dropout=True,
        unless_like="src",
        cli="",
    )


class EltwiseBackwardOp(EltwiseOp, kind="eltwise"):
    prop_kind = PropKind.backward_data
    data = descriptor("data", is_shape=True, cli="")
    src = input(Arg.SRC, desc="data", when=[_FROM_SRC])
    dst = input(Arg.DST, desc="data", when=[_FROM_DST])
    diff_src = output(
        Arg.DIFF_SRC, "diff", dims=same("data"), any_like="diff_dst", in_place=("diff_dst",), cli=""
    )
    diff_dst = input(
        Arg.DIFF_DST, "diff_dst", dims=same("data"), any_like="data", unless_like="diff_src", cli=""
    )

    @property
    def reads_dst(self) -> bool:
        return self.algorithm.endswith("_use_dst_for_bwd")

    @property
    def data_arg(self) -> Arg:
        return Arg.DST if self.reads_dst else Arg.SRC

    @property
    def parameters(self) -> tuple[float, ...]:
        """Those that it uses. A clip's are rounded, so that a clipped value equals its bound."""
        given = post_ops.parameters_of(self.function)
        if not forward_function(self.algorithm).startswith("clip"):
            return given
        is_stored = self.reads_dst and self.data.data_type not in INTEGERS
        data_type = self.data.data_type if is_stored else self.float_arithmetic
        return tuple(_rounded(bound, data_type) for bound in given)


def _rounded(value: float, data_type: DataType) -> float:
    with np.errstate(all="ignore"):
        nearest = float(np.array(value).astype(NUMPY_TYPES[data_type]))
    return nearest if math.isfinite(nearest) else value


class EltwiseForward(Primitive):
    """Computes Arg.DST from Arg.SRC, then applies the post-ops. It may run in place."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`alpha` and `beta` are required where the algorithm uses them, except relu's alpha."""

        _op = EltwiseForwardOp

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
            self._create(locals())


class EltwiseBackward(Primitive):
    """Computes Arg.DIFF_SRC from Arg.DIFF_DST, which it may overwrite, and Arg.SRC.

    The `use_dst_for_bwd` algorithms take Arg.DST in place of Arg.SRC.
    """

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """`data_desc` describes src or dst, whichever the algorithm takes."""

        _op = EltwiseBackwardOp
        _hint = EltwiseForward.PrimitiveDesc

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
            self._create(locals())
