"""Plans conv_depthwise.cuh, for which a thread must hold all the weights of its results."""

from collections.abc import Iterator
from functools import partial

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import FastDivmod, Member, Struct
from dnnl.engines.cuda.driver.properties import REGISTER_BYTES
from dnnl.engines.cuda.schedules.conv.factors import (
    GROUP,
    OUTPUT,
    ConvFactor,
    images_along,
    packed_weights,
    weights_in_place,
)
from dnnl.engines.cuda.schedules.conv.generic import ChannelTile
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, COLUMN, ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.conv.sliding import (
    MAX_COLUMNS,
    MAX_SPAN,
    LaneAxis,
    Sliding,
    StripShape,
    strip_axes,
)
from dnnl.engines.cuda.schedules.conv.tall_image import TallImage
from dnnl.engines.cuda.schedules.conv.tuning import SlidingTuning
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import WeightsGradient

_HEADER = "schedules/conv/conv_depthwise.cuh"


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
        is_last = self.shape.along == CHANNEL
        width = factor.width(CHANNEL, channels) if is_last else width
        constants = factor.tensor.data_type, channels, columns, width, is_last, self._is_dense
        return Struct("RegisterRows", constants, factor.pointer(), tall)


@partial(conv_schedule, sums_bias=True)
def conv_depthwise(conv: ConvFusion) -> list[Kernel]:
    node, most = conv.node, conv.gpu.tuning(SlidingTuning).max_inputs
    require(node.groups > 1, "it takes several groups")
    require(node.in_channels <= most, f"a group has more than {most} input channels")
    image, along = TallImage(conv), conv.innermost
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
    weights, vector = _weights(conv, tile, along, sliding.warps * image.taps)
    members = tile.to_struct(), vector, FastDivmod(outputs)
    return sliding.results(_HEADER, Struct("ThreadResults", (node.type,), *members), data, weights)


def _weights(
    conv: ConvFusion, tile: ChannelTile, along: int, loads: int
) -> tuple[ConvFactor, Struct]:
    """With channels last, each lane has other weights. Scattered ones may repay being packed."""
    weights, node = weights_in_place(conv), conv.node
    dim = GROUP if node.out_channels == 1 else OUTPUT
    if weights:
        is_one_run = weights.strides[GROUP] == weights.strides[OUTPUT] * node.out_channels
        limit = conv.gpu.multiprocessors * conv.gpu.tuning(SlidingTuning).max_scattered_loads
        is_cheap = along == COLUMN or loads * tile.results * tile.inputs <= limit
        is_vector = 1 in (tile.groups, tile.outputs) or is_one_run
        if is_vector and (is_cheap or weights.is_contiguous(dim)):
            return weights, weights.to_struct(dim, weights.width(dim, tile.results))
    weights = packed_weights(conv, node.type)
    return weights, weights.to_struct(dim, weights.width(dim, tile.results))


def _tiles(conv: ConvFusion, along: int) -> Iterator[ChannelTile]:
    node = conv.node
    inputs, outputs = int(node.in_channels), node.out_channels
    for results in (4, 2, 1) if along == CHANNEL else (1,):
        if outputs % results == 0:
            yield ChannelTile(1, results, inputs)
        elif results % outputs == 0 and node.groups % (results // outputs) == 0:
            yield ChannelTile(results // int(outputs), int(outputs), inputs)


def _best(conv: ConvFusion, image: TallImage, along: int) -> tuple[ChannelTile, StripShape]:
    """The fewest instructions for a result, where more registers cost a share of the warps."""
    node, tuning, across = conv.node, conv.gpu.tuning(SlidingTuning), image.columns
    words, size = ITEM_SIZES[node.type] // REGISTER_BYTES, ITEM_SIZES[node.args[0].type]
    rows, up = image.planes.taps * image.rows.down, image.rows.up
    found = []
    for tile in _tiles(conv, along):
        for columns in (across.up * each for each in (1, 2, 4, 8)):
            span = across.span(columns, 1)
            weights, results = image.taps * tile.inputs * tile.results, columns * tile.results * up
            loaded = rows * span * ceil_div(tile.sources * size, REGISTER_BYTES)
            held = weights + (image.rows.lag + 1) * results + rows * span * tile.sources
            needed = words * held + loaded
            blocks = tuning.blocks_that_fit(needed)
            if not blocks or span + 8 > MAX_SPAN or columns > MAX_COLUMNS:
                break
            cost = tuning.costs_by_blocks[blocks]
            accesses = rows * span + columns * up
            work = weights * columns // across.up + rows * span * tile.sources
            cost *= (work + tuning.access_cost * accesses + tuning.step_cost) / results
            shape = StripShape(along, columns, tile.results, tile.sources, blocks)
            found.append((cost, tile, shape))
            if columns * across.spacing >= across.result:
                break
    require(bool(found), "a thread's registers do not hold its weights and its open rows")
    return min(found)[1:]
