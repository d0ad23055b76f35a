"""Plans reduce_packs.cuh and reduce_tiles.cuh, for reductions too short to sweep."""

from math import gcd, prod

import attrs

from dnnl.core.errors import require
from dnnl.engines.cuda.expressions import Leaves, to_struct
from dnnl.engines.cuda.indexer import Indexer, ceil_div, ceil_power_of_two
from dnnl.engines.cuda.jobs import MapJob, ReduceJob
from dnnl.engines.cuda.kernel_plan import ALIGNED, Kernel, KernelPlan, Placement
from dnnl.engines.cuda.planners.finish import (
    UNSPLIT,
    OutputTiles,
    finish_struct,
    lanes_log2,
    reducer_struct,
    with_zero_padding,
)
from dnnl.engines.cuda.planners.reduce_sweep import lower_reduction, widest_pack
from dnnl.engines.cuda.planners.staging import Reading, Staging, Tiling, tile_volume
from dnnl.engines.cuda.planners.tiled_map import Folded, tiled_kernel
from dnnl.engines.cuda.planners.vector_map import map_kernel
from dnnl.engines.cuda.planners.window import of_role, volume, with_strides
from dnnl.engines.cuda.spaces import AxisSpace, Packing
from dnnl.engines.cuda.structs import Struct
from dnnl.engines.cuda.tuning import THREADS, WARP, DeviceProperties

_FEW_PARTS = 8  # with no more tiles along an axis, a nearly empty last one would show


def _lower_short(job: ReduceJob, facts: DeviceProperties) -> tuple[AxisSpace, int]:
    """The space, and how many elements go into a result."""
    space = lower_reduction(job)
    length, limit = space.count // space.kept().count, facts.tuning.max_short_length
    require(length <= limit, f"{length} elements to a result are more than {limit}")
    padded = any(space.reduces(key) for key, _ in space.exceeded(job.dims))
    require(not padded, "a reduced dim is padded")
    return space, length


def _epilogue(job: ReduceJob) -> MapJob:
    return MapJob(job.tensors, job.epilogue, job.epilogue_type, job.output)


def plan_reduce_packs(job: ReduceJob, facts: DeviceProperties) -> KernelPlan:
    (space, length), tuning = _lower_short(job, facts), facts.tuning
    require(not space.extents, "a kept dim is padded")
    kept, groups = space.kept(), with_strides(space.groups())
    packing = Packing(widest_pack(job, space, tuning))
    require(kept.count > 1, "there is only one result")
    inner = groups[0].extent if groups[0].reduced else 1
    run = gcd(inner, packing.size)
    outputs = Packing(packing.size // run)
    lines = of_role(groups, reduced=False)
    # A pack of outputs must not leave its line, unless there is only the one.
    is_flat = len(groups) == 1 + (inner > 1)
    fits_line = kept.count >= outputs.size if is_flat else lines[0][0] % outputs.size == 0
    source = space.operand(job.lead, ALIGNED)
    is_aligned = space.width(source, packing) == packing.size
    require(
        run in (inner, packing.size) and fits_line and is_aligned,
        "its rows are not whole aligned packs",
    )
    require(inner <= tuning.max_packs_in_row * run, "a row is too long for one thread")
    steps = [(inner // run, run), *of_role(groups[inner > 1 :], reduced=True)]
    threads = kept.count // outputs.size
    require(
        volume(steps) <= tuning.max_serial_steps
        or threads >= facts.multiprocessors * tuning.busy_threads,
        "there are too few results to give each thread its own",
    )
    coalesced = is_flat or lines[0][0] * inner * source.size >= tuning.min_run
    require(coalesced, "neighbouring threads would read far apart")

    def kernels_for(placement: Placement) -> list[Kernel]:
        if space.operand(job.lead, placement).phase != source.phase:
            return _tiles_kernels(job, space, length, placement, facts)
        unroll = min(ceil_power_of_two(volume(steps)), tuning.pack_steps_in_flight)
        reduced = Struct(
            "ReducedPack",
            (job.epilogue_type, reducer_struct(job), run, unroll),
            volume(steps),
            Indexer.over(lines).to_struct(),
            Indexer.over(steps).to_struct(),
            to_struct(job.term, job.partial_type, space.leaves(placement, packing)),
        )
        kernel = map_kernel(_epilogue(job), kept, outputs, 1, placement, reduced=reduced)
        note = f"{outputs.size} results a thread"
        kernel = attrs.evolve(kernel, family="reduce_packs", reach=space.reach, note=note)
        return with_zero_padding(job, kernel)

    return KernelPlan(kernels_for, facts)


def plan_reduce_tiles(job: ReduceJob, facts: DeviceProperties) -> KernelPlan:
    space, length = _lower_short(job, facts)
    source = space.operand(job.lead, ALIGNED)
    inner, is_reduced = next(iter(space.groups()), (1, False))
    if is_reduced:
        sweeps = inner == length and length >= facts.tuning.min_steps_per_split * source.max_width
    else:
        sweeps = (
            length > facts.tuning.max_serial_steps and inner * source.size >= facts.tuning.min_run
        )
    require(not sweeps or inner % source.max_width, "its rows are aligned, and faster to sweep")
    return KernelPlan(lambda placed: _tiles_kernels(job, space, length, placed, facts), facts)


def _tiles_kernels(
    job: ReduceJob, space: AxisSpace, length: int, placement: Placement, facts: DeviceProperties
) -> list[Kernel]:
    size = space.operand(job.lead, placement).size
    ascends = all(axis.strides[job.output] >= 0 for axis in space.axes)
    if length * size <= facts.tuning.max_mapped_bytes and ascends and not space.extents:

        def node(leaves: Leaves, rows: int) -> Struct:
            term = to_struct(job.term, job.partial_type, leaves)
            return Struct(
                "ReducedRows", (job.epilogue_type, reducer_struct(job)), length, rows, term
            )

        kernel = tiled_kernel(_epilogue(job), space, placement, facts, Folded(job.lead, node))
        return with_zero_padding(job, attrs.evolve(kernel, family="reduce_tiles"))

    outputs = tile_volume(space, facts.tuning.staged_bytes // size, facts) // length
    while True:
        kernel = _kernel(job, _tiling(space, outputs), placement)
        if kernel.shared_bytes <= facts.shared_bytes:
            return with_zero_padding(job, kernel)
        outputs = outputs * 3 // 4


def _tiling(space: AxisSpace, outputs: int) -> Tiling:
    """All of the reduced axes, and up to so many of the innermost outputs."""
    if outputs > THREADS:
        outputs -= outputs % THREADS  # whole rounds of the fold
    extents = []
    for axis in space.axes:
        if axis.reduced or axis.extent <= outputs:
            extents.append(axis.extent)
            outputs //= 1 if axis.reduced else axis.extent
        else:
            parts = ceil_div(axis.extent, max(outputs, 1))
            is_even_enough = parts > _FEW_PARTS and outputs
            extents.append(outputs if is_even_enough else ceil_div(axis.extent, parts))
            outputs = 1
    return Tiling(space, extents)


def _kernel(job: ReduceJob, tiling: Tiling, placement: Placement) -> Kernel:
    space, kept_space = tiling.space, tiling.space.kept()
    reduced = [number for number, axis in enumerate(space.axes) if axis.reduced]
    kept = [number for number, axis in enumerate(space.axes) if not axis.reduced]
    lanes = 1 << lanes_log2(tiling.volume(kept), tiling.volume(reduced))
    reading = Reading(kept, reduced, Packing(), [divmod(lane, lanes) for lane in range(WARP)])
    staging = Staging(tiling, [space.operand(job.lead, placement)], reading)

    cut = next((i for i, axis in enumerate(kept) if tiling.counts[axis] > 1), len(kept))
    line_length = prod(space.axes[axis].extent for axis in kept[: cut + 1])
    outputs = OutputTiles(kept_space.count, line_length, tiling.volume(kept))
    parameters = Struct(
        "ReduceTiles",
        (),
        staging.stages,
        to_struct(job.term, job.partial_type, staging.leaf),
        finish_struct(job, kept_space, outputs, tiling.volume(reduced), UNSPLIT, placement),
    )
    note = f"{outputs.length} results a tile"
    return Kernel(
        "reduce_tiles", parameters, outputs.tiles, space.reach, note, staging.shared_bytes
    )
