"""A fusion: values, and the operands that they are stored in."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import attrs

from dnnl.core.errors import mismatch
from dnnl.core.layout import Dims, dims_text
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import Reduced
from dnnl.ir.values import Address, HostScalar, Leaf, Value, operands_of, walk


@attrs.frozen(eq=False, slots=False)
class Fusion:
    """At each point of `dims`, stores each value in its output, converted to the output's type.

    The output of a reduction has dims of 1 along its axes. An output may also be loaded.
    """

    dims: Dims
    outputs: Mapping[Operand, Value]
    deterministic: bool = False  # whether every run must give the same bits

    def __attrs_post_init__(self) -> None:
        for each in self.outputs:
            pairs = zip(each.dims, self.dims, strict=False)
            if len(each.dims) != len(self.dims) or any(n not in (1, full) for n, full in pairs):
                expected = f"dims that broadcast to {dims_text(self.dims)}"
                raise mismatch(each.name, expected, dims_text(each.dims))

    @property
    def lead(self) -> Operand:
        """The first output."""
        return next(iter(self.outputs))

    @cached_property
    def values(self) -> list[Value]:
        """Each after its arguments."""
        return walk(self.outputs.values())

    @cached_property
    def leaves(self) -> list[Leaf]:
        return [each for each in self.values if isinstance(each, Leaf)]

    @cached_property
    def reductions(self) -> list[Reduced]:
        return [each for each in self.values if isinstance(each, Reduced)]

    @cached_property
    def inputs(self) -> list[Operand]:
        return operands_of(self.leaves)

    @cached_property
    def operands(self) -> list[Operand]:
        return list(dict.fromkeys([*self.inputs, *self.outputs]))

    @property
    def host_scalars(self) -> list[Operand]:
        return [each.operand for each in self.values if isinstance(each, HostScalar)]

    @property
    def tables(self) -> list[Operand]:
        """Those that are read at addresses which the values compute."""
        return [each.operand for each in self.values if isinstance(each, Address)]

    def depending_on(self, sources: Iterable[Value]) -> set[Value]:
        """These values, and all that are computed from them."""
        found = set(sources)
        for value in self.values:
            if not found.isdisjoint(value.args):
                found.add(value)
        return found

    def reduced_dims(self, axes: Iterable[int]) -> Dims:
        return tuple(1 if dim in axes else extent for dim, extent in enumerate(self.dims))

    def storing(self, outputs: Mapping[Operand, Value]) -> "Fusion":
        return attrs.evolve(self, outputs=outputs)
