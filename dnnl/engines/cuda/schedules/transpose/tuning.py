"""Measured on an H100. Shares of copy bandwidth are from there."""

import attrs

from dnnl.engines.cuda.driver.properties import LINE_BYTES


@attrs.frozen
class TransposeTuning:
    # Bytes that a tile reads and writes. Eight blocks then fit a multiprocessor, so some load
    # while others store.
    tile_bytes: int = 32 * 1024
    blocks_per_sm: int = 8  # at most
    min_kept_blocks: int = 4  # where some make room for L1, which gains up to a tenth
    min_run_bytes: int = LINE_BYTES  # contiguous bytes below which accesses waste DRAM bursts
    min_run_beside_rows: int = 64  # an input's may be so short, to keep odd stored rows whole
    # With such runs, a tile of wide elements is 1% faster at a fraction of its size. One of bytes
    # has too many instructions to an element, and a block's own would then show.
    ample_run_bytes: int = 512
    byte_tile_bytes: int = 48 * 1024
    tile_stretch: float = 1.6  # a tile may be this much larger, to finish an axis or a short run
    min_tile_elements: int = 1024  # smaller tiles leave most of a block idle
    few_tiles: int = 8  # with no more along an axis, a nearly empty last one would show
    # Tiles that are less full gain up to 40% from another size, if that is so much fuller.
    min_fullness: float = 0.85
    min_fullness_gain: float = 1.12
    max_halo: float = 0.34  # the share of a tile that is worth staging twice
    min_grown_row_bytes: int = 256  # with a halo, such tiles gain up to 12% from half as much again
    # Stored rows shorter than this must not share sectors: a transpose then falls to 0.65 of copy.
    min_stored_row_bytes: int = 2048
    # Where no halo prevents that, such rows grow to so many times an input's, which gains a fifth.
    max_sharing_row_bytes: int = 1024
    output_weight: int = 16
    min_widening: int = 4  # stored rows also gain 3% by that where elements widen so many times
    # Ragged rows of fewer bytes take half vectors, whose ends leave half as many single stores.
    max_narrowed_row: int = 1024

    # Odd stored rows gain up to 45% if a tile may cut them. A halo serves longer ones.
    max_flattened_row_bytes: int = 1024
    min_flattened_bytes: int = 512  # of the axis that they then form
    # Bytes of an input's runs, best first. The rest of a short one's line may come much later.
    flattened_runs: tuple[int, ...] = (256, 128, 64)
    flattened_half_tile_bytes: int = 24 * 1024  # in place of `tile_bytes`, for a 16-bit output

    # Passes over the banks for a warp's read. Single bytes have time for fewer than four.
    free_passes: int = 2
    swizzle_passes: float = 0.3  # that a swizzle's instructions are worth
    word_swizzle_passes: float = 1.0  # the same with its trip through registers

    # A thread keeps its elements' offsets for vectors of so many, if it has so many such vectors.
    min_hoisted_size: int = 8
    min_hoisted_vectors: int = 3
    few_bases: int = 3  # a period so short takes too few divisions to be worth the registers
