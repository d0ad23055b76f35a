"""Chooses the column tile that a block of reduce_columns.cuh steps down the source."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from dnnl.core.symbolic import gcd, search
from dnnl.engines.cuda.driver.properties import (
    LINE_BYTES,
    SECTOR_BYTES,
    THREADS,
    WARP,
    DeviceProperties,
)
from dnnl.engines.cuda.schedules.axes import AxisGroup, AxisSpace, of_role, volume
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.reduce.epilogue import ResultTiles
from dnnl.engines.cuda.schedules.reduce.parts import ReduceParts
from dnnl.engines.cuda.schedules.reduce.realigned import can_realign
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.engines.cuda.schedules.space import Vectorization

_MIN_THREADS = THREADS // 2  # smaller blocks would not fill a multiprocessor


class ColumnTile(NamedTuple):
    """A row holds all of `inner` and `taken` of `cut`. The tile steps along `stepped`."""

    inner: Sequence[AxisGroup]
    cut: AxisGroup
    stepped: AxisGroup
    outer: Sequence[AxisGroup]
    taken: int
    height: int
    vec: Vectorization

    @property
    def width(self) -> int:
        return self.cut.stride * self.taken

    @property
    def joined_rows(self) -> int:
        return self.height if self.taken == self.cut.extent else 1

    @property
    def is_ragged(self) -> bool:
        """Whether a row may start or end inside a vector."""
        if self.taken == self.cut.extent:
            ends = self.width * self.height, self.width * self.stepped.extent
        else:
            ends = self.width, self.stepped.stride
        return gcd(*self.vec, *ends) != self.vec.size

    @property
    def chunks_per_row(self) -> int:
        slack = (self.vec.size - 1) * self.is_ragged
        return ceil_div(self.width * self.joined_rows + slack, self.vec.size)

    @property
    def steps_per_pass(self) -> int:
        return ceil_div(self.stepped.extent, self.height)

    @property
    def steps(self) -> int:
        return self.steps_per_pass * volume(of_role(self.outer, reduced=True))

    @property
    def results(self) -> ResultTiles:
        inside = volume(of_role(self.inner, reduced=False))
        line = inside * self.cut.extent
        total = line * volume(of_role(self.outer, reduced=False))
        return ResultTiles(total, line, inside * self.taken, self.threads)

    @property
    def threads(self) -> int:
        chunks = self.chunks_per_row * self.height // self.joined_rows
        return max(round_up(chunks, WARP), _MIN_THREADS)

    @property
    def keeps_alignment(self) -> bool:
        """Whether every step does. If not, its vectors must be realigned."""
        moves = [stride for _, stride in of_role(self.outer, reduced=True)]
        moves += [self.height * self.stepped.stride] if self.steps_per_pass > 1 else []
        return all(move % self.vec.size == 0 for move in moves)


def best_column_tile(
    parts: ReduceParts, space: AxisSpace, vec: Vectorization, gpu: DeviceProperties
) -> ColumnTile | None:
    """With these vectors, or narrower ones, which need fewer rows to stay aligned.

    There is one unless the inner axes are reduced, and longer than a block.
    """
    item_size, tuning = space.tensors[parts.lead].item_size, gpu.tuning(ReduceTuning)
    # Groups alternate, and those of extent 1 stand in for any that are missing at the end.
    groups = space.groups() or [AxisGroup(1, 1, False)]
    padded = *groups, *(AxisGroup(1, space.count, groups[-1].reduced == bool(i)) for i in range(2))
    may_realign = can_realign(parts, space, vec.size)
    index, taken, height = _best(padded, vec, item_size, may_realign, gpu.multiprocessors, tuning)
    tile = _tile(padded, vec, int(index), taken, height) if height else None
    is_final = tile and not (parts.side and _is_worth_narrowing(tile, item_size, tuning))
    if is_final or vec.size == 1:
        return tile
    other = best_column_tile(parts, space, space.vectorization(parts.lead, vec.size // 2), gpu)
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
    groups: Sequence[AxisGroup], vec: Vectorization, index: int, taken: int, height: int
) -> ColumnTile:
    outer = [group for group in groups[index + 2 :] if group.extent > 1]
    return ColumnTile(groups[:index], groups[index], groups[index + 1], outer, taken, height, vec)


@search
def _best(
    groups: Sequence[AxisGroup],
    vec: Vectorization,
    item_size: int,
    may_realign: bool,
    multiprocessors: int,
    tuning: ReduceTuning,
) -> _Choice:
    """Its height is 0 if no tile is valid."""
    count, wave = groups[-1].stride, multiprocessors * tuning.min_blocks_per_sm

    def efficiency(tile: ColumnTile) -> float:
        """A rough share of full speed, to rank tiles by."""
        results, steps = tile.results, tile.steps
        threads = tile.threads + tuning.unlaunched_share * (THREADS - tile.threads)
        busy = count / (results.tiles * steps * threads * vec.size)
        # A short row wastes part of a sector at each end, or at least of a DRAM burst.
        run = tile.width * tile.joined_rows * item_size
        whole_sectors = gcd(run, tile.stepped.stride * item_size) % SECTOR_BYTES == 0
        useful = run / (run + (SECTOR_BYTES // 4 if whole_sectors else SECTOR_BYTES))
        # The block reduce costs about a step, and the grid reduce grows with the results.
        in_block = 1 + results.length / (2 * THREADS)
        if results.tiles < wave:
            in_grid = results.length / tuning.values_per_level
        else:  # no grid reduce, but a last wave that may be nearly empty
            in_grid = tuning.last_wave * wave / results.tiles
        loads = 1 if tile.keeps_alignment else tuning.realigned_efficiency
        return busy * useful * loads * steps / (steps + in_block) / (1 + in_grid)

    def is_valid(tile: ColumnTile) -> bool:
        return tile.threads <= THREADS and (may_realign or tile.keeps_alignment)

    choices = dict.fromkeys(_candidates(groups, vec.size, item_size, may_realign))
    tiles = ((each, _tile(groups, vec, *each)) for each in choices)
    scores = {each: efficiency(tile) for each, tile in tiles if is_valid(tile)}
    return max(scores, key=scores.__getitem__, default=(0, 0, 0))


def _candidates(
    groups: Sequence[AxisGroup], size: int, item_size: int, may_realign: bool
) -> Iterator[_Choice]:
    for index, (cut, stepped) in enumerate(pairwise(groups)):
        if cut.reduced or cut.stride > THREADS * size:
            continue

        # Whole rows, which adjoin. A multiple of the first granule keeps the alignment.
        granules = [size // gcd(size, stepped.stride), *[1] * may_realign]
        for granule, room in product(granules, (THREADS * size, (THREADS - 1) * size)):
            if 0 < (most := room // stepped.stride) >= min(granule, stepped.extent):
                yield index, cut.extent, _even_part(stepped.extent, most, granule)

        # Parts of rows, in whole cache lines if they can be.
        granules = [unit // gcd(unit, cut.stride) for unit in (LINE_BYTES // item_size, size, 1)]
        for height in dict.fromkeys(min(2**power, stepped.extent) for power in range(6)):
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
