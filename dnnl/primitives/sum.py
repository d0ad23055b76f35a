"""Sum: dst = scales[0] * src[0] + scales[1] * src[1] + ..."""

from collections.abc import Iterable
from functools import cached_property

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, DataType, exact_arithmetic
from dnnl.core.enums import MAX_INPUTS, Arg
from dnnl.core.errors import mismatch
from dnnl.core.fields import inputs, output, param, same
from dnnl.core.memory_desc import MemoryDesc, dense_like
from dnnl.core.op import Op
from dnnl.core.values import as_float, as_tuple
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive


def _scales(name: str, values: Iterable[float], problem: "SumOp") -> tuple[float, ...]:
    scales = tuple(as_float(name, scale) for scale in as_tuple(name, values, MAX_INPUTS))
    if len(scales) != len(problem.srcs):
        raise mismatch(name, f"one for each of {len(problem.srcs)} inputs", len(scales))
    return scales


class SumOp(Op, kind="sum"):
    srcs = inputs("src", cli="s")
    scales = param(tuple, _scales)
    dst = output(
        Arg.DST,
        "dst",
        dims=same("model", "the inputs"),
        any_like="model",
        default="total",
        in_place=("srcs",),
        is_shape=True,
        cli="d",
    )

    @cached_property
    def model(self) -> MemoryDesc:
        """the first blocked input, or else the first"""
        for index, src in enumerate(self.srcs):
            same("", "src_descs[0]").require(f"src_descs[{index}]", src.dims, self.srcs[0].dims)
        return next((src for src in self.srcs if src.inner_blks), self.srcs[0])

    @property
    def total(self) -> MemoryDesc:
        return dense_like(self.model, data_type=self.srcs[0].data_type)

    @property
    def is_scaled(self) -> bool:
        return any(scale != 1 for scale in self.scales)

    @property
    def may_wrap(self) -> bool:
        """Whether a sum of integers can leave 64 bits."""
        types = {src.data_type for src in self.srcs}
        return self.arithmetic is DataType.s64 and DataType.s64 in types

    @cached_property
    def arithmetic(self) -> DataType:
        """The type of the running total. Unscaled integers add exactly."""
        data_types = {src.data_type for src in self.srcs}
        if data_types <= INTEGERS and not self.is_scaled:
            return exact_arithmetic(data_types)
        return self.float_arithmetic


class Sum(Primitive):
    """Adds the scaled inputs `Arg.MULTIPLE_SRC + i` into Arg.DST, which may be one of them."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Each input has its own type and layout. `dst_desc` may be None or `any`."""

        _op = SumOp

        def __init__(
            self,
            engine: Engine,
            dst_desc: MemoryDesc | None,
            scales: Iterable[float],
            src_descs: Iterable[MemoryDesc],
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(locals())
