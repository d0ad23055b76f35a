"""Chooses the patch of results that a thread of conv_depthwise.cuh takes."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import require
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, REGISTER_BYTES
from dnnl.engines.cuda.schedules.conv.channel_tile import ChannelTile
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, ConvFusion
from dnnl.engines.cuda.schedules.conv.tuning import DepthwiseTuning, blocks_that_fit
from dnnl.engines.cuda.schedules.conv.windows import MAX_SPAN, DenseWindow
from dnnl.engines.cuda.schedules.integers import ceil_div

_MAX_RESULTS = 64  # as the functor is compiled for each
MAX_SIDE = 16


class Patch(NamedTuple):
    tile: ChannelTile
    down: DenseWindow  # with one tap, if the lines of taps are a loop
    across: DenseWindow
    rows: int
    columns: int

    @property
    def results(self) -> int:
        return self.tile.results * self.rows * self.columns

    @property
    def per_plane(self) -> int:
        return self.down.pieces(self.rows) * self.across.pieces(self.columns)


def best_patch(
    conv: ConvFusion, down: DenseWindow, across: DenseWindow, widest: int
) -> tuple[Patch, int]:
    """Of up to `widest` columns. And how many blocks of them fit a multiprocessor."""
    rated = ((*_rated(conv, each), each) for each in _patches(conv, down, across, widest))
    fitting = [each for each in rated if each[1]]
    require(bool(fitting), "a thread's registers do not hold a line of its taps")
    _, blocks, patch = min(fitting, key=lambda each: each[0])
    return patch, blocks


def _patches(
    conv: ConvFusion, down: DenseWindow, across: DenseWindow, widest: int
) -> Iterator[Patch]:
    node, tuning = conv.node, conv.gpu.tuning(DepthwiseTuning)
    vector = 4 if conv.innermost == CHANNEL else 1
    inputs = {1, int(gcd(node.in_channels, vector))}
    tiles = (tile for each in inputs for tile in ChannelTile.each(node, vector, each))
    looped = [down._replace(taps=1, spacing=1, residues=1)] * (down.up == 1 < down.taps)
    enough = conv.gpu.multiprocessors * tuning.min_threads_per_sm * _MAX_RESULTS
    is_small = prod(node.result_dims) < enough
    most = max(tuning.small_patch if is_small else _MAX_RESULTS, down.up * across.up)
    # Aligned accesses may lengthen a row.
    widths = [each for each in across.counts(widest) if across.span(each, 1) + MAX_SIDE <= MAX_SPAN]
    for tile, window in product(tiles, [down, *looped]):
        for rows, columns in product(window.counts(4), widths):
            patch = Patch(tile, window, across, rows, columns)
            if patch.results <= most and window.span(rows, 1) <= MAX_SPAN:
                yield patch


def _rated(conv: ConvFusion, patch: Patch) -> tuple[float, int]:
    """About the instructions for a result, and the blocks that fit a multiprocessor."""
    node, tuning, (tile, down, across, *_) = conv.node, conv.gpu.tuning(DepthwiseTuning), patch
    words, size = ITEM_SIZES[node.type] // REGISTER_BYTES, ITEM_SIZES[node.args[0].type]
    rows, span = down.span(patch.rows, 1), across.span(patch.columns, 1)
    taps = down.taps * across.taps * tile.inputs
    turns = int(prod(conv.kernel) * node.in_channels) // taps
    runs, length = (rows * span, tile.sources) if conv.innermost == CHANNEL else (rows, span)
    # Without a loop, the sums take the registers of the rows that are done with.
    held = taps * tile.results + (patch.results if turns > 1 else patch.results // 2)
    loaded = runs * ceil_div(length * size, REGISTER_BYTES)
    blocks = blocks_that_fit(loaded + words * held + tuning.spare_registers)

    loads = runs * ceil_div(length * size, ACCESS_BYTES) + taps
    products = patch.results * taps / (down.up * across.up)
    turn = products + rows * span * tile.sources + tuning.access_cost * loads
    stores = patch.rows * (patch.columns if conv.innermost == CHANNEL else 1)
    cost = (turns * turn + tuning.access_cost * stores + tuning.patch_cost) / patch.results
    cost *= tuning.slowdowns.get(blocks, 1)
    return cost * tuning.loop_slowdown if turns > 1 else cost, blocks
