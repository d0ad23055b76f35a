"""Plans pixel_tiles.cuh, and the halo that a tile reads."""

from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Struct, TensorMap
from dnnl.engines.cuda.schedules.implicit_gemm.factors import Patches
from dnnl.engines.cuda.schedules.implicit_gemm.taps import DimTaps, taps_struct
from dnnl.engines.cuda.schedules.integers import ceil_div, log2

PIXELS = 64  # of a tile
SQUARE = 8
SWIZZLE_PERIOD = 1024
OTHER_BYTES = SWIZZLE_PERIOD + 512  # of shared memory: room to align the stages, and mbarriers
_MAX_BOX = 256  # along each dim


class PixelTiles:
    """Of a `width`. A pixel of the halo takes `row_bytes`."""

    def __init__(self, patches: Patches, width: int, row_bytes: int) -> None:
        self._patches, self.width, self.height = patches, width, PIXELS // width
        self.taps = x, y, z = [*patches.taps, DimTaps(1, 1), DimTaps(1, 1)][:3]
        require(x.stride <= 2, "it takes strides up to 2 along a row")
        self.stride = 2 if x.stride > 1 else 1
        self._across, self._down = ceil_div(x.results, width), ceil_div(y.results, self.height)
        self.count = patches.operand.dims[0] * z.results * self._down * self._across
        self._box = (
            row_bytes // 2,
            width + x.reach // self.stride,
            y._replace(results=self.height).span,
        )
        self.line_bytes = self._box[1] * row_bytes
        self.plane_bytes = self._box[2] * self.line_bytes
        # From the first tap of eight results to that of the next eight.
        self.eight_rows_pitch = y.stride * self.line_bytes if self.height > 1 else 8 * row_bytes

    def halos(self, planes: int) -> TensorMap:
        """A box has one phase of the stride along a row."""
        channels, pixels, lines = self._box
        box = channels, pixels * self.stride, lines, planes, 1
        require(max(box) <= _MAX_BOX, "its halo is too wide for TMA")
        return self._patches.tensor_map(box, (self.stride,))

    def to_struct(self) -> Struct:
        taps = taps_struct(self.taps, self._patches.tap_pitch)
        counts = FastDivmod(self._across), FastDivmod(self._down), Index(self.count)
        return Struct("PixelTiles", (), taps, *counts, log2(self.width))
