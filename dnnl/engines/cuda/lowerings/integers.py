"""Integer arithmetic that stays exact at the ends of s64."""

from collections.abc import Callable
from functools import reduce
from operator import mul

from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg
from dnnl.engines.cuda.lowerings.lowering import Arguments
from dnnl.ir.values import Value, call, where


def recovered(wrapped: Value, estimate: Value, data_type: DataType) -> Value:
    """A sum that may have wrapped around in s64. The same sum in f64 tells how often it did."""
    near = wrapped.to(DataType.f64)
    wraps = call("round", (estimate - near) * 2.0**-64)
    return where(wraps, (near + wraps * 2.0**64).to(data_type), wrapped.to(data_type))


def exact_sum(args: Arguments, total: Callable[[DataType], Value], arithmetic: DataType) -> Value:
    """`total` adds in a given type. The result is for dst."""
    types = {arg: desc.data_type for arg, desc in args.problem.tensors.items()}
    dst_type = types.pop(Arg.DST)
    if arithmetic is DataType.s64 and DataType.s64 in types.values():
        return recovered(total(arithmetic), total(DataType.f64), dst_type)
    return total(arithmetic)


def exact_at_unit_scales(args: Arguments, exact: Value, scaled: Value) -> Value:
    """f64 cannot hold every s64, so where all scales are 1, dst gets the result without them."""
    ones = (call("eq", args[Arg.ATTR_SCALES | arg], 1) for arg in args.problem.attr.scales_masks)
    return where(reduce(mul, ones), exact.to(args.problem.tensors[Arg.DST].data_type), scaled)
