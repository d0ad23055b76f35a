"""Chooses the column tile that a block of reduce_columns.cuh steps down the source."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from dnnl.core.symbolic import gcd, search
from dnnl.engines.cuda.driver.properties import LINE_BYTES, SECTOR_BYTES, THREADS, DeviceProperties
from dnnl.engines.cuda.schedules.axes import AxisGroup, of_role, volume
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.reduce.epilogue import ResultTiles
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.engines.cuda.schedules.space import Vectorization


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
        return ResultTiles(line * volume(of_role(self.outer, False)), line, inside * self.taken)

    @property
    def is_valid(self) -> bool:
        """Whether the block covers the tile, and every move keeps its vectors aligned."""
        moves = [stride for _, stride in of_role(self.outer, reduced=True)]
        moves += [self.height * self.stepped.stride] if self.steps_per_pass > 1 else []
        fits = self.chunks_per_row * self.height // self.joined_rows <= THREADS
        return fits and all(move % self.vec.size == 0 for move in moves)


def best_column_tile(
    groups: Sequence[AxisGroup], vec: Vectorization, item_size: int, gpu: DeviceProperties
) -> ColumnTile | None:
    """`item_size` is the bytes of an element of the source."""
    # Groups alternate, and those of extent 1 stand in for any that are missing at the end.
    count, groups = prod(group.extent for group in groups), groups or [AxisGroup(1, 1, False)]
    padded = *groups, *(AxisGroup(1, count, groups[-1].reduced == bool(i)) for i in range(2))
    tuning = gpu.tuning(ReduceTuning)
    wave = gpu.multiprocessors * tuning.min_blocks_per_sm
    index, taken, height = _best(padded, vec, item_size, wave, tuning.values_per_level)
    return _tile(padded, vec, int(index), taken, height) if height else None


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
    wave: int,
    values_per_level: int,
) -> _Choice:
    """Its height is 0 if no tile is valid."""
    count = groups[-1].stride

    def efficiency(tile: ColumnTile) -> float:
        """A rough share of full speed, to rank tiles by."""
        results, steps = tile.results, tile.steps
        busy = count / (results.tiles * steps * THREADS * vec.size)
        # A short row wastes part of a sector at each end, or at least of a DRAM burst.
        run = tile.width * tile.joined_rows * item_size
        whole_sectors = gcd(run, tile.stepped.stride * item_size) % SECTOR_BYTES == 0
        useful = run / (run + (SECTOR_BYTES // 4 if whole_sectors else SECTOR_BYTES))
        # The block reduce costs about a step, and the grid reduce grows with the results.
        in_block = 1 + results.length / (2 * THREADS)
        in_grid = results.length / values_per_level if results.tiles < wave else 0
        return busy * useful * steps / (steps + in_block) / (1 + in_grid)

    choices = dict.fromkeys(_candidates(groups, vec.size, item_size))
    tiles = ((each, _tile(groups, vec, *each)) for each in choices)
    scores = {each: efficiency(tile) for each, tile in tiles if tile.is_valid}
    return max(scores, key=scores.__getitem__, default=(0, 0, 0))


def _candidates(groups: Sequence[AxisGroup], size: int, item_size: int) -> Iterator[_Choice]:
    for index, (cut, stepped) in enumerate(pairwise(groups)):
        if cut.reduced or cut.stride > THREADS * size:
            continue

        # Whole rows, which adjoin. A height that is a multiple of `granule` keeps the alignment.
        granule = size // gcd(size, stepped.stride)
        for room in (THREADS * size, (THREADS - 1) * size):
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
