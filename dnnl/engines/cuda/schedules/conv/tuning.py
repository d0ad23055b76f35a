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
