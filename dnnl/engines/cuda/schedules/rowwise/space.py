"""A fusion's tensors as rows and columns, and the vectors that threads take of them."""

from collections.abc import Iterable
from typing import NamedTuple

from dnnl.core.errors import require
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import Struct, tuple_of
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES
from dnnl.engines.cuda.schedules.axes import AxisSpace, coalesce
from dnnl.engines.cuda.schedules.kernel import Misalignment
from dnnl.engines.cuda.schedules.rowwise.stages import RowStages
from dnnl.engines.cuda.schedules.rowwise.tuning import RowwiseTuning
from dnnl.engines.cuda.schedules.space import global_tensors, plain_operand
from dnnl.ir.operands import Operand
from dnnl.ir.values import ElementOffset, Leaf, Load, leaves, operands_of


class RowVectors(NamedTuple):
    size: int
    # Whether a row's vectors start where the first output is aligned, and not at its first column.
    is_peeled: bool = False


class RowSpace:
    def __init__(self, stages: RowStages, misalignment: Misalignment) -> None:
        fusion, self.stages = stages.fusion, stages
        # Where only the rows' values are stored, the first whole input stands in for the output.
        loaded = (each.operand for each in fusion.leaves if isinstance(each, Load))
        lead = next((it for it in loaded if it.dims == fusion.dims), fusion.lead)
        lead = fusion.lead if stages.results else lead
        require(lead.dims == fusion.dims, "the first output is not elementwise")
        self.tensors = global_tensors(fusion.operands, misalignment)
        self.lead = self.tensors[lead]
        self.whole = whole = coalesce(self.tensors, fusion.dims, lead, reduced=stages.axes)
        require(not whole.extents, "a dim is padded")
        self.rows = whole.kept()
        reduced = [axis for axis in whole.axes if axis.reduced]
        self.columns = AxisSpace(self.tensors, reduced, dict.fromkeys(whole.origins, 0), {})
        # Whether the first output's neighbouring elements belong to different rows.
        self.side_by_side = bool(whole.axes) and not whole.axes[0].reduced
        self.has_contiguous_rows = (
            not self.side_by_side and self.columns.indexer(lead).is_contiguous
        )

        self.elementwise = [each for each in fusion.leaves if each not in stages.uniform]
        # The inputs that come from DRAM have an element for each of the output's.
        loads = (each for each in self.elementwise if not isinstance(each, ElementOffset))
        self.streamed = [
            each for each in loads if whole.footprint(plain_operand(each)) == whole.count
        ]
        self.row_bytes = stages.length * sum(whole.item_sizes(operands_of(self.streamed)))
        # Registers cache those, and then the others that are needed more than once.
        terms = leaves((term for each in fusion.reductions for term in each.args), stages.carried)
        reused = (each for each in terms if each not in self.streamed)
        self.cached = [*self.streamed, *sorted(reused, key=self.is_shared_by_rows)]
        self.uncached = [each for each in self.elementwise if each not in self.cached]

    def is_shared_by_rows(self, leaf: Leaf) -> bool:
        return leaf not in self.streamed and self.rows.footprint(leaf.operands[0]) == 1

    def _indexers(self, operand: Operand) -> tuple[Indexer, Indexer]:
        """Along a vector, and from one line of vectors to the next."""
        row, column = self.rows.indexer(operand), self.columns.indexer(operand)
        return (row, column) if self.side_by_side else (column, row)

    def vecs_in_row(self, vec: RowVectors) -> int:
        return self.columns.count // (1 if self.side_by_side else vec.size)

    def width(self, operand: Operand, vec: RowVectors) -> int:
        """How many of a vector's elements one access can take."""
        tensor, (along, between) = self.tensors[operand], self._indexers(operand)
        if not vec.is_peeled:
            width = along.width(vec.size, 0, tensor.alignment_offset + between.origin)
            return gcd(width, tensor.max_width, between.step, *between.jumps)
        if not along.is_contiguous:
            return 1
        # Only its distance from the first output counts.
        lead, origins = self.lead.operand, self.whole.origins
        distances = (axis.strides[operand] - axis.strides[lead] for axis in self.rows.axes)
        first = (
            tensor.alignment_offset + origins[operand] - self.lead.alignment_offset - origins[lead]
        )
        width = gcd(vec.size, tensor.max_width, first, *distances)
        # Widths between these two would be a kernel each, for inputs that L1 serves well enough.
        is_cached = self.whole.footprint(operand) < self.whole.count
        return 1 if is_cached and width < min(vec.size, tensor.max_width) else width

    def _accesses(self, operand: Operand, vec: RowVectors) -> int:
        """How many loads a vector takes."""
        along, _ = self._indexers(operand)
        is_uniform = along.step == 0 and not (vec.is_peeled and along.terms)
        return vec.size // (along.run(vec.size) if is_uniform else self.width(operand, vec))

    def cached_bytes(self, vec: RowVectors) -> int:
        """The registers that the cached inputs take for each vector."""
        return sum(
            self._accesses(each, vec) * self.tensors[each].loaded_bytes(self.width(each, vec))
            for each in operands_of(self.cached)
        )

    def vectors(self, tuning: RowwiseTuning, may_peel: bool) -> RowVectors:
        """The widest that suit every tensor."""
        sizes = self.whole.item_sizes([*self.stages.results, *operands_of(self.streamed)])
        accessed = [*self.stages.results, *operands_of(self.elementwise)]
        count = self.rows.count if self.side_by_side else self.columns.count
        size = ACCESS_BYTES // max(sizes)
        while size > 1:
            is_whole = count % size == 0 and self.width(self.lead.operand, RowVectors(size)) == size
            vec = RowVectors(size, not is_whole)
            # The head and the tail take a thread for each element, which should have vectors too.
            can_peel = may_peel and self.has_contiguous_rows and count >= 3 * size * size
            trips = sum(self._accesses(it, vec) * self.tensors[it].item_size for it in accessed)
            if (is_whole or can_peel) and trips <= tuning.max_accesses * sum(sizes):
                return vec
            size //= 2
        return RowVectors(1)

    def offset_calculator(
        self, operand: Operand, vec: RowVectors, row: Indexer | None = None
    ) -> Struct:
        # Peeled vectors start anywhere: as if one past a multiple of their size.
        along = vec.size, int(vec.is_peeled)
        rows = (row or self.rows.indexer(operand)).to_struct(*along if self.side_by_side else ())
        columns = self.columns.indexer(operand).to_struct(*() if self.side_by_side else along)
        return Struct("RowIndexer", [self.side_by_side], rows, columns)

    def _access(self, name: str, operand: Operand, vec: RowVectors) -> Struct:
        tensor, offset = self.tensors[operand], self.offset_calculator(operand, vec)
        return Struct(name, (tensor.data_type, self.width(operand, vec)), tensor.pointer(), offset)

    def inputs(self, given: Iterable[Leaf], vec: RowVectors) -> Struct:
        return tuple_of(self._input(each, vec) for each in given)

    def _input(self, leaf: Leaf, vec: RowVectors) -> Struct:
        if not isinstance(leaf, ElementOffset):
            return self._access("Input", plain_operand(leaf), vec)
        (operand,) = leaf.operands
        calculator = self.offset_calculator(operand, vec)
        return self.tensors[operand].offsets(self.width(operand, vec), calculator)

    def outputs(self, operands: Iterable[Operand], vec: RowVectors) -> Struct:
        return tuple_of(self._access("Output", each, vec) for each in operands)
