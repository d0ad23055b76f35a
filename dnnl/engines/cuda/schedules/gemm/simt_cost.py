"""Chooses how gemm_simt shares out a product, by an estimate of the cycles that each way takes."""

from math import hypot

from dnnl.core.symbolic import search
from dnnl.engines.cuda.schedules.gemm.tiles import join_cycles
from dnnl.engines.cuda.schedules.gemm.tuning import SimtShape, SimtTuning
from dnnl.engines.cuda.schedules.integers import ceil_div


@search
def quickest(
    shapes: tuple[SimtShape, ...], sizes: tuple[int, ...], multiprocessors: int, tuning: SimtTuning
) -> tuple[int, int]:
    """The number of a shape, and the splits of the last wave of one tile for each multiprocessor.

    `sizes` are the batches, rows, columns and K.
    """
    batches, rows, columns, depth = sizes
    options = []
    for number, shape in enumerate(shapes):
        tiles = batches * ceil_div(rows, shape.rows) * ceil_div(columns, shape.columns)
        whole, steps = (tiles - 1) // multiprocessors, max(ceil_div(depth, shape.depth), 1)
        last = tiles - whole * multiprocessors
        room = multiprocessors * max(shape.blocks_per_sm - whole, 1)
        fitting = {min(room // last, each) for each in tuning.splits}
        for splits in {min(steps, each) for each in (*fitting, *tuning.splits_in_turns)}:
            parts = ceil_div(last * splits, multiprocessors)
            cycles = _cycles(shape, steps, whole, parts, splits, tuning)
            options.append((cycles * (tuning.min_split_gain if splits > 1 else 1), number, splits))
    return min(options)[1:]


def _cycles(
    shape: SimtShape, steps: int, whole: int, parts: int, splits: int, tuning: SimtTuning
) -> float:
    """Of a multiprocessor with so many `whole` tiles, and `parts` of split ones."""

    def step(blocks: int) -> float:
        return blocks and hypot(blocks * shape.step_cycles, tuning.latency_cycles)

    rounds, others = divmod(whole, shape.blocks_per_sm)
    at_once = min(parts, shape.blocks_per_sm - others)
    short = ceil_div(steps, splits) * parts / at_once
    cycles = rounds * steps * step(shape.blocks_per_sm)
    cycles += short * step(others + at_once) + max(steps - short, 0) * step(others)
    part = shape.rows * shape.columns * tuning.part_cycles
    return cycles + join_cycles(splits, tuning.join_cycles, part) * parts / at_once
