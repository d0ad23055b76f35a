"""Eltwise, forward and backward."""

from dnnl.core.enums import Arg
from dnnl.engines.reference.functions import GRADIENTS
from dnnl.engines.reference.post_ops import apply_eltwise, apply_post_ops
from dnnl.engines.reference.tensor import Tensors, boxes, whole
from dnnl.primitives.eltwise import EltwiseBackwardProblem, EltwiseForwardProblem


def eltwise_forward(problem: EltwiseForwardProblem, tensors: Tensors) -> None:
    for box in boxes(whole(problem.dst.dims)):
        y = apply_eltwise(problem.function, tensors[Arg.SRC].read_float(box))
        tensors[Arg.DST].write(box, apply_post_ops(problem.attr, y, tensors, box))


def eltwise_backward(problem: EltwiseBackwardProblem, tensors: Tensors) -> None:
    gradient = GRADIENTS[problem.function.algorithm.removeprefix("eltwise_")]
    for box in boxes(whole(problem.data.dims)):
        dy, data = tensors[Arg.DIFF_DST].read_float(box), tensors[problem.data_arg].read_float(box)
        tensors[Arg.DIFF_SRC].write(box, gradient(dy, data, *problem.parameters))
