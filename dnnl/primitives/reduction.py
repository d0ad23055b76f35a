"""Reduction: combines src along each dim where dst has extent 1."""

import math

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, ITEM_SIZES
from dnnl.core.enums import Algorithm, Arg
from dnnl.core.errors import mismatch
from dnnl.core.fields import algorithm_of, broadcast, input, output, param
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import ALL_POST_OPS, Op
from dnnl.core.values import as_float
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive


def _of_norm(name: str, value: object, problem: "ReductionOp") -> float:
    return as_float(name, value) if problem.is_norm else 0.0


class ReductionOp(Op, kind="reduction"):
    algorithm = algorithm_of("reduction")
    src = input(Arg.SRC, "src", is_shape=True, cli="s")
    dst = output(
        Arg.DST,
        "dst",
        dims=broadcast("src"),
        any_like="src",
        post_ops=ALL_POST_OPS,
        is_shape=True,
        cli="d",
    )
    p = param(float, _of_norm, "p")
    eps = param(float, _of_norm, "eps")

    @property
    def is_norm(self) -> bool:
        return self.algorithm.startswith("reduction_norm")

    @property
    def axes(self) -> tuple[int, ...]:
        pairs = enumerate(zip(self.src.dims, self.dst.dims, strict=True))
        return tuple(axis for axis, (extent, kept) in pairs if extent != kept)

    @property
    def length(self) -> int:
        """How many elements go into each result."""
        return math.prod(self.src.dims[axis] for axis in self.axes)

    @property
    def is_exact(self) -> bool:
        """Whether the elements are combined as integers."""
        return self.src.data_type in INTEGERS and not self.is_norm

    @property
    def may_wrap(self) -> bool:
        """Whether a sum of integers can leave 64 bits."""
        adds = self.algorithm in (Algorithm.reduction_sum, Algorithm.reduction_mean)
        return adds and self.is_exact and self.length << 8 * ITEM_SIZES[self.src.data_type] > 2**64

    def check(self) -> None:
        if self.is_norm and not 1 <= self.p < math.inf:
            raise mismatch("p", "a finite number of at least 1", self.p)


class Reduction(Primitive):
    """Reduces Arg.SRC into Arg.DST, then applies the post-ops."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Each dim of dst is src's, or 1 to reduce it. Only the norms read `p` and `eps`."""

        _op = ReductionOp

        def __init__(
            self,
            engine: Engine,
            algorithm: Algorithm | str,
            src_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            p: float = 2.0,
            eps: float = 0.0,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
