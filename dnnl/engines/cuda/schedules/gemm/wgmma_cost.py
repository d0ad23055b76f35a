"""Chooses how gemm_wgmma shares out a product, by an estimate of the cycles that each way takes."""

from typing import NamedTuple

from dnnl.core.symbolic import search
from dnnl.engines.cuda.driver.properties import LINE_BYTES
from dnnl.engines.cuda.schedules.gemm.tuning import WgmmaTuning
from dnnl.engines.cuda.schedules.integers import ceil_div


class WgmmaShape(NamedTuple):
    """Of a block's tiles. Both sides are multiples of 64, and a thread has up to 160 sums."""

    rows: int
    columns: int
    is_cooperative: bool


class Work(NamedTuple):
    batches: int
    rows: int
    columns: int
    steps: int
    is_in_fragments: bool  # these two are the epilogue's
    is_light: bool


def may_split(shape: WgmmaShape, work: Work, tuning: WgmmaTuning) -> bool:
    """Whatever the rows, so that they need few kernels."""
    is_small = shape.rows * shape.columns <= tuning.max_split_area
    return is_small and work.steps >= tuning.min_split_steps


@search
def quickest(
    shapes: tuple[WgmmaShape, ...], work: Work, multiprocessors: int, tuning: WgmmaTuning
) -> tuple[int, int, int]:
    """The number of a shape, the blocks that share a tile of b, and the last wave's splits."""
    options = []
    for number, shape in enumerate(shapes):
        for sharers in (each for each in tuning.sharers if each <= multiprocessors):
            wave = multiprocessors // sharers
            down = ceil_div(work.rows, shape.rows * sharers)
            tiles = work.batches * down * ceil_div(work.columns, shape.columns)
            most = min(wave // (tiles % wave or wave), work.steps)
            most = most if may_split(shape, work, tuning) else 1
            for splits in {min(most, each) for each in tuning.splits}:
                time = _cycles(shape, work, sharers, wave, tiles, splits, tuning)
                options.append((time, number, sharers, splits))
    return min(options)[1:]


def _cycles(
    shape: WgmmaShape,
    work: Work,
    sharers: int,
    wave: int,
    tiles: int,
    splits: int,
    tuning: WgmmaTuning,
) -> float:
    """Without what every way takes. A `wave` of the tiles runs at once."""
    area, rows = shape.rows * shape.columns, min(shape.rows, work.rows)
    waves, rest = tiles // wave, tiles % wave

    def step(tiles: int) -> float:
        filling = (rows + shape.columns) * LINE_BYTES / tuning.tma_bytes
        fetching = tiles * (rows * sharers + shape.columns) * LINE_BYTES / tuning.l2_bytes
        return max(area / tuning.sums_per_step_cycle + tuning.step_cycles, filling, fetching)

    per_sum = tuning.epilogue_cycles[work.is_in_fragments] + tuning.functor_cycles[work.is_light]
    epilogue, tile = area * per_sum, work.steps * step(wave)
    last = ceil_div(work.steps, splits) * step(rest * splits) if rest else 0
    if shape.is_cooperative:
        cycles = waves * tile + last + ceil_div(tiles, wave) * epilogue
    else:  # an epilogue runs beside the other consumer's work
        cycles = waves * max(tile, epilogue) + last + epilogue
    memory = work.batches * work.steps * (work.rows + work.columns) * LINE_BYTES / tuning.dram_bytes
    cycles = (cycles**6 + memory**6) ** (1 / 6)  # near each other, both count
    while splits > 1:
        cycles += tuning.join_cycles + min(splits, 4) * rows * shape.columns * tuning.part_cycles
        splits = ceil_div(splits, 4)
    return float(cycles + tuning.sharing_cycles * (sharers > 1))
