"""Plans summing_rows.cuh, and column_totals.cuh to finish its sums."""

from collections.abc import Sequence

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.functor import functor, reduction_op, size_of
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import Index, Pointer, Struct, tuple_of
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import (
    ACCESS_BYTES,
    REGISTERS,
    SECTOR_BYTES,
    THREADS,
    DeviceProperties,
)
from dnnl.engines.cuda.schedules.integers import ceil_div, ceil_power_of_two, log2
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.engines.cuda.schedules.pointwise.vector_map import padding_kernels
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.engines.cuda.schedules.rowwise.row_kernel import (
    RowKernel,
    launch_bounds,
    row_group_bytes,
)
from dnnl.engines.cuda.schedules.rowwise.space import RowSpace, RowVectors
from dnnl.engines.cuda.schedules.rowwise.tuning import RowwiseTuning
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import SUM, Accumulator, Reduced


def _column_sums(space: RowSpace) -> Accumulator | None:
    """If each column output is its own plain sum over all the rows, and all have one type."""
    stages, values = space.stages, [*space.stages.columns.values()]
    others = tuple(dim for dim in range(len(stages.row_dims)) if dim not in stages.axes)
    sums = [
        it for it in values if isinstance(it, Reduced) and (it.reducer, it.axes) == (SUM, others)
    ]
    types = {each.type for total in sums for each in (total, *total.args)}
    return Accumulator(sums) if len(set(sums)) == len(values) and len(types) == 1 else None


def _is_crowded(space: RowSpace, item_size: int) -> bool:
    """With a third sum, or a narrow input that all rows share, which the compiler keeps widened."""
    shared = (each for each in space.cached if space.is_shared_by_rows(each))
    return len(space.stages.columns) > 2 or any(ITEM_SIZES[it.type] < item_size for it in shared)


def summing_kernels(space: RowSpace, gpu: DeviceProperties) -> list[Kernel]:
    """None, unless a row is contiguous and its sums fit a row group's registers."""
    tuning, sums = gpu.tuning(RowwiseTuning), _column_sums(space)
    if space.side_by_side or sums is None or not space.stages.results:
        return []
    vec = space.vectors(tuning, may_peel=not space.rows.indexer(space.lead.operand).terms)
    vecs, data_type = space.vecs_in_row(vec), sums.results[0].type
    each = tuning.summed_column_bytes // (vec.size * ITEM_SIZES[data_type]) - vec.is_peeled
    each = min(max(each, 1), tuning.max_vecs_per_thread // 2)
    least = 2 * vec.size if vec.is_peeled else min(tuning.min_group, vecs)
    group = ceil_power_of_two(max(ceil_div(vecs, each), least))
    # More threads, up to a block, where the inputs would not leave the sums their registers.
    most = tuning.summing_cached_bytes // max(space.cached_bytes(vec), 1)
    if _is_crowded(space, ITEM_SIZES[data_type]):
        most = min(most, tuning.crowded_columns // vec.size)
    roomy = ceil_div(vecs, max(most, 1))
    group = max(group, min(ceil_power_of_two(roomy), REGISTERS // tuning.summing_registers))
    cluster = max(group * tuning.summing_registers // REGISTERS, 1)
    if cluster > 1 and cluster > min(tuning.max_summing_cluster, gpu.max_cluster):
        return []
    bounds = launch_bounds(group, cluster, tuning.summing_registers)
    kernel = RowKernel(space, vec, ceil_div(vecs, group), group, 1, bounds)

    # One wave leaves the fewest partial sums.
    needed = ceil_div(space.rows.count, kernel.rows_at_once)
    wave = gpu.multiprocessors * bounds.min_blocks_per_sm // cluster
    groups = max(wave, ceil_div(needed, gpu.tuning(ReduceTuning).max_steps_per_split))
    if vec.is_peeled:
        groups = max(groups - groups % vec.size, vec.size)
    stride = min(needed, groups) * kernel.rows_at_once
    rows = min(stride, space.rows.count) if vec.is_peeled else stride // kernel.rows_at_once
    desc = MemoryDesc((rows, space.stages.length), data_type)
    partials = [Operand(f"partial sums of {each.name}", desc) for each in space.stages.columns]
    return [
        _summing_kernel(kernel, sums, partials, stride, tuning),
        _totals_kernel(space, sums, partials),
        *padding_kernels(space.stages.columns),
    ]


def _summing_kernel(
    kernel: RowKernel,
    sums: Accumulator,
    partials: Sequence[Operand],
    stride: int,
    tuning: RowwiseTuning,
) -> Kernel:
    space, bounds, data_type = kernel.space, kernel.bounds, sums.results[0].type
    rows, length = partials[0].dims
    per_row = sum(not space.is_shared_by_rows(each) for each in space.cached)
    prefetches_late = stride * space.row_bytes > tuning.max_prefetched_wave
    parameter = Struct(
        "SummingRows",
        (data_type, len(partials), per_row, prefetches_late),
        Index(stride),
        kernel.to_struct(tuning),
        functor([*space.cached, space.stages.carried], sums.terms),
        _accesses("Output", partials, 1 if kernel.vec.is_peeled else kernel.vec.size),
    )
    group_sums = (
        bounds.threads * kernel.vec.size
        if kernel.rows_at_once > 1 and not kernel.vec.is_peeled
        else 0
    )
    return Kernel(
        "schedules/rowwise/summing_rows.cuh",
        parameter,
        stride // kernel.rows_at_once * bounds.cluster,
        max(space.whole.max_offset, space.rows.count + 2 * stride, rows * length),
        f"{kernel.note()}, summing {' and '.join(each.name for each in space.stages.columns)}",
        max(kernel.shared_bytes, group_sums * ITEM_SIZES[data_type]),
        bounds=bounds,
        temporaries=partials,
    )


def _totals_kernel(space: RowSpace, sums: Accumulator, partials: Sequence[Operand]) -> Kernel:
    (rows, length), lanes = partials[0].dims, SECTOR_BYTES // ITEM_SIZES[sums.results[0].type]
    parameter = Struct(
        "ColumnTotals",
        (reduction_op(sums, sums.results), lanes),
        Index(rows),
        Index(length),
        log2(THREADS),
        _accesses("Input", partials, 1),
        functor(sums.results, sums.results),
        space.outputs(space.stages.columns, RowVectors(1)),
    )
    return Kernel(
        "schedules/rowwise/column_totals.cuh",
        parameter,
        ceil_div(length, lanes),
        max(rows * length, *(space.tensors[each].span.length for each in space.stages.columns)),
        f"{rows} rows of partial sums",
        row_group_bytes(LaunchBounds(), lanes, size_of(sums.results)),
        bounds=LaunchBounds(starts_early=True),
    )


def _accesses(name: str, partials: Sequence[Operand], size: int) -> Struct:
    """Inputs or Outputs of the partial sums, for vectors of `size`."""
    data_type, (_, length) = partials[0].desc.data_type, partials[0].dims
    rows, columns = Indexer(0, length, ()).to_struct(), Indexer(0, 1, ()).to_struct(size)
    offset = Struct("RowIndexer", [False], rows, columns)
    width = gcd(size, ACCESS_BYTES // ITEM_SIZES[data_type])
    return tuple_of(Struct(name, (data_type, width), Pointer(each), offset) for each in partials)
