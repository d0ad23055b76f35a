"""Plans tiled_map.cuh: for inputs that run along other axes than the output."""

from collections.abc import Callable, Iterator, Sequence
from math import gcd, prod
from typing import NamedTuple

from dnnl.engines.cuda.expressions import Leaves, inputs_of, to_struct
from dnnl.engines.cuda.indexer import bounds_struct, ceil_div, round_up
from dnnl.engines.cuda.jobs import MapJob
from dnnl.engines.cuda.kernel_plan import Kernel, KernelPlan, Placement
from dnnl.engines.cuda.planners.staging import Reading, Staging, Tiling, alignment, tile_volume
from dnnl.engines.cuda.planners.vector_map import item_sizes, streamed
from dnnl.engines.cuda.spaces import AxisSpace, Operand, Packing, lower
from dnnl.engines.cuda.structs import NOTHING, Divisor, Struct
from dnnl.engines.cuda.tuning import SECTOR_BYTES, WARP, DeviceProperties, Tuning


class Folded(NamedTuple):
    """A reduction that stands in a map's expression, and whose source is staged with the rest."""

    arg: int
    node: Callable[[Leaves, int], Struct]  # takes the staged leaves, and the rows of a tile


def plan_tiled_map(job: MapJob, facts: DeviceProperties) -> KernelPlan:
    space = lower(job.tensors, job.output)
    return KernelPlan(lambda placement: [tiled_kernel(job, space, placement, facts)], facts)


def tiled_kernel(
    job: MapJob,
    space: AxisSpace,
    placement: Placement,
    facts: DeviceProperties,
    folded: Folded | None = None,
) -> Kernel:
    tuning, output = facts.tuning, space.operand(job.output, placement)
    inputs = streamed(space, _staged(job, folded), tuning)
    sizes = item_sizes(space, inputs)
    moved = max(sum(sizes), max(sizes, default=0) + output.size)
    volume = tile_volume(space, tuning.tile_bytes // moved, facts)
    while True:
        tiling = _with_halo(_tiling(space, output, inputs, volume, tuning), output, tuning)
        kernel = _kernel(job, _ordered(tiling, [job.output, *inputs]), output, folded)
        if kernel.shared_bytes <= facts.shared_bytes:
            return kernel
        volume //= 2


def _staged(job: MapJob, folded: Folded | None) -> list[int]:
    return inputs_of(job.expression) + ([folded.arg] if folded else [])


def _ordered(tiling: Tiling, args: Sequence[int]) -> Tiling:
    """Runs the tiles that share a tensor's cache lines close together, before L2 forgets them."""
    counts = tiling.counts
    cuts = [[a for a in tiling.space.order_of(arg) if counts[a] > 1][:1] for arg in args]
    # The shorter way goes first. Near a tie it is the output's, whose writes then join up.
    lengths = {
        axis: counts[axis] * (1 if cut is cuts[0] else 2) for cut in cuts[::-1] for axis in cut
    }
    return tiling._replace(leading=sorted(lengths, key=lengths.__getitem__))


def _tiling(
    space: AxisSpace, output: Operand, inputs: Sequence[int], volume: int, tuning: Tuning
) -> Tiling:
    """Grows a tile to about `volume`, always doubling the shortest contiguous run of any tensor."""
    extents = [axis.extent if axis.reduced else 1 for axis in space.axes]
    args = [output.arg, *inputs]
    sizes = item_sizes(space, args)
    # Odd rows of the output are best taken whole: then they adjoin, and share no sectors.
    for inner in space.order_of(output.arg)[:1]:
        row = space.axes[inner].extent
        fits = prod(extents) * row * tuning.min_run <= volume * tuning.tile_stretch * min(sizes)
        if fits and row * output.size % SECTOR_BYTES:
            extents[inner] = row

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
        if run >= tuning.ample_tile_run and 4 * prod(extents) > volume:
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


def _kernel(job: MapJob, tiling: Tiling, output: Operand, folded: Folded | None) -> Kernel:
    space, stores = tiling.space, _stores(tiling, output)
    columns, rows = tiling.split_rows(job.output)
    pack, packs = stores.packing.size, stores.per_row * tiling.volume(rows)
    places = (divmod(lane, stores.per_row) for lane in range(min(packs, WARP)))
    reduced_axes = [number for number, axis in enumerate(space.axes) if axis.reduced]
    lanes = [(row, n * pack) for row, n in places]
    inputs = [space.operand(arg, output.placement) for arg in _staged(job, folded)]
    staging = Staging(tiling, inputs, Reading(rows + reduced_axes, columns, stores.packing, lanes))
    reduced = folded.node(staging.leaf, tiling.volume(rows)) if folded else NOTHING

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
        to_struct(job.expression, job.arithmetic, staging.leaf, reduced),
        Struct("Output", (output.desc.data_type, pack), output.pointer(), store),
        bounds_struct(dim_bounds(output.desc.dims)),
        bounds_struct([*dim_bounds(output.desc.padded_dims), *edge_bounds()]),
    )
    shape = "x".join(str(extent) for extent in reversed(tiling.extents) if extent > 1) or "1"
    note = f"tiles of {shape}{' with a halo' * bool(tiling.halos)}, stores of {pack}"
    blocks = prod(tiling.counts)
    return Kernel("tiled_map", parameters, blocks, space.reach, note, staging.shared_bytes)
