"""Plans the geometry of strips.cuh: which rows and columns of data meet which results."""

from collections.abc import Sequence

from dnnl.core.errors import require
from dnnl.core.layout import Dims
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Member, Struct
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.conv.windows import DenseWindow, each_image
from dnnl.engines.cuda.schedules.integers import ceil_div

_MAX_ROWS = 16


class TallImage:
    """It has the first of each `abreast` images. With one spatial dim, each image is a row.

    Strides are given for (N, C, D, H, W).
    """

    def __init__(self, conv: ConvFusion, abreast: int = 1) -> None:
        node, (planes, rows, columns) = conv.node, conv.windows
        require(0 not in node.data_dims + node.result_dims, "there is nothing to multiply")
        self._is_flat, self._images = len(node.windows) == 1, node.images // abreast
        self.abreast = abreast
        if self._is_flat:
            rows, self._images = each_image(self._images), 1
        self.planes, self.rows, self.columns = map(
            DenseWindow.of, (planes, rows, columns), conv.kernel
        )
        require(planes.up == 1, "it transposes no stride between planes")
        most = max(self.step_rows, self.rows.up)
        require(most <= _MAX_ROWS, f"a step would take more than {_MAX_ROWS} rows")
        self._place_steps()
        self.steps = self._count * self._period

    @property
    def _count(self) -> int:
        return self._images * self.planes.result * self.rows.residues

    def _place_steps(self) -> None:
        """Step t of an image takes the data's rows from `source + t * spacing * down` on, and
        finishes those of the results from `result + t * spacing * up` on."""
        rows, lag = self.rows, self.rows.lag
        if rows.up == 1:
            source, result = -rows.padding, -rows.spacing * lag
        else:
            source, result = 0, rows.padding - (rows.taps - 1)
        taken, made = rows.spacing * rows.down, rows.spacing * rows.up
        start, stop = -result // made, (rows.result - 1 - result) // made + 1
        lowest = source + (rows.residues - 1) * rows.down + (rows.down - 1) * rows.spacing
        data_start = max(start - lag, ceil_div(-lowest, taken))
        data_stop = (rows.reached - 1 - source) // taken + 1
        require(data_start < data_stop and rows.reached > 0, "no window reaches the data")
        # No image's data may meet another's results.
        self._period = max(stop - min(start, data_start), data_stop - start + lag)
        self._first_rows = source + data_start * taken, result + start * made
        # By so many steps, the first results that data are part of come before those data.
        self.shift = lag + data_start - start

    def data(self, strides: Dims, delay: int) -> Member:
        """A thread's first step lies `delay` before that of its range."""
        planes, rows, columns = self.planes, self.rows, self.columns
        axes = (
            (planes.source, -planes.padding, planes.down, planes.spacing),
            (rows.reached, self._first_rows[0], rows.spacing * rows.down, rows.spacing),
            (columns.source, 0, 0, columns.spacing),
        )
        return self._member(axes, strides, self.shift + delay, rows.down)

    def results(self, strides: Dims, delay: int) -> Member:
        rows, columns = self.rows, self.columns
        axes = (
            (self.planes.result, 0, 1, 1),
            (rows.result, self._first_rows[1], rows.spacing * rows.up, 1),
            (columns.result, 0, 0, columns.spacing),
        )
        return self._member(axes, strides, delay, 1)

    def _member(self, axes: Sequence[Dims], strides: Dims, delay: int, residue_rows: int) -> Member:
        image, channel, plane, row, column = strides
        row, lead = image * self.abreast if self._is_flat else row, ceil_div(delay, self._period)
        images = self._count, 0, self.abreast, 0
        pairs = zip((images, *axes), (image, plane, row, column), strict=True)
        members: list[Member] = [[*map(Index, (*axis, stride))] for axis, stride in pairs]
        return [
            *map(FastDivmod, (self._period, self.rows.residues, self.planes.result)),
            *members,
            *map(Index, (lead * self._period - delay, lead, residue_rows, channel)),
        ]

    def stencil(self, columns: int, width: int) -> Struct:
        """For strips of so many columns, whose data are loaded `width` columns at a time."""
        rows, across = self.rows, self.columns
        down = rows.to_struct((rows.taps - 1) // rows.down * rows.down)
        return Struct(
            "Stencil", (self.planes.taps, columns), down, across.to_struct(across.phase(width))
        )

    @property
    def taps(self) -> int:
        return self.planes.taps * self.rows.taps * self.columns.taps

    @property
    def step_rows(self) -> int:
        """Of data."""
        return self.planes.taps * self.rows.down

    @property
    def slots(self) -> int:
        """The rows of results that are open at once."""
        return (self.rows.lag + 1) * self.rows.up
