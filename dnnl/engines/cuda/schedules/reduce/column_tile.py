"""The column tile that a block of reduce_columns.cuh steps down the source."""

from collections.abc import Sequence
from typing import NamedTuple

from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.driver.properties import THREADS, WARP
from dnnl.engines.cuda.schedules.axes import AxisGroup, of_role, volume
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.reduce.epilogue import ResultTiles
from dnnl.engines.cuda.schedules.space import Vectorization

_MIN_THREADS = THREADS // 2  # smaller blocks would not fill a multiprocessor


class ColumnTile(NamedTuple):
    """A row holds all of `inner` and `taken` of `cut`. The tile steps along `stepped`."""

    inner: Sequence[AxisGroup]
    cut: AxisGroup
    stepped: AxisGroup
    outer: Sequence[AxisGroup]
    taken: int
    height: int
    vec: Vectorization
    max_splits: int | None = None

    @property
    def width(self) -> int:
        return self.cut.stride * self.taken

    @property
    def joined_rows(self) -> int:
        return self.height if self.taken == self.cut.extent else 1

    @property
    def is_ragged(self) -> bool:
        """Whether a row may start or end inside a vector."""
        if self.taken == self.cut.extent:
            ends = self.width * self.height, self.width * self.stepped.extent
        else:
            ends = self.width, self.stepped.stride
        return gcd(*self.vec, *ends) != self.vec.size

    @property
    def chunks_per_row(self) -> int:
        slack = (self.vec.size - 1) * self.is_ragged
        return ceil_div(self.width * self.joined_rows + slack, self.vec.size)

    @property
    def steps_per_pass(self) -> int:
        return ceil_div(self.stepped.extent, self.height)

    @property
    def steps(self) -> int:
        return self.steps_per_pass * volume(of_role(self.outer, reduced=True))

    @property
    def results(self) -> ResultTiles:
        inside = volume(of_role(self.inner, reduced=False))
        line = inside * self.cut.extent
        total = line * volume(of_role(self.outer, reduced=False))
        return ResultTiles(total, line, inside * self.taken, self.threads)

    @property
    def threads(self) -> int:
        chunks = self.chunks_per_row * self.height // self.joined_rows
        return max(round_up(chunks, WARP), _MIN_THREADS)

    @property
    def keeps_alignment(self) -> bool:
        """Whether every step does. If not, its vectors must be realigned."""
        moves = [stride for _, stride in of_role(self.outer, reduced=True)]
        moves += [self.height * self.stepped.stride] if self.steps_per_pass > 1 else []
        return all(move % self.vec.size == 0 for move in moves)
