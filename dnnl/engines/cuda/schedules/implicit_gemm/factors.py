"""A convolution's two factors, as TMA and cp.async load them. Strides are in bytes."""

from collections.abc import Sequence
from math import prod

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import (
    FastDivmod,
    Im2col,
    Index,
    Member,
    Pointer,
    Struct,
    TensorLayout,
    TensorMap,
)
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, LINE_BYTES
from dnnl.engines.cuda.schedules.gemm.gemm import stride_of
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix
from dnnl.engines.cuda.schedules.implicit_gemm.taps import DimTaps, taps_struct
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.operands import Operand

_MAX_IM2COL_STEP, _IM2COL_BITS = 8, 16  # the spatial dims share the bits of a corner or an offset
_MAX_DIM, _MAX_STRIDE = 2**31 - 1024, 2**40


@attrs.frozen(eq=False)
class Patches:
    """The im2col matrix of channels-last images, for each group. It never lies in memory.

    It has a row for each result, and `tap_pitch` columns for each tap.
    """

    operand: Operand  # (N, C, spatial...)
    groups: int
    channels: int  # of a group
    group_pitch: int  # channels from a group to the next
    taps: Sequence[DimTaps]  # from the innermost dim
    tap_pitch: int
    is_k_major: bool = True  # whether its columns are K
    packing: Sequence[Kernel] = ()

    @property
    def data_type(self) -> DataType:
        return self.operand.desc.data_type

    @property
    def rows(self) -> int:
        return self.operand.dims[0] * prod(each.results for each in self.taps)

    @property
    def tap_count(self) -> int:
        return prod(each.length for each in self.taps)

    @property
    def columns(self) -> int:
        return self.tap_pitch * self.tap_count

    def _strides(self) -> list[int]:
        """Of the spatial dims from the innermost, and then of the images."""
        dims = *reversed(range(2, len(self.operand.dims))), 0
        return [stride_of(self.operand, dim) * ITEM_SIZES[self.data_type] for dim in dims]

    def _pointer(self) -> Pointer:
        return Pointer(self.operand.buffer, self.operand.first_byte)

    def tensor_map(
        self, box: tuple[int, ...], steps: tuple[int, ...], im2col: Im2col | None = None
    ) -> TensorMap:
        """With a longer box, it gains spatial dims of 1."""
        images, channels, *spatial = self.operand.dims
        *strides, image_stride = (each or ACCESS_BYTES for each in self._strides())
        more = max(len(box) - len(self.operand.dims), 0)
        dims = channels, *reversed(spatial), *[1] * more, images
        pitches = *strides, *[ACCESS_BYTES] * more, image_stride
        fits = max(dims) <= _MAX_DIM and max(pitches) < _MAX_STRIDE
        require(fits, f"{self.operand.name} is too large for TMA")
        size = ITEM_SIZES[self.data_type]
        layout = TensorLayout(size, dims, pitches, box, im2col, steps, is_tf32=size == 4)
        return TensorMap(self._pointer(), layout)

    def im2col_map(self, channels: int, pixels: int) -> TensorMap:
        lower = tuple(each.lowest for each in self.taps)
        upper = tuple(it.lowest + it.span - it.reach - it.source for it in self.taps)
        steps = tuple(each.stride if each.results > 1 else 1 for each in self.taps)
        limit = 1 << _IM2COL_BITS // len(self.taps)
        require(max(steps) <= _MAX_IM2COL_STEP, f"TMA takes strides up to {_MAX_IM2COL_STEP}")
        require(all(it.reach < limit for it in self.taps), f"TMA takes windows up to {limit}")
        is_near = all(-limit <= 2 * each < limit for each in (*lower, *upper))
        require(is_near, f"TMA takes paddings and windows' ends within {limit // 2} of the edges")
        return self.tensor_map((channels, pixels), steps, Im2col(lower, upper))

    def for_tma(self, depth: int, lines: int) -> Struct:
        step = LINE_BYTES // ITEM_SIZES[self.data_type]
        return Struct(
            "TmaPatches",
            (self.data_type, self.is_k_major),
            self.im2col_map(step, lines if self.is_k_major else step),
            [FastDivmod(self.groups), depth],
            taps_struct(self.taps, self.tap_pitch),
            self.group_pitch,
        )

    def chunks(self) -> Struct:
        *strides, image_stride = self._strides()
        group_stride = self.group_pitch * ITEM_SIZES[self.data_type]
        sizes = self.operand.dims[0], self.channels, image_stride, group_stride, *strides
        constants, taps = (self.data_type, self.is_k_major), taps_struct(self.taps, self.tap_pitch)
        return Struct("Patches", constants, self._pointer(), taps, *map(Index, sizes))

    def to_struct(self) -> Struct:
        return Struct("Gathered", (self.data_type, self.is_k_major), self.chunks())


@attrs.frozen(eq=False)
class TapMatrices:
    """The weights, or with one tap the results' gradient: a matrix for each group and tap.

    The taps are the inner batch axes of `matrix`. Each has `depth` of K, and takes `tap_pitch`.
    """

    matrix: Matrix
    taps: int
    depth: int
    tap_pitch: int

    @property
    def operand(self) -> Operand:
        return self.matrix.operand

    @property
    def data_type(self) -> DataType:
        return self.matrix.data_type

    @property
    def is_k_major(self) -> bool:
        return self.matrix.is_k_major

    @property
    def packing(self) -> Sequence[Kernel]:
        return self.matrix.packing

    def for_tma(self, depth: int, lines: int) -> Struct:
        matrix = self.matrix.for_tma(self.depth, lines)
        batches: Member = [FastDivmod(self.matrix.batch_axes[-1][0]), depth]
        return Struct("TmaTapMatrices", (), matrix, batches, FastDivmod(self.tap_pitch), self.taps)

    def chunks(self) -> Struct:
        matrix = self.matrix
        return Struct(
            "TapMatrices",
            (self.data_type, self.is_k_major),
            Pointer(matrix.operand, matrix.start),
            FastDivmod(self.tap_pitch),
            *map(Index, (self.taps, matrix.extent, self.depth, matrix.pitch)),
            Indexer.over(matrix.batch_axes).to_general_struct(),
        )

    def to_struct(self) -> Struct:
        return Struct("Gathered", (self.data_type, self.is_k_major), self.chunks())
