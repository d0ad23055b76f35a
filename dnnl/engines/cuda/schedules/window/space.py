"""Plans access.cuh: the batch of a window problem, and each tensor's offsets."""

from abc import ABC, abstractmethod
from math import prod

import attrs

from dnnl.core.data_type import DataType, largest
from dnnl.core.errors import require
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import describe, layout_of
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import NOTHING, Index, Struct, number_bytes
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, REGISTER_BYTES, SECTOR_BYTES
from dnnl.engines.cuda.schedules.axes import AxisSpace, coalesce
from dnnl.engines.cuda.schedules.generic import GenericSpace
from dnnl.engines.cuda.schedules.kernel import Misalignment
from dnnl.engines.cuda.schedules.space import SCALAR, Vectorization, global_tensors, plain_operand
from dnnl.engines.cuda.schedules.window.problem import WindowProblem
from dnnl.engines.cuda.schedules.window.taps import tap_count_input
from dnnl.ir.operands import Operand
from dnnl.ir.values import Leaf
from dnnl.ir.windows import TapCount


class WindowSpace(ABC):
    """In memory, `inner` positions of the batch lie inside the windows' dims, `outer` outside."""

    inner, vector = 1, 1  # the latter is how many of them one access takes
    outer: int

    def __init__(self, problem: WindowProblem, misalignment: Misalignment) -> None:
        self.problem, self.axes = problem, problem.axes
        self.tensors = global_tensors(problem.fusion.operands, misalignment)

    @abstractmethod
    def offset_calculator(self, operand: Operand, is_source: bool) -> Struct: ...

    def width(self, operand: Operand) -> int:
        return 1

    def valid(self) -> Struct:
        return NOTHING

    @property
    def max_offset(self) -> int:
        counts = prod(self.problem.fusion.dims), prod(self.problem.source_dims)
        return max(*counts, *(each.span.length for each in self.tensors.values()))

    def access(self, name: str, operand: Operand) -> Struct:
        """An Input or an Output, at each result."""
        tensor, offset = self.tensors[operand], self.offset_calculator(operand, is_source=False)
        return Struct(name, (tensor.data_type, self.width(operand)), tensor.pointer(), offset)

    def input(self, leaf: Leaf) -> Struct:
        if isinstance(leaf, TapCount):
            return tap_count_input(leaf, self.axes)
        return self.access("Input", plain_operand(leaf))

    def source(self, leaf: Leaf) -> Struct:
        if isinstance(leaf, TapCount):
            return tap_count_input(leaf, self.axes)
        operand, fill = plain_operand(leaf), self.problem.fill
        if leaf.type is DataType.f8_e4m3:  # which has no infinity
            fill = max(fill, -largest(leaf.type))
        bits = (number_bytes(leaf.type, fill) * 8)[:8]
        return self._source(operand, f"0x{bits[::-1].hex()}")

    @abstractmethod
    def _source(self, operand: Operand, fill: str) -> Struct: ...


class StridedSpace(WindowSpace):
    """For tensors that have one stride along each window. The batch may be blocked."""

    def __init__(self, problem: WindowProblem, misalignment: Misalignment, is_staged: bool) -> None:
        super().__init__(problem, misalignment)
        self.is_staged = is_staged
        fusion = problem.fusion
        require(0 not in (*fusion.dims, *problem.source_dims), "a tensor is empty")
        self._batches = {each: self._batch_of(each) for each in fusion.operands}
        # The larger side decides the order of the threads.
        shrinks = prod(problem.source_dims) > prod(fusion.dims)
        self.lead = lead = problem.sources[0] if shrinks else fusion.lead
        self._batch = batch = self._coalesced()

        nearest = min((abs(it) for it in self.strides(lead) if it), default=self.max_offset)
        inner = [it for it in batch.axes if 0 < it.strides[self._batches[lead]] < nearest]
        self.inner = prod(axis.extent for axis in inner)
        self._outer_axes = batch.axes[len(inner) :]
        self.outer = batch.count // self.inner
        moved = (self.tensors[each].item_size for each in (*problem.sources, fusion.lead))
        # A second sum keeps so many rows in registers that they must be narrow.
        widest = REGISTER_BYTES if problem.second else ACCESS_BYTES
        self.vector = int(gcd(max(widest // max(moved), 1), self.inner))
        self.vector = self.width(lead)
        if self.vector == 1:  # the vector lies across the outer part
            axes = [*self._outer_axes, *inner]
            self._batch = AxisSpace(batch.tensors, axes, batch.origins, batch.extents)
        # A lone window can have strips where neighbouring threads need not lie along it.
        self.pixel_bytes = self.inner * self.tensors[lead].item_size
        if len(problem.windows) == 1 and (is_staged or self.pixel_bytes >= SECTOR_BYTES):
            self.axes = None, problem.windows[0], None

    @property
    def has_whole_vectors(self) -> bool:
        return self.vector * self.tensors[self.lead].item_size == ACCESS_BYTES

    def _batch_of(self, operand: Operand) -> Operand:
        """The tensor at index 0 of each window."""
        layout, dims = layout_of(operand.desc), [each.dim for each in self.problem.windows]
        for dim in dims:
            require(layout.block_sizes[dim] == 1, f"dim {dim} of {operand.name} is blocked")
        first = tuple(1 if dim in dims else extent for dim, extent in enumerate(layout.dims))
        return Operand(
            operand.name, describe(attrs.evolve(layout, dims=first), operand.desc.data_type)
        )

    def _coalesced(self) -> AxisSpace:
        problem, batches = self.problem, self._batches
        moved = [batches[each] for each in (*problem.fusion.outputs, *problem.sources)]
        padded = moved[0].desc.padded_dims
        require(all(it.desc.padded_dims == padded for it in moved), "the tensors' padding differs")
        tensors = {batch: self.tensors[operand] for operand, batch in batches.items()}
        space = coalesce(tensors, problem.batch_dims, batches[self.lead], padded=moved)
        require(not space.exceeded(padded), "an input has more padding than the output")
        return space

    def strides(self, operand: Operand) -> Dims:
        """Along d, h and w."""
        layout = layout_of(operand.desc)
        dims = (None if each is None else each.dim for each in self.axes)
        return tuple(0 if it is None or layout.dims[it] == 1 else layout.strides[it] for it in dims)

    def offset_calculator(self, operand: Operand, is_source: bool) -> Struct:
        batch = self._batch.offset_calculator(self._batches[operand], Vectorization(self.vector))
        return Struct("WindowIndexer", (), *map(Index, self.strides(operand)), batch)

    def width(self, operand: Operand) -> int:
        width = self._batch.width(self._batches[operand], Vectorization(self.vector))
        return int(gcd(width, *self.strides(operand)))

    def _source(self, operand: Operand, fill: str) -> Struct:
        tensor, offset = self.tensors[operand], self.offset_calculator(operand, is_source=True)
        constants = tensor.data_type, self.width(operand), fill, self.strides(operand)[-1] == 1
        return Struct("StridedSource", constants, tensor.pointer(), offset)

    def valid(self) -> Struct:
        return self._batch.bounds(self.problem.batch_dims, Vectorization(self.vector))

    @property
    def max_offset(self) -> int:
        """A row's address is that of its first tap, which may lie in the padding."""
        last = self.axes[-1]
        return super().max_offset + (abs(last.padding) + last.width + last.down if last else 0)

    def holds_whole_images(self, operand: Operand) -> bool:
        """Whether the tensor is dense, with one image after another in the outer part's order."""
        layout, key = layout_of(operand.desc), self._batches[operand]
        outer = Indexer.over((axis.extent, axis.strides[key]) for axis in self._outer_axes)
        in_order = outer.step * self.outer == layout.span.length and not outer.terms
        return layout.is_dense and (self.outer == 1 or in_order)


class PlainSpace(WindowSpace):
    """For any layouts: each access goes through the tensor's logical indices."""

    def __init__(self, problem: WindowProblem, misalignment: Misalignment) -> None:
        super().__init__(problem, misalignment)
        self.outer = prod(problem.batch_dims)

    def offset_calculator(self, operand: Operand, is_source: bool) -> Struct:
        dims = self.problem.source_dims if is_source else self.problem.fusion.dims
        own = [each.dim for each in reversed(self.problem.windows)]
        order = [*own, *(dim for dim in reversed(range(len(dims))) if dim not in own)]
        strides = [prod(dims[dim] for dim in own[:count]) for count in range(4)]
        batch = Indexer(0, strides[3], ()).to_struct()
        position = Struct("WindowIndexer", (), *map(Index, strides[2::-1]), batch)
        space = GenericSpace(self.tensors, [*map(range, dims)], order)
        return Struct("ByPosition", (), position, space.offset_calculator(operand, SCALAR))

    def _source(self, operand: Operand, fill: str) -> Struct:
        tensor, offset = self.tensors[operand], self.offset_calculator(operand, is_source=True)
        return Struct("PlainSource", (tensor.data_type, fill), tensor.pointer(), offset)
