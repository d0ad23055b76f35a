"""Plans pixel_tiles.cuh, and the halo that a tile reads."""

from collections.abc import Sequence
from math import prod

import attrs

from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Struct, TensorMap
from dnnl.engines.cuda.schedules.implicit_gemm.factors import Patches
from dnnl.engines.cuda.schedules.implicit_gemm.taps import DimTaps, taps_struct
from dnnl.engines.cuda.schedules.integers import ceil_div

PIXELS = 64  # of a tile
SQUARE = 8
SWIZZLE_PERIOD = 1024
OTHER_BYTES = 2 * SWIZZLE_PERIOD  # of shared memory: room to align the stages, and mbarriers
_MAX_BOX = 256  # along each dim


class SquareTiles:
    """A pixel of the halo takes `row_bytes`. A box has one phase of the stride along a row."""

    note = "squares"

    def __init__(self, patches: Patches, row_bytes: int) -> None:
        self._patches, self._channels = patches, row_bytes // 2
        self.taps = x, y, z = three_dims(patches)
        require(x.stride <= 2, "it takes strides up to 2 along a row")
        self.stride = 2 if x.stride > 1 else 1
        self._plane = ceil_div(x.results, SQUARE), ceil_div(y.results, SQUARE)
        self.count = patches.operand.dims[0] * z.results * prod(self._plane)
        self._box = SQUARE + x.reach // self.stride, y._replace(results=SQUARE).span
        self.line_bytes = self._box[0] * row_bytes
        self.box_bytes = self._box[1] * self.line_bytes
        # From the first tap of eight results to that of the next eight.
        self.eight_rows_pitch = y.stride * self.line_bytes

    def halos(self, planes: int = 1) -> TensorMap:
        box = self._channels, self._box[0] * self.stride, self._box[1], planes, 1
        require(max(box) <= _MAX_BOX, "its halo is too wide for TMA")
        return self._patches.tensor_map(box, (self.stride,))

    def to_struct(self) -> Struct:
        return _struct(self._patches, (False, 3), self._plane, self.count)


class RasterTiles:
    """For no stride within a plane. A tap is then the same number of pixels on for all results."""

    note, stride = "runs", 1

    def __init__(self, patches: Patches, row_bytes: int) -> None:
        self._patches, self._channels = patches, row_bytes // 2
        x, y, z = three_dims(patches)
        self._plane = across, down = _padded(x), _padded(y)
        self.count = ceil_div(patches.operand.dims[0] * z.results * down * across, PIXELS)
        self._pixels = PIXELS + y.reach * across + x.reach
        self.line_bytes, self.box_bytes = across * row_bytes, self._pixels * row_bytes
        self.eight_rows_pitch = 8 * row_bytes

    def halos(self) -> TensorMap:
        taps = self._patches.taps
        pairs = zip(taps, self._plane, strict=False)
        plane = [DimTaps(each.source, padded, first=each.lowest) for each, padded in pairs]
        walk = attrs.evolve(self._patches, taps=[*plane, *taps[2:]])
        return walk.im2col_map(self._channels, self._pixels)

    def to_struct(self) -> Struct:
        return _struct(self._patches, (True, len(self._patches.taps)), self._plane, self.count)


def three_dims(patches: Patches) -> list[DimTaps]:
    return [*patches.taps, DimTaps(1, 1), DimTaps(1, 1)][:3]


def _padded(taps: DimTaps) -> int:
    """A line's length in a raster. The padding before it also serves as that after the last."""
    after = taps.lowest + taps.span - taps.source
    return taps.span - max(min(-taps.lowest, after, taps.reach), 0)


def _struct(patches: Patches, kind: tuple[bool, int], plane: Sequence[int], count: int) -> Struct:
    taps = taps_struct(three_dims(patches), patches.tap_pitch)
    return Struct("PixelTiles", kind, taps, *map(FastDivmod, plane), Index(count))
