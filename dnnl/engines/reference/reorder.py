"""Reorder."""

import numpy as np

from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import apply_post_ops
from dnnl.engines.reference.tensor import Tensor, Tensors, boxes, whole
from dnnl.primitives.reorder import ReorderProblem


def convert(dst: Tensor, src: Tensor) -> None:
    same_type = src.desc.data_type == dst.desc.data_type  # then even a NaN keeps its bits
    for box in boxes(whole(dst.dims)):
        dst.write(box, src.stored(box) if same_type else src.read(box))


def reorder(problem: ReorderProblem, tensors: Tensors) -> None:
    src, dst = tensors[Arg.SRC], tensors[Arg.DST]
    if problem.only_converts:
        convert(dst, src)
        return
    for box in boxes(whole(dst.dims)):
        x = src.read(box) if problem.is_exact else src.read_float(box)
        if zero_points := tensors.get(Arg.ATTR_ZERO_POINTS | Arg.SRC):
            x = x - zero_points.read(box)
        if scales := tensors.get(Arg.ATTR_SCALES | Arg.SRC):
            x = x * scales.read(box)
        x = apply_post_ops(problem.attr, x, tensors, box)
        if scales := tensors.get(Arg.ATTR_SCALES | Arg.DST):
            x = np.divide(x, scales.read(box))
        if zero_points := tensors.get(Arg.ATTR_ZERO_POINTS | Arg.DST):
            x = x + zero_points.read(box)
        dst.write(box, x)
