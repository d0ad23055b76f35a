"""How a `Quantized` becomes a primitive's arguments, and the reorders to and from one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, ITEM_BITS, UNSIGNED, DataType, as_data_type, bytes_of
from dnnl.core.enums import Arg
from dnnl.core.errors import mismatch
from dnnl.core.memory_desc import MAX_BYTES, MemoryDesc, layout_of, resolved
from dnnl.core.quantization import Quantization
from dnnl.core.values import as_int, as_int_between
from dnnl.ops.binding import ATTR, ArrayDesc, Binding, CallDesc, Extents, Shape, binder
from dnnl.ops.calls import run
from dnnl.ops.shapes import position
from dnnl.primitives.reorder import Reorder

_ROW_ALIGNMENT = 16  # bytes, which vector loads and TMA need
PARAMETERS = "scales", "zero_points"
_TYPES = tuple(map(DataType, ("s8", "u8", "s4", "u4", "f8_e4m3", "f8_e5m2", "f4_e2m1")))


class Packing(NamedTuple):
    """All but the sizes and the data. The values lie in rows of an array of bytes."""

    data_type: DataType
    stands_for: DataType
    order: Shape  # the axes in memory, outermost first
    axis: int | None = None
    group: int | None = None

    def bytes_shape(self, shape: Shape) -> Shape:
        *outer, length = ((shape or (1,))[axis] for axis in self.order)
        row = bytes_of(length, self.data_type)
        # Padding at most doubles a row.
        return *outer, row + -row % _ROW_ALIGNMENT if 2 * row >= _ROW_ALIGNMENT else row

    def values_desc(self, shape: Shape) -> MemoryDesc:
        *outer, row = self.bytes_shape(shape)
        stored = MemoryDesc((*outer, row * 8 // ITEM_BITS[self.data_type]), self.data_type)
        dims = shape or (1,)
        return MemoryDesc(dims, self.data_type, strides=stored.permute_axes(self.order).strides)

    def scales_shape(self, shape: Shape) -> Shape:
        if self.axis is None:
            return (1,) * len(shape)
        groups = -(-shape[self.axis] // self.group) if self.group else 1
        return *shape[: self.axis], groups, *shape[self.axis + 1 :]

    def attr(
        self,
        attr: PrimitiveAttr,
        arg: Arg,
        parameters: Sequence[ArrayDesc],
        before: int = 0,
        after: int = 0,
    ) -> PrimitiveAttr:
        """`attr` with these scales and zero points for `arg`, which has so many more dims of 1."""
        mask, groups = 0, []
        if self.axis is not None:
            rank = len(self.order)
            mask = ((1 << rank) - 1 - (0 if self.group else 1 << self.axis)) << before
            if self.group:
                groups = [self.group] + [1] * (rank - 1 - self.axis + after)
            if len(groups) == 1 < before + rank:  # oneDNN spells them for two dims
                groups.insert(0, 1)
        changes: dict[str, Any] = {
            name: {**getattr(attr, name), arg: Quantization(mask, groups, each.md.data_type)}
            for name, each in zip(PARAMETERS, parameters, strict=False)
        }
        return attrs.evolve(attr, **changes)


def packing_of(
    x: ArrayDesc, data_type: Any, stands_for: DataType, axis: Any, group: Any
) -> Packing:
    """Checks the caller's options."""
    if (values_type := as_data_type("data_type", data_type)) not in _TYPES:
        raise mismatch("data_type", f"one of {', '.join(_TYPES)}", values_type)
    if axis is None:
        if group is not None:
            raise mismatch("axis", "the one that the groups lie along", None)
        innermost = layout_of(x.md).tag.order[-1]
    elif not x.shape:
        raise mismatch("axis", f"None, as {x.name} has shape ()", axis)
    else:
        axis = innermost = position(as_int("axis", axis), x)
    group = None if group is None else as_int_between("group", group, 1, MAX_BYTES)
    order = *(each for each in range(len(x.md.dims)) if each != innermost), innermost
    return Packing(values_type, stands_for, order, axis, group)


def pack(packing: Packing, x: Any, scales: Any = None, zero_points: Any = None) -> Any:
    return run(_bind_pack, (packing,), None, None, x, scales, zero_points)


def unpack(packing: Packing, shape: Shape, values: Any) -> Any:
    """One value an element, in a type that holds them."""
    integer = DataType.u8 if packing.data_type in UNSIGNED else DataType.s8
    dtype = integer if packing.data_type in INTEGERS else packing.stands_for
    return run(bind_unpack, (packing, Extents(shape)), dtype, None, values, None, None)


def parameter_args(arg: Arg, parameters: Sequence[ArrayDesc]) -> tuple[int, ...]:
    return (Arg.ATTR_SCALES | arg, Arg.ATTR_ZERO_POINTS | arg)[: len(parameters)]


@binder("x", *PARAMETERS, optional=PARAMETERS)
def _bind_pack(call: CallDesc, packing: Packing) -> Binding:
    """Without scales, x holds the values themselves."""
    x, *parameters = call.inputs
    dst, attr = packing.values_desc(x.shape), packing.attr(ATTR, Arg.DST, parameters)
    pd = Reorder.PrimitiveDesc(call.engine, x.md, call.engine, dst, attr=attr)
    buffers = Arg.DST, *parameter_args(Arg.DST, parameters)
    return Binding(pd, packing.bytes_shape(x.shape), buffers=buffers)


@binder("q", "q.scales", "q.zero_points", optional=("q.scales", "q.zero_points"))
def bind_unpack(call: CallDesc, packing: Packing, extents: Shape) -> Binding:
    """Without scales, it gives the values themselves, row-major."""
    shape, parameters = tuple(extents), call.inputs[1:]
    src, attr = packing.values_desc(shape), packing.attr(ATTR, Arg.SRC, parameters)
    dst = resolved(
        call.dst(shape, src.dims, packing.stands_for, "any" if parameters else None), src
    )
    pd = Reorder.PrimitiveDesc(call.engine, src, call.engine, dst, attr=attr)
    return Binding(pd, shape, buffers=(Arg.SRC, *parameter_args(Arg.SRC, parameters)))
