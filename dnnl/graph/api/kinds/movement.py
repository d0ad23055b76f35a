"""The kinds that move elements, or change their type."""

from math import prod

from dnnl.core.enums import MAX_INPUTS
from dnnl.core.errors import mismatch
from dnnl.graph.api.logical_tensor import BOOLEAN
from dnnl.graph.api.schema import REQUIRED, OpCall, kind
from dnnl.graph.nodes import Node

kind("End", 1, 0)(None)
kind("Wildcard", (0, MAX_INPUTS), (0, MAX_INPUTS))(None)


@kind("Reorder")
@kind("TypeCast")
def _converted(call: OpCall) -> Node:
    (x,), is_flag = call.inputs, call.outputs[0].data_type == BOOLEAN
    return call.g.map("ne", x, 0) if is_flag else call.g.cast(x, call.dtype)


@kind("Concat", (1, MAX_INPUTS), axis=REQUIRED)
def _concat(call: OpCall) -> Node:
    return call.g.concat([call.g.cast(each, call.dtype) for each in call.inputs], call["axis"])


@kind("GenIndex", axis=REQUIRED)
def _index(call: OpCall) -> Node:
    return call.g.cast(call.g.iota(call.inputs[0].dims, call["axis"]), call.dtype, wrap=True)


@kind("StaticTranspose", order=REQUIRED)
def _transpose(call: OpCall) -> Node:
    (x,) = call.inputs
    return call.g.permute(x, call["order"] or range(len(x.dims))[::-1])


@kind("StaticReshape", shape=REQUIRED, special_zero=REQUIRED)
def _reshape(call: OpCall) -> Node:
    (x,), dims = call.inputs, list(call["shape"])
    if call["special_zero"]:
        dims[: len(x.dims)] = [own or old for own, old in zip(dims, x.dims, strict=False)]
    if dims.count(-1) == 1 and (known := -prod(dims)) > 0:
        dims[dims.index(-1)] = x.size // known
    if min(dims, default=0) < 0:
        raise mismatch("shape", "sizes, and at most one -1", call["shape"])
    return call.g.reshape(x, dims)
