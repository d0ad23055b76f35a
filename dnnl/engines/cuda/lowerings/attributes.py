"""Scales, zero points, dropout, post-ops and rounding modes."""

import math

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, MANTISSA_BITS, SMALLEST_NORMALS, DataType, largest
from dnnl.core.enums import Algorithm, Arg, QuantizationMode, forward_function
from dnnl.core.quantization import DYNAMIC_SCALE_RANGE, has_dynamic_scales
from dnnl.engines.cuda.lowerings.instructions import LoweredProgram
from dnnl.engines.cuda.lowerings.lowering import Arguments
from dnnl.ir.values import (
    GroupPeak,
    Value,
    call,
    element_offset,
    scalar,
    typed_call,
    where,
)

_DST_SCALES = Arg.ATTR_SCALES | Arg.DST
# Each mode allows its own format, and any that has as many bits of exponent and of mantissa.
_ROUNDINGS = {
    "strict": (),
    "tf32": ("tf32",),
    "bf16": ("bf16", "tf32"),
    "f16": ("f16", "tf32"),
    "any": ("bf16", "f16", "tf32"),
}


def roundings_of(attr: PrimitiveAttr, weights_type: DataType) -> tuple[str, ...]:
    """The formats that fpmath mode allows the factors of a product."""
    is_exempt = weights_type in INTEGERS and not attr.fpmath_apply_to_int
    return () if is_exempt else _ROUNDINGS[attr.fpmath_mode]


def activated(x: Value, function: post_ops.Eltwise) -> Value:
    return call(forward_function(function.algorithm), x, *post_ops.parameters_of(function))


def scaled(x: Value, args: Arguments, arg: int) -> Value:
    """`x` times the scales of the source `arg`, if it has any."""
    return x * args[Arg.ATTR_SCALES | arg] if Arg.ATTR_SCALES | arg in args else x


def _has_narrow_floats(args: Arguments) -> bool:
    """Whether dst cannot show the last bits of an f32."""
    return args.problem.tensors[Arg.DST].data_type in (DataType.f16, DataType.bf16)


def with_post_ops(x: Value, args: Arguments) -> Value:
    chain = args.problem.attr.post_ops
    if chain and isinstance(chain[-1], post_ops.FusedEpilogue):
        args.side_outputs = LoweredProgram(chain[-1].program, args, result=x).outputs
        return args.side_outputs.pop(Arg.DST)
    for index, post_op in enumerate(chain):
        match post_op:
            case post_ops.Sum(scale, zero_point, data_type):
                old = args.load(Arg.DST)
                x = x + (old.bits_as(data_type or old.type).to(x.type) - zero_point) * scale
            case post_ops.Eltwise(Algorithm.eltwise_swish) if _has_narrow_floats(args):
                x = call("quick_swish", x, *post_ops.parameters_of(post_op))
            case post_ops.Eltwise():
                x = activated(x, post_op)
            case post_ops.Binary(Algorithm.binary_select):
                other = args.load(Arg.post_op(index) | Arg.SRC_1, x.type)
                x = where(args.load(Arg.post_op(index) | Arg.SRC_2), x, other)
            case post_ops.Binary(algorithm, _):
                other = args.load(Arg.post_op(index) | Arg.SRC_1, x.type)
                x = call(forward_function(algorithm), x, other)
            case post_ops.Prelu():
                x = call("prelu", x, args.load(Arg.post_op(index) | Arg.WEIGHTS, x.type))
    return x


def finished(x: Value, args: Arguments) -> Value:
    """dst, from `x` before src's scales, for an op whose attributes bring no other output."""
    return results(scaled(x, args, Arg.SRC), args)[Arg.DST]


def results(x: Value, args: Arguments) -> dict[int, Value]:
    """dst, and the outputs of the attributes, from a float that has the scales of its sources."""
    attr, others = args.problem.attr, dict[int, Value]()
    if attr.dropout:
        x, kept = _dropped_out(x, args)
        others |= {Arg.ATTR_DROPOUT_MASK: kept} if attr.dropout.mask_desc else {}
    x = with_post_ops(x, args)
    if has_dynamic_scales(attr.scales):
        x, others[_DST_SCALES] = _dynamically_scaled(x, args)
    elif _DST_SCALES in args:
        x = x / args[_DST_SCALES]
    if Arg.DST in attr.zero_points:
        x = x + args[Arg.ATTR_ZERO_POINTS | Arg.DST]
    if Arg.DST in attr.rounding_modes:
        x = _rounded_stochastically(x, args)
    return {Arg.DST: x, **others}


def _draw(args: Arguments, seed: int, offset: Value | float = 0) -> Value:
    return call(
        "philox", element_offset(args.operand(Arg.DST)), args.load(seed, DataType.s64), offset
    )


def _dropped_out(x: Value, args: Arguments) -> tuple[Value, Value]:
    """And whether it was kept."""
    offset = args.load(Arg.ATTR_DROPOUT_OFFSET) if Arg.ATTR_DROPOUT_OFFSET in args else 0
    p = args.load(Arg.ATTR_DROPOUT_PROBABILITY)
    kept = typed_call(DataType.u8, "is_kept", _draw(args, Arg.ATTR_DROPOUT_SEED, offset), p)
    return where(kept, x * (1 / call("sub", 1, p.to(x.type))), scalar(0, x.type)), kept


def _dynamically_scaled(x: Value, args: Arguments) -> tuple[Value, Value]:
    """And the scale."""
    scales, top = args.problem.attr.scales[Arg.DST], largest(args.operand(Arg.DST).desc.data_type)
    peak = GroupPeak(x.type, (x,), scales.groups[-1])
    if scales.mode == QuantizationMode.dynamic_mx:
        # Rounded down first, or a subnormal quotient could round up to the next power of two.
        scale = peak.to(DataType.e8m0).to(x.type) / 2 ** math.floor(math.log2(top))
    else:
        scale = _clamped(peak / top, *DYNAMIC_SCALE_RANGE)
    scale = scale.to(args.operand(_DST_SCALES).desc.data_type)
    return _clamped(x / scale.to(x.type), -top, top), scale


def _clamped(x: Value, low: float, high: float) -> Value:
    return call("min", call("max", x, low), high)


def _rounded_stochastically(x: Value, args: Arguments) -> Value:
    data_type, f32 = args.operand(Arg.DST).desc.data_type, DataType.f32
    dropped = scalar((1 << 23 - MANTISSA_BITS[data_type]) - 1, DataType.s32)
    limits = scalar(SMALLEST_NORMALS[data_type], f32), scalar(largest(data_type), f32)
    draw = _draw(args, Arg.ATTR_ROUNDING_SEED)
    return typed_call(f32, "round_stochastically", x.to(f32), draw, dropped, *limits)
