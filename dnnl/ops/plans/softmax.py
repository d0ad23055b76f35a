"""Softmax and its gradient."""

import dnnl
from dnnl import Arg
from dnnl.ops.requests import ATTR, Operation, Plan, Request, position


def _softmax(request: Request, algorithm: str, axis: int) -> Plan:
    [x] = request.inputs
    axis, dst = position(axis, x), request.dst_like(x)
    pd = dnnl.SoftmaxForward.PrimitiveDesc(
        request.engine, "forward_training", algorithm, x.desc, dst, axis, attr=ATTR
    )
    return Plan(dnnl.SoftmaxForward, pd, [Arg.SRC], {Arg.DST: x.shape})


def _softmax_backward(request: Request, algorithm: str, axis: int) -> Plan:
    dst, diff_dst = request.inputs
    pd = dnnl.SoftmaxBackward.PrimitiveDesc(
        request.engine, algorithm, request.dst_like(dst), diff_dst.desc, dst.desc, axis, attr=ATTR
    )
    return Plan(dnnl.SoftmaxBackward, pd, [Arg.DST, Arg.DIFF_DST], {Arg.DIFF_SRC: dst.shape})


SOFTMAX = Operation(_softmax, ("x",))
SOFTMAX_BACKWARD = Operation(_softmax_backward, ("dst", "diff_dst"))
