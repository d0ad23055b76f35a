"""Chooses how gemm_wgmma shares out a product, by an estimate of the cycles that each way takes."""

from collections.abc import Iterator
from itertools import starmap
from math import inf
from typing import NamedTuple

from dnnl.core.symbolic import search
from dnnl.engines.cuda.driver.properties import (
    LINE_BYTES,
    PORTABLE_CLUSTER,
    SECTOR_BYTES,
    DeviceProperties,
)
from dnnl.engines.cuda.schedules.gemm.multicast import ALONE, Multicast
from dnnl.engines.cuda.schedules.gemm.tiles import SplitK, join_cycles
from dnnl.engines.cuda.schedules.gemm.tuning import WgmmaTuning
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up

_MAX_PROMOTED_COLUMNS = 192  # at once, as in gemm_wgmma.cuh


class WgmmaShape(NamedTuple):
    """Of a block's tiles. Both sides are multiples of 64, and a thread has up to 160 sums."""

    rows: int
    columns: int
    is_cooperative: bool
    is_transposed: bool = False  # b is wgmma's A, so the consumers share out the columns

    @property
    def down(self) -> int:
        """The strips of 64 rows that one consumer has."""
        return self.rows // 64 // (1 + (self.is_cooperative and not self.is_transposed))

    @property
    def width(self) -> int:
        """The columns that one consumer has."""
        return self.columns // (1 + self.is_transposed)


class Work(NamedTuple):
    batches: int
    rows: int
    columns: int
    steps: int
    pitches: tuple[int, int]  # bytes from line to line of a and b
    are_across_k: tuple[bool, bool]  # so that a step loads 64 lines however few are wanted
    epilogue: tuple[float, float]  # as in the tuning
    shallow: tuple[WgmmaShape, ...]  # the shapes that a whole input leaves only three stages
    has_bytes: bool  # as factors, whose sums no cluster joins: integers, or promoted ones
    promotes: bool
    may_share: bool  # its factors, by multicast


class Multiprocessors(NamedTuple):
    all: int
    clustered: int

    @classmethod
    def of(cls, gpu: DeviceProperties) -> "Multiprocessors":
        return cls(gpu.multiprocessors, gpu.clustered_multiprocessors)

    def wave(self, multicast: Multicast, cluster: int) -> int:
        """The groups that run at once, in clusters of so many blocks."""
        if cluster > PORTABLE_CLUSTER:
            return 0
        blocks = self.all - self.all % cluster if cluster <= 2 else self.clustered
        return blocks // multicast.size


def cluster_of(multicast: Multicast, split_k: SplitK, splits: int) -> int:
    return multicast.size * (splits if split_k is SplitK.in_cluster else 1)


def split_k_of(shape: WgmmaShape, work: Work, tuning: WgmmaTuning) -> SplitK:
    """Whatever the rows, so that they need few kernels."""
    area = shape.rows * shape.columns
    if work.steps < tuning.min_split_steps:
        return SplitK.never
    if area <= tuning.max_split_area:
        return SplitK.in_memory
    can = shape.is_cooperative and not work.has_bytes
    return SplitK.in_cluster if can and area <= tuning.max_cluster_join_area else SplitK.never


def most_splits(split_k: SplitK, wave: int, last: int) -> int:
    """That fit one `wave`, for the `last` one's tiles."""
    if split_k is SplitK.in_memory:
        return wave // last
    return min(wave // last, 1 + (split_k is SplitK.in_cluster and wave % 2 == 0))


def _multicasts(
    shape: WgmmaShape, work: Work, gpu: Multiprocessors, tuning: WgmmaTuning
) -> Iterator[tuple[Multicast, int, int, int]]:
    """Those that the GPU can run, each with its groups' tiles down and across, and their wave."""
    down, across = ceil_div(work.rows, shape.rows), ceil_div(work.columns, shape.columns)
    for multicast in starmap(Multicast, tuning.multicasts) if work.may_share else [ALONE]:
        if wave := gpu.wave(multicast, multicast.size):
            tiles = ceil_div(down, multicast.down), ceil_div(across, multicast.across)
            yield multicast, *tiles, wave


@search
def quickest(
    shapes: tuple[WgmmaShape, ...], work: Work, gpu: Multiprocessors, tuning: WgmmaTuning
) -> tuple[int, int, int, int, int]:
    """Cycles, a shape's number, a Multicast's two sides, and the last wave's splits."""
    best = inf, 0, ALONE, 1
    for number, shape in enumerate(shapes):
        split_k, step = split_k_of(shape, work, tuning), _step_cycles(shape, work, tuning)
        for multicast, down, across, wave in _multicasts(shape, work, gpu, tuning):
            tiles = work.batches * down * across
            if tiles * work.steps * step > best[0] * wave:  # however evenly they were shared out
                continue
            most = min(most_splits(split_k, wave, tiles % wave or wave), work.steps)
            for splits in {min(most, each) for each in tuning.splits}:
                wave = gpu.wave(multicast, cluster_of(multicast, split_k, splits))
                if wave and (tiles % wave or wave) * splits <= wave:
                    cycles = _cycles(
                        shape, work, step, multicast, (down, across), wave, splits, tuning
                    )
                    best = min(best, (cycles, number, multicast, splits))
    cycles, number, multicast, splits = best
    return int(cycles), number, *multicast, splits


def remainder(
    shapes: tuple[WgmmaShape, ...], work: Work, top: int, left: int
) -> tuple[tuple[WgmmaShape, ...], Work]:
    """The shapes whose tiles can start at this row and column, and the work from there on."""
    fitting = tuple(it for it in shapes if top % it.rows == 0 and left % it.columns == 0)
    return fitting, work._replace(rows=work.rows - top, columns=work.columns - left)


@search
def quickest_cut(
    shapes: tuple[WgmmaShape, ...], work: Work, gpu: Multiprocessors, tuning: WgmmaTuning
) -> tuple[int, int, int, int, int]:
    """Large tiles may take the results that fill whole waves, and leave the rest to other tiles.

    Gives the first's shape and Multicast, and the row or else the column where the rest starts.
    Both are 0 if one launch is as quick.
    """
    whole = quickest(shapes, work, gpu, tuning)[0]
    least, cut = whole / tuning.min_cut_gain - tuning.cut_cycles, (0, 0, 0, 0, 0)
    ways = (
        (number, shape, *each)
        for number, shape in enumerate(shapes)
        for each in _multicasts(shape, work, gpu, tuning)
        if shape.is_cooperative and each[0].size <= 2  # larger clusters fill no wave
    )
    for number, shape, multicast, down, across, wave in ways:
        tiles = work.batches * down * across // wave * wave // work.batches  # of each product
        for rows, columns in (tiles // across, across), (down, tiles // down):
            top = rows % down * shape.rows * multicast.down
            left = columns % across * shape.columns * multicast.across
            if not (top or left):
                continue
            first = work._replace(rows=top or work.rows, columns=left or work.columns)
            step = _step_cycles(shape, first, tuning)
            cycles = _cycles(shape, first, step, multicast, (rows, columns), wave, 1, tuning)
            # The rest is hardly quicker for its size, so most cuts need no further search.
            if cycles * work.rows * work.columns < least * first.rows * first.columns:
                fitting, rest = remainder(shapes, work, top, left)
                more, other, *way = quickest(fitting, rest, gpu, tuning)
                cycles += more
                # The same tiles again only seem quicker, as the estimate spares a first wave.
                if cycles < least and (fitting[other], *way) != (shape, *multicast, 1):
                    least, cut = cycles, (number, *multicast, top, left)
    return cut


def _step_cycles(shape: WgmmaShape, work: Work, tuning: WgmmaTuning) -> float:
    promotions = work.promotes * ceil_div(shape.columns, _MAX_PROMOTED_COLUMNS)
    products = shape.rows * shape.columns / tuning.sums_per_step_cycle
    products += promotions * tuning.promotion_cycles or tuning.step_cycles
    sides = min(shape.rows, work.rows), min(shape.columns, work.columns)
    pairs = zip(sides, work.are_across_k, strict=True)
    lines = sum(round_up(side, 64) if is_across else side for side, is_across in pairs)
    cycles = max(products, lines * LINE_BYTES / tuning.tma_bytes)
    return cycles * tuning.shallow_ring if shape in work.shallow else cycles


def _fetches(
    pitch: int, tiles: int, sharers: int, wave: int, waves: int, tuning: WgmmaTuning
) -> tuple[float, float]:
    """For a factor's line that so many `tiles` want: its cost to L2, and the first wave's wait."""
    misalignment = (pitch % LINE_BYTES > 0) + (pitch % SECTOR_BYTES > 0)
    cost, (in_step, drifted) = tuning.line_costs[misalignment], tuning.uncoalesced
    share = drifted if misalignment else drifted - (drifted - in_step) / waves
    fetches = tiles if sharers > 1 else 1 + (tiles - 1) * share
    return fetches * cost, min(tiles, wave) * cost * cost * tuning.contention_cycles


def _cycles(
    shape: WgmmaShape,
    work: Work,
    step: float,
    multicast: Multicast,
    tiles: tuple[int, int],
    wave: int,
    splits: int,
    tuning: WgmmaTuning,
) -> float:
    """Without what every way takes. Of the `tiles` down and across, a `wave` runs at once."""
    (down, across), area = tiles, shape.rows * shape.columns
    waves = ceil_div(work.batches * down * across, wave)
    step += tuning.multicast_cycles * (multicast != ALONE)
    cycles = ((waves - 1) * work.steps + ceil_div(work.steps, splits)) * step
    epilogue, hidden = area * work.epilogue[0], area * work.epilogue[1]
    if shape.is_cooperative:
        cycles += waves * epilogue
    else:
        cycles = max(cycles + (waves - 1) * hidden, (waves - 1) * epilogue) + epilogue

    read = work.steps * (work.rows + work.columns) * LINE_BYTES
    written = work.rows * work.columns * 2 * (1 + tuning.run_columns / shape.columns)
    dram = work.batches * (read + written) / tuning.dram_bytes
    a, a_wait = _fetches(work.pitches[0], across, multicast.across, wave, waves, tuning)
    b, b_wait = _fetches(work.pitches[1], down, multicast.down, wave, waves, tuning)
    lines = work.batches * work.steps * (work.rows * a + work.columns * b)
    l2 = lines * LINE_BYTES / tuning.l2_bytes
    cycles = (cycles**4 + dram**4 + l2**4) ** 0.25  # near each other, all count
    cycles += max(a_wait, b_wait)

    if splits > 1 and split_k_of(shape, work, tuning) is SplitK.in_cluster:
        cycles += tuning.cluster_join_cycles[0] + area * tuning.cluster_join_cycles[1]
    elif splits > 1:
        part = min(shape.rows, work.rows) * shape.columns / (1 + shape.is_cooperative)
        cycles += join_cycles(splits, tuning.join_cycles, part * tuning.part_cycles)
    return float(cycles + tuning.cluster_cycles * (multicast.size - 1))
