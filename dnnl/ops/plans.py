"""Turns NumPy's way of asking (axes, broadcasting, promotion) into primitive descriptors."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import attrs

import dnnl
from dnnl import Arg, DataType, InvalidArgumentsError, MemoryDesc

Shape = tuple[int, ...]

_INTEGERS = {DataType.s64, DataType.s32, DataType.s8, DataType.u8}
_INTEGER_RESULTS = {
    "sum": DataType.s64,
    "mul": DataType.s64,
    "mean": DataType.f32,
    "norm_lp_sum": DataType.f32,
}
_ATTR = dnnl.PrimitiveAttr(deterministic=True)


class Operand(NamedTuple):
    """An array without its data. A 0-d one has shape () and dims (1,)."""

    shape: Shape
    desc: MemoryDesc
    is_bool: bool  # read as u8, but outranked by s8


class Request(NamedTuple):
    """The arrays of a call, and what the caller asked of its result."""

    engine: dnnl.Engine
    inputs: Sequence[Operand]
    out: Operand | None
    data_type: DataType | None
    usual_type: Callable[[DataType], DataType]  # what the library makes of a default type

    def dst(self, shape: Shape, dims: Shape, default: DataType, tag: str | None) -> MemoryDesc:
        """The descriptor, of `dims`, for a result of `shape`. The two differ only by ones."""
        if self.out is None:
            return MemoryDesc(dims, self.data_type or self.usual_type(default), tag)
        _require_shape("out", self.out, shape)
        if self.data_type not in (None, given := self.out.desc.data_type):
            raise InvalidArgumentsError(f"out: expected dtype {self.data_type}, got {given}")
        return self.out.desc.reshape(dims)


class Plan(NamedTuple):
    """A primitive, the argument that each input is, and the shape of each result."""

    primitive: type[dnnl.Primitive]
    pd: dnnl.PrimitiveDesc
    inputs: Sequence[int]
    results: dict[int, Shape]


@attrs.frozen(eq=False)
class Operation:
    """A planner, which takes a Request and then options, and the names of its inputs."""

    plan: Callable[..., Plan]
    names: tuple[str, ...] = ()

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"arrays[{index}]"


def _reduction(
    request: Request, algorithm: str, axes: Shape | None, keepdims: object, p: float = 2.0
) -> Plan:
    [x] = request.inputs
    if not isinstance(keepdims, int) and type(keepdims).__name__ != "bool":  # NumPy's bool
        raise InvalidArgumentsError(f"keepdims: expected True or False, got {keepdims!r}")
    reduced = range(len(x.desc.dims)) if axes is None else [_position(axis, x) for axis in axes]
    if len(set(reduced)) < len(reduced):
        raise InvalidArgumentsError(f"axis: expected each axis once, got {axes}")
    dims = tuple(1 if axis in reduced else extent for axis, extent in enumerate(x.desc.dims))
    shape = tuple(dims[axis] for axis in range(len(x.shape)) if keepdims or axis not in reduced)
    data_type = x.desc.data_type
    if data_type in _INTEGERS:
        data_type = _INTEGER_RESULTS.get(algorithm, data_type)
    dst = request.dst(shape, dims, data_type, "any")
    pd = dnnl.Reduction.PrimitiveDesc(request.engine, algorithm, x.desc, dst, p, attr=_ATTR)
    return Plan(dnnl.Reduction, pd, [Arg.SRC], {Arg.DST: shape})


def _add_n(request: Request, hex_scales: tuple[str, ...] | None) -> Plan:
    shape = request.inputs[0].shape
    for index, operand in enumerate(request.inputs):
        _require_shape(ADD_N.name(index), operand, shape)
    srcs = [operand.desc for operand in request.inputs]
    scales = [1.0] * len(srcs) if hex_scales is None else map(float.fromhex, hex_scales)
    dst = request.dst(shape, srcs[0].dims, _promoted(request.inputs), "any")
    pd = dnnl.Sum.PrimitiveDesc(request.engine, dst, scales, srcs, attr=_ATTR)
    inputs = range(Arg.MULTIPLE_SRC, Arg.MULTIPLE_SRC + len(srcs))
    return Plan(dnnl.Sum, pd, inputs, {Arg.DST: shape})


def _prelu(request: Request, axis: int) -> Plan:
    x, weights = request.inputs
    dst = request.dst(x.shape, x.desc.dims, x.desc.data_type, "any")
    pd = dnnl.PreluForward.PrimitiveDesc(
        request.engine, "forward_training", x.desc, _aligned(weights, x, axis), dst, attr=_ATTR
    )
    return Plan(dnnl.PreluForward, pd, [Arg.SRC, Arg.WEIGHTS], {Arg.DST: x.shape})


def _prelu_backward(request: Request, axis: int) -> Plan:
    x, weights, diff_dst = request.inputs
    _require_shape("diff_dst", diff_dst, x.shape)
    aligned = _aligned(weights, x, axis)
    diff_weights = request.dst(weights.shape, aligned.dims, aligned.data_type, "any")
    # `any` would follow diff_dst, where the result should follow x.
    like_x = dnnl.Sum.PrimitiveDesc(request.engine, None, [1.0], [x.desc]).dst_desc()
    assert like_x is not None
    pd = dnnl.PreluBackward.PrimitiveDesc(
        request.engine, x.desc, aligned, like_x, diff_weights, diff_dst.desc, attr=_ATTR
    )
    results: dict[int, Shape] = {Arg.DIFF_SRC: x.shape, Arg.DIFF_WEIGHTS: weights.shape}
    return Plan(dnnl.PreluBackward, pd, [Arg.SRC, Arg.WEIGHTS, Arg.DIFF_DST], results)


def _reorder(request: Request) -> Plan:
    [x] = request.inputs
    dst = request.dst(x.shape, x.desc.dims, x.desc.data_type, None)
    pd = dnnl.Reorder.PrimitiveDesc(request.engine, x.desc, request.engine, dst, attr=_ATTR)
    return Plan(dnnl.Reorder, pd, [Arg.SRC], {Arg.DST: x.shape})


REDUCTION = Operation(_reduction, ("x",))
ADD_N = Operation(_add_n)
PRELU = Operation(_prelu, ("x", "weights"))
PRELU_BACKWARD = Operation(_prelu_backward, ("x", "weights", "diff_dst"))
REORDER = Operation(_reorder, ("x",))


def _require_shape(name: str, operand: Operand, shape: Shape) -> None:
    if operand.shape != shape:
        raise InvalidArgumentsError(f"{name}: expected shape {shape}, got {operand.shape}")


def _position(axis: int, x: Operand) -> int:
    rank = len(x.desc.dims)
    if not -rank <= axis < rank:
        expected = f"{-rank} to {rank - 1}, as x has shape {x.shape}"
        raise InvalidArgumentsError(f"axis: expected {expected}, got {axis}")
    return axis % rank


def _aligned(weights: Operand, x: Operand, axis: int) -> MemoryDesc:
    """The weights' descriptor at the rank of x."""
    dims, rank, where = weights.desc.dims, len(x.desc.dims), ""
    if axis != 1:  # the default must also serve a vector with one slope
        _position(axis, x)
    if len(dims) == 1 and dims != (1,):
        dims += (1,) * (rank - 1 - _position(axis, x))
        where = f" along axis {axis}"
    dims = (1,) * (rank - len(dims)) + dims
    pairs = zip(dims, x.desc.dims, strict=False)
    if len(dims) > rank or any(extent not in (1, whole) for extent, whole in pairs):
        expected = f"a shape that broadcasts to {x.shape}{where}"
        raise InvalidArgumentsError(f"weights: expected {expected}, got {weights.shape}")
    return weights.desc.reshape(dims)


def _promoted(operands: Iterable[Operand]) -> DataType:
    """NumPy's common type, or the next wider one that we have."""
    given = {each.desc.data_type for each in operands if not each.is_bool} or {DataType.u8}
    if len(given) == 1:
        return given.pop()
    if given <= _INTEGERS:
        return DataType.s64 if DataType.s64 in given else DataType.s32
    if given & {DataType.f64, DataType.s64, DataType.s32}:
        return DataType.f64
    if DataType.f32 in given or given >= {DataType.f16, DataType.bf16}:
        return DataType.f32
    return DataType.bf16 if DataType.bf16 in given else DataType.f16
