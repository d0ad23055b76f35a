"""Plans tiled_map.cuh: for inputs that run along other axes than the output."""

from collections.abc import Iterator, Sequence
from math import gcd, prod

from dnnl.engines.cuda.expressions import inputs_of, to_struct
from dnnl.engines.cuda.indexer import bounds_struct, ceil_div, round_up
from dnnl.engines.cuda.jobs import MapJob
from dnnl.engines.cuda.kernel_plan import Kernel, KernelPlan, Placement
from dnnl.engines.cuda.planners.staging import Reading, Staging, Tiling, alignment
from dnnl.engines.cuda.planners.vector_map import item_sizes, streamed
from dnnl.engines.cuda.spaces import AxisSpace, lower
from dnnl.engines.cuda.structs import Divisor, Struct
from dnnl.engines.cuda.tuning import SECTOR_BYTES, DeviceFacts


def plan_tiled_map(job: MapJob, facts: DeviceFacts) -> KernelPlan:
    space, tuning = lower(job.tensors, job.output), facts.tuning
    inputs = streamed(space, inputs_of(job.expression), tuning)
    sizes = item_sizes(space, inputs)
    moved = max(sum(sizes), max(sizes, default=0) + sum(item_sizes(space, [job.output])))
    # A small problem takes small tiles, to reach every multiprocessor.
    share = max(space.count // (2 * facts.multiprocessors), tuning.min_tile_elements)

    def kernels_for(placement: Placement) -> list[Kernel]:
        volume = min(tuning.tile_bytes // moved, share)
        while True:
            kernel = _kernel(job, _tiling(space, [job.output, *inputs], volume), placement)
            if kernel.shared_bytes <= facts.shared_bytes:
                return [kernel]
            volume //= 2

    return KernelPlan(kernels_for, facts)


def _tiling(space: AxisSpace, args: Sequence[int], volume: int) -> Tiling:
    """Grows a tile up to `volume`, always doubling the shortest contiguous run of any tensor."""
    extents = [1] * len(space.axes)
    sizes = item_sizes(space, args)

    def growths() -> Iterator[tuple[int, int, int]]:
        for arg, run in zip(args, sizes, strict=True):
            for axis in space.order_of(arg):
                run *= extents[axis]
                if extents[axis] < (whole := space.axes[axis].extent):
                    grown = min(2 * extents[axis], whole)
                    if prod(extents) // extents[axis] * grown <= volume:
                        yield run, axis, grown
                    break

    while shortest := min(growths(), default=None):
        _, axis, extents[axis] = shortest

    # Even out the tiles along each axis, so that the last is not nearly empty.
    for axis, count in enumerate(Tiling(space, extents).counts):
        granule = gcd(extents[axis], SECTOR_BYTES // min(sizes))
        extents[axis] = round_up(ceil_div(space.axes[axis].extent, count), granule)
    return Tiling(space, extents)


def _kernel(job: MapJob, tiling: Tiling, placement: Placement) -> Kernel:
    space = tiling.space
    output = space.operand(job.output, placement)
    columns, rows = tiling.split_rows(job.output)
    length, strides = tiling.volume(columns), tiling.strides(job.output)

    tile_offset = tiling.across(strides, space.origins[job.output] + output.phase)
    pack = gcd(length, alignment(output.max_width, tile_offset, tiling.along(rows, strides)))
    slack = 0
    # Long rows are worth full-width stores between their ragged ends.
    if 2 * pack < output.max_width <= length // 2:
        pack, slack = output.max_width, output.max_width - pack
    reading = Reading(rows, columns, pack, slack > 0, next(iter(columns + rows), None))
    inputs = [space.operand(arg, placement) for arg in inputs_of(job.expression)]
    staging = Staging(tiling, inputs, reading)

    def locator(strides: Sequence[int], origin: int = 0) -> Struct:
        column = tiling.along(columns, strides).to_struct(pack, int(reading.is_ragged))
        row = tiling.along(rows, strides).to_struct()
        return Struct("TileIndexer", (), tiling.across(strides, origin).to_struct(), row, column)

    def dim_bounds(limits: tuple[int, ...]) -> Iterator[tuple[int, Struct]]:
        for key, limit in space.exceeded(limits):
            yield limit, locator(tiling.strides(key), space.origins[key])

    def edge_bounds() -> Iterator[tuple[int, Struct]]:
        """For each axis whose last tile overhangs. In a row, inner axes count too: no division."""
        for number, axis in enumerate(space.axes):
            if axis.extent % tiling.extents[number]:
                counted = columns if columns[-1:] == [number] else [number]
                weights = [0] * len(space.axes)
                for position, each in enumerate(counted):
                    weights[each] = tiling.volume(counted[:position])
                yield axis.extent * weights[number], locator(weights)

    packs_per_row = ceil_div(length + slack, pack)
    store = locator(strides, space.origins[job.output])
    parameters = Struct(
        "TiledMap",
        (pack, reading.is_ragged),
        length,
        packs_per_row * tiling.volume(rows),
        output.phase,
        Divisor(packs_per_row),
        staging.stages,
        to_struct(job.expression, job.arithmetic, staging.leaf),
        Struct("Output", (output.desc.data_type, pack), output.pointer(), store),
        bounds_struct(dim_bounds(output.desc.dims)),
        bounds_struct([*dim_bounds(output.desc.padded_dims), *edge_bounds()]),
    )
    shape = "x".join(str(extent) for extent in reversed(tiling.extents) if extent > 1) or "1"
    note = f"tiles of {shape}, stores of {pack}"
    blocks = prod(tiling.counts)
    return Kernel("tiled_map", parameters, blocks, space.reach, note, staging.shared_bytes)
