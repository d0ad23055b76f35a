"""Measured on an H100."""

import attrs


@attrs.frozen
class ImplicitGemmTuning:
    # TMA pads each tap's channels to 128 bytes. Below this share of them, cp.async does better.
    min_step_share: float = 0.4
    min_group_channels: int = 8
    min_simt_outputs: int = 48  # with fewer, the generic kernel is faster
    # Products for each element moved, up to which TF32 on mma.sync keeps up with DRAM.
    max_tf32_mma_reuse: int = 128
    # Bytes in a cycle. TMA writes the shared memory that wgmma reads, which holds small tiles back.
    tma_bytes: float = 46  # into one multiprocessor
    dram_bytes: float = 1500
    partial_bytes: float = 900  # of the weights' partial sums, written and read back
    reduction_cycles: float = 4000  # to launch the kernel that adds those up


@attrs.frozen
class HaloTuning:
    # For under 64 channels, and for more. Past these, im2col's loads are repaid.
    max_columns: tuple[int, int] = (256, 128)
    # How much of the tiles must lie in the image. Full ones reach 800 TFLOP/s. Im2col reaches 380,
    # or 630 where it has 64 channels to load for over 64 columns.
    min_tile_share: tuple[float, float] = (0.55, 0.8)
    max_raster_bytes: int = 18 << 10  # a halo of which eight leave room for weights
    min_gradient_tiles: int = 4  # for a block, to repay writing out its sums
