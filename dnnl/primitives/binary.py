"""Binary: dst = src0 op src1, or for select, src0 where src2 is not zero and src1 elsewhere."""

from functools import partial

import attrs

from dnnl.core import primitive_desc
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.engine import Engine
from dnnl.core.enums import Algorithm, Arg, as_member
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc, dense_like, resolved
from dnnl.core.primitive import Primitive
from dnnl.core.primitive_desc import Request
from dnnl.core.problem import ALL_POST_OPS, Problem, Summary, src_and_dst_labels
from dnnl.core.values import as_instance
from dnnl.primitives import checks


@attrs.frozen(cache_hash=True)
class BinaryProblem(Problem):
    kind = "binary"
    takes_post_ops = ALL_POST_OPS

    algorithm: Algorithm
    srcs: tuple[MemoryDesc, ...]  # from Arg.SRC_0 on
    dst: MemoryDesc

    @property
    def is_exact(self) -> bool:
        """Whether the arithmetic is on integers alone."""
        if self.algorithm is Algorithm.binary_div or self.attr.post_ops or self.attr.scales_masks:
            return False
        return all(src.data_type in INTEGERS for src in self.srcs[:2])

    def may_overwrite(self, output: int, source: int) -> bool:
        return source == Arg.SRC_0

    def takes_one_scale(self, arg: int) -> bool:
        return arg in (Arg.SRC_0, Arg.SRC_1)

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {**dict(enumerate(self.srcs, Arg.SRC_0.value)), Arg.DST: self.dst}

    def summary(self) -> Summary:
        labels = src_and_dst_labels(self.own_tensors())
        return Summary(labels, [src.dims for src in self.srcs], auxiliary=f"alg:{self.algorithm}")


def _check(
    engine: Engine,
    algorithm: Algorithm | str,
    src0: MemoryDesc,
    src1_desc: MemoryDesc,
    src2_desc: MemoryDesc | None,
    dst_desc: MemoryDesc,
    attr: PrimitiveAttr,
) -> Request:
    as_instance("engine", engine, Engine)
    algorithm = as_member("algorithm", algorithm, Algorithm, "binary_")
    if (algorithm is Algorithm.binary_select) != (src2_desc is not None):
        if src2_desc is None:
            raise mismatch("src2_desc", f"the condition of {algorithm}", "None")
        raise mismatch("src2_desc", f"None, as {algorithm} has two sources", src2_desc)
    as_instance("dst_desc", dst_desc, MemoryDesc)
    checks.broadcast_dims("src0_desc", checks.definite("src0_desc", src0), "dst_desc", dst_desc)
    dst = checks.output("dst_desc", resolved(dst_desc, src0))
    given: dict[int, MemoryDesc] = {Arg.SRC_1: src1_desc}
    if src2_desc is not None:
        given[Arg.SRC_2] = src2_desc
    model = dense_like(src0, dst.dims, DataType.u8)
    others = (
        checks.broadcast_dims(f"src{arg - Arg.SRC_0}_desc", desc, "dst_desc", model)
        for arg, desc in given.items()
    )
    return Request(
        engine,
        BinaryProblem(checks.with_checked_post_ops(attr, dst), algorithm, (src0, *others), dst),
        (engine, algorithm, src0, src1_desc, dst_desc),
        checks.any_among({**given, Arg.DST: dst_desc}),
        () if src2_desc is None else (("src2_desc", src2_desc),),
    )


class Binary(Primitive):
    """Combines Arg.SRC_0, which it may overwrite, and Arg.SRC_1 into Arg.DST."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Each dim of a source is dst's or 1. `src2_desc` is the condition of select."""

        _kind = BinaryProblem.kind

        def __init__(
            self,
            engine: Engine,
            algorithm: Algorithm | str,
            src0_desc: MemoryDesc,
            src1_desc: MemoryDesc,
            dst_desc: MemoryDesc,
            *,
            src2_desc: MemoryDesc | None = None,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            check = partial(_check, engine, algorithm, src0_desc, src1_desc, src2_desc, dst_desc)
            self._create(check, attr, impl)
