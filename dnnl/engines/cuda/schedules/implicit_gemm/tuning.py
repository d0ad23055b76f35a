"""Measured on an H100."""

import attrs


@attrs.frozen
class ImplicitGemmTuning:
    # TMA pads each tap's channels to 128 bytes. Below this share of them, cp.async does better.
    min_step_share: float = 0.4
    min_group_channels: int = 8
    min_simt_outputs: int = 48  # with fewer, the generic kernel is faster
    splits: int = 0


@attrs.frozen
class HaloTuning:
    max_columns: int = 128  # with more, im2col's loads are repaid
    min_tile_share: float = 0.7  # of the tiles' results that must lie in the image
    # Warpgroups that take turns at the tensor cores, for up to 64 columns and for more.
    consumers: tuple[int, int] = (4, 3)
    max_stages: int = 4
    min_gradient_tiles: int = 4  # for a block, to repay writing out its sums
