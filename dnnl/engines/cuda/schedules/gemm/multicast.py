"""Plans multicast.cuh."""

from typing import NamedTuple

from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.schedules.integers import log2


class Multicast(NamedTuple):
    """A group of blocks. Its sides are powers of two."""

    down: int = 1  # which share a tile of b
    across: int = 1  # which share a tile of a

    @property
    def size(self) -> int:
        return self.down * self.across

    def to_struct(self, is_on: bool, cluster: int) -> Struct:
        column = (1 << self.down) - 1
        row = ((1 << self.size) - 1) // column
        ranks = (0 if each == 1 else each for each in (row, column))
        return Struct("Multicast", (is_on,), *map(log2, self), cluster, *ranks)


ALONE = Multicast()
