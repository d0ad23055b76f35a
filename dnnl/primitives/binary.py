"""Binary: dst = src0 op src1, or for select, src0 where src2 is not zero and src1 elsewhere."""

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.enums import Algorithm, Arg
from dnnl.core.fields import algorithm_of, broadcast, input, output
from dnnl.core.memory_desc import MemoryDesc, dense_like
from dnnl.core.op import ALL_POST_OPS, Op
from dnnl.core.post_ops import require_condition
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive

_SOURCE = {"dims": broadcast("dst"), "is_shape": True, "cli": "s"}


class BinaryOp(Op, kind="binary"):
    algorithm = algorithm_of("binary")
    src0 = input(Arg.SRC_0, "src", scales="common", **_SOURCE)
    src1 = input(Arg.SRC_1, "src", any_like="broadcast_src0", scales="common", **_SOURCE)
    src2 = input(Arg.SRC_2, "src", any_like="broadcast_src0", is_optional=True, **_SOURCE)
    dst = output(
        Arg.DST, "dst", any_like="src0", in_place=("src0",), post_ops=ALL_POST_OPS, cli="d"
    )

    @property
    def broadcast_src0(self) -> MemoryDesc:
        """src0"""
        return dense_like(self.src0, self.dst.dims, DataType.u8)

    @property
    def _integer_types(self) -> set[DataType]:
        """The sources', if nothing but scales would take the arithmetic off the integers."""
        types = {self.src0.data_type, self.src1.data_type}
        in_floats = self.algorithm is Algorithm.binary_div or self.attr.post_ops
        return types if types <= INTEGERS and not in_floats else set()

    @property
    def is_exact(self) -> bool:
        """Whether the arithmetic is on integers alone."""
        return bool(self._integer_types) and not self.attr.scales_masks

    @property
    def is_exact_at_unit_scales(self) -> bool:
        """Whether scales of 1 must avoid floating point, which would round."""
        return DataType.s64 in self._integer_types and bool(self.attr.scales_masks)

    def check(self) -> None:
        require_condition(self.algorithm, self.src2)


class Binary(Primitive):
    """Combines Arg.SRC_0, which it may overwrite, and Arg.SRC_1 into Arg.DST."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Each dim of a source is dst's or 1. `src2_desc` is the condition of select."""

        _op = BinaryOp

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
            self._create(locals())
