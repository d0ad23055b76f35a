"""Plans conv_grouped.cuh and conv_banded.cuh, with staged_rows.cuh, for sm_80 and later."""

from collections.abc import Callable
from functools import partial
from math import prod

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import NOTHING, FastDivmod, Index, Member, Struct
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, LINE_BYTES, RESERVED_SHARED_BYTES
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
from dnnl.engines.cuda.schedules.conv.sliding import (
    MAX_COLUMNS,
    LaneAxis,
    Sliding,
    StripShape,
    strip_axes,
)
from dnnl.engines.cuda.schedules.conv.tall_image import TallImage
from dnnl.engines.cuda.schedules.conv.tuning import THREADS, SlidingTuning, blocks_that_fit
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import WeightsGradient

_ITEM_BYTES = 2
_CHUNK = ACCESS_BYTES // _ITEM_BYTES  # channels
_SLAB = 16  # a warp's channels of results, in groups


class _Staged(Sliding):
    """Shared memory holds the finished sums, or else the gradient's stages, and then the data's."""

    def __init__(self, conv: ConvFusion, shape: StripShape, strips: int) -> None:
        node, tuning, across = conv.node, conv.gpu.tuning(SlidingTuning), TallImage(conv).columns
        # A block's strips lie in several images, where fewer of them then overhang.
        count = ceil_div(across.result, shape.columns * across.spacing)
        choices = (n for n in (1, 2, 4, 8) if n <= strips)
        dividing = (each for each in choices if node.images % each == 0)
        abreast = min(dividing, key=lambda each: round_up(count, strips // each))
        image = TallImage(conv, abreast)
        self._strip_count, self._stages = strips, tuning.stages
        self._channels = THREADS // strips * shape.results

        if isinstance(node, WeightsGradient):
            self._base = self._stages * strips * self._pitch(shape.columns, shape.results)
        else:
            self._base = (
                THREADS * image.rows.up * shape.columns * shape.results * ITEM_SIZES[node.type]
            )
        pitch, rows = self._pitch(across.span(shape.columns, 1), shape.sources), image.step_rows
        self.shared_bytes = self._base + self._stages * rows * strips * pitch
        fitting = conv.gpu.shared_bytes_per_sm // (self.shared_bytes + RESERVED_SHARED_BYTES)
        require(fitting > 0, "its stages do not fit shared memory")

        adjacent, images, *others = strip_axes(image, shape.columns, strips // abreast)
        lanes = LaneAxis(THREADS // strips, 0, shape.results)
        blocks = LaneAxis(ceil_div(node.data_dims[1], self._channels), 0, *[self._channels] * 2)
        shape = shape._replace(blocks_per_sm=min(shape.blocks_per_sm, fitting))
        drifts = node.data_dims[1] % self._channels > 0 and not isinstance(node, WeightsGradient)
        super().__init__(conv, image, shape, [lanes, adjacent, images, blocks, *others], drifts)

    def data_rows(self, data: ConvFactor, tall: Member) -> Struct:
        return self._rows(data, self.span, self.shape.sources, self._base, tall)

    def gradient_rows(self, gradient: ConvFactor, tall: Member) -> Struct:
        return self._rows(gradient, self.shape.columns, self.shape.results, 0, tall)

    def _pitch(self, columns: int, own: int) -> int:
        """Each strip starts on the bank after those that four lanes of the last one read."""
        turn = max(4 * own * _ITEM_BYTES, LINE_BYTES // self._strip_count)
        return round_up(columns * self._channels * _ITEM_BYTES, LINE_BYTES) + turn

    def _rows(self, factor: ConvFactor, columns: int, own: int, base: int, tall: Member) -> Struct:
        require(factor.width(CHANNEL, _CHUNK) == _CHUNK, "its pixels do not start on 16 bytes")
        layout = self._strip_count, self._channels, columns, own, self._pitch(columns, own)
        constants = factor.tensor.data_type, *layout, self._stages, base
        return Struct("StagedRows", constants, factor.pointer(), tall, Index(factor.dims[CHANNEL]))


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
    node, data_type, header = conv.node, _factors_type(conv), "schedules/conv/conv_grouped.cuh"
    is_gradient, group = isinstance(node, WeightsGradient), node.out_channels
    least = 2 if is_gradient else 4
    is_taken = node.in_channels == group >= least and 2 * _SLAB % group == 0
    require(is_taken, f"a group must have {least} to 32 channels, a power of two, on both sides")
    finish: list[Kernel] = []
    if conv.innermost != CHANNEL and not is_gradient:
        least = conv.gpu.tuning(SlidingTuning).min_transposed_group
        require(group >= least, f"groups of fewer than {least} do not repay two transposes")
        conv, finish = conv.with_channels_last()
    image, slabs = TallImage(conv), 2 if group > _SLAB else 1
    data, slots = images_along(conv, node.args[0], node.data_dims, CHANNEL), image.slots
    if is_gradient:
        shape = _best(
            conv, 4, 2, 2 * slabs, lambda columns: 8 * slabs * image.taps + slots * columns
        )
        gradient = images_along(conv, node.args[1], node.result_dims, CHANNEL)

        def product(sums: Struct) -> Struct:
            return Struct("GroupedWeights", (data_type, shape.sources), sums, FastDivmod(group))

        return _Staged(conv, shape, 4).weights(header, product, data, gradient, summed=4)
    held = 4 * slabs * image.taps
    shape = _best(
        conv, 2 * image.columns.up, 4, 4 * slabs, lambda columns: held + 4 * slots * columns
    )
    weights = weights_in_place(conv) or packed_weights(conv, data_type)
    results = Struct(
        "GroupedResults",
        (data_type, shape.sources),
        weights.to_struct(INPUT, weights.width(INPUT, 4)),
        _exact_sums(conv, ChannelTile(1, 4, 1), data, weights) if group < _SLAB else NOTHING,
        FastDivmod(group),
        Index(node.result_dims[1]),
    )
    return _Staged(conv, shape, 8).results(header, results, data, weights) + finish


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
    return _Staged(conv, shape, 8).results("schedules/conv/conv_banded.cuh", product, data, weights)
