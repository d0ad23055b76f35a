"""What the planners know about a GPU, and every number that was chosen for speed."""

import attrs

THREADS = 256  # a block: small enough to fit several on any multiprocessor
WARP = 32
MAX_UNROLL = 8  # more only costs registers and compile time
ACCESS_BYTES = 16  # the widest load or store
SECTOR_BYTES = 32  # the unit that memory moves in
LINE_BYTES = 128  # a cache line, and one pass over shared memory's banks


@attrs.frozen
class Tuning:
    # Loads that a thread has in flight. Hiding an H100's latency takes about 40 KB for each
    # multiprocessor; a map runs 2048 threads there, a reduction half as many.
    map_bytes_in_flight: int = 32
    sweep_bytes_in_flight: int = 96

    # An input this many times smaller than the problem stays in cache, however it is read.
    cached_input_ratio: int = 16
    # Below this run of bytes in common with the output, an input goes through a tile.
    min_shared_run: int = LINE_BYTES
    # Bytes that a tile reads and writes. Several blocks then fit a multiprocessor, so some
    # load while others store.
    tile_bytes: int = 32 * 1024
    min_tile_elements: int = 1024

    # The longest reduction that is staged whole, and the bytes staged by a block.
    max_short_length: int = 256
    staged_bytes: int = 32 * 1024
    # Rows shorter than this waste too much of each sector to be swept one by one.
    min_swept_row_bytes: int = 512
    chunks_per_thread: int = 4  # of a row, so that the fold is a small part of the work

    sweep_blocks_per_multiprocessor: int = 4  # leaves a thread 64 registers
    many_waves: int = 4
    full_wave: float = 0.85
    steps_per_block: int = 16
    steps_per_storing_block: int = 8
    min_storing_group: int = 8
    min_group: int = 4
    min_stored_row_bytes: int = 2048
    min_tile_run: int = 128
    tile_stretch: float = 1.6
    max_halo: float = 0.34
    max_packs_in_row: int = 4
    max_serial_steps: int = 16
    busy_threads: int = 2048
    pack_steps_in_flight: int = 4
    min_steps_per_split: int = 4  # fewer do not repay the merge
    max_steps_per_split: int = 8192  # bounds rounding error, and keeps 8-bit sums within s32
    merged_values: int = 8192  # partial results that one block combines at a level of the merge
    max_fan_in: int = 1024
    partials_bytes: int = 3 << 20
    partials_share: float = 0.009


@attrs.frozen
class DeviceFacts:
    name: str
    architecture: int  # 90 for sm_90
    multiprocessors: int
    shared_bytes: int = 48 * 1024  # what a block gets on every GPU without asking
    max_blocks: int = 2**31 - 1
    # Positions and offsets below this use 32 bits. The margin is for blocks that overhang.
    index_limit: int = 2**31 - 2**20
    tuning: Tuning = Tuning()
