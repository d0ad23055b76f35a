"""Chooses how simt_mainloop.cuh shares out a product, by an estimate of the cycles it takes."""

from math import hypot

from dnnl.core.symbolic import search
from dnnl.engines.cuda.schedules.gemm.tiles import join_cycles
from dnnl.engines.cuda.schedules.gemm.tuning import SimtShape, SimtTuning
from dnnl.engines.cuda.schedules.integers import ceil_div


@search
def quickest(
    shapes: tuple[SimtShape, ...], sizes: tuple[int, ...], multiprocessors: int, tuning: SimtTuning
) -> tuple[int, int]:
    """The number of a shape, and the splits of its last wave. `sizes` are the batches, M, N and K.

    A wave fills every multiprocessor. With whole tiles and parts in one wave, the hardware would
    give some multiprocessors two whole ones.
    """
    batches, rows, columns, depth = sizes
    options = []
    for number, shape in enumerate(shapes):
        tiles = batches * ceil_div(rows, shape.rows) * ceil_div(columns, shape.columns)
        wave, steps = multiprocessors * shape.blocks_per_sm, max(ceil_div(depth, shape.depth), 1)
        whole = (tiles - 1) // wave
        last = tiles - whole * wave
        before = whole * steps * _step_cycles(shape, shape.blocks_per_sm, tuning)
        most = min(tuning.max_split_waves * wave // last, steps // 2)
        filling = multiprocessors // last, 2 * multiprocessors // last, wave // last
        for splits in {1, *(each for each in (*tuning.splits, *filling) if 1 < each <= most)}:
            cycles = before + _last_cycles(shape, last, steps, splits, multiprocessors, tuning)
            options.append((cycles * (tuning.min_split_gain if splits > 1 else 1), number, splits))
    return min(options)[1:]


def _step_cycles(shape: SimtShape, blocks: int, tuning: SimtTuning) -> float:
    """Of a multiprocessor that runs so many blocks."""
    return blocks and hypot(blocks * shape.step_cycles, tuning.latency_cycles)


def _last_cycles(
    shape: SimtShape, tiles: int, steps: int, splits: int, multiprocessors: int, tuning: SimtTuning
) -> float:
    short = ceil_div(steps, splits)
    splits = ceil_div(steps, short)
    blocks = ceil_div(tiles * splits, multiprocessors)
    rounds, others = divmod(blocks, shape.blocks_per_sm)
    full = rounds * _step_cycles(shape, shape.blocks_per_sm, tuning)
    cycles = short * (full + _step_cycles(shape, others, tuning))
    area = shape.rows * shape.columns
    cycles += join_cycles(splits, tuning.join_cycles, area * tuning.part_cycles)
    return cycles + (splits > 1) * blocks * area * tuning.writing_cycles
