"""From timings on an H100."""

from collections.abc import Mapping

import attrs

from dnnl.engines.cuda.driver.properties import REGISTERS, WARP
from dnnl.engines.cuda.schedules.integers import round_up

THREADS = 4 * WARP  # a block; with fewer, registers are shared out in finer steps
_MAX_BLOCKS = 6


def blocks_that_fit(registers: int) -> int:
    """On a multiprocessor. None do, if a thread cannot have so many registers."""
    blocks = REGISTERS // THREADS // round_up(registers, 8)
    return min(blocks, _MAX_BLOCKS) if blocks > 1 else 0


@attrs.frozen
class GenericConvTuning:
    # Vectors of channels that neighbouring threads take, so that a block's weights stay in L1.
    lanes: int = 8
    min_threads_per_sm: int = 128  # with fewer, a thread takes one column and not eight
    # Twice what runs at once. Each more costs the weights' gradient a tile of partial sums, so it
    # takes half as many where those would outweigh its inputs.
    gradient_threads_per_sm: int = 768
    min_part_pixels: int = 32  # to repay writing a part's sums out and back


@attrs.frozen
class DepthwiseTuning:
    max_inputs: int = 8  # of a group; a wider one reuses too little of what a thread loads
    # Where the largest patches would make fewer threads, a patch has up to `small_patch` results.
    min_threads_per_sm: int = 256
    small_patch: int = 8
    # Loads of weights by a warp whose lanes each touch another line, for a multiprocessor. So many
    # take about as long as a kernel that packs the weights.
    max_scattered_loads: int = 256
    min_run_bytes: int = 8  # small planes of results in shorter stores go through shared memory
    spare_registers: int = 16  # for a patch's indices
    # In instructions: a load or a store, with its address and predicate, and finding a patch.
    access_cost: int = 4
    patch_cost: int = 130
    # With so few blocks on a multiprocessor, the warps no longer hide each other's waits.
    slowdowns: Mapping[int, float] = attrs.field(default={2: 1.5, 3: 1.25}, hash=False)
    loop_slowdown: float = 1.4  # each turn waits for its own loads


@attrs.frozen
class SlidingTuning:
    # With fewer rows of results open, patches are as cheap, and move through memory 15% faster.
    min_slots: int = 5
    min_banded_taps: int = 5  # across, for a result; with 3, tensor cores are 20% slower
    stages: int = 3  # more gain nothing
    min_transposed_group: int = 8  # channels; smaller groups with channels first take patches
    min_steps: int = 2  # of a range
    min_gradient_steps: int = 8  # to repay writing a range's sums out and back
    min_ranges: int = 4  # of the whole grid, so that its last wave is nearly full
    # Blocks that share sectors drift apart, until L2 has lost what they share. So their ranges have
    # at most so many steps for each that a range repeats.
    max_drifting_steps: int = 12
    min_wide_steps: int = 32  # of a range, or narrower strips keep more warps busy
    spare_registers: int = 28  # for a strip's indices
    step_cost: int = 30  # instructions
