"""Concat: the inputs, one after another along an axis."""

from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import Arg
from dnnl.core.errors import mismatch
from dnnl.core.fields import axis_of, inputs, output, same
from dnnl.core.layout import Dims, Span, dims_text
from dnnl.core.memory_desc import MemoryDesc, dense_like, layout_of
from dnnl.core.op import Op
from dnnl.runtime import primitive_desc
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive import Primitive


class ConcatOp(Op, kind="concat"):
    srcs = inputs("src", scales="common", is_shape=True, cli="s")
    axis = axis_of("srcs")
    dst = output(
        Arg.DST,
        "dst",
        dims=same("joined", "the joined inputs"),
        any_like="joined",
        default="joined",
        cli="d",
    )

    @cached_property
    def joined(self) -> MemoryDesc:
        """the first blocked input, unless that would cut a block; or else the first unblocked"""
        filled = [src for src in self.srcs if 0 not in src.dims] or self.srcs
        model = next((src for src in filled if src.inner_blks), None)
        if model is None or self.cuts_blocks(model):
            model = next((src for src in filled if not src.inner_blks), None)
        dims, data_type = self._joined_dims(), self.srcs[0].data_type
        return MemoryDesc(dims, data_type) if model is None else dense_like(model, dims, data_type)

    def _joined_dims(self) -> Dims:
        axis, first = self.axis, self.srcs[0].dims
        before, after = first[:axis], first[axis + 1 :]
        for index, src in enumerate(self.srcs):
            if (len(src.dims), src.dims[:axis], src.dims[axis + 1 :]) != (
                len(first),
                before,
                after,
            ):
                expected = f"the dims of src_descs[0], {dims_text(first)}, but for dim {axis}"
                raise mismatch(f"src_descs[{index}]", expected, dims_text(src.dims))
        return (*before, sum(src.dims[axis] for src in self.srcs), *after)

    def cuts_blocks(self, desc: MemoryDesc) -> bool:
        """Whether two inputs would share a block, in a dst that is laid out like `desc`."""
        extents = [src.dims[self.axis] for src in self.srcs if src.dims[self.axis]]
        return any(extent % layout_of(desc).block_sizes[self.axis] for extent in extents[:-1])

    @cached_property
    def pieces(self) -> dict[int, Span]:
        """For each input that is not empty, the indices along the axis that it fills."""
        stops = accumulate(src.dims[self.axis] for src in self.srcs)
        return {
            arg: Span(stop - src.dims[self.axis], stop)
            for arg, (src, stop) in enumerate(zip(self.srcs, stops, strict=True), Arg.MULTIPLE_SRC)
            if 0 not in src.dims
        }


class Concat(Primitive):
    """Joins the inputs `Arg.MULTIPLE_SRC + i` into Arg.DST."""

    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        """Each input has its own type and layout. `dst_desc` may be None or `any`."""

        _op = ConcatOp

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
            self._create(locals())
