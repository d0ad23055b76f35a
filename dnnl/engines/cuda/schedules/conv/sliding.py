"""Plans sliding.cuh, for a product that says how a warp's lanes share out the strips."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from dnnl.core.layout import Dims, Layout
from dnnl.core.memory_desc import describe
from dnnl.core.tags import Tag
from dnnl.engines.cuda.codegen.params import NOTHING, FastDivmod, Index, Member, Pointer, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import REGISTERS, WARP
from dnnl.engines.cuda.schedules.conv.epilogue import ConvEpilogue
from dnnl.engines.cuda.schedules.conv.factors import GROUP, INPUT, OUTPUT, ConvFactor
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, COLUMN, ConvFusion
from dnnl.engines.cuda.schedules.conv.tall_image import TallImage
from dnnl.engines.cuda.schedules.conv.tuning import SlidingTuning
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import WeightsGradient
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand

MAX_SPAN = 64  # columns of data, as a mask has a bit for each
_AXES = 6


class LaneAxis(NamedTuple):
    """A digit of a lane's number, and how far it moves the lane's strip."""

    extent: int
    channel: int = 0
    source_channel: int = 0
    column: int = 0
    source_column: int = 0
    part: int = 0


class StripShape(NamedTuple):
    along: int  # CHANNEL or COLUMN, as accesses lie
    columns: int
    results: int  # channels
    sources: int
    registers: int


def column_axes(image: TallImage, columns: int, lanes: int = 1) -> list[LaneAxis]:
    """For the strips that so many lanes of a warp take, the dilation's residues, and the rest."""
    across = image.columns
    step = columns * across.spacing
    source_step, count = step * across.down // across.up, ceil_div(across.result, step * lanes)
    return [
        LaneAxis(lanes, 0, 0, step, source_step, 1),
        LaneAxis(across.residues, 0, 0, 1, across.down, lanes),
        LaneAxis(count, 0, 0, step * lanes, source_step * lanes, lanes * across.residues),
    ]


class Sliding:
    """Cuts the tall image into ranges, so that all the warps run at once and end together."""

    def __init__(
        self,
        conv: ConvFusion,
        image: TallImage,
        shape: StripShape,
        axes: Sequence[LaneAxis],
        data: ConvFactor,
    ) -> None:
        self._conv, self._image, self._shape, self._axes, self._data = (
            conv,
            image,
            shape,
            axes,
            data,
        )
        self._tuning = tuning = conv.gpu.tuning(SlidingTuning)
        self._is_gradient = isinstance(conv.node, WeightsGradient)
        blocks = min(REGISTERS // (tuning.threads * shape.registers), tuning.max_blocks_per_sm)
        self._bounds = LaunchBounds(tuning.threads, blocks)
        self._warps = ceil_div(prod(each.extent for each in axes), WARP)
        self._steps = image.steps + image.shift * self._is_gradient
        resident = conv.gpu.multiprocessors * blocks * tuning.threads // WARP
        least = tuning.min_gradient_steps if self._is_gradient else tuning.min_steps
        waves = max(tuning.waves, ceil_div(tuning.min_ranges * self._warps, resident))
        self._range_steps = max(ceil_div(self._steps, resident * waves // self._warps), least)
        self.ranges = ceil_div(self._steps, self._range_steps)
        across = image.columns
        self._own = shape.columns * across.down // across.up  # columns of data, without the halo
        self._width = self._column_width(data, self._own)
        self.span = across.span(shape.columns, self._width)

    @property
    def warps(self) -> int:
        return self.ranges * self._warps

    def results(self, header: str, product: Struct, weights: ConvFactor) -> list[Kernel]:
        conv, image, shape = self._conv, self._image, self._shape
        is_dense = image.columns.spacing == 1
        widest = shape.results if shape.along == CHANNEL else shape.columns if is_dense else 1
        epilogue = ConvEpilogue(conv, shape.along, widest)
        dims = *conv.node.result_dims[:2], *(each.result for each in conv.windows)
        order = (0, 2, 3, 4, 1) if shape.along == CHANNEL else tuple(range(5))
        positions = image.results(Layout.dense(dims, Tag(order)).strides, 0)
        members = self._data_rows(0), product, epilogue.to_struct(), self._strips(), positions
        reach = max(epilogue.space.max_offset, weights.tensor.span.length)
        return [*weights.packing, *self._kernels(header, "SlidingResults", members, reach)]

    def weights(
        self, header: str, product: Callable[[Struct], Struct], gradient: ConvFactor, lanes: int = 1
    ) -> list[Kernel]:
        """`product` is made from where its sums go. It adds up so many lanes' strips itself."""
        conv, image, shape = self._conv, self._image, self._shape
        node, lag = conv.node, image.rows.lag
        parts = prod(each.extent for each in self._axes if each.part)
        partials, place = self._partials(node.weights_dims, parts // lanes)
        later, bias = conv.summed(partials, conv.fusion, node), NOTHING
        if conv.bias and conv.bias[1].args[0] is node.args[1].to(node.type):
            output, total = conv.bias
            totals, bias = self._partials(output.dims, parts)
            later += conv.summed(totals, Fusion(output.dims, {output: total}), total)
        else:
            later += conv.bias_kernels()
        width = self._column_width(gradient, shape.columns)
        walk = image.results(gradient.strides, lag)
        rows = self._rows(gradient, shape.results, shape.columns, width, walk)
        members = self._data_rows(lag), rows, product(place), bias, self._strips()
        reach = max(prod(partials.dims), gradient.tensor.span.length)
        return [*gradient.packing, *self._kernels(header, "SlidingWeights", members, reach), *later]

    def _partials(self, dims: Dims, parts: int) -> tuple[Operand, Struct]:
        """Neighbouring lanes' sums lie together."""
        rank, data_type = len(dims), self._conv.node.type
        lanes = (
            (rank + 1, GROUP, OUTPUT) if self._shape.along == CHANNEL else (GROUP, OUTPUT, rank + 1)
        )
        layout = Layout.dense(
            (*dims, self.ranges, parts), Tag((*range(3, rank), INPUT, rank, *lanes))
        )
        operand = Operand("partial sums", describe(layout, data_type))
        strides = (layout.strides[dim] for dim in (rank, rank + 1, OUTPUT, INPUT))
        return operand, Struct("PartialSums", (data_type,), Pointer(operand), *map(Index, strides))

    def _column_width(self, factor: ConvFactor, columns: int) -> int:
        is_vector = self._shape.along == COLUMN and self._image.columns.spacing == 1
        return int(factor.width(COLUMN, columns)) if is_vector else 1

    def _data_rows(self, delay: int) -> Struct:
        walk = self._image.data(self._data.strides, delay)
        return self._rows(self._data, self._shape.sources, self.span, self._width, walk)

    def _rows(
        self, factor: ConvFactor, channels: int, columns: int, width: int, walk: Member
    ) -> Struct:
        is_last = self._shape.along == CHANNEL
        width = factor.width(CHANNEL, channels) if is_last else width
        is_dense = not is_last and self._image.columns.spacing == 1
        constants = factor.tensor.data_type, channels, columns, width, is_last, is_dense
        return Struct("StripRows", constants, factor.pointer(), walk)

    def _strips(self) -> Member:
        node, axes = self._conv.node, [*self._axes, *[LaneAxis(1)] * (_AXES - len(self._axes))]
        first = self._image.columns.first_source(self._width)
        digits: list[Member] = [[FastDivmod(it.extent), *map(Index, it[1:])] for it in axes]
        return [
            *digits,
            FastDivmod(self._warps),
            *map(Index, (node.groups * node.out_channels, first, self._range_steps, self._steps)),
        ]

    def _kernels(
        self, header: str, name: str, members: Sequence[Member], reach: int
    ) -> list[Kernel]:
        shape, data, bounds = self._shape, self._data, self._bounds
        prefetching = self._tuning.prefetch_steps, max(self.span - self._own, 0) // 2, self._own
        stencil = self._image.stencil(shape.columns, self._width)
        counted = self.warps * WARP, 2 * self._steps + self._conv.max_index(8 * shape.columns)
        kernel = Kernel(
            header,
            Struct(name, prefetching, stencil, *members),
            ceil_div(self.warps * WARP, bounds.threads),
            max(reach, data.tensor.span.length, *counted),
            f"strips of {shape.columns} columns and {shape.results} channels"
            f" {'first' if shape.along == COLUMN else 'last'}, {self._range_steps} steps each",
            bounds=bounds,
        )
        return [*data.packing, kernel]
