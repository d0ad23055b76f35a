"""Plans row_program.cuh and row_nodes.cuh: what a thread holds, and how it runs a job's steps."""

from collections.abc import Sequence
from functools import cached_property

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.engines.cuda.expressions import (
    Expression,
    Read,
    ReadSum,
    function_name,
    inputs_of,
    to_struct,
)
from dnnl.engines.cuda.indexer import log2, round_up
from dnnl.engines.cuda.kernel_plan import Placement
from dnnl.engines.cuda.planners.row_space import RowPacking, RowSpace
from dnnl.engines.cuda.row_jobs import RowJob, Step
from dnnl.engines.cuda.source import Block
from dnnl.engines.cuda.spaces import Operand
from dnnl.engines.cuda.structs import NOTHING, Index, Struct
from dnnl.engines.cuda.tuning import ACCESS_BYTES, LINE_BYTES, REGISTERS, THREADS, WARP, Tuning

MAX_PACKS = 16  # of a thread; each is compiled by itself
_MAILBOX_BYTES = 8


def block_for(span: int, cluster: int, registers: int) -> Block:
    """For so many threads over a cluster, with so many registers each."""
    threads = max(span // cluster, THREADS)
    return Block(threads, max(REGISTERS // (registers * threads), 1), cluster)


def fold_bytes(block: Block, values: int, arithmetic: DataType) -> int:
    """The shared memory that crew.cuh takes to fold so many values side by side."""
    slots = (block.threads // WARP + block.cluster) * values
    return round_up(2 * (slots * ITEM_SIZES[arithmetic] + _MAILBOX_BYTES), LINE_BYTES)


@attrs.frozen(slots=False)
class Operands:
    """A job's tensors by their part in a kernel, as one execution places them."""

    job: RowJob
    space: RowSpace
    placement: Placement

    def __getitem__(self, arg: int) -> Operand:
        return self.space.whole.operand(arg, self.placement)

    @property
    def output(self) -> Operand:
        return self[self.job.output]

    @cached_property
    def uniform(self) -> list[int]:
        """The inputs that are the same all along a row."""
        return [arg for arg in self.job.inputs if self.space.columns.footprint(arg) == 1]

    @cached_property
    def elementwise(self) -> list[int]:
        return [arg for arg in self.job.inputs if arg not in self.uniform]

    @cached_property
    def streamed(self) -> list[int]:
        """The inputs that have an element for each of the output's."""
        whole = self.space.whole
        return [arg for arg in self.elementwise if whole.footprint(arg) == whole.count]

    @cached_property
    def held(self) -> list[int]:
        """The inputs that come from DRAM, and then the others that are needed more than once.

        Those that are the same for every row come last.
        """
        folded = {arg for term in self.job.terms for arg in inputs_of(term)} - {*self.streamed}
        cached = (arg for arg in self.elementwise if arg in folded)
        return [*self.streamed, *sorted(cached, key=self.is_shared_by_rows)]

    def is_shared_by_rows(self, arg: int) -> bool:
        return arg not in self.streamed and self.space.rows.footprint(arg) == 1

    @property
    def row_bytes(self) -> int:
        """What a row reads from DRAM."""
        return self.job.length * sum(self[arg].size for arg in self.streamed)

    def access(self, name: str, arg: int, packing: RowPacking, *head: DataType) -> Struct:
        """An Output, or with its arithmetic type for `head` an Input."""
        types = *head, self[arg].desc.data_type, self.space.width(self[arg], packing)
        return Struct(name, types, self[arg].pointer(), self.space.locator(arg, packing))

    def held_bytes(self, packing: RowPacking) -> int:
        """The registers that the held inputs take for each pack."""
        return sum(
            self.space.accesses(each, packing) * each.loaded_bytes(self.space.width(each, packing))
            for each in map(self.__getitem__, self.held)
        )

    def packing(self, tuning: Tuning, allow_edges: bool) -> RowPacking:
        """The widest that suits every tensor."""
        space, output = self.space, self.output
        sizes = [output.size, *(self[arg].size for arg in self.streamed)]
        accessed = [output, *(self[arg] for arg in self.elementwise)]
        size = ACCESS_BYTES // max(sizes)
        while size > 1:
            is_whole = space.is_whole_packs(output, size)
            packing = RowPacking(size, None if is_whole else output)
            # An edge takes a member for each element, which should have some packs too.
            has_room = space.columns.count >= 3 * size * size
            fits = is_whole or (allow_edges and has_room and space.has_contiguous_rows(output))
            trips = sum(space.accesses(each, packing) * each.size for each in accessed)
            if fits and trips <= tuning.max_row_accesses * sum(sizes):
                return packing
            size //= 2
        return RowPacking(1)


@attrs.frozen
class RowProgram:
    """Its shape follows from the length of the rows, and not from their number."""

    operands: Operands
    packing: RowPacking
    packs: int  # of a thread
    crew: int  # threads to a row
    lanes: int  # neighbouring threads that take different rows
    block: Block

    @property
    def _span(self) -> int:
        return self.crew * self.lanes // self.block.cluster

    @property
    def _rows_abreast(self) -> int:
        return self.lanes * (self.packing.size if self.operands.space.side_by_side else 1)

    @property
    def rows_at_once(self) -> int:
        """In a block, or in a cluster."""
        return self.block.threads // self._span * self._rows_abreast

    @property
    def shared_bytes(self) -> int:
        return fold_bytes(self.block, self._rows_abreast, self.operands.job.arithmetic)

    @property
    def _steps(self) -> list[Step]:
        """The job's, after one to convert each uniform input."""
        return [*(Step(arg, Read(arg)) for arg in self.operands.uniform), *self.operands.job.steps]

    def note(self) -> str:
        cluster = f" in a cluster of {self.block.cluster}" * (self.block.cluster > 1)
        edge = " and an edge" * bool(self.packing.aligner)
        abreast = f", {self._rows_abreast} rows side by side" * self.operands.space.side_by_side
        packs = f"{self.packs} x {self.packing.size} elements{edge} a thread"
        return f"{self.crew} threads a row{cluster}, {packs}{abreast}"

    def to_struct(self, tuning: Tuning) -> Struct:
        operands, packing = self.operands, self.packing
        job, space = operands.job, operands.space
        widened = sum(operands[arg].size < ITEM_SIZES[job.arithmetic] for arg in operands.held)
        geometry = packing.size, self.packs, space.side_by_side, bool(packing.aligner), self.lanes
        return Struct(
            "RowProgram",
            (job.arithmetic, *geometry, self.block.cluster, bool(job.terms), len(self._steps)),
            Index(space.rows.count),
            Index(job.length),
            log2(self._span),
            operands.output.phase,
            self._holds(operands.held),
            self._holds(operands.uniform),
            self._step_list(forgets=widened * self.packs * packing.size > tuning.max_widened),
            self.expression(job.expression),
            self._access("Output", job.output),
        )

    def expression(self, expression: Expression, step: int | None = None) -> Struct:
        """Of an element, or within the step of this number."""
        known = [each.key for each in self._steps[:step]]

        def leaf(node: Read | ReadSum, arithmetic: DataType) -> Struct:
            assert isinstance(node, Read)
            if node.arg in known:
                return Struct("RowValue", [known.index(node.arg)])
            for held in (self.operands.held, self.operands.uniform):
                if node.arg in held:
                    return Struct("HeldInput", [held.index(node.arg)])
            return self._access("Input", node.arg, arithmetic)

        return to_struct(expression, self.operands.job.arithmetic, leaf, Struct("RowValue", [step]))

    def _access(self, name: str, arg: int, *head: DataType) -> Struct:
        return self.operands.access(name, arg, self.packing, *head)

    def _holds(self, args: Sequence[int]) -> Struct:
        result, arithmetic = NOTHING, self.operands.job.arithmetic
        for arg in reversed(args):
            result = Struct("Hold", (), self._access("Input", arg, arithmetic), result)
        return result

    def _step_list(self, forgets: bool) -> Struct:
        result, saved = NOTHING, self.operands.job.saved
        for number, step in reversed(list(enumerate(self._steps))):
            result = Struct(
                "Step",
                (
                    number,
                    function_name(step.function or "nothing"),
                    forgets and bool(step.function),
                ),
                NOTHING if step.term is None else self.expression(step.term, number),
                self.expression(step.value, number),
                self._access("Output", step.key) if step.key in saved else NOTHING,
                result,
            )
        return result
