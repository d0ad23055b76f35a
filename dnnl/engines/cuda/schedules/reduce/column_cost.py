"""Chooses a column tile and how far to split it, by an estimate of the cycles that each takes."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from math import hypot
from typing import NamedTuple

from dnnl.core.symbolic import gcd, search
from dnnl.engines.cuda.driver.properties import LINE_BYTES, SECTOR_BYTES, THREADS, DeviceProperties
from dnnl.engines.cuda.schedules.axes import AxisGroup, AxisSpace
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.reduce.column_tile import ColumnTile
from dnnl.engines.cuda.schedules.reduce.epilogue import (
    ResultTiles,
    Traffic,
    choose_splits,
    merge_tree,
)
from dnnl.engines.cuda.schedules.reduce.parts import ReduceParts
from dnnl.engines.cuda.schedules.reduce.realigned import can_realign
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.engines.cuda.schedules.space import Vectorization


class _Work(NamedTuple):
    groups: Sequence[AxisGroup]
    vec: Vectorization
    item_size: int
    unroll: int
    may_realign: bool
    traffic: Traffic


def best_column_tile(
    parts: ReduceParts,
    space: AxisSpace,
    vec: Vectorization,
    unroll_of: Callable[[Vectorization], int],
    gpu: DeviceProperties,
) -> ColumnTile | None:
    """With these vectors, or narrower ones, which need fewer rows to stay aligned.

    There is one unless the inner axes are reduced, and longer than a block.
    """
    item_size, tuning = space.tensors[parts.lead].item_size, gpu.tuning(ReduceTuning)
    # Groups alternate, and those of extent 1 stand in for any that are missing at the end.
    groups = space.groups() or [AxisGroup(1, 1, False)]
    padded = *groups, *(AxisGroup(1, space.count, groups[-1].reduced == bool(i)) for i in range(2))
    may_realign = can_realign(parts, space, vec.size)
    work = _Work(padded, vec, item_size, unroll_of(vec), may_realign, Traffic.of(parts))
    index, taken, height, splits = _best(work, gpu.multiprocessors, tuning)
    tile = _tile(work, int(index), taken, height, splits or None) if height else None
    is_final = tile and not (parts.side and _is_worth_narrowing(tile, item_size, tuning))
    if is_final or vec.size == 1:
        return tile
    narrower = space.vectorization(parts.lead, vec.size // 2)
    other = best_column_tile(parts, space, narrower, unroll_of, gpu)
    if not (tile and other):
        return tile or other
    is_as_wide = other.width >= tuning.min_narrowed_width * tile.width
    return other if is_as_wide and other.height < tile.height else tile


def _is_worth_narrowing(tile: ColumnTile, item_size: int, tuning: ReduceTuning) -> bool:
    """Of one that stores: whether its rows are ragged, and either short or stepped only briefly."""
    if tile.vec.size < tuning.min_narrowed_size or tile.joined_rows == tile.height:
        return False
    is_short = tile.width * item_size < tuning.max_narrowed_row
    return tile.is_ragged and (is_short or tile.steps <= tuning.max_brief_steps)


# The index of the group that is cut, how much of it is taken, and the height.
_Choice = tuple[int, int, int]


def _tile(
    work: _Work, index: int, taken: int, height: int, max_splits: int | None = None
) -> ColumnTile:
    inner, (cut, stepped, *others) = work.groups[:index], work.groups[index:]
    outer = [group for group in others if group.extent > 1]
    return ColumnTile(inner, cut, stepped, outer, taken, height, work.vec, max_splits)


@search
def _best(work: _Work, multiprocessors: int, tuning: ReduceTuning) -> tuple[int, int, int, int]:
    """A choice, and its splits if they are fewer than usual. Its height is 0 if none is valid."""
    estimates = {}
    for choice in dict.fromkeys(_candidates(work)):
        tile = _tile(work, *choice)
        if tile.threads <= THREADS and (work.may_realign or tile.keeps_alignment):
            for splits, cycles in _by_splits(tile, work, multiprocessors, tuning).items():
                estimates[*choice, splits] = cycles
    return min(estimates, key=estimates.__getitem__, default=(0, 0, 0, 0))


def _by_splits(
    tile: ColumnTile, work: _Work, multiprocessors: int, tuning: ReduceTuning
) -> dict[int, float]:
    """The cycles with the usual splits, as 0, and with fewer, which a small problem may repay."""
    results, steps, traffic = tile.results, tile.steps, work.traffic
    tiles, wave = results.tiles, multiprocessors * tuning.min_blocks_per_sm
    speed = multiprocessors * tuning.dram_bytes * _efficiency(tile, results, work, tuning)
    if tiles >= wave:  # the last may be nearly empty
        speed /= 1 + tuning.last_wave * wave / tiles

    def cycles(splits: int) -> float:
        waves = max(tiles * splits / wave, 1)
        waiting = waves * ceil_div(steps, splits * work.unroll) * tuning.latency_cycles
        total = hypot(traffic.moved_bytes / speed, waiting)  # if near, both count
        if splits == 1:
            return total
        fan_in, levels = merge_tree(results, splits, tuning)
        level = tuning.level_cycles + min(fan_in, splits) * results.length * tuning.value_cycles
        written = tiles * splits * results.length * traffic.total_bytes
        return total + levels * level + written * tuning.partial_cycles / multiprocessors

    usual = choose_splits(traffic, results, steps, wave, tuning)
    fewer = (it for it in (wave // 2 // tiles, 1) if 0 < it < usual and not traffic.stores)
    return {0: cycles(usual)} | {each: cycles(each) * tuning.min_gain for each in fewer}


def _efficiency(tile: ColumnTile, results: ResultTiles, work: _Work, tuning: ReduceTuning) -> float:
    """A rough share of full speed."""
    steps, count = tile.steps, work.groups[-1].stride
    threads = results.threads + tuning.unlaunched_share * (THREADS - results.threads)
    busy = count / (results.tiles * steps * threads * work.vec.size)
    # A short row wastes part of a sector at each end, or at least of a DRAM burst.
    run = tile.width * tile.joined_rows * work.item_size
    whole_sectors = gcd(run, tile.stepped.stride * work.item_size) % SECTOR_BYTES == 0
    useful = run / (run + SECTOR_BYTES // (4 if whole_sectors else 2))
    in_block = tuning.block_reduce_steps + results.length / (2 * THREADS)
    loads = 1 if tile.keeps_alignment else tuning.realigned_efficiency
    return busy * useful * loads * steps / (steps + in_block)


def _candidates(work: _Work) -> Iterator[_Choice]:
    size, item_size, may_realign = work.vec.size, work.item_size, work.may_realign
    for index, (cut, stepped) in enumerate(pairwise(work.groups)):
        if cut.reduced or cut.stride > THREADS * size:
            continue

        # Whole rows, which adjoin. A multiple of the first granule keeps the alignment.
        granules = [size // gcd(size, stepped.stride), *[1] * may_realign]
        for granule, room in product(granules, (THREADS * size, (THREADS - 1) * size)):
            if 0 < (most := room // stepped.stride) >= min(granule, stepped.extent):
                yield index, cut.extent, _even_part(stepped.extent, most, granule)

        # Parts of rows, in whole cache lines if they can be.
        granules = [unit // gcd(unit, cut.stride) for unit in (LINE_BYTES // item_size, size, 1)]
        for height in dict.fromkeys(min(2**power, stepped.extent) for power in range(7)):
            for spare in (0, size - 1):
                most = (THREADS // height * size - spare) // cut.stride
                for granule in granules:
                    if most >= granule:
                        yield index, _even_part(cut.extent, most, granule), height


def _even_part(extent: int, most: int, granule: int) -> int:
    """The size of the fewest equal parts that is at most `most`, in whole granules if cut."""
    if extent <= most:
        return extent
    parts = ceil_div(extent, most // granule * granule)
    return round_up(ceil_div(extent, parts), granule)
