"""Plans conv_sliding.cuh, for which a thread must hold all the weights of its results."""

from functools import partial

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import FastDivmod, Member, Struct
from dnnl.engines.cuda.driver.properties import REGISTER_BYTES
from dnnl.engines.cuda.schedules.conv.channel_tile import ChannelTile
from dnnl.engines.cuda.schedules.conv.depthwise import require_few_inputs
from dnnl.engines.cuda.schedules.conv.factors import ConvFactor, images_along
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, COLUMN, ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.conv.sliding import (
    MAX_COLUMNS,
    LaneAxis,
    Sliding,
    StripShape,
    strip_axes,
)
from dnnl.engines.cuda.schedules.conv.tall_image import TallImage
from dnnl.engines.cuda.schedules.conv.tuning import DepthwiseTuning, SlidingTuning, blocks_that_fit
from dnnl.engines.cuda.schedules.conv.windows import MAX_SPAN
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import WeightsGradient

_HEADER = "schedules/conv/conv_sliding.cuh"


class _InRegisters(Sliding):
    """Plans register_rows.cuh."""

    def column_width(self, factor: ConvFactor, columns: int) -> int:
        return int(factor.width(COLUMN, columns)) if self._is_dense else 1

    def data_rows(self, data: ConvFactor, tall: Member) -> Struct:
        return self._rows(data, self.shape.sources, self.span, self.width, tall)

    def gradient_rows(self, gradient: ConvFactor, tall: Member) -> Struct:
        width = self.column_width(gradient, self.shape.columns)
        return self._rows(gradient, self.shape.results, self.shape.columns, width, tall)

    @property
    def _is_dense(self) -> bool:
        return self.shape.along == COLUMN and self.image.columns.spacing == 1

    def _rows(
        self, factor: ConvFactor, channels: int, columns: int, width: int, tall: Member
    ) -> Struct:
        loader = factor.row_loader(self.shape.along, channels, columns, width, self._is_dense)
        return Struct("RegisterRows", (), loader, factor.pointer(), tall)


@partial(conv_schedule, sums_bias=True)
def conv_sliding(conv: ConvFusion) -> list[Kernel]:
    require_few_inputs(conv)
    node, least = conv.node, conv.gpu.tuning(SlidingTuning).min_slots
    image, along = TallImage(conv), conv.innermost
    if not isinstance(node, WeightsGradient):
        require(along == CHANNEL, "it takes channels last, but for the weights' gradient")
        require(image.rows.lag + 1 >= least, f"a row of data is part of fewer than {least} steps")
    tile, shape = _best(conv, image, along)
    inputs, outputs = node.in_channels, node.out_channels
    channels = [
        LaneAxis(outputs // tile.outputs, 0, tile.outputs),
        LaneAxis(node.groups // tile.groups, 0, tile.groups * outputs, tile.groups * inputs),
    ]
    strips = strip_axes(image, shape.columns)
    axes = channels + strips if along == CHANNEL else strips + channels
    sliding = _InRegisters(conv, image, shape, axes)
    data, across = images_along(conv, node.args[0], node.data_dims, along), image.columns
    sliding.width = sliding.column_width(data, shape.columns * across.down // across.up)
    if isinstance(node, WeightsGradient):
        gradient = images_along(conv, node.args[1], node.result_dims, along)
        product = partial(Struct, "ThreadWeights", (node.type,), tile.to_struct())
        return sliding.weights(_HEADER, product, data, gradient)
    weights = tile.weights(conv, sliding.warps * image.taps * inputs * tile.results)
    members = tile.to_struct(), tile.vectors(conv, weights), FastDivmod(outputs)
    return sliding.results(_HEADER, Struct("ThreadResults", (node.type,), *members), data, weights)


def _best(conv: ConvFusion, image: TallImage, along: int) -> tuple[ChannelTile, StripShape]:
    """The fewest instructions for a result, where more registers cost a share of the warps."""
    node, tuning, across = conv.node, conv.gpu.tuning(SlidingTuning), image.columns
    words, size = ITEM_SIZES[node.type] // REGISTER_BYTES, ITEM_SIZES[node.args[0].type]
    rows, up = image.step_rows, image.rows.up
    found, costs = [], conv.gpu.tuning(DepthwiseTuning)
    for tile in ChannelTile.each(node, 4 if along == CHANNEL else 1, int(node.in_channels)):
        for columns in across.counts(8):
            span = across.span(columns, 1)
            weights, results = image.taps * tile.inputs * tile.results, columns * tile.results * up
            loaded = rows * span * ceil_div(tile.sources * size, REGISTER_BYTES)
            held = weights + (image.rows.lag + 1) * results + rows * span * tile.sources
            needed = words * held + loaded
            blocks = blocks_that_fit(needed + tuning.spare_registers)
            if not blocks or span + MAX_COLUMNS > MAX_SPAN or columns > MAX_COLUMNS:
                break
            cost = costs.slowdowns.get(blocks, 1)
            accesses = rows * span + columns * up
            work = weights * columns // across.up + rows * span * tile.sources
            cost *= (work + costs.access_cost * accesses + tuning.step_cost) / results
            shape = StripShape(along, columns, tile.results, tile.sources, blocks)
            found.append((cost, tile, shape))
    require(bool(found), "a thread's registers do not hold its weights and its open rows")
    return min(found)[1:]
