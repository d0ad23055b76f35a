"""Reductions."""

import dnnl
from dnnl import Arg, DataType, InvalidArgumentsError
from dnnl.core.data_type import INTEGERS
from dnnl.ops.requests import ATTR, Operation, Plan, Request, Shape, position

_INTEGER_RESULTS = {
    "sum": DataType.s64,
    "mul": DataType.s64,
    "mean": DataType.f32,
    "norm_lp_sum": DataType.f32,
}


def _reduction(
    request: Request, algorithm: str, axes: Shape | None, keepdims: object, p: float = 2.0
) -> Plan:
    [x] = request.inputs
    if not isinstance(keepdims, int) and type(keepdims).__name__ != "bool":  # NumPy's bool
        raise InvalidArgumentsError(f"keepdims: expected True or False, got {keepdims!r}")
    reduced = range(len(x.desc.dims)) if axes is None else [position(axis, x) for axis in axes]
    if len(set(reduced)) < len(reduced):
        raise InvalidArgumentsError(f"axis: expected each axis once, got {axes}")
    dims = tuple(1 if axis in reduced else extent for axis, extent in enumerate(x.desc.dims))
    shape = tuple(dims[axis] for axis in range(len(x.shape)) if keepdims or axis not in reduced)
    data_type = x.desc.data_type
    if data_type in INTEGERS:
        data_type = _INTEGER_RESULTS.get(algorithm, data_type)
    dst = request.dst(shape, dims, data_type, "any")
    pd = dnnl.Reduction.PrimitiveDesc(request.engine, algorithm, x.desc, dst, p, attr=ATTR)
    return Plan(dnnl.Reduction, pd, [Arg.SRC], {Arg.DST: shape})


REDUCTION = Operation(_reduction, ("x",))
