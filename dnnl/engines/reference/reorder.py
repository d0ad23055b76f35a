"""Reorder."""

from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import finished
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensor, Tensors, chunks, whole
from dnnl.primitives.reorder import ReorderOp


def convert(dst: Tensor, src: Tensor) -> None:
    for chunk in chunks(whole(dst.dims)):
        dst.write(chunk, src.read_for(dst, chunk))


@routines.of(ReorderOp)
def reorder(problem: ReorderOp, tensors: Tensors) -> None:
    src, dst = tensors[Arg.SRC], tensors[Arg.DST]
    if problem.only_converts:
        convert(dst, src)
        return
    for chunk in chunks(whole(dst.dims)):
        x = src.read(chunk) if problem.is_exact else src.read_float(chunk)
        if zero_points := tensors.get(Arg.ATTR_ZERO_POINTS | Arg.SRC):
            x = x - zero_points.read(chunk)
        x = finished(problem.attr, x, tensors, chunk)
        if zero_points := tensors.get(Arg.ATTR_ZERO_POINTS | Arg.DST):
            x = x + zero_points.read(chunk)
        dst.write(chunk, x)
