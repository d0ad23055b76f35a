"""Reorder: dst = (src_scale * (src - src_zero_point) + sum post-op) / dst_scale + dst_zero_point"""

from typing import Any

from dnnl.core import post_ops
from dnnl.core.attr import DEFAULT_ATTR, PrimitiveAttr
from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.enums import Arg, arg_name
from dnnl.core.errors import mismatch
from dnnl.core.fields import input, output, param, same
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.values import as_instance
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.memory import Memory
from dnnl.runtime.primitive import Primitive
from dnnl.runtime.stream import Stream

_TAKES = {"scales": "grouped", "zero_points": "grouped", "runtime_dims": True, "small_types": True}


def _engine(name: str, value: object, _: object) -> Engine:
    return as_instance(name, value, Engine)


class ReorderOp(Op, kind="reorder"):
    src_engine = param(Engine, _engine)
    dst_engine = param(Engine, _engine)
    src = input(Arg.SRC, "src", engine="src_engine", is_shape=True, cli="s", **_TAKES)
    dst = output(
        Arg.DST,
        "dst",
        dims=same("src"),
        engine="dst_engine",
        post_ops=(post_ops.Sum,),
        dynamic_scales=True,
        stochastic_rounding=True,
        cli="d",
        **_TAKES,
    )

    @classmethod
    def on(
        cls, engine: Engine, src: MemoryDesc, dst: MemoryDesc, attr: PrimitiveAttr = DEFAULT_ATTR
    ) -> "ReorderOp":
        return cls(attr, src_engine=engine, src_desc=src, dst_engine=engine, dst_desc=dst)

    def check(self) -> None:
        for arg, desc in self.own_tensors.items():
            if arg in self.attr.zero_points and desc.data_type not in INTEGERS:
                name = f"zero points of {arg_name(arg)}"
                raise mismatch(name, "an integer tensor", desc.data_type)

    @property
    def only_converts(self) -> bool:
        """Whether there is no arithmetic, so that the result is exact or rounded just once."""
        attr = self.attr
        return not (attr.post_ops or attr.scales or attr.zero_points or attr.rounding_modes)

    @property
    def is_exact(self) -> bool:
        """Whether the arithmetic is on integers alone."""
        integers = {self.src.data_type, self.dst.data_type} <= INTEGERS
        return integers and not self.attr.post_ops and not self.attr.scales_masks

    @property
    def is_exact_at_unit_scales(self) -> bool:
        """Whether scales of 1 must avoid floating point, which would round."""
        is_wide = self.src.data_type is self.dst.data_type is DataType.s64
        return is_wide and bool(self.attr.scales_masks) and not self.attr.post_ops

    def unsupported_attribute(self) -> str | None:
        reason = super().unsupported_attribute()
        if reason is None and len(self.attr.post_ops) > 1:
            return "unsupported post-ops: reorder takes at most one sum"
        return reason


class Reorder(Primitive):
    """Copies Arg.SRC to Arg.DST, from any layout, type and engine to any other."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Takes scales and zero points for SRC and DST, with any mask and groups, and one sum.

        DST may have dynamic scales and stochastic rounding. Dims and strides may be
        RUNTIME_DIM_VAL.
        """

        _op = ReorderOp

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
            self._create(locals())

    def __init__(
        self,
        pd: primitive_desc.PrimitiveDesc | Memory,
        dst: Memory | None = None,
        *,
        attr: PrimitiveAttr | None = None,
    ) -> None:
        """Takes a descriptor, or the two memories that it would describe."""
        if isinstance(pd, Memory):
            dst = as_instance("dst", dst, Memory)
            pd = self.PrimitiveDesc(pd.engine, pd.desc, dst.engine, dst.desc, attr=attr)
        elif dst is not None or attr is not None:
            raise mismatch("pd", "a dnnl.Memory, as dst or attr is given", type(pd).__name__)
        super().__init__(pd)

    def execute(self, stream: Stream, args: Any, dst: Any = None) -> None:
        """Also takes src and dst in place of the mapping."""
        super().execute(stream, args if dst is None else {Arg.SRC: args, Arg.DST: dst})
