"""Plans short_rows.cuh."""

from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import Index, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, THREADS, WARP, DeviceProperties
from dnnl.engines.cuda.schedules.integers import ceil_div, ceil_power_of_two, log2
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.engines.cuda.schedules.rowwise.row_kernel import statistics
from dnnl.engines.cuda.schedules.rowwise.space import RowSpace, RowVectors
from dnnl.engines.cuda.schedules.rowwise.tuning import RowwiseTuning
from dnnl.ir.values import operands_of

_BANK_BYTES = 4


def short_rows_kernel(space: RowSpace, gpu: DeviceProperties) -> Kernel | None:
    """None, unless the rows are short, adjoin, and are no whole vectors."""
    stages, tuning, output = space.stages, gpu.tuning(RowwiseTuning), space.lead
    inputs = [space.tensors[each] for each in operands_of(space.streamed)]
    row_bytes = stages.length * max(each.item_size for each in (output, *inputs))
    if row_bytes % ACCESS_BYTES == 0 or row_bytes >= tuning.max_staged_row_bytes:
        return None
    is_dense = all(space.whole.indexer(each.operand).is_contiguous for each in (output, *inputs))
    has_rows = space.has_contiguous_rows or stages.length == 1
    if not (is_dense and has_rows and len(stages.results) == 1):
        return None

    # A result takes the place of an element that its own thread has just read.
    alike = (it for it in inputs if it.item_size == output.item_size)
    twin = next((it for it in alike if it.alignment_offset == output.alignment_offset), None)
    staged = inputs if twin else [*inputs, output]
    staged_row_bytes = stages.length * sum(each.item_size for each in staged)
    lanes = ceil_power_of_two(ceil_div(THREADS * staged_row_bytes, tuning.short_tile_bytes))
    if lanes > WARP:
        return None
    # Rows that start an odd multiple of their lanes' banks apart never meet in one.
    banks = lanes * _BANK_BYTES
    spacing = min(banks // gcd(banks, row_bytes), THREADS // WARP)
    # A block takes several rounds of very short rows, while there are blocks to spare.
    at_once = THREADS // lanes
    spare = space.rows.count // (at_once * gpu.multiprocessors * tuning.short_blocks_per_sm)
    rows = at_once * max(min(tuning.short_tile_bytes // (at_once * staged_row_bytes), spare), 1)

    starts, shared_bytes = {}, 0
    for tensor in staged:
        starts[tensor] = shared_bytes
        shared_bytes += tensor.tile_bytes(rows * stages.length)
    single, others = RowVectors(1), [it for it in space.elementwise if it not in space.streamed]
    arguments = [*space.streamed, *others]
    parameter = Struct(
        "ShortRows",
        (),
        Index(space.rows.count),
        stages.length,
        rows,
        log2(lanes),
        log2(spacing),
        tuple_of(each.dense_tile(starts[each]) for each in inputs),
        space.inputs(others, single),
        *statistics(space, single, arguments, rematerializes=False),
        functor([*arguments, stages.carried], [*stages.results.values()]),
        output.dense_tile(starts[twin or output]),
    )
    return Kernel(
        "schedules/rowwise/short_rows.cuh",
        parameter,
        ceil_div(space.rows.count, rows),
        max(space.whole.max_offset, space.rows.count + rows),
        f"{lanes} threads a row, {rows} rows a tile",
        shared_bytes,
    )
