"""A fusion of a Dot, as `batches` products of `rows` x `depth` by `depth` x `columns`."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from math import prod

import attrs

from dnnl.core.errors import require
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import layout_of
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.engines.cuda.schedules.axes import Axis, AxisSpace, stride_at
from dnnl.engines.cuda.schedules.generic import GenericSpace
from dnnl.engines.cuda.schedules.kernel import Misalignment
from dnnl.engines.cuda.schedules.space import Space, global_tensors
from dnnl.ir.dot import Dot
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.values import Leaf, Value, leaves, operands_of


def is_strided(operand: Operand) -> bool:
    return not (operand.index_map or operand.groups or layout_of(operand.desc).blocks)


def stride_of(operand: Operand, dim: int) -> int:
    return layout_of(operand.desc).strides[dim] if operand.dims[dim] > 1 else 0


def stride_along(operand: Operand, extents: Dims, dims: Sequence[int]) -> int | None:
    """The one that walks all these dims, from the innermost."""
    stride, walked = 0, 1
    for dim in (each for each in dims if extents[each] > 1):
        stride = stride if walked > 1 else stride_of(operand, dim)
        if stride_of(operand, dim) != stride * walked:
            return None
        walked *= extents[dim]
    return stride


def ordered_space(
    operands: Iterable[Operand], dims: Dims, order: Sequence[int], misalignment: Misalignment
) -> Space:
    """Its positions count through the dims in this order, innermost first."""
    tensors = global_tensors(operands, misalignment)
    # A dim splits into an axis for each size of group, if those nest and none is short.
    cuts = [
        (dim, inner, outer)
        for dim in order
        for inner, outer in pairwise(
            [*sorted({1} | {it.groups[dim] for it in tensors if it.groups}), dims[dim]]
        )
    ]
    if any(it.index_map or it.desc.inner_blks for it in tensors) or any(b % a for _, a, b in cuts):
        return GenericSpace(tensors, [range(extent) for extent in dims], order)
    axes = [
        Axis(outer // inner, {each: stride_at(each.levels, dim, inner) for each in tensors})
        for dim, inner, outer in cuts
    ]
    return AxisSpace(tensors, axes, {each: tensor.origin for each, tensor in tensors.items()}, {})


@attrs.frozen(eq=False, slots=False)
class Factor:
    """One side of the product, as `extent` lines of K. Dims are listed from the innermost."""

    value: Value
    dims: Dims  # with all of the result's batch dims
    line_dims: Sequence[int]
    k_dim: int
    batch_dims: Sequence[int]

    @cached_property
    def extent(self) -> int:
        return prod(self.dims[dim] for dim in self.line_dims)

    @cached_property
    def leaves(self) -> list[Leaf]:
        return leaves([self.value])

    @cached_property
    def operands(self) -> list[Operand]:
        """The matrix, and then its zero points and scales."""
        return operands_of(self.leaves)

    @cached_property
    def is_k_major(self) -> bool:
        """Whether neighbours along K lie closer in memory than neighbouring lines."""
        matrix = self.operands[0]
        along, across = (abs(stride_of(matrix, dim)) for dim in (self.k_dim, self.line_dim))
        return along == 1 or not across or 0 < along <= across

    @property
    def line_dim(self) -> int:
        """The one whose stride leads from a line to the next."""
        return next((dim for dim in self.line_dims if self.dims[dim] > 1), self.line_dims[0])

    def order(self, is_k_major: bool) -> list[int]:
        matrix = [self.k_dim, *self.line_dims] if is_k_major else [*self.line_dims, self.k_dim]
        return [*matrix, *self.batch_dims]


@attrs.frozen(eq=False, slots=False)
class Gemm:
    """`a` has the rows and `b` the columns. The fusion's outputs are its epilogue."""

    fusion: Fusion
    dot: Dot
    a: Factor
    b: Factor
    gpu: DeviceProperties
    misalignment: Misalignment

    @classmethod
    def of(cls, fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment) -> "Gemm":
        """The columns are N. The rows are M, and the batch dims that only continue it."""
        dots = [each for each in fusion.values if isinstance(each, Dot)]
        require(len(dots) == 1, "it takes one matrix product")
        (dot,), (*batch, m, n) = dots, fusion.dims
        outer, m_dim, n_dim = list(reversed(range(len(batch)))), len(batch), len(batch) + 1
        a = Factor(dot.args[0], (*batch, m, dot.depth), [m_dim], n_dim, outer)
        b = Factor(dot.args[1], (*batch, dot.depth, n), [n_dim], m_dim, outer)
        rows = _rows(a, b)
        outer = [dim for dim in outer if dim not in rows]
        a = attrs.evolve(a, line_dims=rows, batch_dims=outer)
        shared = tuple(1 if dim in rows[1:] else extent for dim, extent in enumerate(b.dims))
        b = attrs.evolve(b, dims=shared, batch_dims=[*rows[1:], *outer])
        return cls(fusion, dot, a, b, gpu, misalignment)

    def oriented(self, few: int) -> "Gemm":
        """Transposed if that gives up to `few` rows, or else if it makes the columns contiguous."""
        if min(self.rows, self.columns) <= few:
            swaps = self.columns < self.rows > few
        else:
            down, across = (abs(stride_of(self.fusion.lead, dim)) for dim in (-2, -1))
            swaps = 0 < down < across
        return attrs.evolve(self, a=self.b, b=self.a) if swaps else self

    def uses_of(self, factor: Factor) -> int:
        """How many products each of its elements takes part in."""
        return self.columns if factor is self.a else self.rows

    @property
    def rows(self) -> int:
        return self.a.extent

    @property
    def columns(self) -> int:
        return self.b.extent

    @property
    def depth(self) -> int:
        return self.dot.depth

    @cached_property
    def batches(self) -> int:
        return prod(self.a.dims[dim] for dim in self.a.batch_dims)

    @cached_property
    def order(self) -> list[int]:
        """The fusion's dims as the epilogue counts its positions: columns, rows, batches."""
        return list(dict.fromkeys([*self.b.line_dims, *self.a.line_dims, *self.a.batch_dims]))


def _rows(a: Factor, b: Factor) -> list[int]:
    """A batch dim along which only `a` varies makes more rows, if one stride walks them all."""
    rows, extent, matrix = [*a.line_dims], a.extent, a.operands[0]
    stride = stride_of(matrix, rows[0])
    for dim in a.batch_dims:
        if a.dims[dim] == 1 or any(each.dims[dim] > 1 for each in b.operands):
            continue
        stride = stride if extent > 1 else stride_of(matrix, dim)
        if stride_of(matrix, dim) == stride * extent:
            rows.append(dim)
            extent *= a.dims[dim]
    return rows
