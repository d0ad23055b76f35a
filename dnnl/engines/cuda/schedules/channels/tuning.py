"""Measured on an H100."""

from typing import NamedTuple

import attrs


class Occupancy(NamedTuple):
    blocks_per_sm: int  # which must fit the registers
    staged_bytes: int  # a block's batch of loads, where shared memory has the room


@attrs.frozen
class ChannelTuning:
    mapping: Occupancy = Occupancy(4, 32 << 10)  # noqa: RUF009 (it is immutable)
    reducing: Occupancy = Occupancy(4, 40 << 10)  # noqa: RUF009
    # A block that holds a tile mostly waits, so speed follows the bytes that are held at once.
    holding: Occupancy = Occupancy(3, 72 << 10)  # noqa: RUF009
    partials_bytes: int = 3 << 10  # of a block's shared memory, that a batch leaves free
    # Of the blocks that run at once, for one slab. The others keep DRAM busy while these wait.
    max_slab_share: float = 0.35
    prefetch_bytes: int = 3 << 20  # ahead

    max_vec: int = 8  # elements along a row
    max_rows_abreast: int = 4  # in a vector; each has its own sums and coefficients
    # Contiguous bytes of a slab whose rows lie side by side. Wider ones leave more partials.
    run_bytes: int = 128
    map_run_bytes: int = 512
    min_row_bytes: int = 64  # that a row's threads take in a step; fewer make tiles larger
    max_terms_per_sum: int = 256  # in a thread; bounds what an outlier as the shift can cost

    # Rows in registers are faster, if their runs and vectors are this long.
    min_register_run_bytes: int = 128
    min_register_vec_bytes: int = 8
    # They look up the scale for each element of an odd image, which pays only for a small one.
    max_register_odd_bytes: int = 512
