"""Chooses the window that a block of reduce_columns.cuh slides over the source."""

from collections.abc import Iterator, Sequence
from math import gcd, prod
from typing import NamedTuple

from dnnl.engines.cuda.indexer import ceil_div, round_up
from dnnl.engines.cuda.planners.finish import OutputTiles
from dnnl.engines.cuda.spaces import Packing
from dnnl.engines.cuda.tuning import LINE_BYTES, SECTOR_BYTES, THREADS, DeviceProperties


class Group(NamedTuple):
    """Neighbouring axes that are all reduced or all kept. `stride` counts positions."""

    extent: int
    stride: int
    reduced: bool


def with_strides(runs: Sequence[tuple[int, bool]]) -> list[Group]:
    extents = [extent for extent, _ in runs]
    return [Group(n, prod(extents[:i]), reduced) for i, (n, reduced) in enumerate(runs)]


def of_role(groups: Sequence[Group], reduced: bool) -> list[tuple[int, int]]:
    return [(group.extent, group.stride) for group in groups if group.reduced == reduced]


def volume(axes: Sequence[tuple[int, int]]) -> int:
    return prod(extent for extent, _ in axes)


class Window(NamedTuple):
    """A row holds all of `inner` and `taken` of `cut`. The window slides along `slid`."""

    inner: Sequence[Group]
    cut: Group
    slid: Group
    outer: Sequence[Group]
    taken: int
    height: int
    packing: Packing

    @property
    def width(self) -> int:
        return self.cut.stride * self.taken

    @property
    def joined_rows(self) -> int:
        return self.height if self.taken == self.cut.extent else 1

    @property
    def is_ragged(self) -> bool:
        """Whether a row may start or end inside a pack."""
        if self.taken == self.cut.extent:
            edges = self.width * self.height, self.width * self.slid.extent
        else:
            edges = self.width, self.slid.stride
        return gcd(self.packing.size, self.packing.head, *edges) != self.packing.size

    @property
    def chunks_per_row(self) -> int:
        slack = (self.packing.size - 1) * self.is_ragged
        return ceil_div(self.width * self.joined_rows + slack, self.packing.size)

    @property
    def steps_per_slide(self) -> int:
        return ceil_div(self.slid.extent, self.height)

    @property
    def steps(self) -> int:
        return self.steps_per_slide * volume(of_role(self.outer, reduced=True))

    @property
    def outputs(self) -> OutputTiles:
        inside = volume(of_role(self.inner, reduced=False))
        line = inside * self.cut.extent
        return OutputTiles(line * volume(of_role(self.outer, False)), line, inside * self.taken)

    @property
    def is_valid(self) -> bool:
        """Whether the block covers the window, and every move keeps its packs aligned."""
        moves = [stride for _, stride in of_role(self.outer, reduced=True)]
        moves += [self.height * self.slid.stride] if self.steps_per_slide > 1 else []
        fits = self.chunks_per_row * self.height // self.joined_rows <= THREADS
        return fits and all(move % self.packing.size == 0 for move in moves)


def best_window(
    groups: Sequence[Group], packing: Packing, item_size: int, facts: DeviceProperties
) -> Window | None:
    """`item_size` is the bytes of an element of the source."""
    count = prod(group.extent for group in groups)
    wave = facts.multiprocessors * facts.tuning.sweep_blocks_per_multiprocessor

    def efficiency(window: Window) -> float:
        """A rough share of full speed, to rank windows by."""
        outputs = window.outputs
        busy = count / (outputs.tiles * window.steps * THREADS * packing.size)
        # A short row wastes part of a sector at each end, or at least of a DRAM burst.
        run = window.width * window.joined_rows * item_size
        whole_sectors = gcd(run, window.slid.stride * item_size) % SECTOR_BYTES == 0
        useful = run / (run + (SECTOR_BYTES // 4 if whole_sectors else SECTOR_BYTES))
        # Folding costs about a step, and the merge of a split grows with its outputs.
        fold = 1 + outputs.length / (2 * THREADS)
        merge = outputs.length / facts.tuning.merged_values if outputs.tiles < wave else 0
        return busy * useful * window.steps / (window.steps + fold) / (1 + merge)

    candidates = (each for each in _windows(groups, packing, item_size) if each.is_valid)
    return max(candidates, key=efficiency, default=None)


def _windows(groups: Sequence[Group], packing: Packing, item_size: int) -> Iterator[Window]:
    count, pack = prod(group.extent for group in groups), packing.size
    # Groups alternate, and those of extent 1 stand in for any that are missing at the end.
    groups = list(groups) or [Group(1, 1, False)]
    groups += [Group(1, count, groups[-1].reduced == bool(i)) for i in range(2)]
    for index, cut in enumerate(groups[:-1]):
        if cut.reduced or cut.stride > THREADS * pack:
            continue
        slid = groups[index + 1]
        outer = [group for group in groups[index + 2 :] if group.extent > 1]
        around = groups[:index], cut, slid, outer

        # Whole rows, which adjoin. A height that is a multiple of `granule` keeps the alignment.
        granule = pack // gcd(pack, slid.stride)
        for room in (THREADS * pack, (THREADS - 1) * pack):
            if 0 < (most := room // slid.stride) >= min(granule, slid.extent):
                height = _even_share(slid.extent, most, granule)
                yield Window(*around, cut.extent, height, packing)

        # Parts of rows, in whole cache lines if they can be.
        for height in dict.fromkeys(min(2**power, slid.extent) for power in range(6)):
            for spare in (0, pack - 1):
                most = (THREADS // height * pack - spare) // cut.stride
                for unit in (LINE_BYTES // item_size, pack, 1):
                    if most >= (granule := unit // gcd(unit, cut.stride)):
                        taken = _even_share(cut.extent, most, granule)
                        yield Window(*around, taken, height, packing)


def _even_share(extent: int, most: int, granule: int) -> int:
    """The size of the fewest equal parts that is at most `most`, in whole granules if cut."""
    if extent <= most:
        return extent
    parts = ceil_div(extent, most // granule * granule)
    return round_up(ceil_div(extent, parts), granule)
