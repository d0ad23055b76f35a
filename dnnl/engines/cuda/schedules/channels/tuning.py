"""Measured on an H100."""

import attrs


@attrs.frozen
class ChannelTuning:
    staged_bytes: int = 40 * 1024  # a block's batch of loads
    map_bytes: int = 32 * 1024  # the same, where it only maps
    batches: int = 1
    min_blocks_per_sm: int = 4  # leaves a thread 64 registers
    max_vec: int = 8  # elements; side by side, each has its own sums and coefficients
    run_bytes: int = 128  # of a slab that are contiguous
    map_run_bytes: int = 512
    align_bytes: int = 32
    max_terms_per_sum: int = 256  # in a thread; bounds what an outlier as the shift can cost
    unsplit_batches: int = 2  # one block takes a slab of up to so many
    slab_share_of_l2: float = 0.25  # a larger slab is read twice from DRAM, by two kernels
    lag_share_of_l2: float = 0.1  # what is read while a slab's blocks are joined
    hints: tuple[int, int, int] = (0, 1, 1)
