"""Plans conv_generic.cuh and conv_generic_weights.cuh, which take every convolution."""

from math import prod

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import describe
from dnnl.core.symbolic import gcd
from dnnl.core.tags import Tag
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Member, Pointer, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import WARP
from dnnl.engines.cuda.schedules.conv.channel_tile import ChannelTile
from dnnl.engines.cuda.schedules.conv.epilogue import ConvEpilogue
from dnnl.engines.cuda.schedules.conv.factors import GROUP, INPUT, OUTPUT, ConvFactor, images_along
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.conv.tuning import THREADS, GenericConvTuning
from dnnl.engines.cuda.schedules.conv.windows import window_axis
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import Convolution, WeightsGradient
from dnnl.ir.operands import Operand

_BOUNDS = LaunchBounds(THREADS, 3)
_VECTOR_BYTES = 32  # of sums
_COLUMNS = 8


def _tile(node: Convolution, outputs: int, inputs: int) -> ChannelTile:
    """With at most so many channels of the results, and of a group of the data."""
    if node.in_channels == node.out_channels == 1:
        return ChannelTile(gcd(node.groups, outputs, 4), 1, 1)
    return ChannelTile(1, gcd(node.out_channels, outputs), gcd(node.in_channels, inputs))


@conv_schedule
def conv_generic(conv: ConvFusion) -> list[Kernel]:
    return _weights_gradient(conv) if isinstance(conv.node, WeightsGradient) else _results(conv)


def direct_sums(
    conv: ConvFusion, tile: ChannelTile, columns: int, data: ConvFactor, weights: ConvFactor
) -> Struct:
    node = conv.node
    return Struct(
        "DirectSums",
        (node.type, columns),
        tile.to_struct(),
        data.to_struct(CHANNEL, data.width(CHANNEL, tile.sources)),
        tile.vectors(conv, weights),
        *map(window_axis, conv.windows, conv.kernel),
        FastDivmod(node.out_channels),
        Index(node.in_channels),
    )


def _lanes(conv: ConvFusion, tile: ChannelTile) -> int:
    """The vectors of channels that neighbouring threads take. They share a wide group's data."""
    node, most = conv.node, conv.gpu.tuning(GenericConvTuning).lanes
    vectors = node.groups * node.out_channels // tile.results
    return most if node.out_channels % (most * tile.outputs) == 0 else vectors


def _results(conv: ConvFusion) -> list[Kernel]:
    node, (planes, rows, across) = conv.node, conv.windows
    channels, widest = node.groups * node.out_channels, _VECTOR_BYTES // ITEM_SIZES[node.type]
    phases, length = min(across.up, across.result), ceil_div(across.result, across.up)
    lines = node.images * planes.result * rows.result * phases
    tile, columns = _tile(node, widest, 4), _COLUMNS
    enough = conv.gpu.multiprocessors * conv.gpu.tuning(GenericConvTuning).min_threads_per_sm
    if length < 4 or lines * length * channels < enough * columns * tile.results:
        tile, columns = _tile(node, 4, 4), 1
    strips = ceil_div(length, columns)
    threads = lines * strips * (channels // tile.results)

    data = images_along(conv, node.args[0], node.data_dims, CHANNEL)
    weights = tile.weights(
        conv, threads * prod(conv.kernel) * node.in_channels * tile.results // WARP
    )
    epilogue = ConvEpilogue(conv, CHANNEL, tile.results)
    digits = _lanes(conv, tile), phases, strips, rows.result, planes.result, node.images
    parameter = Struct(
        "ConvGeneric",
        (),
        direct_sums(conv, tile, columns, data, weights),
        epilogue.to_struct(),
        *map(FastDivmod, digits),
        *map(Index, (threads, across.result, channels)),
    )
    spans = (each.tensor.span.length for each in (data, weights))
    kernel = Kernel(
        "schedules/conv/conv_generic.cuh",
        parameter,
        ceil_div(threads, THREADS),
        max(threads, conv.max_index(columns), epilogue.space.max_offset, *spans),
        f"{columns} columns of {tile.results} channels a thread",
        bounds=_BOUNDS,
    )
    return [*data.packing, *weights.packing, kernel]


def _weights_gradient(conv: ConvFusion) -> list[Kernel]:
    node, tuning = conv.node, conv.gpu.tuning(GenericConvTuning)
    widest = _VECTOR_BYTES // ITEM_SIZES[node.type]
    tile, channels = _tile(node, widest, 8), node.groups * node.out_channels
    data = images_along(conv, node.args[0], node.data_dims, CHANNEL)
    gradient = images_along(conv, node.args[1], node.result_dims, CHANNEL)
    pixels = node.images * prod(each.result for each in conv.windows)
    tiles = prod(node.weights_dims) // (tile.results * tile.inputs)
    wanted = ceil_div(conv.gpu.multiprocessors * tuning.gradient_threads_per_sm, tiles)
    if wanted * prod(node.weights_dims) > prod(node.data_dims) + prod(node.result_dims):
        wanted = max(wanted // 2, 1)
    part_pixels = max(ceil_div(pixels, wanted), tuning.min_part_pixels)
    parts = max(ceil_div(pixels, part_pixels), 1)
    partials, lanes = partial_weights(node, parts), _lanes(conv, tile)
    axes: list[Member] = [
        [
            *map(FastDivmod, (max(it.result, 1), taps)),
            *map(Index, (it.source, it.padding, it.dilation, it.down)),
        ]
        for it, taps in zip(conv.windows, conv.kernel, strict=True)
    ]
    digits = lanes, node.in_channels // tile.inputs, channels // tile.results // lanes
    parameter = Struct(
        "ConvGenericWeights",
        (node.type,),
        tile.to_struct(),
        data.to_struct(CHANNEL, data.width(CHANNEL, tile.sources)),
        gradient.to_struct(CHANNEL, gradient.width(CHANNEL, tile.results)),
        Pointer(partials),
        *axes,
        *map(FastDivmod, (*digits, node.out_channels)),
        *map(Index, (parts * tiles, node.in_channels, channels, pixels, part_pixels)),
    )
    spans = (each.tensor.span.length for each in (data, gradient))
    kernel = Kernel(
        "schedules/conv/conv_generic_weights.cuh",
        parameter,
        ceil_div(parts * tiles, THREADS),
        max(prod(partials.dims), parts * part_pixels, conv.max_index(1), *spans),
        f"{tile.results} x {tile.inputs} channels a thread, in {parts} parts",
        bounds=_BOUNDS,
    )
    totals = conv.summed(partials, conv.fusion, node)
    return [*data.packing, *gradient.packing, kernel, *totals]


def partial_weights(node: Convolution, parts: int) -> Operand:
    """(G, OC, IC, K..., part), which lie as [part][tap][IC][G][OC]."""
    dims = *node.weights_dims, parts
    order = len(dims) - 1, *range(3, len(dims) - 1), INPUT, GROUP, OUTPUT
    return Operand("partial sums", describe(Layout.dense(dims, Tag(order)), node.type))
