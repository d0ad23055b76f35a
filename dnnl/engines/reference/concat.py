"""Concat."""

from dnnl.core.enums import Arg
from dnnl.engines.reference.post_ops import scaled
from dnnl.engines.reference.tensor import Tensors, boxes, whole
from dnnl.primitives.concat import ConcatProblem


def concat(problem: ConcatProblem, tensors: Tensors) -> None:
    dst, axis = tensors[Arg.DST], problem.axis
    for arg, piece in problem.pieces.items():
        src = tensors[arg]
        for box in boxes(whole(src.dims)):
            if arg in problem.attr.scales_masks:
                values = scaled(src.read_float(box), arg, tensors, box)
            else:
                values = src.read_for(dst, box)
            indices = piece[box[axis].start : box[axis].stop]
            dst.write((*box[:axis], indices, *box[axis + 1 :]), values)
