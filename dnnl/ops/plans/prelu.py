"""PReLU and its gradients."""

import dnnl
from dnnl import Arg, MemoryDesc
from dnnl.ops.requests import (
    ATTR,
    Operand,
    Operation,
    Plan,
    Request,
    Shape,
    aligned,
    position,
    require_shape,
)


def _prelu(request: Request, axis: int) -> Plan:
    x, weights = request.inputs
    dst = request.dst(x.shape, x.desc.dims, x.desc.data_type, "any")
    pd = dnnl.PreluForward.PrimitiveDesc(
        request.engine, "forward_training", x.desc, _slopes(weights, x, axis), dst, attr=ATTR
    )
    return Plan(dnnl.PreluForward, pd, [Arg.SRC, Arg.WEIGHTS], {Arg.DST: x.shape})


def _prelu_backward(request: Request, axis: int) -> Plan:
    x, weights, diff_dst = request.inputs
    require_shape(diff_dst, x.shape)
    slopes = _slopes(weights, x, axis)
    diff_weights = request.dst(weights.shape, slopes.dims, slopes.data_type, "any")
    pd = dnnl.PreluBackward.PrimitiveDesc(
        request.engine, x.desc, slopes, request.dst_like(x), diff_weights, diff_dst.desc, attr=ATTR
    )
    results: dict[int, Shape] = {Arg.DIFF_SRC: x.shape, Arg.DIFF_WEIGHTS: weights.shape}
    return Plan(dnnl.PreluBackward, pd, [Arg.SRC, Arg.WEIGHTS, Arg.DIFF_DST], results)


def _slopes(weights: Operand, x: Operand, axis: int) -> MemoryDesc:
    """The weights' descriptor at the rank of x."""
    if axis != 1:  # the default must also serve a vector with one slope
        position(axis, x)
    if len(weights.shape) == 1 and weights.shape != (1,):
        return aligned(weights, x, axis, f" along axis {axis}")
    return aligned(weights, x)


PRELU = Operation(_prelu, ("x", "weights"))
PRELU_BACKWARD = Operation(_prelu_backward, ("x", "weights", "diff_dst"))
