"""Plans sliding_results.cuh and sliding_weights.cuh, for any product."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from dnnl.core.layout import Dims, Layout
from dnnl.core.memory_desc import describe
from dnnl.core.tags import Tag
from dnnl.engines.cuda.codegen.params import NOTHING, FastDivmod, Index, Member, Pointer, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import WARP
from dnnl.engines.cuda.schedules.conv.epilogue import ConvEpilogue, positions_of
from dnnl.engines.cuda.schedules.conv.factors import GROUP, INPUT, OUTPUT, ConvFactor
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, COLUMN, ConvFusion
from dnnl.engines.cuda.schedules.conv.tall_image import TallImage
from dnnl.engines.cuda.schedules.conv.tuning import THREADS, SlidingTuning
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import WeightsGradient
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand

MAX_COLUMNS = 16
_AXES = 6


class LaneAxis(NamedTuple):
    """A digit of a lane's number, and how far it moves the lane's strip."""

    extent: int
    image: int = 0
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
    blocks_per_sm: int


def strip_axes(image: TallImage, columns: int, adjacent: int = 1) -> list[LaneAxis]:
    """So many `adjacent` strips, the images abreast, the dilation's residues, and the rest."""
    across, together = image.columns, adjacent * image.abreast
    step = columns * across.spacing
    source_step, count = step * across.down // across.up, ceil_div(across.result, step * adjacent)
    return [
        LaneAxis(adjacent, column=step, source_column=source_step, part=1),
        LaneAxis(image.abreast, image=1, part=adjacent),
        LaneAxis(across.residues, column=1, source_column=across.down, part=together),
        LaneAxis(
            count, 0, 0, 0, step * adjacent, source_step * adjacent, together * across.residues
        ),
    ]


class Sliding(ABC):
    """Cuts the tall image into ranges, so that the warps make whole waves."""

    width = 1  # the columns of data that an access takes
    shared_bytes = 0

    def __init__(
        self,
        conv: ConvFusion,
        image: TallImage,
        shape: StripShape,
        axes: Sequence[LaneAxis],
        drifts: bool = False,
    ) -> None:
        """`drifts` says that blocks share sectors, and do not keep pace with each other."""
        self.conv, self.image, self.shape, self._axes = conv, image, shape, axes
        tuning, is_gradient = conv.gpu.tuning(SlidingTuning), isinstance(conv.node, WeightsGradient)
        self._warps = ceil_div(prod(each.extent for each in axes), WARP)
        self._steps = image.steps + image.shift * is_gradient
        resident = conv.gpu.multiprocessors * shape.blocks_per_sm * THREADS // WARP
        least = tuning.min_gradient_steps if is_gradient else tuning.min_steps
        longest = tuning.max_drifting_steps * (image.rows.lag + 1) if drifts else self._steps
        ranges = max(tuning.min_ranges, ceil_div(self._steps, longest))
        waves = ceil_div(ranges * self._warps, resident)
        self._range_steps = max(ceil_div(self._steps, resident * waves // self._warps), least)
        self._ranges = ceil_div(self._steps, self._range_steps)
        self.warps = self._ranges * self._warps

    @abstractmethod
    def data_rows(self, data: ConvFactor, tall: Member) -> Struct: ...

    @abstractmethod
    def gradient_rows(self, gradient: ConvFactor, tall: Member) -> Struct: ...

    @property
    def span(self) -> int:
        """A strip's columns of data."""
        return self.image.columns.span(self.shape.columns, self.width)

    def results(
        self, header: str, product: Struct, data: ConvFactor, weights: ConvFactor
    ) -> list[Kernel]:
        conv, image, shape = self.conv, self.image, self.shape
        epilogue = ConvEpilogue(conv, CHANNEL, shape.results)
        parameter = Struct(
            "SlidingResults",
            (),
            image.stencil(shape.columns, self.width),
            self.data_rows(data, image.data(data.strides, 0)),
            product,
            epilogue.to_struct(),
            self._strips(),
            image.results(positions_of(conv, CHANNEL), image.rows.lag),
        )
        return self._kernels(header, parameter, (data, weights), epilogue.space.max_offset)

    def weights(
        self,
        header: str,
        product: Callable[[Struct], Struct],
        data: ConvFactor,
        gradient: ConvFactor,
        summed: int = 1,
    ) -> list[Kernel]:
        """`product` is made from where its sums go. It adds up so many strips itself."""
        conv, image, node = self.conv, self.image, self.conv.node
        parts = prod(each.extent for each in self._axes if each.part)
        partials, place = self._partials(node.weights_dims, parts // summed)
        later, bias = conv.summed(partials, conv.fusion, node), NOTHING
        if conv.bias and conv.bias[1].args[0] is node.args[1].to(node.type):
            output, total = conv.bias
            totals, bias = self._partials(output.dims, parts)
            later += conv.summed(totals, Fusion(output.dims, {output: total}), total)
        else:
            later += conv.bias_kernels()
        parameter = Struct(
            "SlidingWeights",
            (),
            image.stencil(self.shape.columns, self.width),
            self.data_rows(data, image.data(data.strides, image.rows.lag)),
            self.gradient_rows(gradient, image.results(gradient.strides, image.rows.lag)),
            product(place),
            bias,
            self._strips(),
        )
        reach = summed * prod(partials.dims)
        return self._kernels(header, parameter, (data, gradient), reach) + later

    def _partials(self, dims: Dims, parts: int) -> tuple[Operand, Struct]:
        """Of dims (G, OC, IC, K..., range, part). Neighbouring lanes' sums lie together."""
        rank, data_type = len(dims), self.conv.node.type
        is_last = self.shape.along == CHANNEL
        lanes = (rank + 1, GROUP, OUTPUT) if is_last else (GROUP, OUTPUT, rank + 1)
        order = Tag((*range(3, rank), INPUT, rank, *lanes))
        layout = Layout.dense((*dims, self._ranges, parts), order)
        operand = Operand("partial sums", describe(layout, data_type))
        strides = (layout.strides[dim] for dim in (rank, rank + 1, OUTPUT, INPUT))
        return operand, Struct("PartialSums", (data_type,), Pointer(operand), *map(Index, strides))

    def _strips(self) -> Member:
        axes = [*self._axes, *[LaneAxis(1)] * (_AXES - len(self._axes))]
        digits: list[Member] = [[FastDivmod(it.extent), *map(Index, it[1:])] for it in axes]
        channels, first = self.conv.node.result_dims[1], self.image.columns.first_source(self.width)
        sizes = channels, first, self._range_steps, self._steps
        return [*digits, FastDivmod(self._warps), *map(Index, sizes)]

    def _kernels(
        self, header: str, parameter: Struct, factors: Sequence[ConvFactor], reach: int
    ) -> list[Kernel]:
        shape, spans = self.shape, (each.tensor.span.length for each in factors)
        counted = self.warps * WARP, 2 * self._steps + self.conv.max_index(8 * shape.columns)
        kernel = Kernel(
            header,
            parameter,
            ceil_div(self.warps * WARP, THREADS),
            max(reach, *spans, *counted),
            f"strips of {shape.columns} columns and {shape.results} channels"
            f" {'first' if shape.along == COLUMN else 'last'}, {self._range_steps} steps each",
            self.shared_bytes,
            bounds=LaunchBounds(THREADS, shape.blocks_per_sm),
        )
        return [*(it for each in factors for it in each.packing), kernel]
