"""Plans summing_rows.cuh, and the reductions that finish its column sums."""

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.enums import arg_name
from dnnl.core.memory_desc import MemoryDesc
from dnnl.engines.cuda.expressions import Read
from dnnl.engines.cuda.indexer import Indexer, ceil_div, ceil_power_of_two
from dnnl.engines.cuda.kernel_plan import ALIGNED, Kernel
from dnnl.engines.cuda.planners.row_passes import column_sum, plan_step
from dnnl.engines.cuda.planners.row_program import MAX_PACKS, Operands, RowProgram, block_for
from dnnl.engines.cuda.row_jobs import FIRST_PARTIALS
from dnnl.engines.cuda.spaces import Operand
from dnnl.engines.cuda.structs import NOTHING, Index, Pointer, Struct
from dnnl.engines.cuda.tuning import ACCESS_BYTES, REGISTERS, DeviceFacts

# Its blocks all run at once, and multiprocessors come in pairs: larger clusters would leave gaps.
_MAX_CLUSTER = 2
_RESERVED_SHARED_BYTES = 1024  # by CUDA, for each block


def summing_kernels(operands: Operands, facts: DeviceFacts) -> list[Kernel]:
    """None, unless a row is contiguous and its sums fit a crew's registers."""
    job, space, tuning = operands.job, operands.space, facts.tuning
    if space.side_by_side:
        return []
    packing = operands.packing(tuning, allow_edges=False)
    packs = space.packs_in_row(packing)
    each = min(
        max(tuning.summed_column_bytes // (packing.size * ITEM_SIZES[job.arithmetic]), 1),
        MAX_PACKS // 2,
    )
    crew = ceil_power_of_two(max(ceil_div(packs, each), min(tuning.min_crew, packs)))
    cluster = max(crew * tuning.summing_registers // REGISTERS, 1)
    if cluster > min(facts.max_cluster, _MAX_CLUSTER):
        return []

    def is_queued(arg: int) -> bool:
        operand = operands[arg]
        return arg in operands.streamed and space.width(operand, packing) == operand.max_width

    held = sorted(
        operands.held, key=lambda arg: (not is_queued(arg), space.rows.footprint(arg) == 1)
    )
    block = block_for(crew, cluster, tuning.summing_registers)
    program = RowProgram(operands, held, packing, ceil_div(packs, crew), crew, 1, block)
    kernel = _kernel(program, sum(map(is_queued, held)), facts)

    kernels = [kernel]
    for partials, arg in enumerate(job.column_sums, FIRST_PARTIALS):
        tensors = {
            partials: MemoryDesc((kernel.blocks // cluster, job.length), job.arithmetic),
            arg: job.tensors[arg].reshape((1, job.length)),
        }
        plan = plan_step(job, tensors, column_sum(arg, Read(partials)), partials, facts)
        kernels += plan.kernels(operands.placement)
    return kernels


def _kernel(program: RowProgram, queued: int, facts: DeviceFacts) -> Kernel:
    job, space, tuning = program.operands.job, program.operands.space, facts.tuning
    block, rows, size = program.block, program.rows_at_once, ITEM_SIZES[job.arithmetic]
    groups = ceil_div(space.rows.count, rows)
    resident = facts.multiprocessors * block.residents // block.cluster
    groups = min(groups, max(resident, ceil_div(groups, tuning.max_steps_per_split)))

    room = facts.max_shared_bytes // block.residents - _RESERVED_SHARED_BYTES - program.shared_bytes
    stage_bytes = program.packs * block.threads * ACCESS_BYTES
    queued = min(queued, room // stage_bytes)
    stages = min(room // (queued * stage_bytes), tuning.max_stages) if queued else 1
    queue_bytes = max(stages * queued * stage_bytes, block.threads * program.packing.size * size)

    per_row = sum(space.rows.footprint(arg) > 1 for arg in program.held)
    parameters = Struct(
        "SummingRows",
        (len(job.column_sums), max(per_row, queued), queued, stages),
        Index(groups * rows),
        program.shared_bytes,
        program.to_struct(tuning),
        _column_sums(program),
    )
    partials = groups * job.length
    return Kernel(
        "summing_rows",
        parameters,
        groups * block.cluster,
        max(space.whole.reach, space.rows.count + (stages + 1) * groups * rows, partials),
        f"{program.note()}, summing {' and '.join(map(arg_name, job.column_sums))}",
        program.shared_bytes + queue_bytes,
        block=block,
        temporaries={FIRST_PARTIALS + i: partials * size for i in range(len(job.column_sums))},
    )


def _column_sums(program: RowProgram) -> Struct:
    result, job, space = NOTHING, program.operands.job, program.operands.space
    for key, (arg, term) in reversed(list(enumerate(job.column_sums.items(), FIRST_PARTIALS))):
        # A row of partial sums is laid out like the sums themselves.
        row = Indexer(space.rows.origins[arg], job.length, ())
        partials = Operand(arg, MemoryDesc((job.length,), job.arithmetic), ALIGNED)
        constants = job.arithmetic, space.width(partials, program.packing)
        output = Struct("Output", constants, Pointer(key), space.locator(arg, program.packing, row))
        result = Struct("ColumnSum", (), program.expression(term), output, result)
    return result
