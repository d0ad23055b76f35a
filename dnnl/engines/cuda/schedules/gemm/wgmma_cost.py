"""Chooses how gemm_wgmma shares out a product, by an estimate of the cycles that each way takes."""

from typing import NamedTuple

from dnnl.core.symbolic import search
from dnnl.engines.cuda.driver.properties import LINE_BYTES
from dnnl.engines.cuda.schedules.gemm.tuning import WgmmaTuning
from dnnl.engines.cuda.schedules.integers import ceil_div


class WgmmaShape(NamedTuple):
    """Of a block's tiles. Both sides are multiples of 64, and a thread has up to 128 sums."""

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


@search
def quickest(
    shapes: tuple[WgmmaShape, ...], work: Work, multiprocessors: int, tuning: WgmmaTuning
) -> tuple[int, int, int]:
    """The number of a shape, the blocks that share a tile of b, and the last wave's splits."""
    options = []
    for number, shape in enumerate(WgmmaShape(*each) for each in shapes):
        for sharers in (each for each in tuning.sharers if each <= multiprocessors):
            wave = multiprocessors // sharers
            down = ceil_div(work.rows, shape.rows * sharers)
            tiles = work.batches * down * ceil_div(work.columns, shape.columns)
            most = min(wave // (tiles % wave or wave), work.steps)
            for splits in {min(most, each) for each in tuning.splits}:
                time = _cycles(shape, work, sharers, tiles // wave, tiles % wave, splits, tuning)
                options.append((time, number, sharers, splits))
    return min(options)[1:]


def _cycles(
    shape: WgmmaShape,
    work: Work,
    sharers: int,
    waves: int,
    rest: int,
    splits: int,
    tuning: WgmmaTuning,
) -> float:
    area = shape.rows * shape.columns
    loaded = (min(shape.rows, work.rows) + shape.columns / sharers) * LINE_BYTES
    step = area / 32 + loaded / 250 + 30
    step = max(step, (min(shape.rows, work.rows) + shape.columns) * LINE_BYTES / 55, loaded / 42)
    epilogue = 300 + area / 128 * ((5 if work.is_in_fragments else 16) + 30 * (not work.is_light))
    tile = work.steps * step
    cycles = waves * (tile + epilogue if shape.is_cooperative else max(tile, epilogue))
    if rest:
        cycles += ceil_div(work.steps, splits) * step + epilogue * shape.is_cooperative
    part = 600 + min(shape.rows, work.rows) * shape.columns * 4 / 50
    while splits > 1:
        cycles += 2000 + part * min(splits, 4)
        splits = ceil_div(splits, 4)
    return cycles + epilogue * (not shape.is_cooperative) + 300 * (sharers > 1)
