"""Reorder: dst = (src_scale * (src - src_zero_point) + sum post-op) / dst_scale + dst_zero_point"""

from functools import partial

import attrs

from dnnl.core import post_ops, primitive_desc
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS
from dnnl.core.engine import Engine
from dnnl.core.enums import Arg, arg_name
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.primitive import Primitive
from dnnl.core.primitive_desc import Request
from dnnl.core.problem import Problem, Summary
from dnnl.core.values import as_instance
from dnnl.primitives import checks


@attrs.frozen(cache_hash=True)
class ReorderProblem(Problem):
    kind = "reorder"
    takes_post_ops = (post_ops.Sum,)
    takes_quantization = (Arg.SRC, Arg.DST)

    src_engine: Engine
    src: MemoryDesc
    dst_engine: Engine
    dst: MemoryDesc

    @property
    def only_converts(self) -> bool:
        """Whether there is no arithmetic, so that the result is exact or rounded just once."""
        return not (self.attr.post_ops or self.attr.scales_masks or self.attr.zero_points_masks)

    @property
    def is_exact(self) -> bool:
        """Whether the arithmetic is on integers alone."""
        integers = {self.src.data_type, self.dst.data_type} <= INTEGERS
        return integers and not self.attr.post_ops and not self.attr.scales_masks

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {Arg.SRC: self.src, Arg.DST: self.dst}

    def summary(self) -> Summary:
        return Summary([("src", Arg.SRC), ("dst", Arg.DST)], [self.src.dims])

    def engines(self, arg: int, engine: Engine) -> tuple[Engine, ...]:
        fixed = {Arg.SRC.value: self.src_engine, Arg.DST.value: self.dst_engine}
        if arg in fixed or arg == Arg.SCRATCHPAD:
            return (fixed.get(arg, engine),)
        return self.stream_engines(engine)

    def stream_engines(self, engine: Engine) -> tuple[Engine, ...]:
        return tuple(dict.fromkeys((self.src_engine, self.dst_engine)))

    def unsupported_attribute(self) -> str | None:
        reason = Problem.unsupported_attribute(self)
        if reason is None and len(self.attr.post_ops) > 1:
            return "unsupported post-ops: reorder takes at most one sum"
        return reason


def _check(
    src_engine: Engine, src: MemoryDesc, dst_engine: Engine, dst: MemoryDesc, attr: PrimitiveAttr
) -> Request:
    as_instance("src_engine", src_engine, Engine)
    as_instance("dst_engine", dst_engine, Engine)
    checks.definite("src_desc", src)
    checks.same_dims("dst_desc", checks.definite("dst_desc", dst), "src_desc", src)
    checks.output("dst_desc", dst)
    for arg, desc in ((Arg.SRC, src), (Arg.DST, dst)):
        if arg in attr.scales_masks:
            checks.mask_fits(f"scales of {arg_name(arg)}", attr.scales_masks[arg], desc)
        if arg in attr.zero_points_masks:
            name = f"zero points of {arg_name(arg)}"
            checks.mask_fits(name, attr.zero_points_masks[arg], desc)
            if desc.data_type not in INTEGERS:
                raise mismatch(name, "an integer tensor", desc.data_type)
    engine = src_engine if dst_engine.kind == "cpu" else dst_engine
    problem = ReorderProblem(attr, src_engine, src, dst_engine, dst)
    return Request(engine, problem, (src_engine, src, dst_engine, dst))


class Reorder(Primitive):
    """Copies Arg.SRC to Arg.DST, from any layout, type and engine to any other."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Takes scales and zero points for SRC and DST, with any mask, and one sum post-op."""

        _kind = ReorderProblem.kind

        def __init__(
            self,
            src_engine: Engine,
            src_desc: MemoryDesc,
            dst_engine: Engine,
            dst_desc: MemoryDesc,
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(partial(_check, src_engine, src_desc, dst_engine, dst_desc), attr, impl)
