"""From timings on an H100 and an H200. gemm_mma's tiles follow from its registers and caches."""

from typing import NamedTuple

import attrs


@attrs.frozen
class GemmTuning:
    # Blocks that run together take up to so many rows of tiles, and so share their operands in L2.
    # Those that share b by multicast take twice as many.
    band_tiles: int = 8
    # A smaller tile is taken until the tiles, split along K, fill this share of a wave.
    full_wave: float = 0.6
    # A split takes this much of K for each row of its tile, to repay writing the sums out and back.
    split_depth_per_row: int = 16
    # Packing an operand moves it three times, which tensor cores repay if it is used so often.
    min_packed_reuse: int = 17
    epilogue_loads: int = 4  # vectors of a large input that a thread has loading at once


class SimtShape(NamedTuple):
    """Of a block's tiles, two steps of which fit 48 KB."""

    rows: int
    columns: int
    depth: int
    blocks_per_sm: int
    threads: int
    step_cycles: float  # of a multiprocessor that has enough blocks to be busy


@attrs.frozen
class SimtTuning:
    """Fitted to some 1,500 timings of f32. Larger tiles gain 5%, and compile half as fast."""

    # Up to so many columns become rows, whose tiles are lower. With little K, stores would show.
    max_turned_columns: int = 32
    min_turned_depth: int = 128
    shapes: tuple[SimtShape, ...] = (
        SimtShape(16, 64, 32, 4, 128, 840),
        SimtShape(32, 64, 32, 4, 128, 1220),
        SimtShape(64, 64, 16, 4, 128, 880),
        SimtShape(128, 128, 8, 2, 256, 1530),
    )
    wide_shapes: tuple[SimtShape, ...] = (  # for sums of 8 bytes; their cycles are estimates
        SimtShape(16, 64, 16, 3, 256, 700),
        SimtShape(64, 64, 16, 2, 256, 1800),
    )
    splits: tuple[int, ...] = (2, 3, 4, 5, 7, 8)  # to try, beside those that fill the GPU
    max_split_waves: int = 4  # of blocks, each of which needs a tile of scratch
    # Misaligned factors lose a quarter. Copying one repays that with so many uses and products.
    min_realigned_reuse: int = 256
    min_realigned_products: int = 1 << 28
    min_split_gain: float = 1.03  # that is worth the memory for the splits' sums
    latency_cycles: float = 920  # of a step's loads
    # Larger tiles start late, as an early start crowds blocks onto some multiprocessors.
    max_early_rows: int = 32
    join_cycles: float = 2430  # for each level of the splits' tree
    part_cycles: float = 0.1  # to add one sum of one split
    writing_cycles: float = 0.28  # that each such sum costs the multiprocessor that makes it


@attrs.frozen
class DmmaTuning(SimtTuning):
    """Fitted to some 1,200 timings. Larger tiles gain nothing in f32."""

    max_turned_columns: int = 16
    shapes: tuple[SimtShape, ...] = (
        SimtShape(16, 64, 32, 4, 128, 330),
        SimtShape(32, 64, 32, 4, 128, 570),
        SimtShape(64, 32, 32, 4, 128, 570),
        SimtShape(64, 64, 16, 4, 128, 485),
    )
    wide_shapes: tuple[SimtShape, ...] = (
        SimtShape(16, 64, 16, 4, 128, 190),
        SimtShape(64, 64, 16, 3, 128, 620),
        SimtShape(128, 64, 8, 2, 128, 450),
    )
    latency_cycles: float = 1090
    join_cycles: float = 2550
    part_cycles: float = 0.12


class WeightOnlyShape(NamedTuple):
    rows: int
    columns: int
    warps: int
    team: int  # warps that copy together, and so wait for each other
    stages: int  # at most
    blocks_per_sm: int


@attrs.frozen
class WeightOnlyTuning:
    # With more rows, weights are better decompressed once than by every row of tiles.
    max_rows: tuple[int, int, int] = (192, 320, 4096)  # by mma.sync, wgmma, and behind TMA
    # Narrow tiles fill the GPU without a split, which costs 2 us. A multiprocessor needs 16 warps
    # to keep up with DRAM, so a block that is alone on it has that many.
    one_octet: tuple[WeightOnlyShape, WeightOnlyShape, WeightOnlyShape] = (
        WeightOnlyShape(8, 32, 8, 8, 4, 2),
        WeightOnlyShape(8, 32, 16, 4, 3, 1),
        WeightOnlyShape(8, 64, 8, 8, 4, 2),  # where the first would take more than one wave
    )
    min_deep_depth: int = 4096
    min_deep_shared_bytes: int = 160 << 10
    # More rows are read again for each tile, so wide ones are taken if there are enough.
    two_octets: tuple[WeightOnlyShape, WeightOnlyShape] = (
        WeightOnlyShape(16, 128, 8, 8, 4, 2),
        WeightOnlyShape(16, 64, 8, 8, 3, 2),
    )
    many_rows: WeightOnlyShape = WeightOnlyShape(64, 128, 4, 4, 4, 2)  # noqa: RUF009 (it is immutable)
    min_wave: float = 0.7  # tiles for each multiprocessor, under which K is split
    min_split_depth: int = 1024
    max_splits: int = 16  # which join in two levels
    # Of weights, that a multiprocessor asks L2 for before it may read. gemm_wgmma loses 2% by that.
    early_bytes: int = 32 << 10


class WeightOnlyTmaShape(NamedTuple):
    rows: int
    depth: int  # short tiles take more in a step, since a step's fixed work bounds their time
    step_cycles: float
    tile_cycles: float  # beside its steps
    # With less K, two splits in a cluster beat more in memory. A kernel has only one way to join.
    min_memory_join_depth: int


@attrs.frozen
class WeightOnlyTmaTuning:
    """Fitted to some 1,200 timings of u4 on an H200."""

    shapes: tuple[WeightOnlyTmaShape, ...] = (
        WeightOnlyTmaShape(64, 128, 1080, 2200, 0),
        WeightOnlyTmaShape(128, 128, 1380, 3950, 10240),
        WeightOnlyTmaShape(192, 64, 900, 6100, 10240),
        WeightOnlyTmaShape(256, 64, 1070, 7900, 1 << 62),
    )
    min_split_depth: int = 1536
    splits: tuple[int, ...] = (1, 2, 3, 4, 8, 16)  # to try
    max_split_waves: int = 3  # of blocks, each of which needs a tile of scratch
    join_cycles: float = 3300  # for each level of the splits' tree
    part_cycles: float = 6.2  # to add one row of one split
    writing_cycles: float = 43  # that each such row costs the multiprocessor that makes it
    cluster_join_cycles: float = 20  # for each row of a tile


@attrs.frozen
class WgmmaTuning:
    min_lines: int = 2  # rows and columns; one is a reduction
    multicasts: tuple[tuple[int, int], ...] = (  # blocks down and across, to try
        *((1, 1), (2, 1), (1, 2), (4, 1), (2, 2), (1, 4)),
        *((8, 1), (4, 2), (2, 4), (1, 8)),
    )
    splits: tuple[int, ...] = (1, 2, 4, 8, 16, 1024)  # to try, as far as the last wave has room
    # A join in memory is a quarter of the compile, and did not pay in larger tiles or less K.
    max_split_area: int = 128 * 128
    # In wider tiles, one in a cluster gains 5% on one problem in 20, and takes 70 ms to compile.
    max_cluster_join_area: int = 128 * 192
    min_split_steps: int = 24
    shapes: tuple[tuple[int, int, bool], ...] = ()  # in place of the planner's own
    store_slots: int = 2  # patches of a warp's results that TMA may be storing at once
    max_epilogue_vectors: int = 4  # inputs of a row or a column, each in up to 8 registers
    # Results are stored during the next mainloop, if they fit beside its sums and those inputs.
    max_held_registers: int = 204
    # The rest is fitted to some 22,000 timings on an H100, and counts cycles.
    tma_bytes: float = 85.5  # that a multiprocessor receives in one
    dram_bytes: float = 1650
    run_columns: float = 3.8  # each run of results that DRAM takes costs as much as these more
    l2_bytes: float = 4790
    # To L2, of a line's 128 bytes, where lines start on 128, on 32 and on 16 bytes.
    line_costs: tuple[float, float, float] = (1, 1.36, 1.71)
    # Without multicast, the share of blocks' requests for a line that reach L2: while they keep in
    # step, and once they have drifted apart or if the line is misaligned.
    uncoalesced: tuple[float, float] = (0.45, 0.8)
    contention_cycles: float = 4  # for each block, as all start on the same few lines
    sums_per_step_cycle: float = 32
    step_cycles: float = 21  # beside the products
    promotion_cycles: float = 200  # in place of those, for each promotion
    multicast_cycles: float = 22  # more in a step, as the blocks wait for each other
    shallow_ring: float = 1.05  # what a step takes where a whole input leaves three stages
    # For each sum: what an epilogue takes, and what it still adds when ping-pong hides it.
    in_patches: tuple[float, float] = (0.17, 0.05)
    in_fragments: tuple[float, float] = (0.06, 0.035)
    in_unaligned_rows: tuple[float, float] = (0.07, 0.15)
    heavy_functor: tuple[float, float] = (0.19, 0.115)  # besides
    join_cycles: float = 2250  # for each level of the splits' tree
    part_cycles: float = 0.128  # for a consumer to add one sum of one split
    cluster_join_cycles: tuple[float, float] = (870, 0.075)  # once, and for each sum of a tile
    cluster_cycles: float = 38  # for each block of a cluster to meet the others
    cut_cycles: float = 6000  # for a second launch to start
    min_cut_gain: float = 1.02  # that is worth compiling a second kernel
