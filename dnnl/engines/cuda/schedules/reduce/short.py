"""Plans reduce_packs.cuh and reduce_tiles.cuh, for reductions too short for a mainloop."""

from math import prod

import attrs

from dnnl.core.errors import require
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import FastDivmod, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import (
    ACCESS_BYTES,
    LINE_BYTES,
    REGISTER_BYTES,
    THREADS,
    DeviceProperties,
)
from dnnl.engines.cuda.schedules.axes import AxisSpace, of_role, volume
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment
from dnnl.engines.cuda.schedules.pointwise.tuning import PointwiseTuning
from dnnl.engines.cuda.schedules.pointwise.vector_map import (
    Inputs,
    global_inputs,
    map_kernel,
    padding_kernels,
)
from dnnl.engines.cuda.schedules.reduce.epilogue import (
    UNSPLIT,
    ResultTiles,
    epilogue_struct,
    lanes_log2,
)
from dnnl.engines.cuda.schedules.reduce.mainloop import column_steps
from dnnl.engines.cuda.schedules.reduce.parts import NOT_BYTES, ReduceParts
from dnnl.engines.cuda.schedules.reduce.realigned import can_realign, realigned_inputs
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.engines.cuda.schedules.space import SCALAR, GlobalTensor, Vectorization, overread
from dnnl.engines.cuda.schedules.transpose.staging import ReadPattern, Staging, Tiling, tile_volume
from dnnl.engines.cuda.schedules.transpose.swizzle import TileReads
from dnnl.engines.cuda.schedules.transpose.tiled_map import tiled_kernel
from dnnl.engines.cuda.schedules.transpose.tuning import TransposeTuning
from dnnl.ir.fusion import Fusion
from dnnl.ir.values import operands_of

_FEWEST_RESULTS = 4  # of a tile; one alone would be another kernel
_TILES = "schedules/reduce/reduce_tiles.cuh"


def _short_space(
    parts: ReduceParts, gpu: DeviceProperties, misalignment: Misalignment
) -> tuple[AxisSpace, int]:
    """The space, and how many elements go into a result."""
    require(not parts.side, "it stores nothing but the results")
    space = parts.space(misalignment)
    length, tuning = space.count // space.kept().count, gpu.tuning(ReduceTuning)
    in_blocks = _lies_in_small_blocks(space, space.tensors[parts.lead], tuning)
    limit = tuning.max_block_length if in_blocks else tuning.max_short_length
    require(length <= limit, f"{length} elements to a result are more than {limit}")
    is_padded = any(space.reduces(dim) for dim, _ in space.exceeded(parts.fusion.dims))
    require(not is_padded, "a reduced dim is padded")
    return space, length


def _lies_in_small_blocks(space: AxisSpace, source: GlobalTensor, tuning: ReduceTuning) -> bool:
    """Of rows, only those of bytes that are not whole vectors count."""
    groups = space.groups()
    if sum(each.reduced for each in groups) != 1 or groups[-1].reduced:
        return False
    extent, stride, _ = groups[-2]
    if stride == 1:
        return source.item_size == 1 and extent % source.max_width != 0
    return extent * stride * source.item_size <= tuning.max_block_bytes


def reduce_packs(
    fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment, is_pinned: bool = False
) -> list[Kernel]:
    parts, tuning = ReduceParts(fusion), gpu.tuning(ReduceTuning)
    space, _ = _short_space(parts, gpu, misalignment)
    require(not space.extents, "a kept dim is padded")
    kept, groups = space.kept(), space.groups()
    require(kept.count > 1, "there is only one result")
    vec = Vectorization(parts.widest_vector(space, gpu))
    inner = groups[0].extent if groups[0].reduced else 1
    run = gcd(inner, vec.size)
    if not is_pinned:  # with several stores to a thread, each would write parts of sectors
        widest = ACCESS_BYTES // space.tensors[parts.epilogue.lead].item_size
        vec = Vectorization(min(vec.size, run * widest))
    results = Vectorization(vec.size // run)
    lines = of_role(groups, reduced=False)
    # An aligned vector of results must not leave its line, unless there is only the one.
    is_flat = len(groups) == 1 + (inner > 1)
    fits_line = kept.count >= results.size if is_flat else lines[0][0] % results.size == 0
    is_aligned = run in (inner, vec.size) and fits_line and space.width(parts.lead, vec) == vec.size
    has_long_lines = inner == 1 and lines[0][0] >= 2 * vec.size
    realigns = not is_aligned and has_long_lines and can_realign(parts, space, vec.size)
    require(is_aligned or realigns, "its rows are not whole aligned packs")
    require(inner <= tuning.max_vecs_in_row * run, "a row is too long for one thread")
    steps = [(inner // run, run), *of_role(groups[inner > 1 :], reduced=True)]
    require(
        volume(steps) <= tuning.max_serial_steps
        or kept.count // results.size >= gpu.multiprocessors * tuning.busy_threads,
        "there are too few results to give each thread its own",
    )
    if realigns and not is_pinned:
        most = _most_realigned_steps(lines[0][0], vec.size, tuning)
        require(volume(steps) <= most, "unless pinned, it realigns no columns this long")
    line_bytes = lines[0][0] * inner * space.tensors[parts.lead].item_size
    is_coalesced = is_flat or line_bytes >= gpu.tuning(PointwiseTuning).min_run_bytes
    require(is_coalesced, "neighbouring threads would read far apart")

    # Rows of two steps share the kernel of longer ones.
    unroll = volume(steps) if volume(steps) <= 1 + (inner == 1) else tuning.steps_in_flight
    unroll = min(unroll, tuning.terms_in_flight // run)
    # Words must be taken apart again for each result, which one step does not repay.
    has_words = (unroll > 1 or results.size == 1) and parts.total_bytes == REGISTER_BYTES
    in_words = (has_words and parts.byte_reduction(gpu)) or NOT_BYTES
    totals = Struct(
        "ThreadReduce",
        (parts.total_op, run, int(unroll), bool(realigns), *in_words),
        volume(steps),
        FastDivmod(lines[0][0] if realigns else 1),
        Indexer.over(lines).to_struct(),
        Indexer.over(steps).to_struct(),
        realigned_inputs(parts, space) if realigns else space.inputs(parts.term_leaves, vec),
        functor(parts.term_leaves, parts.accumulator.terms),
    )
    others = global_inputs(kept, parts.epilogue_leaves, results)
    inputs: Inputs = [(parts.accumulator.results, totals), *others]
    tail = overread(vec.size) if realigns else 0
    kernel = attrs.evolve(
        map_kernel(parts.epilogue, kept, results, 1, inputs, min_tail=tail),
        header="schedules/reduce/reduce_packs.cuh",
        max_offset=space.max_offset,
        note=f"{results.size} results a thread" + ", realigned" * realigns,
    )
    return [kernel, *padding_kernels(fusion.outputs)]


def _most_realigned_steps(line: int, size: int, tuning: ReduceTuning) -> int:
    """A warp that meets the end of a line takes its steps twice."""
    if size == ACCESS_BYTES:
        return tuning.max_realigned_byte_steps
    return min(line // (size * tuning.line_vecs_per_step), tuning.max_serial_steps)


def reduce_tiles(
    fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment, is_pinned: bool = False
) -> list[Kernel]:
    parts, tuning = ReduceParts(fusion), gpu.tuning(ReduceTuning)
    space, length = _short_space(parts, gpu, misalignment)
    source = space.tensors[parts.lead]
    inner, _, is_reduced = next(iter(space.groups()), (1, 1, False))
    if is_reduced:
        is_long = inner == length and length >= tuning.min_steps_per_split * source.max_width
    else:
        is_run = inner * source.item_size >= gpu.tuning(PointwiseTuning).min_run_bytes
        is_long = is_run and length > tuning.max_serial_steps
    is_aligned = inner % source.max_width == 0 and parts.lead.buffer not in misalignment
    require(not (is_long and is_aligned), "its rows are aligned, and faster to sweep")
    is_quickest = is_pinned or not _is_swept_faster(parts, space, length, gpu)
    require(is_quickest, "unless pinned, it leaves rows that are faster to sweep")

    item_size = sum(space.item_sizes(operands_of(parts.term_leaves))) or 1
    first = parts.epilogue.lead
    ascends = all(axis.strides[first] >= 0 for axis in space.axes)
    is_byte = space.tensors[first].item_size == 1
    most = tuning.max_mapped_to_byte if is_byte else tuning.max_mapped_bytes
    if length * item_size <= most and ascends and not space.extents:
        return [_mapped_kernel(parts, space, length, gpu), *padding_kernels(fusion.outputs)]
    results = tile_volume(space, tuning.staged_bytes // item_size, gpu) // length
    results = max(results, _FEWEST_RESULTS)
    while True:
        kernel = _kernel(parts, _tiling(space, results, gpu), gpu)
        if kernel.shared_bytes <= gpu.shared_bytes:
            return [kernel, *padding_kernels(fusion.outputs)]
        require(results, "its inputs need too much shared memory")
        results = results * 3 // 4


def _is_swept_faster(
    parts: ReduceParts, space: AxisSpace, length: int, gpu: DeviceProperties
) -> bool:
    """By a mainloop, even if the rows are not aligned."""
    groups, tuning = space.groups(), gpu.tuning(ReduceTuning)
    item_size = space.tensors[parts.lead].item_size
    if sum(each.reduced for each in groups) != 1:
        has_many_bytes = item_size == 1 and length >= tuning.min_swept_bytes
        if has_many_bytes or parts.has_few_rows(groups, item_size, gpu):
            return True
        least = tuning.min_swept_steps[item_size == 1]
        return length >= least and column_steps(parts, space, gpu) >= least
    if groups[0].reduced:
        return length >= tuning.min_word_row and parts.byte_reduction(gpu) is not None
    return length >= tuning.min_swept_column and groups[0].extent * item_size >= LINE_BYTES


def _staged_terms(parts: ReduceParts, staging: Staging) -> tuple[Struct, Struct]:
    inputs = tuple_of(staging.inputs[each] for each in parts.term_leaves)
    return inputs, functor(parts.term_leaves, parts.accumulator.terms)


def _mapped_kernel(
    parts: ReduceParts, space: AxisSpace, length: int, gpu: DeviceProperties
) -> Kernel:
    def inputs_of(staging: Staging, rows: int) -> Inputs:
        terms = _staged_terms(parts, staging)
        totals = Struct("StagedReduce", [parts.partial_op], length, rows, *terms)
        others = ((each, staging.inputs[each]) for each in parts.epilogue_leaves)
        return [(parts.accumulator.results, totals), *others]

    return attrs.evolve(tiled_kernel(parts.epilogue, space, gpu, inputs_of), header=_TILES)


def _tiling(space: AxisSpace, results: int, gpu: DeviceProperties) -> Tiling:
    """All of the reduced axes, and up to so many of the innermost results."""
    if results > THREADS:
        results -= results % THREADS  # whole rounds of the block reduce
    extents, few_tiles = [], gpu.tuning(TransposeTuning).few_tiles
    for axis in space.axes:
        if axis.reduced or axis.extent <= results:
            extents.append(axis.extent)
            results //= 1 if axis.reduced else axis.extent
        else:
            pieces = ceil_div(axis.extent, max(results, 1))
            is_even_enough = pieces > few_tiles and results
            extents.append(results if is_even_enough else ceil_div(axis.extent, pieces))
            results = 1
    return Tiling(space, extents)


def _kernel(parts: ReduceParts, tiling: Tiling, gpu: DeviceProperties) -> Kernel:
    space, kept_space = tiling.space, tiling.space.kept()
    reduced = [number for number, axis in enumerate(space.axes) if axis.reduced]
    kept = [number for number, axis in enumerate(space.axes) if not axis.reduced]
    lanes = 1 << lanes_log2(tiling.volume(kept), tiling.volume(reduced))
    pattern = ReadPattern(kept, reduced, SCALAR, TileReads(lanes * tiling.volume(kept), lanes, 1))
    free_passes = gpu.tuning(ReduceTuning).free_passes
    tuning = attrs.evolve(gpu.tuning(TransposeTuning), free_passes=free_passes)
    staging = Staging(tiling, parts.term_leaves, pattern, tuning)

    cut = next((i for i, axis in enumerate(kept) if tiling.counts[axis] > 1), len(kept))
    line_length = prod(space.axes[axis].extent for axis in kept[: cut + 1])
    results = ResultTiles(kept_space.count, line_length, tiling.volume(kept))
    epilogue = epilogue_struct(parts, kept_space, results, tiling.volume(reduced), UNSPLIT)
    copies = staging.copies(gpu, staging.shared_bytes)
    parameter = Struct("ReduceTiles", (), copies, *_staged_terms(parts, staging), epilogue)
    note = f"{results.length} results a tile"
    return Kernel(_TILES, parameter, results.tiles, space.max_offset, note, staging.shared_bytes)
