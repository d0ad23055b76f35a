"""The numbers of the portable attention kernels that were chosen for speed, on an H100."""

import attrs


@attrs.frozen
class AttentionTuning:
    # A split has at least this many keys, and this many for each row of its tile. Fewer would
    # not repay the partial results that it writes, and the last block's reading them.
    min_split_keys: int = 256
    split_keys_per_row: int = 8
    fan_in: int = 16  # the splits that one block joins
