"""Measured on an H100."""

import attrs


@attrs.frozen
class ImplicitGemmTuning:
    # TMA pads each tap's channels to 128 bytes. Below this share of them, cp.async does better.
    min_step_share: float = 0.4
    min_group_channels: int = 8
    min_simt_outputs: int = 48  # with fewer, the generic kernel is faster
    # Bytes in a cycle. TMA writes the shared memory that wgmma reads, which holds small tiles back.
    tma_bytes: float = 46  # into one multiprocessor
    dram_bytes: float = 1500
    partial_bytes: float = 900  # of the weights' partial sums, written and read back
    reduction_cycles: float = 4000  # to launch the kernel that adds those up


@attrs.frozen
class HaloTuning:
    max_columns: int = 128  # with more, im2col's loads are repaid
    # How much of the tiles must lie in the image. It is more where im2col has 64 channels to load
    # for over 64 columns, and so does well.
    min_tile_share: tuple[float, float] = (0.7, 0.9)
    # Warpgroups that take turns at the tensor cores, for up to 64 columns and for more.
    consumers: tuple[int, int] = (4, 3)
    streaming_consumers: int = 4
    max_stages: int = 4
    min_gradient_tiles: int = 4  # for a block, to repay writing out its sums
