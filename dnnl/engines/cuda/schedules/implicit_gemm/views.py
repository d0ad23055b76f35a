"""Operands under other dims, and whether tensor cores can take them where they lie."""

from collections.abc import Mapping, Sequence

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.core.layout import Dims, Layout
from dnnl.core.memory_desc import MemoryDesc, describe
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.gemm.gemm import is_strided, stride_of
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment, first_address, with_temporaries
from dnnl.engines.cuda.schedules.rowwise.passes import pass_kernels
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import AffineIndex, IndexMap, Operand
from dnnl.ir.values import Load, Value, interned, leaves, substituted

Axes = Sequence[Sequence[int]]  # each is some dims, from the innermost


def replaced(fusion: Fusion, old: Value, new: Value) -> Fusion:
    return fusion.storing({it: substituted(x, {old: new}) for it, x in fusion.outputs.items()})


class Reindexing:
    """New dims. For each old one, `indices` has an origin, and the steps of some new ones."""

    def __init__(self, dims: Dims, indices: Sequence[tuple[int, Mapping[int, int]]]) -> None:
        self.dims, self._indices = dims, indices
        self._operands: dict[Operand, Operand] = {}

    def of_operand(self, operand: Operand) -> Operand:
        if operand not in self._operands:
            self._operands[operand] = self._viewed(operand)
        return self._operands[operand]

    def _viewed(self, operand: Operand) -> Operand:
        require(not operand.groups, f"{operand.name} has groups")
        rank = range(len(operand.dims))
        units = [AffineIndex(tuple(int(own == dim) for own in rank)) for dim in rank]
        _, indices, fill = operand.index_map or IndexMap(operand.dims, units)
        index_map = IndexMap(self.dims, [self._index(it, operand) for it in indices], fill)
        mapped = Operand.mapped(operand.name, operand.desc, index_map)
        return attrs.evolve(mapped, view_of=operand.buffer)

    def _index(self, old: AffineIndex, operand: Operand) -> AffineIndex:
        steps, origin = [0] * len(self.dims), old.origin
        for factor, extent, (first, own) in zip(
            old.steps, operand.dims, self._indices, strict=True
        ):
            if factor and extent > 1:
                origin += factor * first
                for dim, step in own.items():
                    steps[dim] += factor * step
        return AffineIndex(tuple(steps), origin)

    def of_value(self, value: Value, replacements: Mapping[Value, Value] = {}) -> Value:
        viewed: dict[Value, Value] = {
            leaf: interned(attrs.evolve(leaf, operands=tuple(map(self.of_operand, leaf.operands))))
            for leaf in leaves([value], replacements)
        }
        return substituted(value, {**viewed, **replacements})

    def of_fusion(self, fusion: Fusion, replacements: Mapping[Value, Value]) -> Fusion:
        pairs = fusion.outputs.items()
        outputs = {self.of_operand(it): self.of_value(value, replacements) for it, value in pairs}
        return Fusion(self.dims, outputs, fusion.deterministic)


def byte_stride(operand: Operand, dims: Sequence[int]) -> int | None:
    """The one that walks all these dims, from the innermost, if there is one."""
    indexer = Indexer.over((operand.dims[dim], stride_of(operand, dim)) for dim in dims)
    return None if indexer.terms else indexer.step * ITEM_SIZES[operand.desc.data_type]


def in_place(
    value: Value,
    dims: Dims,
    data_type: DataType,
    axes: Axes,
    misalignment: Misalignment,
) -> Operand | None:
    """The operand, if it has aligned runs along the first axis, and a stride for each other."""
    if not (isinstance(value, Load) and value.type is data_type and is_strided(value.operand)):
        return None
    operand = value.operand
    if operand.dims != dims or any(
        n > 1 and stride_of(operand, d) <= 0 for d, n in enumerate(dims)
    ):
        return None
    inner, *outer = (byte_stride(operand, each) for each in axes)
    start = first_address(operand, misalignment)
    is_aligned = all(it is not None and it % ACCESS_BYTES == 0 for it in (start, *outer))
    return operand if is_aligned and inner in (0, ITEM_SIZES[data_type]) else None


def packed(name: str, dims: Dims, data_type: DataType, axes: Axes) -> Operand:
    """A temporary that `in_place` would take. Its size includes the last run's padding."""
    strides, stride = [0] * len(dims), 1
    for number, axis in enumerate(axes):
        for dim in axis:
            strides[dim], stride = stride, stride * dims[dim]
        if number == 0:
            stride = round_up(stride, ACCESS_BYTES // ITEM_SIZES[data_type])
    whole = Operand(name, MemoryDesc((stride,), data_type))
    return Operand(name, describe(Layout(dims, tuple(strides)), data_type), view_of=whole)


def packing(
    temporary: Operand, value: Value, gpu: DeviceProperties, misalignment: Misalignment
) -> list[Kernel]:
    kernels = pass_kernels(Fusion(temporary.dims, {temporary: value}), gpu, misalignment)
    return with_temporaries(kernels, temporary)
