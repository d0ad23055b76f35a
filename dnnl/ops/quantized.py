"""Arrays of 8 or 4 bits an element, with their scales and zero points."""

from functools import cached_property
from math import prod
from sys import modules
from typing import Any

import numpy as np

from dnnl.core.data_type import (
    DTYPE_NAMES,
    INTEGERS,
    ITEM_SIZES,
    PACKED,
    UNSIGNED,
    DataType,
    as_data_type,
    bytes_of,
)
from dnnl.core.errors import UnimplementedError, invalid, mismatch
from dnnl.ops.binding import ArrayDesc, Extents, Shape
from dnnl.ops.functions.binary import binary
from dnnl.ops.functions.concat import concat
from dnnl.ops.functions.reduction import max as largest_of
from dnnl.ops.functions.reorder import reorder
from dnnl.ops.inputs import examined
from dnnl.ops.packing import Packing, pack, packing_of, unpack
from dnnl.runtime.memory import Memory
from dnnl.runtime.untraced import untraced

_PICKLE_VERSION = 1


class Quantized:
    """An array that stands for `(values - zero_points) * scales`. It never changes.

    `quantize` makes one. This constructor copies what another tool made: `values` has one value an
    element, in any type that holds them. `scales` and `zero_points` have its dims, with `axis`
    divided by `group` and rounded up. With no `group` that dim is 1, or left out.
    """

    _packing: Packing
    _extents: Extents
    _pickled: dict[str, Any] | None = None

    def __init__(
        self,
        values: Any,
        scales: Any,
        zero_points: Any = None,
        *,
        data_type: Any,
        axis: int | None = None,
        group: int | None = None,
    ) -> None:
        if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
            options = {"data_type": data_type, "axis": axis, "group": group}
            untraced(Quantized.__init__, np)(self, values, scales, zero_points, **options)
            return
        named = {"values": _readable(values), "scales": scales}
        named |= {} if zero_points is None else {"zero_points": _readable(zero_points)}
        first, *parameters = examined(named)
        scale_type, shape = parameters[0].desc.md.data_type, first.desc.shape
        if scale_type in INTEGERS:
            raise mismatch("scales", "floating-point numbers", scale_type)
        stands_for = scale_type if ITEM_SIZES[scale_type] > 1 else DataType.bf16
        packing = packing_of(first.desc, data_type, stands_for, axis, group)
        scales, *rest = (_shaped(it.array, it.desc, packing, shape) for it in parameters)
        zero_points = _narrowed(rest[0], packing.data_type) if rest else None
        scales = reorder(scales, dtype=DataType.f32 if scale_type is DataType.f64 else None)
        self._hold(packing, shape, pack(packing, first.array), scales, zero_points)
        if first.desc.md.data_type != self.data_type and _differ(self.values, first.array):
            expected = f"numbers that {self.data_type} holds exactly, one an element"
            raise mismatch("values", expected, "others")

    def _hold(self, packing: Packing, shape: Shape, *arrays: Any) -> "Quantized":
        self._packing, self._extents, self._arrays = packing, Extents(shape), arrays
        return self

    @cached_property
    def _arrays(self) -> tuple[Any, ...]:
        """The values' bytes, and row-major scales and zero points.

        A pickle is unpacked on first use: `torch.load` may fill its tensors after `__setstate__`.
        """
        if (state := self._pickled) is not None:
            flat = unpack(_flat(self._packing), (prod(self.shape),), state["values"])
            values = pack(self._packing, flat.reshape(self.shape))
            scales = reorder(state["scales"], dtype=state["scale_type"])
            self._arrays, self._pickled = (values, scales, state["zero_points"]), None
        return self._arrays

    @property
    def shape(self) -> Shape:
        return tuple(self._extents)

    @property
    def data_type(self) -> DataType:
        """That of the values."""
        return self._packing.data_type

    @property
    def axis(self) -> int | None:
        return self._packing.axis

    @property
    def group(self) -> int | None:
        return self._packing.group

    @property
    def values(self) -> Any:
        """A new array with one value an element: s8, u8, or the float type that it stands for."""
        return unpack(self._packing, self._extents, self._arrays[0])

    @property
    def scales(self) -> Any:
        """A copy."""
        return reorder(self._arrays[1])

    @property
    def zero_points(self) -> Any:
        """A copy, or None."""
        return None if self._arrays[2] is None else reorder(self._arrays[2])

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return sum(each.nbytes for each in self._arrays if each is not None)

    @cached_property
    def mT(self) -> "Quantized":
        """With the last two axes swapped. It shares the values."""
        if (rank := len(self.shape)) < 2:
            raise invalid("mT", f" needs two dims, and the shape is {self.shape}")
        swap = *range(rank - 2), rank - 1, rank - 2
        packing = self._packing._replace(
            order=tuple(swap[axis] for axis in self._packing.order),
            axis=None if self.axis is None else swap[self.axis],
        )
        values, *parameters = self._arrays
        parameters = [it if it is None else reorder(it.swapaxes(-1, -2)) for it in parameters]
        return holding(packing, tuple(self.shape[axis] for axis in swap), values, *parameters)

    def __repr__(self) -> str:
        options = f"data_type='{self.data_type}', axis={self.axis}, group={self.group}"
        return f"<Quantized of shape {self.shape} for {self._packing.stands_for}, {options}>"

    def __array__(self, *_: object, **__: object) -> Any:
        raise TypeError("a Quantized is no array; pass it to dnnl.ops.matmul or dequantize")

    def __getstate__(self) -> dict[str, Any]:
        """`values` is bytes in row-major order. Of two in a byte, the first has the low bits."""
        flat = self.values.reshape(count := prod(self.shape))
        if self.data_type in PACKED and count % 2:  # or the last half byte would be undefined
            flat = concat([flat, flat[:1]])
        size = bytes_of(count, self.data_type)
        scale_type = as_data_type("scales", (scales := self._arrays[1]).dtype)
        return {
            "version": _PICKLE_VERSION,
            "shape": self.shape,
            "data_type": self.data_type.name,
            "stands_for": self._packing.stands_for.name,
            "axis": self.axis,
            "group": self.group,
            "axis_order": self._packing.order,
            "values": reorder(pack(_flat(self._packing), flat)[:size]),
            # PyTorch cannot load its own pickles of 8-bit floats.
            "scales": reorder(scales, dtype="bf16") if ITEM_SIZES[scale_type] == 1 else scales,
            "scale_type": scale_type.name,
            "zero_points": self._arrays[2],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            message = f"this Quantized has pickle version {state['version']}; upgrade dnnl"
            raise UnimplementedError(message)
        types = DataType(state["data_type"]), DataType(state["stands_for"])
        self._packing = Packing(*types, state["axis_order"], state["axis"], state["group"])
        self._extents, self._pickled = Extents(state["shape"]), state


def holding(packing: Packing, shape: Shape, *arrays: Any) -> Quantized:
    return Quantized.__new__(Quantized)._hold(packing, shape, *arrays)


def _flat(packing: Packing) -> Packing:
    return Packing(packing.data_type, packing.stands_for, (0,))


def _readable(array: Any) -> Any:
    """ml_dtypes gives each 4-bit value a byte, which no descriptor can say."""
    names = [DTYPE_NAMES[each] for each in PACKED]
    is_narrow = isinstance(array, np.ndarray) and array.dtype.name in names
    return array.astype(np.float16) if is_narrow else array


def _shaped(array: Any, desc: ArrayDesc, packing: Packing, shape: Shape) -> Any:
    """Scales or zero points, at the rank of the values."""
    expected = packing.scales_shape(shape)
    if packing.axis is None:
        fits = prod(desc.shape) == 1
    else:
        dropped = expected[: packing.axis] + expected[packing.axis + 1 :]
        fits = desc.shape == expected or (desc.shape == dropped and packing.group is None)
    if not fits:
        given = f"values of shape {shape}, axis={packing.axis} and group={packing.group}"
        raise mismatch(desc.name, f"shape {expected}, for {given}", desc.shape)
    return array.reshape(expected)


def _narrowed(zero_points: Any, data_type: DataType) -> Any:
    """A copy, in 8 bits if they fit."""
    if data_type not in INTEGERS:
        raise mismatch("zero_points", f"None, as {data_type} is no integer type", "an array")
    for dtype in (DataType.u8 if data_type in UNSIGNED else DataType.s8, DataType.s32):
        if not _differ(copy := reorder(zero_points, dtype=dtype), zero_points):
            return copy
    raise mismatch("zero_points", "integers of up to 32 bits", "other numbers")


def _differ(x: Any, y: Any) -> bool:
    """It waits for the device."""
    return bool(Memory.from_array(largest_of(binary(x, y, "ne"))).numpy().any())
