"""Eltwise, forward and backward."""

from dnnl.core.enums import Arg
from dnnl.engines.reference.functions import GRADIENTS
from dnnl.engines.reference.post_ops import apply_eltwise, apply_post_ops
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensors, chunks, whole
from dnnl.primitives.eltwise import EltwiseBackwardOp, EltwiseForwardOp


@routines.of(EltwiseForwardOp)
def eltwise_forward(problem: EltwiseForwardOp, tensors: Tensors) -> None:
    for chunk in chunks(whole(problem.dst.dims)):
        y = apply_eltwise(problem.function, tensors[Arg.SRC].read_float(chunk))
        tensors[Arg.DST].write(chunk, apply_post_ops(problem.attr, y, tensors, chunk))


@routines.of(EltwiseBackwardOp)
def eltwise_backward(problem: EltwiseBackwardOp, tensors: Tensors) -> None:
    gradient = GRADIENTS[problem.function.algorithm.removeprefix("eltwise_")]
    for chunk in chunks(whole(problem.data.dims)):
        dy, data = (
            tensors[Arg.DIFF_DST].read_float(chunk),
            tensors[problem.data_arg].read_float(chunk),
        )
        tensors[Arg.DIFF_SRC].write(chunk, gradient(dy, data, *problem.parameters))
