"""Sum, eltwise and binary, whose every result comes from the elements in its own place."""

import dnnl
from dnnl import Algorithm, Arg, DataType, InvalidArgumentsError
from dnnl.core.data_type import INTEGERS
from dnnl.core.enums import as_member, forward_function
from dnnl.core.memory_desc import resolved
from dnnl.ops.promotion import promoted, with_held_numbers
from dnnl.ops.requests import ATTR, Operation, Plan, Request, common_shape, require_shape, with_rank

# Each comparison, and the one that gives its result from swapped operands.
_COMPARISONS = {"ge": "le", "gt": "lt", "le": "ge", "lt": "gt", "eq": "eq", "ne": "ne"}
MIRRORS = _COMPARISONS | {name: name for name in ("add", "mul", "max", "min")}


def _add_n(request: Request, hex_scales: tuple[str, ...] | None) -> Plan:
    shape = request.inputs[0].shape
    for operand in request.inputs:
        require_shape(operand, shape)
    srcs = [operand.desc for operand in request.inputs]
    scales = [1.0] * len(srcs) if hex_scales is None else map(float.fromhex, hex_scales)
    dst = request.dst(shape, srcs[0].dims, promoted(request.inputs), "any")
    pd = dnnl.Sum.PrimitiveDesc(request.engine, dst, scales, srcs, attr=ATTR)
    inputs = range(Arg.MULTIPLE_SRC, Arg.MULTIPLE_SRC + len(srcs))
    return Plan(dnnl.Sum, pd, inputs, {Arg.DST: shape})


def _eltwise(request: Request, algorithm: str, *hex_parameters: str | None) -> Plan:
    [x] = request.inputs
    alpha, beta = (None if each is None else float.fromhex(each) for each in hex_parameters)
    dst = request.dst_like(x)
    pd = dnnl.EltwiseForward.PrimitiveDesc(
        request.engine, "forward_training", algorithm, x.desc, dst, alpha, beta, attr=ATTR
    )
    return Plan(dnnl.EltwiseForward, pd, [Arg.SRC], {Arg.DST: x.shape})


def _eltwise_backward(request: Request, algorithm: str) -> Plan:
    x, diff_dst = request.inputs
    pd = dnnl.EltwiseBackward.PrimitiveDesc(
        request.engine, algorithm, request.dst_like(x), diff_dst.desc, x.desc, attr=ATTR
    )
    return Plan(dnnl.EltwiseBackward, pd, [Arg.SRC, Arg.DIFF_DST], {Arg.DIFF_SRC: x.shape})


def binary_function(algorithm: object) -> str:
    return forward_function(as_member("algorithm", algorithm, Algorithm, "binary_"))


def _binary(request: Request, algorithm: str) -> Plan:
    function = binary_function(algorithm)
    values, condition = request.inputs[:2], request.inputs[2:]
    if function == "select" and not condition:
        raise InvalidArgumentsError(
            "condition: expected the array that select chooses by, got None"
        )
    if function != "select" and condition:
        raise InvalidArgumentsError(f"condition: expected None, as {function} has two operands")
    shape, common = common_shape(request.inputs), promoted(values)
    is_comparison = function in _COMPARISONS
    default = DataType.f64 if function == "div" and common in INTEGERS else common
    dst = request.dst(shape, shape or (1,), DataType.u8 if is_comparison else default, "any")
    operands = [*with_held_numbers(values, dst.data_type), *condition]
    srcs = [each.desc.reshape(with_rank(each.desc.dims, len(dst.dims))) for each in operands]
    dst = resolved(dst, next((src for src in srcs if src.dims == dst.dims), srcs[0]))
    src2 = srcs[2] if condition else None
    pd = dnnl.Binary.PrimitiveDesc(
        request.engine, function, srcs[0], srcs[1], dst, src2_desc=src2, attr=ATTR
    )
    inputs = [Arg.SRC_0, Arg.SRC_1, Arg.SRC_2][: len(srcs)]
    # As in NumPy, an element that was made from 0.1 equals 0.1.
    number_type = common if is_comparison and common not in INTEGERS else None
    return Plan(dnnl.Binary, pd, inputs, {Arg.DST: shape}, number_type)


ADD_N = Operation(_add_n)
ELTWISE = Operation(_eltwise, ("x",))
ELTWISE_BACKWARD = Operation(_eltwise_backward, ("x", "diff_dst"))
BINARY = Operation(_binary, ("x", "y", "condition"), numbers=("x", "y"))
MIRRORED_BINARY = Operation(_binary, ("y", "x"), numbers=("x", "y"))
