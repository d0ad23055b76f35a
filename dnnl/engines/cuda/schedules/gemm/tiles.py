"""Plans tiles.cuh: which block takes which tile, and which part of K."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from dnnl.core.data_type import ITEM_SIZES
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Pointer, Struct
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.multicast import ALONE, Multicast
from dnnl.engines.cuda.schedules.gemm.tuning import GemmTuning
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import COUNTERS, SCRATCH, TICKET_BYTES

_FAN_IN = 4  # splits that one block adds up; it reads them one after another


class SplitK(StrEnum):
    """As in tiles.cuh."""

    never = "NEVER"
    in_memory = "IN_MEMORY"
    in_cluster = "IN_CLUSTER"


class TileShape(NamedTuple):
    rows: int
    columns: int
    depth: int  # elements of K in one step of the mainloop
    blocks_per_sm: int


def join_cycles(splits: int, level: float, part: float) -> float:
    """An estimate, from those for each `level` of the splits' tree and for adding up one `part`."""
    cycles = 0.0
    while splits > 1:
        cycles += level + min(splits, _FAN_IN) * part
        splits = ceil_div(splits, _FAN_IN)
    return cycles


class Tiles:
    """A block for each tile and split. The blocks of a `multicast` count as one.

    They cover so many rows and columns as `sides` says, or else all.
    """

    def __init__(
        self,
        gemm: Gemm,
        shape: TileShape,
        multicast: Multicast = ALONE,
        split_k: SplitK = SplitK.in_memory,
        sides: tuple[int, int] | None = None,
    ) -> None:
        rows, columns = sides or (gemm.rows, gemm.columns)
        self.shape, self._gemm, self._tuning = shape, gemm, gemm.gpu.tuning(GemmTuning)
        self._down, self._group = ceil_div(rows, shape.rows * multicast.down), multicast.size
        self._band = max(self._tuning.band_tiles * 2 // max(multicast.down, 2), 1)
        self._across = ceil_div(columns, shape.columns * multicast.across)
        self.count = self.blocks = gemm.batches * self._down * self._across
        self._steps = max(ceil_div(gemm.depth, shape.depth), 1)
        self.splits, self._whole, self._teams = 1, 0, 1
        self._is_in_memory = split_k is SplitK.in_memory

    def split_last_wave(self, wave: int, splits: int, teams: int = 1) -> None:
        """Up to so many ways. A wave has so many tiles, and a tile's sums lie with `teams`."""
        steps = ceil_div(self._steps, splits)
        self.splits, self._steps, self._teams = ceil_div(self._steps, steps), steps, teams
        self._whole = (self.count - 1) // wave * wave
        self.blocks = self._whole + (self.count - self._whole) * self.splits

    @classmethod
    def filling(cls, gemm: Gemm, shape: TileShape) -> "Tiles":
        """Splits bring few tiles up to one wave of blocks."""
        tiles, wave = cls(gemm, shape), gemm.gpu.multiprocessors * shape.blocks_per_sm
        least = tiles._tuning.split_depth_per_row * shape.rows
        tiles.split_last_wave(wave, max(min(wave // tiles.count, gemm.depth // least), 1))
        return tiles

    @classmethod
    def best(cls, gemm: Gemm, shapes: Sequence[TileShape]) -> "Tiles":
        """Of shapes from the smallest on: the largest that the matrix and the GPU have use for."""
        best = cls.filling(gemm, shapes[0])
        for number, shape in enumerate(shapes[1:]):
            if gemm.rows <= best.shape.rows:
                break
            tiles = cls.filling(gemm, shape)
            # The smallest is for few rows alone, as it reads b once for each row of tiles.
            if number and tiles.blocks < tiles._tuning.full_wave * gemm.gpu.multiprocessors:
                break
            best = tiles
        return best

    def spreading_bytes(self, resident: int) -> int:
        """Shared memory that keeps blocks which start early from crowding onto the multiprocessors
        that come free first. Without it, so many would be `resident` on each.
        """
        gpu = self._gemm.gpu
        share = ceil_div(self.blocks, gpu.multiprocessors)
        if gpu.architecture < 90 or share >= resident:
            return 0
        return gpu.shared_bytes_barring(share + 1)

    @property
    def _parts_in_memory(self) -> int:
        return self.blocks - self._whole if self._is_in_memory and self.splits > 1 else 0

    @property
    def scratch_bytes(self) -> int:
        tile = self.shape.rows * self.shape.columns * ITEM_SIZES[self._gemm.dot.type]
        return self._parts_in_memory * self._group * tile

    @property
    def counters_bytes(self) -> int:
        return self._parts_in_memory * self._teams * TICKET_BYTES

    @property
    def note(self) -> str:
        rows, columns, depth, _ = self.shape
        how = "in order" if self._is_in_memory else "in a cluster"
        split = f", {self.splits} splits of K merged {how}" if self.splits > 1 else ""
        which = " in the last wave" if split and self._whole else ""
        return f"tiles of {rows}x{columns}x{depth}{split}{which}"

    def to_struct(self) -> Struct:
        # Of even height, as a low one would read all of b for little.
        band = ceil_div(self._down, ceil_div(self._down, self._band))
        last_band = (self._down - 1) // band
        buffers = [Pointer(SCRATCH), Pointer(COUNTERS)]
        return Struct(
            "Tiles",
            (*self.shape[:3], _FAN_IN),
            *buffers,
            FastDivmod(self.count - self._whole),
            FastDivmod(self._down * self._across),
            FastDivmod(band * self._across),
            FastDivmod(band),
            FastDivmod(self._down - last_band * band),
            Index(self._whole),
            *map(Index, (last_band, self._steps * self.shape.depth, self._gemm.depth)),
            self.splits,
        )
