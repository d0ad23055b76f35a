"""Plans the windows of direct_sums.cuh, which are loops, and of stencil.cuh, which are unrolled."""

from typing import NamedTuple

from dnnl.core.errors import require
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.params import Index, Member, Struct
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.ir.windows import Window

MAX_STRIDE = 16
MAX_SPAN = 64  # indices of data that a thread takes along a dim, as a mask has a bit for each


def window_axis(window: Window, taps: int) -> Member:
    shared = gcd(window.up, window.dilation)
    sizes = window.source, taps, window.padding, window.dilation, window.down, window.up
    return [*map(Index, (*sizes, window.up // shared, window.dilation // shared))]


def each_image(images: int) -> Window:
    """With one spatial dim, the images stand in for the rows."""
    return Window(0, images, images, 1)


class DenseWindow(NamedTuple):
    """A window as a dense one for each residue of its dilation."""

    taps: int
    up: int
    down: int
    spacing: int
    residues: int
    padding: int
    source: int
    result: int

    @classmethod
    def of(cls, window: Window, taps: int) -> "DenseWindow":
        spacing = window.dilation if taps > 1 else 1
        require(1 in (window.up, spacing), "it transposes no window with a stride and a dilation")
        stride = max(window.up, window.down)
        require(stride <= MAX_STRIDE, f"it takes no stride above {MAX_STRIDE}")
        sizes = min(spacing, window.result), window.padding, window.source, window.result
        # These are compiled in.
        return cls(int(taps), int(window.up), int(window.down), spacing, *sizes)

    @property
    def lag(self) -> int:
        """How many more steps have results that a step's data are part of."""
        return (self.taps - 1) // (self.up * self.down)

    @property
    def reached(self) -> int:
        """The source's indices up to the last that a result needs."""
        last = (self.result - 1) * self.down + (self.taps - 1) * self.spacing - self.padding
        return min(self.source, last // self.up + 1)

    def counts(self, most: int) -> list[int]:
        """The numbers of results that a thread might take. The last is enough for all of them."""
        counts = [self.up]
        while 2 * counts[-1] <= most and counts[-1] * self.spacing < self.result:
            counts.append(2 * counts[-1])
        return counts

    def pieces(self, count: int) -> int:
        """Of so many results each."""
        return self.residues * ceil_div(self.result, count * self.spacing)

    def first_source(self, width: int) -> int:
        """The first piece's, as the start of an access of so many elements."""
        return ceil_div(-self.padding, self.up) // width * width

    def phase(self, width: int) -> int:
        return int(self.first_source(width) * self.up + self.padding)

    def span(self, columns: int, width: int) -> int:
        """The source's indices that so many results take."""
        last = self.taps - 1 + (columns - 1) * self.down - self.phase(width)
        return round_up(last // self.up + 1, width)

    def to_struct(self, phase: int) -> Struct:
        return Struct("Filter", (self.taps, self.up, self.down, phase))
