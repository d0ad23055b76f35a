"""Plans summing_rows.cuh, and column_totals.cuh to finish its sums."""

from collections.abc import Iterable

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.enums import arg_name
from dnnl.core.memory_desc import MemoryDesc
from dnnl.engines.cuda.indexer import Indexer, ceil_div, ceil_power_of_two, log2
from dnnl.engines.cuda.kernel_plan import ALIGNED, Kernel
from dnnl.engines.cuda.planners.row_program import (
    MAX_PACKS,
    Operands,
    RowProgram,
    block_for,
    fold_bytes,
)
from dnnl.engines.cuda.planners.row_space import RowPacking
from dnnl.engines.cuda.row_jobs import FIRST_PARTIALS, RowJob
from dnnl.engines.cuda.source import Block
from dnnl.engines.cuda.spaces import Operand
from dnnl.engines.cuda.structs import NOTHING, Index, Pointer, Struct
from dnnl.engines.cuda.tuning import REGISTERS, SECTOR_BYTES, THREADS, DeviceProperties

# Its blocks all run at once, and multiprocessors come in pairs: larger clusters would leave gaps.
_MAX_CLUSTER = 2


def summing_kernels(operands: Operands, facts: DeviceProperties) -> list[Kernel]:
    """None, unless a row is contiguous and its sums fit a crew's registers."""
    job, space, tuning = operands.job, operands.space, facts.tuning
    if space.side_by_side:
        return []
    packing = operands.packing(tuning, allow_edges=False)
    packs, sum_bytes = space.packs_in_row(packing), packing.size * ITEM_SIZES[job.arithmetic]
    each = min(max(tuning.summed_column_bytes // sum_bytes, 1), MAX_PACKS // 2)
    crew = ceil_power_of_two(max(ceil_div(packs, each), min(tuning.min_crew, packs)))
    cluster = max(crew * tuning.summing_registers // REGISTERS, 1)
    if cluster > min(facts.max_cluster, _MAX_CLUSTER):
        return []
    block = block_for(crew, cluster, tuning.summing_registers)
    program = RowProgram(operands, packing, ceil_div(packs, crew), crew, 1, block)

    # One wave leaves the fewest partial sums.
    needed = ceil_div(space.rows.count, program.rows_at_once)
    wave = facts.multiprocessors * block.residents // cluster
    groups = min(needed, max(wave, ceil_div(needed, tuning.max_steps_per_split)))
    return [_summing_kernel(program, groups, facts), _totals_kernel(operands, groups)]


def _summing_kernel(program: RowProgram, groups: int, facts: DeviceProperties) -> Kernel:
    operands, block, packing = program.operands, program.block, program.packing
    job, space, stride = operands.job, operands.space, groups * program.rows_at_once
    sums = (
        (program.expression(term), _partials("Output", operands, arg, packing))
        for arg, term in job.column_sums.items()
    )
    per_row = sum(not operands.is_shared_by_rows(arg) for arg in operands.held)
    prefetches_late = stride * operands.row_bytes > facts.tuning.max_prefetched_wave
    parameters = Struct(
        "SummingRows",
        (len(job.column_sums), per_row, prefetches_late),
        Index(stride),
        program.to_struct(facts.tuning),
        _sum_list(sums),
    )
    size, partials = ITEM_SIZES[job.arithmetic], groups * job.length
    crew_sums = block.threads * packing.size if program.rows_at_once > 1 else 0
    return Kernel(
        "summing_rows",
        parameters,
        groups * block.cluster,
        max(space.whole.reach, space.rows.count + 2 * stride, partials),
        f"{program.note()}, summing {' and '.join(map(arg_name, job.column_sums))}",
        max(program.shared_bytes, crew_sums * size),
        block=block,
        temporaries={_partials_key(job, arg): partials * size for arg in job.column_sums},
    )


def _totals_kernel(operands: Operands, rows: int) -> Kernel:
    job, single = operands.job, RowPacking(1)
    lanes, count = SECTOR_BYTES // ITEM_SIZES[job.arithmetic], len(job.column_sums)
    sums = (
        (
            _partials("Input", operands, arg, single, job.arithmetic),
            operands.access("Output", arg, single),
        )
        for arg in job.column_sums
    )
    members = Index(rows), Index(job.length), log2(THREADS), _sum_list(sums)
    return Kernel(
        "column_totals",
        Struct("ColumnTotals", (job.arithmetic, lanes, count), *members),
        ceil_div(job.length, lanes),
        rows * job.length,
        f"{rows} rows of partial sums",
        fold_bytes(Block(), lanes * count, job.arithmetic),
    )


def _partials_key(job: RowJob, arg: int) -> int:
    return FIRST_PARTIALS + list(job.column_sums).index(arg)


def _partials(name: str, operands: Operands, arg: int, packing: RowPacking, *head: str) -> Struct:
    """An Input or Output of the partial sums, whose rows are each laid out like `arg`."""
    job, space = operands.job, operands.space
    row = Indexer(space.rows.origins[arg], job.length, ())
    width = space.width(Operand(arg, MemoryDesc((job.length,), job.arithmetic), ALIGNED), packing)
    locator = space.locator(arg, packing, row)
    return Struct(name, (*head, job.arithmetic, width), Pointer(_partials_key(job, arg)), locator)


def _sum_list(sums: Iterable[tuple[Struct, Struct]]) -> Struct:
    result = NOTHING
    for term, output in reversed(list(sums)):
        result = Struct("ColumnSum", (), term, output, result)
    return result
