"""Chooses how gemm_mma shares out a product, by an estimate of the cycles that each way takes."""

from math import hypot
from typing import NamedTuple

from dnnl.core.symbolic import search
from dnnl.engines.cuda.schedules.gemm.in_place_tuning import InPlaceTuning
from dnnl.engines.cuda.schedules.gemm.tiles import TileShape, join_cycles
from dnnl.engines.cuda.schedules.integers import ceil_div


class TileOption(NamedTuple):
    shape: TileShape  # with the blocks that do fit a multiprocessor
    step_cycles: float  # of one that is busy


class InPlaceWork(NamedTuple):
    batches: int
    rows: int
    columns: int
    depth: int
    moved_bytes: int
    sum_bytes: int
    vec: int  # results that are stored at once


@search
def quickest(
    options: tuple[TileOption, ...], work: InPlaceWork, multiprocessors: int, tuning: InPlaceTuning
) -> tuple[int, int, int]:
    """The cycles, the number of an option, and the last wave's splits."""
    return min(
        (int(cycles), number, splits)
        for number, option in enumerate(options)
        for splits, cycles in _by_splits(option, work, multiprocessors, tuning).items()
    )


def _by_splits(
    option: TileOption, work: InPlaceWork, multiprocessors: int, tuning: InPlaceTuning
) -> dict[int, float]:
    (rows, columns, depth, resident), step = option
    tiles = work.batches * ceil_div(work.rows, rows) * ceil_div(work.columns, columns)
    steps, wave = ceil_div(work.depth, depth), multiprocessors * resident
    part = rows * columns * work.sum_bytes
    whole, last = (tiles - 1) // wave, (tiles - 1) % wave + 1
    storing = tuning.result_cycles + tuning.store_cycles / work.vec
    tile = tuning.tile_cycles + min(rows, work.rows) * columns * storing
    memory = work.moved_bytes / tuning.dram_bytes

    def together(blocks: int, steps: int) -> float:
        """On one multiprocessor, where few blocks do not hide each other's waits."""
        own = steps * step + tile
        return blocks and hypot(blocks * own, own + steps * tuning.latency_cycles)

    def cycles(splits: int) -> float:
        short, blocks = ceil_div(steps, splits), ceil_div(last * splits, multiprocessors)
        rounds, others = divmod(blocks, resident)
        busy = before + rounds * together(resident, short) + together(others, short)
        joining = join_cycles(splits, tuning.join_cycles, part * tuning.part_cycles)
        writing = (splits > 1) * blocks * part * tuning.writing_cycles
        return float((busy**4 + memory**4) ** 0.25 + joining + writing)  # if near, both count

    before = whole * together(resident, steps)
    most = min(steps // tuning.min_split_steps, tuning.max_split_waves * wave // last)
    filling = (blocks * multiprocessors // last for blocks in (*tuning.split_blocks, resident))
    tried = {*tuning.splits, *filling} if whole < 2 else ()
    return {each: cycles(each) for each in {1, *(it for it in tried if 1 < it <= most)}}
