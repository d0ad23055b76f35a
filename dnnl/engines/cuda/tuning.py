"""What the planners know about a GPU, and every number that was chosen for speed."""

import attrs

THREADS = 256  # a block: small enough to fit several on any multiprocessor
MAX_THREADS = 1024
WARP = 32
REGISTERS = 65536  # of a multiprocessor
MAX_UNROLL = 8  # more only costs registers and compile time
ACCESS_BYTES = 16  # the widest load or store
SECTOR_BYTES = 32  # the unit that memory moves in
LINE_BYTES = 128  # a cache line, and one pass over shared memory's banks


@attrs.frozen
class Tuning:
    """Chosen on an H100, with the benchmark's suites. Shares of copy bandwidth are from there.

    They count bytes and threads for one multiprocessor, so they carry over to other cards.
    """

    # Bytes of registers that a thread has loading at once. Hiding latency takes about 32 KB for
    # each multiprocessor, where a map runs 2048 threads and a sweep 1024.
    map_bytes_in_flight: int = 32
    map_blocks_per_multiprocessor: int = 6  # at least; leaves a thread 40 registers
    sweep_bytes_in_flight: int = 96
    sweep_blocks_per_multiprocessor: int = 4  # leaves a thread 64 registers; with fewer it spills
    pack_steps_in_flight: int = 4

    # An input this many times smaller than the problem stays in cache, however it is read.
    cached_input_ratio: int = 16
    # Contiguous bytes below which accesses waste DRAM bursts. An input that shares shorter runs
    # with the output goes through a tile.
    min_run: int = LINE_BYTES
    # Stored rows shorter than this must not share sectors: a transpose then falls to 0.65 of copy.
    min_stored_row_bytes: int = 2048

    # Bytes that a tile reads and writes. Eight blocks then fit a multiprocessor, so some load
    # while others store.
    tile_bytes: int = 32 * 1024
    tile_stretch: float = 1.6  # a tile may be this much larger, to finish an axis or reach min_run
    ample_tile_run: int = 512  # with runs of this many bytes, a smaller tile is 1% faster
    min_tile_elements: int = 1024  # smaller tiles leave most of a block idle
    max_halo: float = 0.34  # the share of a tile that is worth staging twice

    max_short_length: int = 256  # beyond this, a tile of whole reductions has too short rows
    staged_bytes: int = 32 * 1024  # a short reduction only reads, so it stages twice a map's share
    max_mapped_bytes: int = 12  # with no more to a result, results must be stored a pack at a time
    max_packs_in_row: int = 4  # of one thread; its neighbours then still share its cache lines
    # A thread takes more steps alone only if every multiprocessor has this many threads.
    max_serial_steps: int = 16
    busy_threads: int = 2048

    min_swept_row_bytes: int = 512  # shorter rows that lie apart are swept as columns
    chunks_per_thread: int = 4  # of a row, so that the fold is a small part of the work
    # Threads to a row: two sectors for loads, and a whole line where they also store.
    min_group: int = 4
    min_storing_group: int = 8

    # A split reduction runs as one wave of blocks that is this full, or else as so many waves.
    full_wave: float = 0.85
    many_waves: int = 4
    steps_per_block: int = 16  # in many waves; fewer make the fold show
    # Long-lived blocks that both load and store drift apart in memory, and lose 5%.
    steps_per_storing_block: int = 8
    min_steps_per_split: int = 4  # fewer do not repay the merge
    max_steps_per_split: int = 8192  # bounds rounding error, and keeps 8-bit sums within s32
    # One level of the merge combines so many partial results: a few batches of loads a thread.
    merged_values: int = 8192
    max_fan_in: int = 1024
    # Scratch for partial results: these bytes, or this share of the bytes moved.
    partials_bytes: int = 3 << 20
    partials_share: float = 0.009

    # Bytes of a row that a thread holds: by choice, and before the row takes more than a block.
    row_bytes: int = 64
    long_row_bytes: int = 128
    row_registers: int = 64
    max_widened: int = 32  # elements that a thread may keep as f32; more are widened at each use
    min_crew: int = 4  # threads to a row, whose stores then fill two sectors
    # Rows side by side in a pack. With more, a fold across warps costs more than longer shares.
    max_rows_folded_by_warps: int = 4
    max_row_accesses: int = 12  # trips to L1 for each streamed byte; past it, packs are narrowed
    max_gathered_row_bytes: int = 384  # shorter rows that share sectors are stored through a tile
    prefetch_bytes: int = 3 << 20  # ahead; at 8 MB, L2 drops lines before they are used
    # With column sums: a thread's bytes of each sum, and the registers that it then needs.
    summed_column_bytes: int = 96
    summing_registers: int = 128
    max_prefetched_wave: int = 11 << 19  # bytes; a larger one is asked for half a row's time ahead


@attrs.frozen
class DeviceProperties:
    name: str
    architecture: int  # 90 for sm_90
    multiprocessors: int
    shared_bytes: int = 48 * 1024  # what a block gets on every GPU without asking
    max_blocks: int = 2**31 - 1
    # Positions and offsets below this use 32 bits. The margin is for blocks that overhang.
    index_limit: int = 2**31 - 2**20
    tuning: Tuning = Tuning()
    # The most blocks in a cluster. Any GPU that has clusters runs those of 8.
    max_cluster: int = attrs.Factory(lambda facts: 8 if facts.architecture >= 90 else 1, True)

    @property
    def resident_threads(self) -> int:
        """At least so many fit a multiprocessor."""
        return 1024 if self.architecture == 75 else 1536
