"""A row job's tensors as rows and columns, and the packs that threads take of them."""

from collections.abc import Iterable
from math import gcd
from typing import NamedTuple

from dnnl.core.errors import require
from dnnl.engines.cuda.indexer import Indexer
from dnnl.engines.cuda.row_jobs import RowJob
from dnnl.engines.cuda.spaces import AxisSpace, Operand, lower
from dnnl.engines.cuda.structs import Struct


class RowPacking(NamedTuple):
    size: int
    # The tensor at whose aligned addresses each row's packs start, if not at the first column.
    aligner: Operand | None = None


class RowSpace:
    def __init__(self, job: RowJob) -> None:
        self.whole = whole = lower(job.tensors, job.output, job.row_dims)
        require(not whole.extents, "a dim is padded")
        self.rows = whole.kept()
        reduced = [axis for axis in whole.axes if axis.reduced]
        self.columns = AxisSpace(whole.tensors, reduced, dict.fromkeys(whole.origins, 0), {})
        # Whether the output's neighbouring elements belong to different rows.
        self.side_by_side = bool(whole.axes) and not whole.axes[0].reduced

    def _indexers(self, arg: int) -> tuple[Indexer, Indexer]:
        """Along a pack, and from one line of packs to the next."""
        row, column = self.rows.indexer(arg), self.columns.indexer(arg)
        return (row, column) if self.side_by_side else (column, row)

    def packs_in_row(self, packing: RowPacking) -> int:
        return self.columns.count // (1 if self.side_by_side else packing.size)

    def width(self, operand: Operand, packing: RowPacking) -> int:
        """How many of a pack's elements one access can take."""
        along, between = self._indexers(operand.arg)
        if packing.aligner is None:
            width = along.width(packing.size, 0, operand.phase + between.origin)
            return gcd(width, operand.max_width, *_strides(between))
        if not along.is_contiguous:
            return 1
        # Only its distance from the aligner counts.
        other, origins = packing.aligner, self.whole.origins
        distances = (axis.strides[operand.arg] - axis.strides[other.arg] for axis in self.rows.axes)
        first = operand.phase + origins[operand.arg] - other.phase - origins[other.arg]
        return gcd(packing.size, operand.max_width, first, *distances)

    def accesses(self, operand: Operand, packing: RowPacking) -> int:
        """How many loads a pack takes."""
        along, _ = self._indexers(operand.arg)
        is_uniform = along.step == 0 and not (packing.aligner and along.terms)
        return packing.size // (
            along.run(packing.size) if is_uniform else self.width(operand, packing)
        )

    def is_whole_packs(self, output: Operand, size: int) -> bool:
        count = self.rows.count if self.side_by_side else self.columns.count
        return count % size == 0 and self.width(output, RowPacking(size)) == size

    def has_contiguous_rows(self, output: Operand) -> bool:
        return not self.side_by_side and self.columns.indexer(output.arg).is_contiguous

    def locator(self, arg: int, packing: RowPacking, row: Indexer | None = None) -> Struct:
        # With edges, packs start anywhere: as if one past a multiple of their size.
        along = packing.size, int(packing.aligner is not None)
        rows = (row or self.rows.indexer(arg)).to_struct(*along if self.side_by_side else ())
        columns = self.columns.indexer(arg).to_struct(*() if self.side_by_side else along)
        return Struct("RowIndexer", [self.side_by_side], rows, columns)


def _strides(indexer: Indexer) -> Iterable[int]:
    return indexer.step, *(jump for _, jump in indexer.terms)
