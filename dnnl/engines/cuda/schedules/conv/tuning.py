"""For an H100."""

import attrs

from dnnl.engines.cuda.schedules.integers import round_up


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
    waves: int = 1
    min_ranges: int = 4
    min_steps: int = 2
    min_gradient_steps: int = 8
    stages: int = 3
    max_abreast: int = 8
    max_inputs: int = 8
    max_scattered_loads: int = 128
    min_banded_taps: int = 5
    min_gradient_group: int = 2
    spare_registers: int = 28
    costs_by_blocks: tuple[float, ...] = (0, 0, 1.25, 1.1, 1, 1)
    access_cost: int = 3
    step_cost: int = 30

    def blocks_that_fit(self, registers: int) -> int:
        """Of four warps, on a multiprocessor, if their data take so many registers a thread."""
        blocks = 512 // round_up(registers + self.spare_registers, 8)
        return min(blocks, 5) if blocks > 1 else 0
