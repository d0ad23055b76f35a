"""Chooses the shape of tiled_map.cuh's tiles, and their order."""

from collections.abc import Iterable, Iterator, Sequence
from math import inf, prod

from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.driver.properties import SECTOR_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.axes import AxisSpace
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.space import GlobalTensor
from dnnl.engines.cuda.schedules.transpose.staging import Tiling, alignment, tile_volume
from dnnl.engines.cuda.schedules.transpose.tuning import TransposeTuning
from dnnl.ir.operands import Operand


def best_tilings(
    space: AxisSpace,
    output: GlobalTensor,
    inputs: Sequence[Operand],
    volume: int,
    gpu: DeviceProperties,
) -> list[Tiling]:
    """Of about this volume, unless other ones divide the axes far more evenly."""
    tuning = gpu.tuning(TransposeTuning)
    is_widened = _is_widened(space, output, inputs, tuning)

    def grown(volume: int, weight: int = 1) -> Tiling:
        return _with_halo(_tiling(space, output, inputs, volume, tuning, weight), output, tuning)

    def of_volume(volume: int) -> list[Tiling]:
        """A larger one comes first where the output's rows have a halo, or are made of odd runs."""
        tiling = grown(volume)
        favours_output = is_widened or _shares_sectors(tiling, output, tuning)
        weight = tuning.output_weight if favours_output else 1
        may_grow = tiling.halos and output.item_size > 1
        may_grow = may_grow and _row_bytes(tiling, output) >= tuning.min_grown_row_bytes
        tilings = [tiling if weight == 1 else grown(volume, weight)]
        if may_grow or _cuts_vectors(tiling, output, tuning):
            tilings.insert(0, grown(tile_volume(space, volume * 3 // 2, gpu), weight))
        return tilings

    tilings = of_volume(volume)
    if (fullness := tilings[0].fullness) >= tuning.min_fullness:
        return tilings
    sizes = volume * 3 // 5, tile_volume(space, volume * 5 // 3, gpu)
    fuller = (
        it for it in map(of_volume, sizes) if it[0].fullness > tuning.min_fullness_gain * fullness
    )
    return [*next(fuller, []), *tilings]


def _is_widened(
    space: AxisSpace, output: GlobalTensor, inputs: Sequence[Operand], tuning: TransposeTuning
) -> bool:
    """Whether a map's output has far wider elements than any input."""
    read = max(space.item_sizes(inputs), default=output.item_size)
    is_map = not any(axis.reduced for axis in space.axes)
    return is_map and output.item_size >= tuning.min_widening * read


def _cuts_vectors(tiling: Tiling, output: GlobalTensor, tuning: TransposeTuning) -> bool:
    """Whether a row's inner axis ends all over its vectors. More rows then share the divisions."""
    columns, _ = tiling.split_rows(output.operand)
    if len(columns) < 2:
        return False
    inner = tiling.extents[columns[0]]
    return inner % 4 != 0 if inner > tuning.few_bases else inner % 2 != 0 and len(columns) > 2


def ordered(tiling: Tiling, operands: Sequence[Operand], rereading: Sequence[int]) -> Tiling:
    """Runs the tiles that share a tensor's cache lines close together, before L2 forgets them.

    Along the `rereading` axes they share all of an input's.
    """
    counts = tiling.counts
    cuts = [[a for a in tiling.space.order_of(each) if counts[a] > 1][:1] for each in operands]
    # The shorter way goes first. Near a tie it is the output's, whose writes then join up.
    lengths = {
        axis: counts[axis] * (1 if cut is cuts[0] else 2) for cut in cuts[::-1] for axis in cut
    }
    return tiling._replace(leading=[*rereading, *sorted(lengths, key=lengths.__getitem__)])


def _tiling(
    space: AxisSpace,
    output: GlobalTensor,
    inputs: Sequence[Operand],
    volume: int,
    tuning: TransposeTuning,
    weight: int,
) -> Tiling:
    """Grows a tile to about `volume`, always doubling the shortest contiguous run of any tensor.

    The output's counts as `weight` times shorter.
    """
    extents = [axis.extent if axis.reduced else 1 for axis in space.axes]
    operands = [output.operand, *inputs]
    sizes = space.item_sizes(operands)
    # Odd rows of the output are best taken whole: then they adjoin, and share no sectors.
    for inner in space.order_of(output.operand)[:1]:
        row, room = space.axes[inner].extent, volume * tuning.tile_stretch * min(sizes)
        fits = prod(extents) * row * tuning.min_run_beside_rows <= room
        if fits and row * output.item_size % SECTOR_BYTES:
            extents[inner] = row

    def growths() -> Iterator[tuple[int, int, int]]:
        for operand, run in zip(operands, sizes, strict=True):
            for axis in space.order_of(operand):
                run *= extents[axis]
                if extents[axis] < (whole := space.axes[axis].extent):
                    grown = whole if whole <= 2.5 * extents[axis] else 2 * extents[axis]
                    stretch = grown == whole or run < tuning.min_run_bytes
                    room = volume * (tuning.tile_stretch if stretch else 1)
                    if prod(extents) // extents[axis] * grown <= room:
                        yield run // (weight if operand is output.operand else 1), axis, grown
                    break

    while shortest := min(growths(), default=None):
        run, axis, grown = shortest
        if run >= tuning.ample_run_bytes and prod(extents) * min(output.item_size, 4) > volume:
            break
        extents[axis] = grown

    # Even out the tiles along each axis, so that the last is not nearly empty.
    uneven = Tiling(space, [*extents])
    columns, _ = uneven.split_rows(output.operand)
    for axis, count in enumerate(uneven.counts):
        granule = gcd(extents[axis], SECTOR_BYTES // min(sizes))
        if count <= tuning.few_tiles and axis not in columns:
            granule = gcd(granule, space.axes[axis].extent)  # loaded rows are aligned no better
        extents[axis] = round_up(ceil_div(space.axes[axis].extent, count), granule)
    return Tiling(space, extents)


def row_alignment(tiling: Tiling, output: GlobalTensor) -> int:
    """The largest part of a sector, in elements, on whose boundaries all of a tile's rows start."""
    strides, (_, rows) = tiling.strides(output.operand), tiling.split_rows(output.operand)
    origin = tiling.space.origins[output.operand] + output.sector_offset
    tile_offset = tiling._replace(halos={}).across(strides, origin)
    return alignment(SECTOR_BYTES // output.item_size, tile_offset, tiling.along(rows, strides))


def _row_bytes(tiling: Tiling, tensor: GlobalTensor) -> int:
    return tiling.volume(tiling.split_rows(tensor.operand)[0]) * tensor.item_size


def _shares_sectors(tiling: Tiling, output: GlobalTensor, tuning: TransposeTuning) -> bool:
    """Whether the output's rows are short, and end inside sectors."""
    row_bytes = _row_bytes(tiling, output)
    is_aligned = row_alignment(tiling, output) * output.item_size == SECTOR_BYTES
    is_whole = is_aligned and row_bytes % SECTOR_BYTES == 0
    return row_bytes < tuning.max_sharing_row_bytes and not (is_whole or tiling.halos)


def is_cramped(
    tiling: Tiling, lead: Operand, inputs: Iterable[Operand], tuning: TransposeTuning
) -> bool:
    """Whether the output's rows share sectors, or leave one of these inputs only short runs."""
    tensors = tiling.space.tensors
    shortest = min((_row_bytes(tiling, tensors[each]) for each in inputs), default=inf)
    return _shares_sectors(tiling, tensors[lead], tuning) or shortest <= tuning.min_run_beside_rows


def _with_halo(tiling: Tiling, output: GlobalTensor, tuning: TransposeTuning) -> Tiling:
    """Lets each row's part of the output start on a sector, if that stages little more.

    Writing part of a sector makes the L2 cache read the rest from memory.
    """
    columns, _ = tiling.split_rows(output.operand)
    sector, length = SECTOR_BYTES // output.item_size, tiling.volume(columns)
    if not columns or length % sector or length * output.item_size >= tuning.min_stored_row_bytes:
        return tiling
    cut = columns[-1]
    halo = ceil_div(sector - row_alignment(tiling, output), tiling.volume(columns[:-1]))
    is_cheap = tiling.counts[cut] > 1 and 0 < halo <= tuning.max_halo * tiling.steps[cut]
    return tiling._replace(halos={cut: halo}) if is_cheap else tiling
