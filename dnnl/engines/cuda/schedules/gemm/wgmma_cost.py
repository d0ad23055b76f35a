"""Chooses how gemm_wgmma shares out a product, by an estimate of the cycles that each way takes."""

from itertools import product
from math import prod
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

_ALIGNMENTS = LINE_BYTES, SECTOR_BYTES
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
    pitches: tuple[int, int]  # bytes from line to line of a and b, or 0 if they need not matter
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

    def in_clusters_of(self, size: int) -> int:
        return (
            self.all - self.all % size if size <= 2 else self.clustered * (size <= PORTABLE_CLUSTER)
        )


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


def _multicasts(work: Work, tuning: WgmmaTuning) -> list[Multicast]:
    return [Multicast(*each) for each in tuning.multicasts] if work.may_share else [ALONE]


def _tiles(shape: WgmmaShape, multicast: Multicast, work: Work) -> tuple[int, int]:
    """Down and across, where a group's count as one."""
    rows, columns = shape.rows * multicast.down, shape.columns * multicast.across
    return ceil_div(work.rows, rows), ceil_div(work.columns, columns)


@search
def quickest(
    shapes: tuple[WgmmaShape, ...], work: Work, gpu: Multiprocessors, tuning: WgmmaTuning
) -> tuple[int, int, int, int, int]:
    """Cycles, a shape's number, a Multicast's two sides, and the last wave's splits."""
    options = []
    for (number, shape), multicast in product(enumerate(shapes), _multicasts(work, tuning)):
        split_k, tiles = split_k_of(shape, work, tuning), prod(_tiles(shape, multicast, work))
        tiles *= work.batches
        if not (wave := gpu.in_clusters_of(multicast.size) // multicast.size):
            continue
        most = min(most_splits(split_k, wave, tiles % wave or wave), work.steps)
        for splits in {min(most, each) for each in tuning.splits}:
            own = gpu.in_clusters_of(cluster_of(multicast, split_k, splits)) // multicast.size
            if own and (tiles % own or own) * splits <= own:
                time = _cycles(shape, work, multicast, own, tiles, splits, tuning)
                options.append((time, number, multicast, splits))
    cycles, number, multicast, splits = min(options)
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
    for (number, shape), multicast in product(enumerate(shapes), _multicasts(work, tuning)):
        wave = gpu.in_clusters_of(multicast.size) // multicast.size
        if not (shape.is_cooperative and wave and multicast.size <= 2):
            continue
        down, across = _tiles(shape, multicast, work)
        tiles = work.batches * down * across // wave * wave // work.batches  # of each product
        for rows, columns in (tiles // across, across), (down, tiles // down):
            top = rows % down * shape.rows * multicast.down
            left = columns % across * shape.columns * multicast.across
            if not (top or left):
                continue
            first = work._replace(rows=top or work.rows, columns=left or work.columns)
            count = work.batches * rows * columns
            cycles = _cycles(shape, first, multicast, wave, count, 1, tuning)
            # The rest is hardly quicker for its size, so most cuts need no further search.
            if cycles * work.rows * work.columns < least * first.rows * first.columns:
                fitting, rest = remainder(shapes, work, top, left)
                more, other, *ways = quickest(fitting, rest, gpu, tuning)
                cycles += more
                # The same tiles again only seem quicker, as the estimate spares a first wave.
                if cycles < least and (fitting[other], *ways) != (shape, *multicast, 1):
                    least, cut = cycles, (number, *multicast, top, left)
    return cut


def _cycles(
    shape: WgmmaShape,
    work: Work,
    multicast: Multicast,
    wave: int,
    tiles: int,
    splits: int,
    tuning: WgmmaTuning,
) -> float:
    """Without what every way takes. A `wave` of the tiles runs at once."""
    rows, columns = min(shape.rows, work.rows), min(shape.columns, work.columns)
    area, waves = shape.rows * shape.columns, ceil_div(tiles, wave)
    a, b = (tuning.line_cycles[sum(it % n > 0 for n in _ALIGNMENTS)] for it in work.pitches)
    sides = zip((rows, columns), work.are_across_k, strict=True)
    a_lines, b_lines = (round_up(lines, 64) if is_across else lines for lines, is_across in sides)
    fetching, filling = (
        a_lines * a / multicast.across + b_lines * b / multicast.down,
        (rows + columns) * LINE_BYTES,
    )
    parts = ceil_div(shape.columns, _MAX_PROMOTED_COLUMNS) if work.promotes else 1
    products = area / tuning.sums_per_step_cycle + parts * tuning.step_cycles
    step = max(products, fetching, filling / tuning.tma_bytes)
    step *= tuning.shallow_ring if shape in work.shallow else 1
    steps = (waves - 1) * work.steps + ceil_div(work.steps, splits)
    later = max(steps - work.steps, 0)
    cycles = steps * step + later * fetching * tuning.fetching_share[work.has_bytes]
    epilogue, hidden = (area * each for each in work.epilogue)
    if shape.is_cooperative:
        cycles += waves * epilogue
    else:
        cycles = max(cycles + (waves - 1) * hidden, (waves - 1) * epilogue) + epilogue
    read = work.steps * (work.rows + work.columns) * LINE_BYTES
    written = work.rows * work.columns * 2 * (1 + tuning.run_columns / shape.columns)
    memory = work.batches * (read + written) / tuning.dram_bytes
    cycles = (cycles**6 + memory**6) ** (1 / 6)  # near each other, both count
    if splits > 1 and split_k_of(shape, work, tuning) is SplitK.in_cluster:
        cycles += tuning.sharing_cycles + area * tuning.cluster_join_cycles
    else:
        part = rows * shape.columns / (1 + shape.is_cooperative) * tuning.part_cycles
        cycles += join_cycles(splits, tuning.join_cycles, part)
    return float(cycles + tuning.sharing_cycles * (multicast.size > 1))
