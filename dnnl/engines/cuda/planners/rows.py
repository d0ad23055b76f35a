"""Plans rows.cuh, for rows that stay in registers between their statistics and their results."""

from collections.abc import Iterator
from functools import cached_property

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.enums import arg_name
from dnnl.core.implementation import Declined, require
from dnnl.core.memory_desc import MemoryDesc
from dnnl.engines.cuda.expressions import (
    Expression,
    Read,
    ReadSum,
    function_name,
    inputs_of,
    to_struct,
)
from dnnl.engines.cuda.indexer import Indexer, ceil_div, log2
from dnnl.engines.cuda.kernel_plan import Kernel, KernelPlan, Placement
from dnnl.engines.cuda.planners.row_passes import (
    column_sum,
    plan_passes,
    plan_rows_in_passes,
    plan_step,
)
from dnnl.engines.cuda.planners.row_shape import Shape, shape_for, summing_shape
from dnnl.engines.cuda.planners.row_space import RowPacking, RowSpace
from dnnl.engines.cuda.planners.vector_map import padding_kernels, require_shared_run
from dnnl.engines.cuda.row_jobs import FIRST_PARTIALS, RowJob, Step
from dnnl.engines.cuda.spaces import Operand
from dnnl.engines.cuda.structs import NOTHING, Index, Pointer, Struct
from dnnl.engines.cuda.tuning import ACCESS_BYTES, WARP, DeviceFacts

_MAILBOX_BYTES = 8


def plan_rows_on_chip(job: RowJob, facts: DeviceFacts) -> KernelPlan:
    space = RowSpace(job)

    def kernels_for(placement: Placement) -> list[Kernel]:
        try:
            return list(_Rows(job, space, placement, facts).kernels())
        except Declined:
            if not placement:
                raise
            # Narrower accesses take more registers.
            return list(plan_rows_in_passes(job, facts).kernels(placement))

    return KernelPlan(kernels_for, facts)


@attrs.frozen(slots=False)
class _Rows:
    job: RowJob
    space: RowSpace
    placement: Placement
    facts: DeviceFacts

    def operand(self, arg: int) -> Operand:
        return self.space.whole.operand(arg, self.placement)

    @cached_property
    def inputs(self) -> list[int]:
        job = self.job
        values = (step.value for step in job.steps)
        expressions = *job.terms, *values, job.expression, *job.column_sums.values()
        reads = (arg for each in expressions for arg in inputs_of(each) if arg in job.tensors)
        return list(dict.fromkeys(reads))

    @cached_property
    def streamed(self) -> list[int]:
        """The inputs that have an element for each of the output's."""
        whole = self.space.whole
        return [
            arg
            for arg in self.inputs
            if arg in self.elementwise and whole.footprint(arg) == whole.count
        ]

    @cached_property
    def elementwise(self) -> list[int]:
        return [arg for arg in self.inputs if self.space.varies_along_rows(arg)]

    @cached_property
    def uniform(self) -> list[int]:
        """The inputs that are the same all along a row."""
        return [arg for arg in self.inputs if arg not in self.elementwise]

    @cached_property
    def held(self) -> list[int]:
        """The inputs that come from DRAM, or that are needed more than once."""
        folded = {arg for term in self.job.terms for arg in inputs_of(term)}
        return [arg for arg in self.elementwise if arg in self.streamed or arg in folded]

    @cached_property
    def steps(self) -> list[Step]:
        """The job's, after one to convert each uniform input."""
        return [*(Step(arg, Read(arg)) for arg in self.uniform), *self.job.steps]

    def packing(self, allow_edges: bool) -> RowPacking:
        space, output = self.space, self.operand(self.job.output)
        sizes = [output.size, *(self.operand(arg).size for arg in self.streamed)]
        operands = [output, *map(self.operand, self.elementwise)]
        size = ACCESS_BYTES // max(sizes)
        while size > 1:
            is_whole = space.is_whole_packs(output, size)
            packing = RowPacking(size, None if is_whole else output)
            # Edges take a member each, which should have some packs too.
            has_room = space.columns.count >= 3 * size * size
            trips = sum(space.accesses(each, packing) * each.size for each in operands)
            if trips <= self.facts.tuning.max_row_accesses * sum(sizes) and (
                is_whole or (allow_edges and has_room and space.may_have_edges(output))
            ):
                return packing
            size //= 2
        return RowPacking(1)

    def kernels(self) -> Iterator[Kernel]:
        job, space, facts = self.job, self.space, self.facts
        for arg in self.streamed:
            require_shared_run(space.whole, arg, facts.tuning)
        shape = summing_shape(space, self.packing(False), facts) if job.column_sums else None
        if job.column_sums and not shape:
            # These come first, as the output may overwrite an input.
            yield from plan_passes(job, [], facts).kernels(self.placement)
            yield from attrs.evolve(self, job=attrs.evolve(job, column_sums={})).kernels()
            return
        held = [self.operand(arg) for arg in self.held]
        shape = shape or shape_for(space, self.packing(True), self.operand(job.output), held, facts)
        kernel = self.kernel(shape)
        yield kernel
        for partials, arg in enumerate(job.column_sums, FIRST_PARTIALS):
            tensors = {
                partials: MemoryDesc((kernel.blocks, job.length), job.arithmetic),
                arg: job.tensors[arg].reshape((1, job.length)),
            }
            plan = plan_step(job, tensors, column_sum(arg, Read(partials)), partials, facts)
            yield from plan.kernels(self.placement)
        for arg in (job.output, *(step.key for step in job.steps if step.key in job.tensors)):
            yield from padding_kernels(arg, job.tensors[arg])

    def kernel(self, shape: Shape) -> Kernel:
        job, space, tuning = self.job, self.space, self.facts.tuning
        block, packing, rows = shape.block, shape.packing, space.rows.count
        abreast = packing.size if space.side_by_side else 1
        rows_in_group = shape.crews * abreast
        groups = ceil_div(rows, rows_in_group)
        row_bytes = job.length * sum(self.operand(arg).size for arg in self.streamed)
        ahead = tuning.prefetch_bytes // max(row_bytes * rows_in_group, 1)
        if job.column_sums:
            resident = self.facts.multiprocessors * block.residents
            bounded = ceil_div(groups, tuning.max_steps_per_split)
            groups = min(groups, max(resident * tuning.summing_waves, bounded))
            ahead = groups * tuning.summing_prefetch

        widened = sum(self.operand(arg).size < ITEM_SIZES[job.arithmetic] for arg in self.held)
        forgets = widened * shape.packs * packing.size > tuning.max_widened
        nodes, folds = _Nodes(self, packing), len(job.terms)
        parameters = Struct(
            "Rows",
            (
                *(job.arithmetic, packing.size, shape.packs, space.side_by_side),
                *(packing.aligner is not None, shape.lanes, block.cluster, folds, len(self.steps)),
            ),
            *map(Index, (rows, job.length, groups * rows_in_group, ahead * rows_in_group)),
            log2(shape.span),
            self.operand(job.output).phase,
            nodes.holds(self.held, self.streamed if ahead else []),
            nodes.holds(self.uniform, self.uniform if ahead else []),
            nodes.steps(forgets),
            nodes.expression(job.expression),
            nodes.output(job.output),
            nodes.column_sums(),
        )
        size = ITEM_SIZES[job.arithmetic]
        slots = 2 * block.threads // WARP + folds * block.cluster * (block.cluster > 1)
        shared_bytes = slots * shape.lanes * abreast * size
        shared_bytes += folds * _MAILBOX_BYTES * (block.cluster > 1)
        partials = groups * job.length * bool(job.column_sums)
        if job.column_sums:
            shared_bytes = max(shared_bytes, block.threads * packing.size * size)
        require(shared_bytes <= self.facts.shared_bytes, "its folds need too much shared memory")
        return Kernel(
            "rows",
            parameters,
            groups * block.cluster,
            max(space.whole.reach, rows + (groups + ahead) * rows_in_group, partials),
            self.note(shape),
            shared_bytes,
            block=block,
            temporaries={FIRST_PARTIALS + i: partials * size for i in range(len(job.column_sums))},
        )

    def note(self, shape: Shape) -> str:
        size, cluster = shape.packing.size, shape.block.cluster
        parts = [
            f"{shape.crew} threads a row" + f" in a cluster of {cluster}" * (cluster > 1),
            f"{shape.packs} x {size} elements a thread"
            + " and an edge" * bool(shape.packing.aligner),
        ]
        parts += [f"{shape.lanes * size} rows side by side"] * self.space.side_by_side
        return ", ".join(parts + [f"summing {arg_name(arg)}" for arg in self.job.column_sums])


@attrs.frozen
class _Nodes:
    """The structs of row_nodes.cuh."""

    rows: _Rows
    packing: RowPacking

    def _access(self, name: str, arg: int, *constants: DataType) -> Struct:
        space, operand = self.rows.space, self.rows.operand(arg)
        types = *constants, operand.desc.data_type, space.width(operand, self.packing)
        return Struct(name, types, operand.pointer(), space.locator(arg, self.packing))

    def input(self, arg: int) -> Struct:
        return self._access("Input", arg, self.rows.job.arithmetic)

    def output(self, arg: int) -> Struct:
        return self._access("Output", arg)

    def expression(self, expression: Expression, step: int | None = None) -> Struct:
        """Of an element, or as the value of the step of this number."""
        known = [each.key for each in self.rows.steps[:step]]

        def leaf(node: Read | ReadSum, arithmetic: DataType) -> Struct:
            assert isinstance(node, Read)
            if node.arg in known:
                return Struct("RowValue", [known.index(node.arg)])
            for held in (self.rows.held, self.rows.uniform):
                if node.arg in held:
                    return Struct("HeldInput", [held.index(node.arg)])
            return self.input(node.arg)

        return to_struct(expression, self.rows.job.arithmetic, leaf, Struct("RowValue", [step]))

    def holds(self, args: list[int], prefetched: list[int]) -> Struct:
        result = NOTHING
        for arg in reversed(args):
            result = Struct("Hold", [arg in prefetched], self.input(arg), result)
        return result

    def steps(self, forgets: bool) -> Struct:
        result, job = NOTHING, self.rows.job
        for number, step in reversed(list(enumerate(self.rows.steps))):
            is_stored = step.key in job.tensors and step.key not in self.rows.inputs
            result = Struct(
                "Step",
                (
                    number,
                    function_name(step.function or "nothing"),
                    forgets and step.term is not None,
                ),
                NOTHING if step.term is None else self.expression(step.term, number),
                self.expression(step.value, number),
                self.output(step.key) if is_stored else NOTHING,
                result,
            )
        return result

    def column_sums(self) -> Struct:
        result, job, space = NOTHING, self.rows.job, self.rows.space
        for key, (arg, term) in reversed(list(enumerate(job.column_sums.items(), FIRST_PARTIALS))):
            # A row of partial sums is laid out like the sums themselves.
            row = Indexer(space.rows.origins[arg], job.length, ())
            partials = Operand(arg, MemoryDesc((job.length,), job.arithmetic), {})
            constants = job.arithmetic, space.width(partials, self.packing)
            output = Struct(
                "Output", constants, Pointer(key), space.locator(arg, self.packing, row)
            )
            result = Struct("ColumnSum", (), self.expression(term), output, result)
        return result
