"""Quantization. A product reads a dequantized factor as it is stored, and scales it itself."""

from typing import NamedTuple

import attrs
import numpy as np

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, PACKED, DataType
from dnnl.core.enums import Arg
from dnnl.core.errors import mismatch
from dnnl.core.quantization import SCALE_TYPES, ZERO_POINT_TYPES, Quantization
from dnnl.graph.api.schema import REQUIRED, OpCall, kind
from dnnl.graph.nodes import Node
from dnnl.graph.views import as_axis

_STORED_TYPES = *PACKED, DataType.s8, DataType.u8, DataType.f8_e4m3, DataType.f8_e5m2


class Scaled(NamedTuple):
    """Values, with scales and zero points of their rank, whose dims divide theirs."""

    values: Node
    scales: Node
    zero_points: Node | None

    @classmethod
    def of(cls, call: OpCall) -> "Scaled":
        x, scales, zero_points = call.inputs[0], call.optional(1), call.optional(2)
        if scales is None:
            if not all(-(2**31) <= each < 2**31 for each in call["zps"] or ()):
                raise mismatch("zps", "integers of 32 bits", max(call["zps"], key=abs))
            scales = call.recording.table(call["scales"], np.float32)
            zero_points = (
                call.recording.table(call["zps"], np.int32) if any(call["zps"] or ()) else None
            )
        ones = dims = (1,) * len(x.dims)
        if call["qtype"] == "per_channel":
            axis = as_axis(call["axis"], len(x.dims))
            dims = tuple(extent if dim == axis else 1 for dim, extent in enumerate(x.dims))
        elif call["qtype"] == "per_group":
            pairs = list(zip(x.dims, groups := call["group_shape"] or (), strict=False))
            if len(groups) != len(x.dims) or any(size < 1 or n % size for n, size in pairs):
                raise mismatch("group_shape", f"a divisor of each of {x.dims}", groups)
            dims = tuple(n // size for n, size in pairs)

        def shaped(name: str, given: Node) -> Node:
            if given.size not in (1, np.prod(dims)):
                raise mismatch(name, f"{np.prod(dims)} for {call['qtype']} of {x.dims}", given.size)
            return call.g.reshape(given, ones if given.size == 1 else dims)

        return cls(x, shaped("scales", scales), zero_points and shaped("zps", zero_points))

    def suits_a_product(self) -> bool:
        """Whether a primitive takes tensors of these types."""
        values, scales, zero_points = self
        if zero_points and not (values.type in INTEGERS and zero_points.type in ZERO_POINT_TYPES):
            return False
        return values.type in _STORED_TYPES and scales.type in SCALE_TYPES

    def broadcasting(self, call: OpCall) -> "Scaled":
        """Each dim is split into its groups and their members."""
        g, dims = call.g, self.values.dims
        counts = [max(sizes) for sizes in zip(*(it.dims for it in self[1:] if it), strict=True)]
        split = [
            it for n, count in zip(dims, counts, strict=True) for it in (count, n // (count or 1))
        ]
        scales, zero_points = (
            it and g.reshape(it, [m for n in it.dims for m in (n, 1)]) for it in self[1:]
        )
        assert scales
        return Scaled(g.reshape(self.values, split), scales, zero_points)


_UNGROUPED = {"qtype": "per_tensor per_channel"}


@kind("Quantize", qtype="per_tensor", axis=1, scales=REQUIRED, zps=None, choices=_UNGROUPED)
@kind("DynamicQuantize", (2, 3), qtype="per_tensor", axis=1, choices=_UNGROUPED)
def _quantize(call: OpCall) -> Node:
    g, (x, scales, zero_points) = call.g, Scaled.of(call).broadcasting(call)
    y = g.div(x, scales, DataType.f32)
    y = y if zero_points is None else g.add(y, zero_points)
    return g.reshape(g.cast(y, call.dtype), call.inputs[0].dims)


@kind("Dequantize", qtype="per_tensor", axis=1, scales=REQUIRED, zps=None, choices=_UNGROUPED)
@kind("DynamicDequantize", (2, 3), qtype="per_tensor", axis=1, group_shape=None)
def _dequantize(call: OpCall) -> Node:
    g, given = call.g, Scaled.of(call)
    x, scales, zero_points = given.broadcasting(call)
    x = x if zero_points is None else g.sub(x, zero_points, DataType.f32)
    y = g.reshape(g.mul(x, scales, call.dtype), given.values.dims)
    if given.suits_a_product():
        call.recording.dequantized[y] = given
    return y


def scaling(
    call: OpCall, attr: PrimitiveAttr, arg: Arg, scaled: Scaled
) -> tuple[PrimitiveAttr, dict[int, Node]]:
    """The attributes with which a primitive dequantizes an argument, and their tensors."""

    def quantization(given: Node) -> Quantization:
        mask = sum(1 << dim for dim, extent in enumerate(given.dims) if extent > 1)
        groups = [
            n // own if own > 1 else 1
            for n, own in zip(scaled.values.dims, given.dims, strict=True)
        ]
        return Quantization(mask, groups if max(groups) > 1 else (), given.type)

    attr = attrs.evolve(attr, scales={**attr.scales, arg: quantization(scaled.scales)})
    tensors = {Arg.ATTR_SCALES | arg: scaled.scales}
    if given := scaled.zero_points:
        # One of 4 bits could not be copied into another order.
        given = call.g.cast(given, DataType.s8) if given.type in PACKED else given
        attr = attrs.evolve(attr, zero_points={**attr.zero_points, arg: quantization(given)})
        tensors[Arg.ATTR_ZERO_POINTS | arg] = given
    return attr, tensors
