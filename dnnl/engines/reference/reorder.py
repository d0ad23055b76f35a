"""Reorder."""

from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import finished
from dnnl.engines.reference.tensor import Tensor, Tensors, boxes, whole
from dnnl.primitives.reorder import ReorderProblem


def convert(dst: Tensor, src: Tensor) -> None:
    for box in boxes(whole(dst.dims)):
        dst.write(box, src.read_for(dst, box))


def reorder(problem: ReorderProblem, tensors: Tensors) -> None:
    src, dst = tensors[Arg.SRC], tensors[Arg.DST]
    if problem.only_converts:
        convert(dst, src)
        return
    for box in boxes(whole(dst.dims)):
        x = src.read(box) if problem.is_exact else src.read_float(box)
        if zero_points := tensors.get(Arg.ATTR_ZERO_POINTS | Arg.SRC):
            x = x - zero_points.read(box)
        x = finished(problem.attr, x, tensors, box)
        if zero_points := tensors.get(Arg.ATTR_ZERO_POINTS | Arg.DST):
            x = x + zero_points.read(box)
        dst.write(box, x)
