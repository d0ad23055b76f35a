"""From the sizes of registers, shared memory and caches. None has been tuned on a GPU."""

import attrs


@attrs.frozen
class GemmTuning:
    # Blocks that run together take so many rows of tiles, and so share their operands in L2.
    band_tiles: int = 8
    # A smaller tile is taken until the tiles, split along K, fill this share of a wave.
    full_wave: float = 0.6
    # A split takes this much of K for each row of its tile, to repay writing the sums out and back.
    split_depth_per_row: int = 16
    fan_in: int = 4  # splits that one block adds up; it reads them one after another
    # Packing an operand moves it three times, which tensor cores repay if it is used so often.
    min_packed_reuse: int = 17
    # With more rows, weights are better decompressed once than by every row of tiles.
    max_weight_only_rows: int = 256
    epilogue_loads: int = 4  # vectors of a large input that a thread has loading at once


@attrs.frozen
class WgmmaTuning:
    min_lines: int = 17  # rows and columns; up to 16 fill the tiles of mma.sync
    # The smallest tiles must fill this share of the multiprocessors, or splitting K does better.
    min_wave: float = 0.4
    cluster: int = 2  # blocks that share b by multicast, at tiles of 128 rows; 1 turns that off
    # What a product costs in tiles of 64x128, 128x128 and 128x256. A smaller tile moves more bytes
    # for it, from L2 and from shared memory.
    step_costs: tuple[float, float, float] = (1.4, 1.1, 1.0)
    epilogue_steps: int = 5  # of the mainloop, that take as long as a usual epilogue
