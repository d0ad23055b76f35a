"""Measured on an H100."""

import attrs


@attrs.frozen
class ImplicitGemmTuning:
    # TMA pads each tap's channels to 128 bytes. Below this share of them, cp.async does better.
    min_step_share: float = 0.4
    min_group_channels: int = 8
    min_simt_outputs: int = 48  # with fewer, the generic kernel is faster
    min_dmma_outputs: int = 32  # the same, given so many inputs
    min_dmma_inputs: int = 16
    # Products for each element moved, up to which TF32 on mma.sync keeps up with DRAM.
    max_tf32_mma_reuse: int = 128
    l2_bytes: float = 6500  # in place of gemm_wgmma's, as neighbouring windows share their pixels
    # The weights' gradient is planned by these. Bytes are those of a cycle.
    dram_bytes: float = 1500
    partial_bytes: float = 900  # of the weights' partial sums, written and read back
    line_cycles: float = 1.14  # to read or write 128 bytes of shared memory
    reduction_cycles: float = 4000  # to launch the kernel that adds those up


@attrs.frozen
class HaloTuning:
    # Of a block, for under 64 channels and for more. Wider results are shared among blocks.
    max_columns: tuple[int, int] = (256, 128)
    # The TFLOP/s of full tiles: ours by their columns, and im2col's by their rows and columns.
    rates: tuple[tuple[int, int], ...] = ((32, 510), (64, 750), (96, 850))
    im2col_rates: tuple[tuple[int, int, int], ...] = (
        *((64, 64, 330), (128, 64, 380), (64, 128, 520), (128, 128, 600)),
        *((256, 128, 650), (128, 192, 720), (128, 256, 770), (128, 320, 770)),
    )
    max_pointwise_channels: int = 96  # with one tap and more, im2col's padding costs less
    start_tiles: float = 0.7  # what a block's start and end cost beyond im2col's
    min_streamed_tiles: int = 2  # of a block; with fewer, im2col splits K
    max_raster_bytes: int = 18 << 10  # a halo of which eight leave room for weights
    min_gradient_tiles: int = 4  # for a block, to repay writing out its sums
    # So many blocks' sums go out and back while one multiplies a tile, by the rates above.
    sums_per_gradient_tile: int = 8
