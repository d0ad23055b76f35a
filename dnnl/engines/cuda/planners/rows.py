"""Plans rows.cuh, for rows that stay in registers between their statistics and their results."""

from collections.abc import Iterator

import attrs

from dnnl.core.errors import Declined, require
from dnnl.engines.cuda.indexer import ceil_div, ceil_power_of_two
from dnnl.engines.cuda.kernel_plan import Kernel, KernelPlan, Placement
from dnnl.engines.cuda.planners.row_passes import plan_passes, plan_rows_in_passes
from dnnl.engines.cuda.planners.row_program import MAX_PACKS, Operands, RowProgram, block_for
from dnnl.engines.cuda.planners.row_space import RowPacking, RowSpace
from dnnl.engines.cuda.planners.summing_rows import summing_kernels
from dnnl.engines.cuda.planners.vector_map import padding_kernels, require_shared_run
from dnnl.engines.cuda.row_jobs import RowJob
from dnnl.engines.cuda.spaces import REGISTER_BYTES
from dnnl.engines.cuda.structs import Index, Struct
from dnnl.engines.cuda.tuning import (
    ACCESS_BYTES,
    LINE_BYTES,
    MAX_THREADS,
    SECTOR_BYTES,
    THREADS,
    WARP,
    DeviceProperties,
    Tuning,
)


def plan_rows_on_chip(job: RowJob, facts: DeviceProperties) -> KernelPlan:
    space = RowSpace(job)

    def kernels_for(placement: Placement) -> list[Kernel]:
        try:
            return list(_kernels(Operands(job, space, placement), facts))
        except Declined:
            if not placement:
                raise
            # Misaligned rows may take narrower accesses, and so more registers.
            return list(plan_rows_in_passes(job, facts).kernels(placement))

    return KernelPlan(kernels_for, facts)


def _kernels(operands: Operands, facts: DeviceProperties) -> Iterator[Kernel]:
    job = operands.job
    for arg in operands.streamed:
        require_shared_run(operands.space.whole, arg, facts.tuning)
    if not job.column_sums:
        yield _kernel(operands, facts)
    elif kernels := summing_kernels(operands, facts):
        yield from kernels
    else:
        # The sums come first, as the output may overwrite an input.
        yield from plan_passes(job, [], facts).kernels(operands.placement)
        yield _kernel(attrs.evolve(operands, job=attrs.evolve(job, column_sums={})), facts)
    for arg in (job.output, *job.saved):
        yield from padding_kernels(arg, job.tensors[arg])


def _gathers(operands: Operands, tuning: Tuning) -> bool:
    """Whether the output's rows are short, adjoin, and end inside sectors."""
    space, output, length = operands.space, operands.output, operands.job.length
    if not space.has_contiguous_rows(output) or not space.whole.indexer(output.arg).is_contiguous:
        return False
    if output.size < REGISTER_BYTES and operands.packing(tuning, allow_edges=True).aligner:
        return False  # these are short of instructions already
    row_bytes = length * output.size
    is_one_access = ACCESS_BYTES % row_bytes == 0 and output.phase % length == 0
    shares_sectors = row_bytes % SECTOR_BYTES or output.sector_phase
    return bool(shares_sectors) and not is_one_access and row_bytes < tuning.max_gathered_row_bytes


def _lanes_covering(run_bytes: int, operands: Operands, packing: RowPacking) -> int:
    """How many threads' packs make up a contiguous run, where rows lie side by side."""
    if not operands.space.side_by_side:
        return 1
    abreast = ceil_power_of_two(operands.space.whole.axes[0].extent // packing.size)
    return min(run_bytes // (packing.size * operands.output.size), abreast, WARP)


def _smallest_crew(operands: Operands, packing: RowPacking, gathers: bool, tuning: Tuning) -> int:
    if operands.space.side_by_side:
        return 1
    if packing.aligner:
        return 2 * packing.size  # a member for each element of the edges
    if gathers:  # so that neighbouring crews load from neighbouring sectors
        return ceil_div(operands.job.length * operands.output.size, SECTOR_BYTES)
    return min(tuning.min_crew, operands.space.packs_in_row(packing))


def _program(operands: Operands, gathers: bool, facts: DeviceProperties) -> RowProgram:
    space, tuning = operands.space, facts.tuning
    packing = operands.packing(tuning, allow_edges=True)
    packs, least = space.packs_in_row(packing), _smallest_crew(operands, packing, gathers, tuning)

    def crew_for(budget: int) -> int:
        each = min(max(budget // max(operands.held_bytes(packing), 1), 1), MAX_PACKS)
        return ceil_power_of_two(max(ceil_div(packs, each), least))

    # Threads take longer shares before a fold crosses blocks, or crosses warps with many rows.
    crew, lanes = crew_for(tuning.row_bytes), _lanes_covering(LINE_BYTES, operands, packing)
    folds_many = space.side_by_side and packing.size > tuning.max_rows_folded_by_warps
    if crew * lanes > (boundary := WARP if folds_many else THREADS):
        crew = max(crew_for(tuning.long_row_bytes), boundary // lanes)

    limit = MAX_THREADS * facts.max_cluster
    lanes = min(lanes, max(limit // crew, _lanes_covering(SECTOR_BYTES, operands, packing)))
    require(crew * lanes <= limit, f"a row of {operands.job.length} is too long to stay on chip")
    cluster = min(max(crew * lanes // THREADS, 1), facts.max_cluster)
    block = block_for(crew * lanes, cluster, tuning.row_registers)
    return RowProgram(operands, packing, ceil_div(packs, crew), crew, lanes, block)


def _kernel(operands: Operands, facts: DeviceProperties) -> Kernel:
    job, space, tuning = operands.job, operands.space, facts.tuning
    gathers = _gathers(operands, tuning)
    program = _program(operands, gathers, facts)
    rows = program.rows_at_once
    ahead = tuning.prefetch_bytes // (rows * operands.row_bytes) * rows if operands.streamed else 0
    tile_bytes = rows * job.length * operands.output.size + ACCESS_BYTES
    gathers = gathers and program.shared_bytes + tile_bytes <= facts.shared_bytes
    shared_bytes = program.shared_bytes + tile_bytes * gathers
    require(shared_bytes <= facts.shared_bytes, "its folds need too much shared memory")
    parameters = Struct(
        "Rows",
        (len(operands.streamed), gathers),
        Index(ahead),
        program.shared_bytes,
        program.to_struct(tuning),
    )
    return Kernel(
        "rows",
        parameters,
        ceil_div(space.rows.count, rows) * program.block.cluster,
        max(space.whole.reach, space.rows.count + rows + ahead),
        program.note() + ", stored by way of a tile" * gathers,
        shared_bytes,
        block=program.block,
    )
