"""Measured on an H100. Sizes are for one multiprocessor, so they carry over to other cards."""

import attrs


@attrs.frozen
class WindowTuning:
    min_blocks_per_sm: int = 4  # leaves a thread 64 registers
    vector_blocks_per_sm: int = 3  # with 64, a strip of whole vectors spills
    long_strip_blocks_per_sm: int = 2  # and one that loads more than so many registers still does
    long_strip_registers: int = 128

    # A thread's strip. Halving it costs overlapping windows about a quarter of their speed.
    max_rows: int = 8
    max_across: int = 4  # images, which share the work on indices and weights
    min_items_per_sm: int = 8192  # with fewer, images are not combined
    result_registers: int = 32  # its totals, and the inputs of its epilogue
    max_loads: int = 60  # unrolled; more only cost compile time
    max_loaded_registers: int = 160  # with more, the compiler spills
    max_conditional_terms: int = 400  # likewise
    rows_of_loop: int = 4  # how many rows of taps a loop counts as in those
    max_halo: int = 8  # rows; wider nested windows take two passes

    # A loop takes larger windows a row at a time, and longer rows a tap at a time.
    max_unrolled_taps: int = 25
    max_row_taps: int = 16
    max_constant: int = 16  # larger strides and ratios are launch parameters
    min_loop_overlap: float = 1.5  # results to a tap, from which a loop takes a strip of them

    # Of a pixel's channels, a block takes so many bytes. The rest of its threads take the pixels
    # whose windows overlap, which L1 then serves.
    channel_bytes: int = 256

    prefetch_bytes: int = 3 << 20  # ahead; at 8 MB, L2 drops lines before they are used
    max_prefetched_bytes: int = 16 << 10  # by a block. One that reads more loses a tenth by it.

    tile_bytes: int = 44 * 1024  # four blocks then fit, so some load while others compute
    min_tile_images: int = 2  # larger images are faster without staging
    min_strips_in_line: int = 16  # with fewer, a warp spans lines that may share banks
    tiles_per_sm: int = 4  # a small problem gets smaller tiles
