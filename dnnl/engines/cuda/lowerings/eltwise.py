"""Eltwise, forward and backward."""

from dnnl.core.enums import Arg, forward_function
from dnnl.engines.cuda.lowerings.attributes import activated, with_post_ops
from dnnl.engines.cuda.lowerings.lowering import POINTWISE, Arguments, implementations, scheduled
from dnnl.ir.values import Value, call
from dnnl.primitives.eltwise import EltwiseBackwardOp, EltwiseForwardOp


def _forward(problem: EltwiseForwardOp, args: Arguments) -> dict[int, Value]:
    return {Arg.DST: with_post_ops(activated(args[Arg.SRC], problem.function), args)}


def _backward(problem: EltwiseBackwardOp, args: Arguments) -> dict[int, Value]:
    name = f"{forward_function(problem.algorithm)}_{'from_dst' if problem.reads_dst else 'diff'}"
    dy, data = args[Arg.DIFF_DST], args[problem.data_arg]
    return {Arg.DIFF_SRC: call(name, dy, data, *problem.parameters)}


implementations[EltwiseForwardOp] = scheduled(_forward, POINTWISE)
implementations[EltwiseBackwardOp] = scheduled(_backward, POINTWISE)
