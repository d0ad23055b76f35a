"""Measured on an H100. Sizes are for one multiprocessor, so they carry over to other cards."""

import attrs


@attrs.frozen
class ReduceTuning:
    # Bytes of registers that a thread has loading at once. Hiding latency takes about 32 KB for
    # each multiprocessor, which runs 1024 threads.
    bytes_in_flight: int = 96
    min_blocks_per_sm: int = 4  # leaves a thread 64 registers; with fewer it spills
    one_step_blocks_per_sm: int = 6  # of blocks that load once and store: more hide that latency
    brief_row_blocks_per_sm: int = 5  # the same along rows, of up to so many steps
    max_brief_row_steps: int = 3
    max_partials_bytes: int = 64  # a thread's accumulators, which must leave room for the loads

    # Short reductions.
    max_short_length: int = 256  # elements; beyond this, a tile of results has too short rows
    # Longer ones are short too where all that a result needs lies in so small a block, as a
    # mainloop would then end after a few steps.
    max_block_length: int = 4096
    max_block_bytes: int = 12 * 1024
    # From these lengths on, a mainloop is faster whatever the alignment: along rows of bytes that
    # it takes in words, and down columns that fill a cache line.
    min_word_row: int = 192
    min_swept_column: int = 128
    min_swept_bytes: int = 64  # of a result, along several axes that lie apart
    min_swept_steps: tuple[int, int] = (7, 4)  # of a column tile, along those; the second for bytes
    staged_bytes: int = 32 * 1024  # a reduction only reads, so it stages twice as much as a map
    free_passes: int = 3  # over the banks for each staged read: more than a map has time for
    max_mapped_bytes: int = 12  # with no more to a result, results must be stored as vectors
    max_mapped_to_byte: int = 20  # the same, where a result is one byte
    steps_in_flight: int = 4  # of a thread that reduces by itself
    terms_in_flight: int = 32  # of one result; bytes have no instructions for steps past the end
    max_vecs_in_row: int = 4  # of such a thread; its neighbours then still share its cache lines
    # It takes more steps alone only if every multiprocessor has this many threads.
    max_serial_steps: int = 16
    busy_threads: int = 2048
    # With realigned vectors it never does, and a line needs so many of them for each step.
    line_vecs_per_step: int = 12
    max_realigned_byte_steps: int = 21  # in any line, as such short columns are slow to stage

    min_row_bytes: int = 512  # shorter rows that lie apart are read as columns
    # The same if a result has so few rows that a column tile would end after a few steps.
    min_few_row_bytes: int = 96
    few_rows: int = 128
    chunks_per_thread: int = 4  # of a row, so that the block reduce is a small part of the work
    # The same of a result's many rows, while there are blocks to spare. They gain up to a half.
    chunks_of_many_rows: int = 32
    # Idle loads cost as many instructions as others. So a row gets fewer threads until this share
    # of their loads is used, as long as it keeps so many, and a multiprocessor so many.
    min_used_loads: float = 0.75
    min_filled_group: int = 8
    min_filled_threads: int = 512
    # Threads to a row: two sectors for loads, and a whole line where they also store.
    min_group: int = 4
    min_storing_group: int = 8

    # The choice of a column tile, fitted to some 3,500 timings. It counts cycles.
    dram_bytes: float = 12.9  # in one
    latency_cycles: float = 900  # of a batch of loads
    level_cycles: float = 2800  # of the grid reduce
    value_cycles: float = 0.24  # for each partial result that a level combines
    partial_cycles: float = 0.62  # for each byte of them that a multiprocessor writes
    block_reduce_steps: float = 2.7  # that a tile's start and its block reduce are worth
    min_gain: float = 1.025  # from fewer splits, whose blocks share the GPU out less evenly
    realigned_efficiency: float = 0.75  # against aligned loads
    unlaunched_share: float = 0.25  # that a thread still costs when a block goes without it
    last_wave: float = 0.25  # of a full one's time, that a few more blocks add
    # Rows of `min_few_row_bytes` are read one by one where a tile's vectors would be more than so
    # many times narrower, or where it would store several rows and be brief.
    max_narrowing: int = 2
    max_brief_steps: int = 4
    # A tile that stores ragged rows needs half as many with half vectors. If it is brief or its
    # rows are short, that gains up to a tenth, as long as it keeps most of its width.
    min_narrowed_width: float = 0.85
    min_narrowed_size: int = 8  # elements; narrower vectors lose by it
    max_narrowed_row: int = 256  # bytes

    # A split reduction runs as one wave of blocks that is this full, or else as so many waves.
    full_wave: float = 0.85
    many_waves: int = 4
    steps_per_block: int = 16  # in many waves; fewer make the block reduce show
    # Long-lived blocks that both load and store drift apart in memory, and lose 5%.
    steps_per_storing_block: int = 8
    min_steps_per_split: int = 4  # fewer do not repay the grid reduce
    # This bounds rounding error. It also keeps a partial that takes four squares of bytes in each
    # step within s32.
    max_steps_per_split: int = 8192
    # A level of the grid reduce combines so many partial results: a few batches of loads a thread.
    values_per_level: int = 8192
    max_fan_in: int = 1024
    # Scratch for partial results: these bytes, or one for so many that are moved.
    scratch_bytes: int = 3 << 20
    moved_per_scratch_byte: int = 111
