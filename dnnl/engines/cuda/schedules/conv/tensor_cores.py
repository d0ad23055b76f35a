"""Plans conv_grouped.cuh and conv_banded.cuh, for sm_80 and later."""

from collections.abc import Callable
from functools import partial
from math import prod

from dnnl.core.data_type import DataType
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import NOTHING, FastDivmod, Index, Struct
from dnnl.engines.cuda.schedules.conv.channel_tile import ChannelTile
from dnnl.engines.cuda.schedules.conv.factors import (
    GROUP,
    INPUT,
    ConvFactor,
    images_along,
    packed_weights,
    weights_in_place,
)
from dnnl.engines.cuda.schedules.conv.generic import direct_sums
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.conv.sliding import MAX_COLUMNS, StripShape
from dnnl.engines.cuda.schedules.conv.staged_rows import StagedSliding
from dnnl.engines.cuda.schedules.conv.tall_image import TallImage
from dnnl.engines.cuda.schedules.conv.tuning import THREADS, SlidingTuning, blocks_that_fit
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import WeightsGradient

_GROUPED = "schedules/conv/conv_grouped.cuh"
_SLAB = 16  # a warp's channels of results, in groups


def _factors_type(conv: ConvFusion) -> DataType:
    data_type, other = (each.type for each in conv.node.args)
    require(conv.node.groups > 1, "it takes several groups")
    require(conv.gpu.architecture >= 80, "it needs cp.async and mma.sync of sm_80")
    require(data_type is other and other in (DataType.f16, DataType.bf16), "it takes f16 or bf16")
    return data_type


def _best(
    conv: ConvFusion, least: int, results: int, sources: int, held: Callable[[int], int]
) -> StripShape:
    """The widest strips whose rows fit the registers, beside what is `held` for so many columns."""
    tuning, image, found = conv.gpu.tuning(SlidingTuning), TallImage(conv), list[StripShape]()
    across, columns, results_count = image.columns, least, prod(conv.node.result_dims)
    is_gradient = isinstance(conv.node, WeightsGradient)
    while columns <= MAX_COLUMNS // 2:
        rows = image.step_rows * across.span(columns, 1) * sources
        blocks = blocks_that_fit(held(columns) + rows + tuning.spare_registers)
        step = conv.gpu.multiprocessors * blocks * THREADS * results * columns * image.rows.up
        is_short = results_count < tuning.min_wide_steps * step and not is_gradient
        overhangs = across.pieces(columns) * columns > across.pieces(least) * least
        # Only a long halo repays having two blocks on a multiprocessor.
        is_costly = blocks < 3 and across.span(columns, 1) < 1.5 * columns * across.down
        if not blocks or (found and (overhangs or is_costly or (is_short and blocks < 4))):
            break
        found.append(StripShape(CHANNEL, columns, results, sources, blocks))
        columns *= 2
    require(bool(found), "a warp's registers do not hold its weights and its open rows")
    return found[-1]


def _exact_sums(
    conv: ConvFusion, tile: ChannelTile, data: ConvFactor, weights: ConvFactor
) -> Struct:
    sizes = conv.node.result_dims[1], *(each.result for each in reversed(conv.windows))
    return Struct("ExactSums", (), direct_sums(conv, tile, 1, data, weights), *map(Index, sizes))


@partial(conv_schedule, sums_bias=True)
def conv_grouped(conv: ConvFusion) -> list[Kernel]:
    node, data_type = conv.node, _factors_type(conv)
    is_gradient, group = isinstance(node, WeightsGradient), node.out_channels
    least = 2 if is_gradient else 4
    is_taken = node.in_channels == group >= least and 2 * _SLAB % group == 0
    require(is_taken, f"a group must have {least} to 32 channels, a power of two, on both sides")
    slabs = 2 if group > _SLAB else 1
    if is_gradient:
        return _grouped_weights(conv, data_type, slabs)
    if conv.innermost == CHANNEL:
        return _grouped_results(conv, data_type, slabs)
    least = conv.gpu.tuning(SlidingTuning).min_transposed_group
    require(group >= least, f"groups of fewer than {least} do not repay two transposes")
    conv, finish = conv.with_channels_last()
    return _grouped_results(conv, data_type, slabs) + finish


def _grouped_results(conv: ConvFusion, data_type: DataType, slabs: int) -> list[Kernel]:
    node, image, sources = conv.node, TallImage(conv), 4 * slabs
    held, least = sources * image.taps, 2 * image.columns.up
    shape = _best(conv, least, 4, sources, lambda columns: held + 4 * image.slots * columns)
    data = images_along(conv, node.args[0], node.data_dims, CHANNEL)
    weights = weights_in_place(conv) or packed_weights(conv, data_type)
    has_zeros = node.out_channels < _SLAB
    product = Struct(
        "GroupedResults",
        (data_type, sources),
        weights.to_struct(INPUT, weights.width(INPUT, 4)),
        _exact_sums(conv, ChannelTile(1, 4, 1), data, weights) if has_zeros else NOTHING,
        FastDivmod(node.out_channels),
        Index(node.result_dims[1]),
    )
    return StagedSliding(conv, shape, 8).results(_GROUPED, product, data, weights)


def _grouped_weights(conv: ConvFusion, data_type: DataType, slabs: int) -> list[Kernel]:
    node, image, sources = conv.node, TallImage(conv), 2 * slabs
    held = 4 * sources * image.taps
    shape = _best(conv, 4, 2, sources, lambda columns: held + image.slots * columns)
    data = images_along(conv, node.args[0], node.data_dims, CHANNEL)
    gradient = images_along(conv, node.args[1], node.result_dims, CHANNEL)

    def product(sums: Struct) -> Struct:
        return Struct("GroupedWeights", (data_type, sources), sums, FastDivmod(node.out_channels))

    return StagedSliding(conv, shape, 4).weights(_GROUPED, product, data, gradient, summed=4)


@conv_schedule
def conv_banded(conv: ConvFusion) -> list[Kernel]:
    node, data_type = conv.node, _factors_type(conv)
    require(not isinstance(node, WeightsGradient), "it finds no weights' gradient")
    require(node.in_channels == node.out_channels == 1, "a group has several channels")
    require(conv.innermost == CHANNEL, "it takes channels last")
    image, least = TallImage(conv), conv.gpu.tuning(SlidingTuning).min_banded_taps
    across = image.columns
    require(across.up <= 2, "it transposes no stride above 2")
    require(across.taps >= least * across.up, f"a result has fewer than {least} taps across")
    slices = ceil_div(across.span(2, 1), 4)
    held = 4 * slices * image.taps // across.taps
    shape = _best(conv, 4, 2, 2, lambda columns: held + 2 * image.slots * columns)
    data = images_along(conv, node.args[0], node.data_dims, CHANNEL)
    weights = weights_in_place(conv) or packed_weights(conv, data_type)
    exact = _exact_sums(conv, ChannelTile(2, 1, 1), data, weights)
    product = Struct("BandedResults", (data_type, slices), weights.to_struct(GROUP, 1), exact)
    return StagedSliding(conv, shape, 8).results(
        "schedules/conv/conv_banded.cuh", product, data, weights
    )
