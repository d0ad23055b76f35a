"""Plans conv_depthwise.cuh, for which a thread must hold all the weights of its results."""

from collections.abc import Iterator
from functools import partial

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import FastDivmod, Struct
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
    MAX_SPAN,
    LaneAxis,
    Sliding,
    StripShape,
    column_axes,
)
from dnnl.engines.cuda.schedules.conv.tall_image import TallImage
from dnnl.engines.cuda.schedules.conv.tuning import SlidingTuning
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import WeightsGradient

_HEADER = "schedules/conv/conv_depthwise.cuh"


@partial(conv_schedule, sums_bias=True)
def conv_depthwise(conv: ConvFusion) -> list[Kernel]:
    node, most = conv.node, conv.gpu.tuning(SlidingTuning).max_inputs
    require(node.groups > 1, "it takes several groups")
    require(node.in_channels <= most, f"a group has more than {most} input channels")
    image, along = TallImage(conv), conv.innermost
    tile, shape = _best(conv, image, along)
    inputs, outputs = node.in_channels, node.out_channels
    channels = [
        LaneAxis(outputs // tile.outputs, tile.outputs),
        LaneAxis(node.groups // tile.groups, tile.groups * outputs, tile.groups * inputs),
    ]
    columns = column_axes(image, shape.columns)
    data = images_along(conv, node.args[0], node.data_dims, along)
    axes = channels + columns if along == CHANNEL else columns + channels
    sliding = Sliding(conv, image, shape, axes, data)
    base = Struct("ThreadProduct", (node.type, sliding.span), tile.to_struct())
    if isinstance(node, WeightsGradient):
        gradient = images_along(conv, node.args[1], node.result_dims, along)
        return sliding.weights(
            _HEADER, lambda sums: Struct("ThreadWeights", (), base, sums), gradient
        )
    weights, vector = _weights(conv, tile, along, sliding.warps * image.taps)
    product = Struct("ThreadResults", (), base, vector, FastDivmod(outputs))
    return sliding.results(_HEADER, product, weights)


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
            needed = words * held + loaded + tuning.spare_registers
            fitting = [each for each in tuning.register_costs if needed <= each[0]]
            if not fitting or max(span + 8, 2 * columns) > MAX_SPAN:
                break
            registers, cost = fitting[0]
            accesses = rows * span + columns * up
            work = weights * columns // across.up + rows * span * tile.sources
            cost *= (work + tuning.access_cost * accesses + tuning.step_cost) / results
            shape = StripShape(along, columns, tile.results, tile.sources, registers)
            found.append((cost, tile, shape))
            if columns * across.spacing >= across.result:
                break
    require(bool(found), "a thread's registers do not hold its weights and its open rows")
    return min(found)[1:]
