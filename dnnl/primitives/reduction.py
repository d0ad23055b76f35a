"""Reduction: combines src along each dim where dst has extent 1."""

import math
from functools import partial

import attrs

from dnnl.core import primitive_desc
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS
from dnnl.core.engine import Engine
from dnnl.core.enums import Algorithm, Arg, as_member
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.primitive import Primitive
from dnnl.core.primitive_desc import Request
from dnnl.core.problem import ALL_POST_OPS, Problem, Summary
from dnnl.core.values import as_float, as_instance, float_bits
from dnnl.primitives import checks


def is_norm(algorithm: Algorithm) -> bool:
    return algorithm.startswith("reduction_norm")


@attrs.frozen(cache_hash=True)
class ReductionProblem(Problem):
    kind = "reduction"
    takes_post_ops = ALL_POST_OPS

    algorithm: Algorithm
    src: MemoryDesc
    dst: MemoryDesc
    p: float = attrs.field(eq=float_bits)  # 0, like eps, unless the algorithm is a norm
    eps: float = attrs.field(eq=float_bits)

    @property
    def length(self) -> int:
        """How many elements go into each result."""
        pairs = zip(self.src.dims, self.dst.dims, strict=True)
        return math.prod(extent for extent, kept in pairs if extent != kept)

    @property
    def is_exact(self) -> bool:
        """Whether the elements are combined as integers."""
        return self.src.data_type in INTEGERS and not is_norm(self.algorithm)

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {Arg.SRC: self.src, Arg.DST: self.dst}

    def summary(self) -> Summary:
        return Summary(
            [("src", Arg.SRC), ("dst", Arg.DST)],
            [self.src.dims, self.dst.dims],
            auxiliary=f"alg:{self.algorithm} p:{self.p:g} eps:{self.eps:g}",
        )


def _check(
    engine: Engine,
    algorithm: Algorithm | str,
    src: MemoryDesc,
    dst_desc: MemoryDesc,
    p: float,
    eps: float,
    attr: PrimitiveAttr,
) -> Request:
    as_instance("engine", engine, Engine)
    algorithm = as_member("algorithm", algorithm, Algorithm, "reduction_")
    checks.definite("src_desc", src)
    dst = checks.output("dst_desc", checks.broadcast_dims("dst_desc", dst_desc, "src_desc", src))
    p, eps = (as_float("p", p), as_float("eps", eps)) if is_norm(algorithm) else (0.0, 0.0)
    if is_norm(algorithm) and not 1 <= p < math.inf:
        raise mismatch("p", "a finite number of at least 1", p)
    return Request(
        engine,
        ReductionProblem(checks.with_checked_post_ops(attr, dst), algorithm, src, dst, p, eps),
        (engine, algorithm, src, dst_desc, p, eps),
        checks.any_among({Arg.DST: dst_desc}),
    )


class Reduction(Primitive):
    """Reduces Arg.SRC into Arg.DST, then applies the post-ops."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Each dim of dst is src's, or 1 to reduce it. Only the norms read `p` and `eps`."""

        _kind = ReductionProblem.kind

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
            self._create(partial(_check, engine, algorithm, src_desc, dst_desc, p, eps), attr, impl)
