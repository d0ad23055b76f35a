"""The numbers of attention's kernels for Hopper that were chosen for speed, on an H100."""

import attrs


@attrs.frozen
class WgmmaAttentionTuning:
    rows: tuple[int, ...] = 64, 128, 192, 256  # of a forward tile: 64 for each consumer
    keys: tuple[int, ...] = 128, 96, 64  # of its steps: the first that there is room for
    # A step takes as long as if it had so many more keys, and for heads of 64 so many more rows.
    # Larger heads keep tensor cores busier, and have fewer.
    step_keys: int = 32
    step_rows: int = 150
    tile_steps: float = 0.5  # that a tile's start and end take
    # Of L2, for what the tiles of a section of heads share. Each half of the GPU keeps a copy.
    l2_share: float = 0.3
    last_waves: int = 2  # of tiles in the last section, so that the longest start early enough
    min_split_steps: int = 8  # of the backward pass, to repay a split's partial gradients
    # In that pass a block takes whole heads if they fill so much of their waves, and if what all
    # the blocks keep coming back to is at most so many times L2.
    min_wave_percent: int = 75
    owned_l2_share: float = 1.0
