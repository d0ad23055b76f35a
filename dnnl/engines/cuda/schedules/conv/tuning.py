"""For an H100."""

import attrs


@attrs.frozen
class GenericConvTuning:
    # Vectors of channels that neighbouring threads take, so that a block's weights stay in L1.
    lanes: int = 8
    min_threads_per_sm: int = 128  # with fewer, a thread takes one column and not eight
    # Twice what runs at once. Each more costs the weights' gradient a tile of partial sums.
    gradient_threads_per_sm: int = 768
    min_part_pixels: int = 32  # to repay writing a part's sums out and back


@attrs.frozen
class SlidingTuning:
    threads: int = 128
    max_blocks_per_sm: int = 8
    waves: int = 1
    min_ranges: int = 4
    min_steps: int = 2
    min_gradient_steps: int = 8
    prefetch_steps: int = 0
    max_inputs: int = 8
    max_scattered_loads: int = 128
    spare_registers: int = 28
    register_costs: tuple[tuple[int, float], ...] = ((96, 1.0), (128, 1.0), (168, 1.1), (255, 1.25))
    access_cost: int = 3
    step_cost: int = 30
