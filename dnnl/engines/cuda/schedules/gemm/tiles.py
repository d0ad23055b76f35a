"""Plans tiles.cuh: which block takes which tile, and which part of K."""

from collections.abc import Sequence
from typing import NamedTuple

from dnnl.core.data_type import ITEM_SIZES
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Pointer, Struct
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.tuning import GemmTuning
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import COUNTERS, SCRATCH, TICKET_BYTES


class TileShape(NamedTuple):
    rows: int
    columns: int
    depth: int  # elements of K in one step of the mainloop
    blocks_per_sm: int


class Tiles:
    """A block for each tile and split. Splits bring few tiles up to one wave of blocks."""

    def __init__(self, gemm: Gemm, shape: TileShape, may_split: bool = True) -> None:
        self.shape, self._gemm, self._tuning = shape, gemm, gemm.gpu.tuning(GemmTuning)
        self._down = ceil_div(gemm.rows, shape.rows)
        self._across = ceil_div(gemm.columns, shape.columns)
        self.count = gemm.batches * self._down * self._across
        wave = gemm.gpu.multiprocessors * shape.blocks_per_sm
        steps = max(ceil_div(gemm.depth, shape.depth), 1)
        least = self._tuning.split_depth_per_row * shape.rows
        splits = min(wave // self.count, gemm.depth // least) if may_split else 1
        self._steps = ceil_div(steps, max(splits, 1))
        self.splits = ceil_div(steps, self._steps)
        self.blocks = self.count * self.splits

    @classmethod
    def best(cls, gemm: Gemm, shapes: Sequence[TileShape]) -> "Tiles":
        """Of shapes from the smallest on: the largest that the matrix and the GPU have use for."""
        best = cls(gemm, shapes[0])
        for number, shape in enumerate(shapes[1:]):
            if gemm.rows <= best.shape.rows:
                break
            tiles = cls(gemm, shape)
            # The smallest is for few rows alone, as it reads b once for each row of tiles.
            if number and tiles.blocks < tiles._tuning.full_wave * gemm.gpu.multiprocessors:
                break
            best = tiles
        return best

    @property
    def scratch_bytes(self) -> int:
        tile = self.shape.rows * self.shape.columns * ITEM_SIZES[self._gemm.dot.type]
        return self.blocks * tile if self.splits > 1 else 0

    @property
    def counters_bytes(self) -> int:
        return self.blocks * TICKET_BYTES if self.splits > 1 else 0

    @property
    def note(self) -> str:
        rows, columns, depth, _ = self.shape
        split = f", {self.splits} splits of K merged in order" if self.splits > 1 else ""
        return f"tiles of {rows}x{columns}x{depth}{split}"

    def to_struct(self) -> Struct:
        band = self._tuning.band_tiles
        buffers = [Pointer(SCRATCH), Pointer(COUNTERS)]
        return Struct(
            "Tiles",
            (*self.shape[:3], band, self._tuning.fan_in),
            *buffers,
            FastDivmod(self.count),
            FastDivmod(self._down * self._across),
            FastDivmod(band * self._across),
            *map(Index, (self._down, self._steps * self.shape.depth, self._gemm.depth)),
            self.splits,
        )
