"""Concat: the inputs, one after another along an axis."""

from collections.abc import Iterable
from functools import cached_property, partial
from itertools import accumulate

import attrs

from dnnl.core import primitive_desc
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.engine import Engine
from dnnl.core.enums import Arg
from dnnl.core.errors import mismatch
from dnnl.core.layout import Dims, dims_text
from dnnl.core.memory_desc import MemoryDesc, dense_like, layout_of
from dnnl.core.primitive import Primitive
from dnnl.core.primitive_desc import Request
from dnnl.core.problem import Problem, Summary, src_and_dst_labels
from dnnl.core.values import as_instance
from dnnl.primitives import checks


@attrs.frozen(cache_hash=True)
class ConcatProblem(Problem):
    kind = "concat"

    axis: int
    srcs: tuple[MemoryDesc, ...]
    dst: MemoryDesc

    @cached_property
    def pieces(self) -> dict[int, range]:
        """For each input that is not empty, the indices along the axis that it fills."""
        stops = accumulate(src.dims[self.axis] for src in self.srcs)
        return {
            arg: range(stop - src.dims[self.axis], stop)
            for arg, (src, stop) in enumerate(zip(self.srcs, stops, strict=True), Arg.MULTIPLE_SRC)
            if 0 not in src.dims
        }

    def takes_one_scale(self, arg: int) -> bool:
        return 0 <= arg - Arg.MULTIPLE_SRC < len(self.srcs)

    def own_tensors(self) -> dict[int, MemoryDesc]:
        return {**dict(enumerate(self.srcs, Arg.MULTIPLE_SRC.value)), Arg.DST: self.dst}

    def summary(self) -> Summary:
        labels = src_and_dst_labels(self.own_tensors())
        return Summary(labels, [src.dims for src in self.srcs], auxiliary=f"axis:{self.axis}")


def cuts_blocks(srcs: tuple[MemoryDesc, ...], axis: int, desc: MemoryDesc) -> bool:
    """Whether two inputs would share a block, in a dst that is laid out like `desc`."""
    extents = [src.dims[axis] for src in srcs if src.dims[axis]]
    return any(extent % layout_of(desc).block_sizes[axis] for extent in extents[:-1])


def _default_dst(srcs: tuple[MemoryDesc, ...], axis: int, dims: Dims) -> MemoryDesc:
    filled = [src for src in srcs if 0 not in src.dims] or srcs
    model = next((src for src in filled if src.inner_blks), None)
    if model is None or cuts_blocks(srcs, axis, model):
        model = next((src for src in filled if not src.inner_blks), None)
    data_type = srcs[0].data_type
    return MemoryDesc(dims, data_type) if model is None else dense_like(model, dims, data_type)


def _joined_dims(srcs: tuple[MemoryDesc, ...], axis: int) -> Dims:
    before, after = srcs[0].dims[:axis], srcs[0].dims[axis + 1 :]
    for index, src in enumerate(srcs):
        others = len(src.dims), src.dims[:axis], src.dims[axis + 1 :]
        if others != (len(srcs[0].dims), before, after):
            expected = f"the dims of src_descs[0], {dims_text(srcs[0].dims)}, but for dim {axis}"
            raise mismatch(f"src_descs[{index}]", expected, dims_text(src.dims))
    return (*before, sum(src.dims[axis] for src in srcs), *after)


def _check(
    engine: Engine,
    dst_desc: MemoryDesc | None,
    axis: int,
    src_descs: Iterable[MemoryDesc],
    attr: PrimitiveAttr,
) -> Request:
    as_instance("engine", engine, Engine)
    srcs = checks.inputs(src_descs)
    axis = checks.axis_of(axis, srcs[0])
    dst = _default_dst(srcs, axis, _joined_dims(srcs, axis))
    if dst_desc is not None:
        dst = checks.same_dims("dst_desc", dst_desc, "the joined inputs", dst)
    problem = ConcatProblem(attr, axis, srcs, checks.output("dst_desc", dst))
    positional = engine, dst_desc, axis, srcs
    return Request(engine, problem, positional, checks.any_among({Arg.DST: dst_desc}))


class Concat(Primitive):
    """Joins the inputs `Arg.MULTIPLE_SRC + i` into Arg.DST."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Each input has its own type and layout. `dst_desc` may be None or `any`."""

        _kind = ConcatProblem.kind

        def __init__(
            self,
            engine: Engine,
            dst_desc: MemoryDesc | None,
            axis: int,
            src_descs: Iterable[MemoryDesc],
            *,
            attr: PrimitiveAttr | None = None,
            impl: str | None = None,
        ) -> None:
            self._create(partial(_check, engine, dst_desc, axis, src_descs), attr, impl)
