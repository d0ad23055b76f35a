"""Measured on an H100."""

import attrs


@attrs.frozen
class ChannelTuning:
    staged_bytes: int = 40 * 1024  # a block's batch of loads
    map_bytes: int = 32 * 1024  # the same, where it only maps
    blocks_per_sm: int = 5
    max_rows_abreast: int = 4  # in a vector; each has its own sums and coefficients
    max_vec: int = 8  # elements along a row
    run_bytes: int = 128  # of a slab that are contiguous
    map_run_bytes: int = 512
    align_bytes: int = 32
    min_lane_bytes: int = 32
    max_terms_per_sum: int = 256  # in a thread; bounds what an outlier as the shift can cost
    unsplit_batches: int = 1  # one block takes a slab of up to so many
    slab_share: float = 0.35  # of the resident blocks; a larger slab is read twice, by two kernels
    prefetch_bytes: int = 3 << 20
    pipelined: bool = False
    hints: tuple[int, int, int] = (1, 1, 1)
