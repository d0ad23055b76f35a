"""Plans conv_grouped.cuh, for sm_80 and later."""

from functools import partial

from dnnl.core.data_type import DataType
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import NOTHING, FastDivmod, Index, Member, Struct
from dnnl.engines.cuda.schedules.conv.factors import (
    INPUT,
    images_along,
    packed_weights,
    weights_in_place,
)
from dnnl.engines.cuda.schedules.conv.generic import ChannelTile, direct_sums
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, ConvFusion, conv_schedule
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

_HEADER = "schedules/conv/conv_grouped.cuh"
_SLAB = 16  # a warp's channels of results


@partial(conv_schedule, sums_bias=True)
def conv_grouped(conv: ConvFusion) -> list[Kernel]:
    node, (data_type, other) = conv.node, (each.type for each in conv.node.args)
    inputs, outputs, channels = node.in_channels, node.out_channels, node.result_dims[1]
    require(node.groups > 1, "it takes several groups")
    require(conv.gpu.architecture >= 80, "it needs mma.sync of sm_80")
    require(data_type is other and other in (DataType.f16, DataType.bf16), "it takes f16 or bf16")
    is_whole = outputs % _SLAB == 0 or outputs in (4, 8)
    sources = inputs * max(_SLAB // outputs, 1)
    is_even = inputs == outputs or channels % _SLAB == 0
    require(
        is_whole and is_even and inputs % 4 == 0 and sources in (16, 32),
        f"{_SLAB} channels of results must take whole groups of 4 or more, 16 or 32 inputs in all",
    )
    image, is_gradient = TallImage(conv), isinstance(node, WeightsGradient)
    lanes = 8 if is_gradient else 4  # that share a strip
    shape = _best(conv, image, _SLAB // lanes, int(sources) // lanes)
    in_warp, *across = column_axes(image, shape.columns, 32 // lanes)
    axes = [LaneAxis(lanes, shape.results, shape.sources), in_warp]
    axes = axes[::-1] if is_gradient else axes
    slabs = ceil_div(outputs, _SLAB)
    axes += [
        LaneAxis(slabs, _SLAB),
        LaneAxis(ceil_div(channels, slabs * _SLAB), slabs * _SLAB, sources),
    ]
    data = images_along(conv, node.args[0], node.data_dims, CHANNEL)
    require(data.width(CHANNEL, 2) == 2, "the data's pixels do not start on 4 bytes")
    sliding = Sliding(conv, image, shape, axes + across, data)
    groups: Member = [FastDivmod(outputs), Index(inputs)]
    constants = data_type, shape.sources
    if is_gradient:
        gradient = images_along(conv, node.args[1], node.result_dims, CHANNEL)
        return sliding.weights(
            _HEADER, lambda sums: Struct("WarpWeights", constants, sums, groups), gradient, 4
        )
    weights, has_zeros = weights_in_place(conv) or packed_weights(conv, data_type), outputs < _SLAB
    product = Struct(
        "WarpResults",
        (*constants, has_zeros),
        weights.to_struct(INPUT, weights.width(INPUT, 4)),
        direct_sums(conv, ChannelTile(1, 4, 1), 1, data, weights) if has_zeros else NOTHING,
        groups,
        *map(Index, (channels, *(each.result for each in reversed(conv.windows)))),
    )
    return sliding.results(_HEADER, product, weights)


def _best(conv: ConvFusion, image: TallImage, results: int, sources: int) -> StripShape:
    """The widest strips that fit the registers, and that a warp has use for."""
    tuning, across = conv.gpu.tuning(SlidingTuning), image.columns
    is_gradient = isinstance(conv.node, WeightsGradient)
    least, lanes = (4, 4) if is_gradient else (2 * across.up, 8)
    slots, rows = (image.rows.lag + 1) * image.rows.up, image.planes.taps * image.rows.down
    found = []
    for columns in (least, 2 * least):
        span = across.span(columns, 1)
        weights = image.taps * sources * (4 if is_gradient else 1)
        held = weights + slots * columns * (1 if is_gradient else results) + rows * span * sources
        fitting = [n for n, _ in tuning.register_costs if held + tuning.spare_registers <= n]
        if not fitting or max(span, 2 * columns) > MAX_SPAN:
            break
        found.append(StripShape(CHANNEL, columns, results, sources, fitting[0]))
        if lanes * columns * across.spacing >= across.result:
            break
    require(bool(found), "a warp's registers do not hold its weights and its open rows")
    return found[-1]
