"""Plans staged_rows.cuh."""

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import Index, Member, Struct
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, LINE_BYTES
from dnnl.engines.cuda.schedules.conv.factors import ConvFactor
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, ConvFusion
from dnnl.engines.cuda.schedules.conv.sliding import LaneAxis, Sliding, StripShape, strip_axes
from dnnl.engines.cuda.schedules.conv.tall_image import TallImage
from dnnl.engines.cuda.schedules.conv.tuning import THREADS, SlidingTuning
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.ir.convolution import WeightsGradient

_ITEM_BYTES = 2
_CHUNK = ACCESS_BYTES // _ITEM_BYTES  # channels


class StagedSliding(Sliding):
    """Shared memory holds the finished sums, or else the gradient's stages, and then the data's."""

    def __init__(self, conv: ConvFusion, shape: StripShape, strips: int) -> None:
        node, tuning, across = conv.node, conv.gpu.tuning(SlidingTuning), TallImage(conv).columns
        # A block's strips lie in several images, where fewer of them then overhang.
        count = ceil_div(across.result, shape.columns * across.spacing)
        dividing = (each for each in (1, 2, 4, 8) if each <= strips and node.images % each == 0)
        abreast = min(dividing, key=lambda each: round_up(count, strips // each))
        image = TallImage(conv, abreast)
        self._strip_count, self._stages = strips, tuning.stages
        self._channels = THREADS // strips * shape.results

        if isinstance(node, WeightsGradient):
            self._base = self._stages * strips * self._pitch(shape.columns, shape.results)
        else:
            finished = image.rows.up * shape.columns * shape.results
            self._base = THREADS * finished * ITEM_SIZES[node.type]
        pitch, rows = self._pitch(across.span(shape.columns, 1), shape.sources), image.step_rows
        self.shared_bytes = self._base + self._stages * rows * strips * pitch
        fitting = conv.gpu.resident_blocks(self.shared_bytes)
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
