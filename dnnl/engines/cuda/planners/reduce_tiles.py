"""Plans reduce_tiles.cuh: for reductions too short or too odd to sweep."""

from math import prod

from dnnl.core.implementation import require
from dnnl.engines.cuda.expressions import to_struct
from dnnl.engines.cuda.indexer import ceil_div
from dnnl.engines.cuda.jobs import ReduceJob
from dnnl.engines.cuda.kernel_plan import Kernel, KernelPlan, Placement
from dnnl.engines.cuda.planners.finish import UNSPLIT, OutputTiles, finish_struct, with_zero_padding
from dnnl.engines.cuda.planners.reduce_sweep import lower_reduction
from dnnl.engines.cuda.planners.staging import Reading, Staging, Tiling
from dnnl.engines.cuda.spaces import AxisSpace
from dnnl.engines.cuda.structs import Struct
from dnnl.engines.cuda.tuning import LINE_BYTES, THREADS, DeviceFacts


def plan_reduce_tiles(job: ReduceJob, facts: DeviceFacts) -> KernelPlan:
    space, tuning = lower_reduction(job), facts.tuning
    length = space.count // space.kept().count
    limit = tuning.max_staged_length
    require(length <= limit, f"{length} elements to a result are more than a tile's {limit}")
    padded = any(space.reduces(key) for key, _ in space.exceeded(job.dims))
    require(not padded, "a reduced dim is padded")
    source = space.operand(job.lead, Placement())
    inner, is_reduced = next(iter(space.groups()), (1, False))
    steps = length // source.max_width if is_reduced else length
    whole_packs = inner % source.max_width == 0 and (
        length == inner or inner * source.size >= LINE_BYTES
    )
    require(
        not whole_packs or steps < tuning.min_steps_per_split,
        "its rows are whole aligned packs, which are swept faster",
    )
    # A small problem takes small tiles, to reach every multiprocessor.
    share = max(space.count // (2 * facts.multiprocessors), tuning.min_tile_elements)

    def kernels_for(placement: Placement) -> list[Kernel]:
        outputs = min(tuning.staged_bytes // source.size, share) // length
        while True:
            kernel = _kernel(job, _tiling(space, outputs), placement)
            if kernel.shared_bytes <= facts.shared_bytes:
                return with_zero_padding(job, kernel)
            outputs //= 2

    return KernelPlan(kernels_for, facts)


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
            extents.append(outputs if parts > 8 and outputs else ceil_div(axis.extent, parts))
            outputs = 1
    return Tiling(space, extents)


def _kernel(job: ReduceJob, tiling: Tiling, placement: Placement) -> Kernel:
    space, kept_space = tiling.space, tiling.space.kept()
    reduced = [number for number, axis in enumerate(space.axes) if axis.reduced]
    kept = [number for number, axis in enumerate(space.axes) if not axis.reduced]
    reading = Reading(kept, reduced, 1, False, next(iter(kept), None))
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
