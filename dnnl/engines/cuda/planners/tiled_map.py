"""Plans tiled_map.cuh: for inputs that run along other axes than the output."""

from collections.abc import Iterator, Sequence
from math import gcd, prod
from typing import NamedTuple

from dnnl.engines.cuda.expressions import inputs_of, to_struct
from dnnl.engines.cuda.indexer import bounds_struct, ceil_div, round_up
from dnnl.engines.cuda.jobs import MapJob
from dnnl.engines.cuda.kernel_plan import Kernel, KernelPlan, Placement
from dnnl.engines.cuda.planners.staging import Reading, Staging, Tiling, alignment, tile_volume
from dnnl.engines.cuda.planners.vector_map import item_sizes, streamed
from dnnl.engines.cuda.spaces import AxisSpace, Operand, Packing, lower
from dnnl.engines.cuda.structs import Divisor, Struct
from dnnl.engines.cuda.tuning import SECTOR_BYTES, WARP, DeviceFacts, Tuning


def plan_tiled_map(job: MapJob, facts: DeviceFacts) -> KernelPlan:
    space, tuning = lower(job.tensors, job.output), facts.tuning
    inputs = streamed(space, inputs_of(job.expression), tuning)
    sizes = item_sizes(space, inputs)
    moved = max(sum(sizes), max(sizes, default=0) + sum(item_sizes(space, [job.output])))

    def kernels_for(placement: Placement) -> list[Kernel]:
        volume = tile_volume(space, tuning.tile_bytes // moved, facts)
        output = space.operand(job.output, placement)
        while True:
            tiling = _tiling(space, output, inputs, volume, tuning)
            kernel = _kernel(job, _with_halo(tiling, output, tuning), output)
            if kernel.shared_bytes <= facts.shared_bytes:
                return [kernel]
            volume //= 2

    return KernelPlan(kernels_for, facts)


def _tiling(
    space: AxisSpace, output: Operand, inputs: Sequence[int], volume: int, tuning: Tuning
) -> Tiling:
    """Grows a tile to about `volume`, always doubling the shortest contiguous run of any tensor."""
    extents = [1] * len(space.axes)
    args = [output.arg, *inputs]
    sizes = item_sizes(space, args)
    # Odd rows of the output are best taken whole: then they adjoin, and share no sectors.
    if space.axes and space.axes[0].extent * output.size % SECTOR_BYTES:
        row = space.axes[0].extent
        if row * tuning.min_run <= volume * tuning.tile_stretch * min(sizes):
            extents[0] = row

    def growths() -> Iterator[tuple[int, int, int]]:
        for arg, run in zip(args, sizes, strict=True):
            for axis in space.order_of(arg):
                run *= extents[axis]
                if extents[axis] < (whole := space.axes[axis].extent):
                    grown = whole if whole <= 2.5 * extents[axis] else 2 * extents[axis]
                    stretch = grown == whole or run < tuning.min_run
                    room = volume * (tuning.tile_stretch if stretch else 1)
                    if prod(extents) // extents[axis] * grown <= room:
                        yield run, axis, grown
                    break

    while shortest := min(growths(), default=None):
        run, axis, grown = shortest
        if run >= tuning.ample_tile_run and 3 * prod(extents) > volume:
            break
        extents[axis] = grown

    # Even out the tiles along each axis, so that the last is not nearly empty.
    for axis, count in enumerate(Tiling(space, extents).counts):
        granule = gcd(extents[axis], SECTOR_BYTES // min(sizes))
        extents[axis] = round_up(ceil_div(space.axes[axis].extent, count), granule)
    return Tiling(space, extents)


def _row_alignment(tiling: Tiling, output: Operand) -> int:
    """The largest part of a sector, in elements, on whose boundaries all of a tile's rows start."""
    strides, (_, rows) = tiling.strides(output.arg), tiling.split_rows(output.arg)
    origin = tiling.space.origins[output.arg] + output.sector_phase
    tile_offset = tiling._replace(halos={}).across(strides, origin)
    return alignment(SECTOR_BYTES // output.size, tile_offset, tiling.along(rows, strides))


def _with_halo(tiling: Tiling, output: Operand, tuning: Tuning) -> Tiling:
    """Lets each row's share of the output start on a sector, if that stages little more.

    Writing part of a sector makes the L2 cache read the rest from memory.
    """
    columns, _ = tiling.split_rows(output.arg)
    sector, length = SECTOR_BYTES // output.size, tiling.volume(columns)
    if not columns or length % sector or length * output.size >= tuning.min_stored_row_bytes:
        return tiling
    cut = columns[-1]
    halo = ceil_div(sector - _row_alignment(tiling, output), tiling.volume(columns[:-1]))
    is_cheap = tiling.counts[cut] > 1 and 0 < halo <= tuning.max_halo * tiling.steps[cut]
    return tiling._replace(halos={cut: halo}) if is_cheap else tiling


class _Stores(NamedTuple):
    """How a row of a tile is cut into packs: see tiled_map.cuh."""

    packing: Packing
    per_row: int
    start: int = 0
    boundary: int = 1
    is_ragged: bool = False


def _stores(tiling: Tiling, output: Operand) -> _Stores:
    columns, _ = tiling.split_rows(output.arg)
    length, widest = tiling.volume(columns), output.max_width
    aligned = _row_alignment(tiling, output)
    if tiling.halos:
        start = tiling.halos[columns[-1]] * tiling.volume(columns[:-1])
        packing = Packing(widest, gcd(start, aligned))
        return _Stores(packing, (length - start) // widest, start, SECTOR_BYTES // output.size)
    pack = gcd(length, aligned, widest)
    # Long rows are worth full-width stores between their ragged ends.
    if 2 * pack < widest <= length // 2:
        return _Stores(
            Packing(widest, pack), ceil_div(length + widest - pack, widest), 0, widest, True
        )
    return _Stores(Packing(pack), length // pack)


def _kernel(job: MapJob, tiling: Tiling, output: Operand) -> Kernel:
    space, stores = tiling.space, _stores(tiling, output)
    columns, rows = tiling.split_rows(job.output)
    pack, packs = stores.packing.size, stores.per_row * tiling.volume(rows)
    places = (divmod(lane, stores.per_row) for lane in range(min(packs, WARP)))
    reading = Reading(rows, columns, stores.packing, [(row, n * pack) for row, n in places])
    inputs = [space.operand(arg, output.placement) for arg in inputs_of(job.expression)]
    staging = Staging(tiling, inputs, reading)

    def locator(strides: Sequence[int], origin: int = 0) -> Struct:
        column = tiling.along(columns, strides).to_struct(*stores.packing)
        row = tiling.along(rows, strides).to_struct()
        return Struct("TileIndexer", (), tiling.across(strides, origin).to_struct(), row, column)

    def dim_bounds(limits: tuple[int, ...]) -> Iterator[tuple[int, Struct]]:
        for key, limit in space.exceeded(limits):
            yield limit, locator(tiling.strides(key), space.origins[key])

    def edge_bounds() -> Iterator[tuple[int, Struct]]:
        """For each axis whose last tile overhangs. In a row, inner axes count too: no division."""
        for number, axis in enumerate(space.axes):
            if number in tiling.halos or axis.extent % tiling.steps[number]:
                counted = columns if columns[-1:] == [number] else [number]
                weights = [0] * len(space.axes)
                for position, each in enumerate(counted):
                    weights[each] = tiling.volume(counted[:position])
                yield axis.extent * weights[number], locator(weights)

    store = locator(tiling.strides(job.output), space.origins[job.output])
    parameters = Struct(
        "TiledMap",
        (pack, stores.boundary > 1, stores.is_ragged),
        tiling.volume(columns),
        packs,
        stores.start,
        output.sector_phase,
        stores.boundary - 1,
        Divisor(stores.per_row),
        staging.stages,
        to_struct(job.expression, job.arithmetic, staging.leaf),
        Struct("Output", (output.desc.data_type, pack), output.pointer(), store),
        bounds_struct(dim_bounds(output.desc.dims)),
        bounds_struct([*dim_bounds(output.desc.padded_dims), *edge_bounds()]),
    )
    shape = "x".join(str(extent) for extent in reversed(tiling.extents) if extent > 1) or "1"
    note = f"tiles of {shape}{' with a halo' * bool(tiling.halos)}, stores of {pack}"
    blocks = prod(tiling.counts)
    return Kernel("tiled_map", parameters, blocks, space.reach, note, staging.shared_bytes)
