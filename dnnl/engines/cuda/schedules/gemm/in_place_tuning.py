"""For gemm_mma on factors as they are stored. Fitted to some 13,000 timings on an H100."""

from typing import NamedTuple

import attrs


class InPlaceShape(NamedTuple):
    rows: int
    columns: int
    step_bytes: int  # of K
    warps_down: int
    stages: int
    blocks_per_sm: int  # at most
    min_columns: int = 1  # of the products that it suits
    max_columns: int = 1 << 62


@attrs.frozen
class InPlaceTuning:
    # Unless it is a batch, a product has only the first few shapes that suit its columns, so that
    # its rows need few kernels.
    shapes: tuple[InPlaceShape, ...] = (
        InPlaceShape(16, 128, 128, 1, 3, 3, 65),
        InPlaceShape(64, 128, 128, 2, 3, 3, 65),
        InPlaceShape(128, 128, 128, 2, 3, 2, 65),
        InPlaceShape(64, 16, 128, 4, 4, 5, 1, 32),
        InPlaceShape(128, 32, 128, 4, 3, 3, 1, 32),
        InPlaceShape(128, 64, 128, 2, 3, 3, 33),
        InPlaceShape(32, 32, 128, 2, 4, 6, 1, 64),
        InPlaceShape(64, 64, 128, 2, 3, 4, 33),
        InPlaceShape(16, 64, 128, 1, 4, 5, 33),
        InPlaceShape(32, 128, 128, 1, 3, 3, 65),
    )
    short_shapes: tuple[InPlaceShape, ...] = (
        InPlaceShape(16, 128, 32, 1, 4, 8, 65),
        InPlaceShape(64, 128, 32, 2, 4, 4, 65),
        InPlaceShape(128, 16, 32, 4, 4, 8, 1, 32),
        InPlaceShape(128, 32, 32, 4, 4, 5, 1, 32),
        InPlaceShape(128, 64, 32, 4, 4, 4, 33, 127),
        InPlaceShape(64, 64, 32, 2, 4, 5, 33, 127),
        InPlaceShape(32, 128, 32, 1, 4, 8, 65),
    )
    # These are for the tensor cores for f64. The first also takes copies of misaligned factors.
    f32_shapes: tuple[InPlaceShape, ...] = (
        InPlaceShape(64, 64, 128, 2, 3, 4, 33),
        InPlaceShape(16, 64, 128, 1, 4, 5, 33),
        InPlaceShape(32, 32, 128, 2, 4, 6),
        InPlaceShape(64, 16, 128, 4, 4, 5, 1, 32),
        InPlaceShape(64, 32, 128, 2, 4, 4),
        InPlaceShape(16, 32, 256, 1, 4, 4),
    )
    f32_short_shapes: tuple[InPlaceShape, ...] = (
        InPlaceShape(16, 128, 32, 1, 4, 8, 65),
        InPlaceShape(32, 128, 32, 1, 4, 4, 65),
        InPlaceShape(64, 64, 32, 2, 4, 4, 33),
        InPlaceShape(128, 16, 32, 4, 4, 8, 1, 32),
        InPlaceShape(128, 32, 32, 4, 4, 4, 1, 64),
    )
    f64_shapes: tuple[InPlaceShape, ...] = (
        InPlaceShape(64, 64, 128, 2, 3, 4, 33),
        InPlaceShape(32, 32, 256, 2, 3, 4),
        InPlaceShape(16, 64, 128, 1, 4, 5, 33),
        InPlaceShape(64, 16, 128, 4, 4, 5, 1, 32),
        InPlaceShape(32, 64, 128, 2, 4, 4, 33),
        InPlaceShape(64, 32, 128, 2, 4, 4, 33),
        InPlaceShape(128, 16, 128, 4, 3, 4, 1, 32),
        InPlaceShape(16, 32, 256, 1, 4, 4),
    )
    max_short_bytes: int = 64  # of K
    # With such a K, a factor so small passes through L1. Every block would otherwise ask L2 for
    # the same few lines, which can double the time.
    max_l1_bytes: int = 64 * 1024
    # With more, and a long K, misaligned factors always repay a copy. f32 and f64 have no limit.
    max_uses: int = 256
    # With these, gemm_wgmma needs its smallest and its largest tile, which leaves a shape fewer.
    middling_columns: tuple[int, int] = (193, 3072)
    min_gemv_results: int = 64  # of a misaligned matrix and a vector, for which it beats cuda:gemv
    max_odd_gemv: int = 1 << 20  # elements in odd lines with gaps, which a reduction loads singly
    splits: tuple[int, ...] = (2, 4, 16)  # to try
    split_blocks: tuple[int, ...] = (1, 2, 3, 4, 8, 12)  # and those that give each SM so many
    max_split_waves: int = 3
    min_split_steps: int = 3
    # The rest counts cycles. A step takes these, and more for each product and element.
    step_cycles: float = 75
    product_cycles: float = 0.0002
    element_cycles: float = 0.042
    dmma_step_cycles: float = 30  # the same on the tensor cores for f64
    dmma_cycles: float = 0.0055
    f32_element_cycles: float = 0.087
    f64_element_cycles: float = 0.075
    word_cycles: float = 0.061  # more for an element that is copied in a word
    shifted_cycles: float = 0.016  # more for one that is staged with its misalignment
    reading_cycles: float = 0.025  # and for each warp that then reads it
    latency_cycles: float = 325  # of a step
    tile_cycles: float = 107
    result_cycles: float = 0.124
    store_cycles: float = 0.085  # for each vector of results
    join_cycles: float = 1840  # for each level of the splits' tree
    part_cycles: float = 0.018  # to add one byte of one split's sums
    writing_cycles: float = 0.09  # that each such byte costs the multiprocessor that makes it
    dram_bytes: float = 1450  # in one
    copy_cycles: int = 1600  # to start the copy of misaligned factors
    copied_bytes: int = 870  # that it then copies in one
    wgmma_cycles: int = 3000  # that gemm_wgmma's estimate leaves out, and this one does not
    # Of results that cost it one more, where TMA stores every other row in halves of sectors.
    half_sector_bytes: int = 2700

    def is_middling(self, columns: int) -> bool:
        return self.middling_columns[0] <= columns < self.middling_columns[1]
