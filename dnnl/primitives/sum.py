"""Sum: dst = scales[0] * src[0] + scales[1] * src[1] + ..."""

from collections.abc import Iterable
from functools import cached_property, partial

import attrs

from dnnl.core import primitive_desc
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, DataType, exact_arithmetic
from dnnl.core.engine import Engine
from dnnl.core.enums import MAX_INPUTS, Arg
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MemoryDesc, dense_like
from dnnl.core.primitive import Primitive
from dnnl.core.primitive_desc import Request
from dnnl.core.problem import Problem, Summary, src_and_dst_labels
from dnnl.core.values import as_float, as_instance, as_tuple, float_bits
from dnnl.primitives import checks

# The most inputs that a sum takes with a type and a layout for each; more form a chain.
MAX_PLAIN_INPUTS = 8


@attrs.frozen(cache_hash=True)
class SumProblem(Problem):
    kind = "sum"

    srcs: tuple[MemoryDesc, ...]
    scales: tuple[float, ...] = attrs.field(eq=lambda scales: tuple(map(float_bits, scales)))
    dst: MemoryDesc

    @property
    def is_scaled(self) -> bool:
        return any(scale != 1 for scale in self.scales)

    @cached_property
    def arithmetic(self) -> DataType:
        """The type of the running total. Unscaled integers add exactly."""
        data_types = {src.data_type for src in self.srcs}
        if data_types <= INTEGERS and not self.is_scaled:
            return exact_arithmetic(data_types)
        return self.float_arithmetic

    def may_overwrite(self, output: int, source: int) -> bool:
        return True

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {**dict(enumerate(self.srcs, Arg.MULTIPLE_SRC.value)), Arg.DST: self.dst}

    def summary(self) -> Summary:
        labels = src_and_dst_labels(self.own_tensors())
        return Summary(labels, [self.dst.dims])


def _check(
    engine: Engine,
    dst_desc: MemoryDesc | None,
    scales: Iterable[float],
    src_descs: Iterable[MemoryDesc],
    attr: PrimitiveAttr,
) -> Request:
    as_instance("engine", engine, Engine)
    srcs = checks.inputs(src_descs)
    for index, src in enumerate(srcs):
        checks.same_dims(f"src_descs[{index}]", src, "src_descs[0]", srcs[0])
    scales = tuple(as_float("scales", scale) for scale in as_tuple("scales", scales, MAX_INPUTS))
    if len(scales) != len(srcs):
        raise mismatch("scales", f"one for each of {len(srcs)} inputs", len(scales))
    model = next((src for src in srcs if src.inner_blks), srcs[0])
    if dst_desc is None:
        dst = dense_like(model, data_type=srcs[0].data_type)
    else:
        dst = checks.output("dst_desc", checks.same_dims("dst_desc", dst_desc, "the inputs", model))
    problem = SumProblem(attr, srcs, scales, dst)
    positional = engine, dst_desc, scales, srcs
    return Request(engine, problem, positional, checks.any_among({Arg.DST: dst_desc}))


class Sum(Primitive):
    """Adds the scaled inputs `Arg.MULTIPLE_SRC + i` into Arg.DST, which may be one of them."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Each input has its own type and layout. `dst_desc` may be None or `any`."""

        _kind = SumProblem.kind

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
            self._create(partial(_check, engine, dst_desc, scales, src_descs), attr, impl)
