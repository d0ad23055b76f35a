"""The numbers of the portable attention kernels that were chosen for speed, on an H100."""

from typing import NamedTuple

import attrs


class MmaShape(NamedTuple):
    rows: int
    keys: int  # of a step
    across: int  # warps that share out a step's keys
    blocks_per_sm: int  # at most
    fewest_blocks: int = 1  # that must fit, or the next shape is better


@attrs.frozen(cache_hash=True)
class AttentionTuning:
    # A split has at least this many keys, and this many for each row of its tile. Fewer would
    # not repay the partial results that it writes, and the last block's reading them.
    min_split_keys: int = 256
    split_keys_per_row: int = 8
    fan_in: int = 16  # the splits that one block joins
    max_decoded_rows: int = 64  # with more, the products take longer than reading the keys
    # Decoding may split into several waves, where one would be ragged. An idle place in a wave
    # costs only this much of a block's time, as the others get its bandwidth. Starting a block
    # costs as much as this many keys.
    max_waves: int = 4
    idle_loss: float = 0.17
    block_cost_keys: int = 16
    # The first that suits is taken. Decoding is fastest with about 64 KB in flight for each
    # multiprocessor, in long runs: deeper pipelines lose 1%, and TMA gains nothing. Otherwise 32
    # rows to a warp halve its reads of shared memory. Wide heads take fewer keys at a time.
    shapes: tuple[MmaShape, ...] = (
        MmaShape(16, 128, 4, 4, 4),
        MmaShape(16, 128, 4, 2, 2),
        MmaShape(16, 64, 4, 2),
        MmaShape(32, 128, 2, 2, 2),
        MmaShape(128, 64, 1, 3, 2),
        MmaShape(64, 64, 1, 4),
        MmaShape(64, 16, 1, 4),
    )
    # A backward block's own rows, and then how many of the other side's it takes at a time, with
    # the blocks that must fit a multiprocessor.
    gradient_rows: int = 64
    gradient_steps: tuple[tuple[int, int], ...] = ((64, 2), (32, 2), (32, 1), (16, 1))
    gradient_blocks: int = 3
