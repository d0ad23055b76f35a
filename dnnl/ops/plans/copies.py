"""Reorder and concat, which move elements."""

import dnnl
from dnnl import Arg, InvalidArgumentsError
from dnnl.ops.promotion import promoted
from dnnl.ops.requests import ATTR, Operation, Plan, Request, position


def _reorder(request: Request) -> Plan:
    [x] = request.inputs
    dst = request.dst(x.shape, x.desc.dims, x.desc.data_type, None)
    pd = dnnl.Reorder.PrimitiveDesc(request.engine, x.desc, request.engine, dst, attr=ATTR)
    return Plan(dnnl.Reorder, pd, [Arg.SRC], {Arg.DST: x.shape})


def _concat(request: Request, axis: int) -> Plan:
    first = request.inputs[0]
    if not first.shape:
        raise InvalidArgumentsError(f"{first.name}: expected at least one dim, got shape ()")
    axis = position(axis, first)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for name, given, *_ in request.inputs:
        if (len(given), given[:axis], given[axis + 1 :]) != (len(first.shape), before, after):
            expected = f"shape {first.shape} but for axis {axis}"
            raise InvalidArgumentsError(f"{name}: expected {expected}, got {given}")
    shape = (*before, sum(operand.shape[axis] for operand in request.inputs), *after)
    dst = request.dst(shape, shape, promoted(request.inputs), "any")
    srcs = [operand.desc for operand in request.inputs]
    pd = dnnl.Concat.PrimitiveDesc(request.engine, dst, axis, srcs, attr=ATTR)
    inputs = range(Arg.MULTIPLE_SRC, Arg.MULTIPLE_SRC + len(srcs))
    return Plan(dnnl.Concat, pd, inputs, {Arg.DST: shape})


REORDER = Operation(_reorder, ("x",))
CONCAT = Operation(_concat)
