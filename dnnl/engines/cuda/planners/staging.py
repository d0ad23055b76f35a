"""Plans staging.cuh: how a tile of each input is laid out in shared memory."""

from collections.abc import Iterable, Sequence
from math import gcd, prod
from typing import NamedTuple

from dnnl.core.data_type import DataType
from dnnl.engines.cuda.expressions import Read, ReadSum
from dnnl.engines.cuda.indexer import Indexer, ceil_div, log2, round_up
from dnnl.engines.cuda.spaces import AxisSpace, Operand
from dnnl.engines.cuda.structs import NOTHING, Divisor, Index, Member, Struct
from dnnl.engines.cuda.tuning import ACCESS_BYTES, LINE_BYTES


class Tiling(NamedTuple):
    """A space cut into tiles of `extents`. Tiles are numbered along the space's own axes."""

    space: AxisSpace
    extents: Sequence[int]

    @property
    def counts(self) -> list[int]:
        pairs = zip(self.space.axes, self.extents, strict=True)
        return [ceil_div(axis.extent, extent) for axis, extent in pairs]

    def strides(self, key: int) -> list[int]:
        return [axis.strides[key] for axis in self.space.axes]

    def across(self, strides: Sequence[int], origin: int) -> Indexer:
        """From a tile's number to its first element."""
        steps = (extent * stride for extent, stride in zip(self.extents, strides, strict=True))
        return Indexer.over(zip(self.counts, steps, strict=True), origin)

    def along(self, axes: Iterable[int], strides: Sequence[int], origin: int = 0) -> Indexer:
        """From a position on some axes of a tile to its offset."""
        return Indexer.over(((self.extents[axis], strides[axis]) for axis in axes), origin)

    def volume(self, axes: Iterable[int]) -> int:
        return prod(self.extents[axis] for axis in axes)

    def split_rows(self, arg: int) -> tuple[list[int], list[int]]:
        """The axes that form a tensor's contiguous rows in a tile, and those that count rows."""
        order = [axis for axis in self.space.order_of(arg) if self.extents[axis] > 1]
        strides, length = self.strides(arg), 0
        while length < len(order) and abs(strides[order[length]]) == self.volume(order[:length]):
            length += 1
        return order[:length], order[length:]


def alignment(pack: int, *indexers: Indexer) -> int:
    """The largest divisor of `pack` that divides every offset that the indexers give."""
    jumps = (jump for indexer in indexers for _, jump in indexer.terms)
    return gcd(pack, *(gcd(indexer.origin, indexer.step) for indexer in indexers), *jumps)


class Reading(NamedTuple):
    """How a kernel reads a staged tile: the axes of a site's `row` and of its `index`."""

    rows: Sequence[int]
    columns: Sequence[int]
    pack: int
    is_ragged: bool
    lane_axis: int | None  # neighbouring lanes are a pack apart along this axis


class Staging:
    """The tiles of some inputs, one after another in shared memory."""

    def __init__(self, tiling: Tiling, operands: Iterable[Operand], reading: Reading) -> None:
        self._tiling, self._reading = tiling, reading
        self._readers: dict[int, tuple[tuple[DataType, int], list[Member]]] = {}
        self.stages, self.shared_bytes = NOTHING, 0
        for operand in operands:
            self._add(operand)

    def leaf(self, node: Read | ReadSum, arithmetic: DataType) -> Struct:
        assert isinstance(node, Read)
        constants, members = self._readers[node.arg]
        return Struct("Staged", (arithmetic, *constants), *members)

    def _add(self, operand: Operand) -> None:
        tiling, reading, size = self._tiling, self._reading, operand.size
        strides = tiling.strides(operand.arg)
        columns, rows = tiling.split_rows(operand.arg)
        length = tiling.volume(columns)
        chunk = operand.max_width if 2 * length >= operand.max_width else 1
        first = operand.phase % chunk

        # A tile is staged in ascending order, so it starts at the far end of a reversed axis.
        reversed_axes = [axis for axis in (*columns, *rows) if strides[axis] < 0]
        origin = tiling.space.origins[operand.arg] + first
        origin += sum((tiling.extents[axis] - 1) * strides[axis] for axis in reversed_axes)
        tile_offset = tiling.across(strides, origin)
        distances = [abs(stride) for stride in strides]
        global_row = tiling.along(rows, distances)
        # How far past a chunk's start a row may begin.
        slack = chunk - alignment(chunk, tile_offset, global_row)

        # Rows are spaced to share no chunk, and to keep their alignment.
        pitches = [distance * (axis in columns) for axis, distance in enumerate(distances)]
        used = length + slack
        for axis in rows:
            pitches[axis] = used + (distances[axis] - used) % chunk
            used = pitches[axis] * tiling.extents[axis]

        lane_bytes = 0 if reading.lane_axis is None else pitches[reading.lane_axis] * size
        swizzle = _swizzle(lane_bytes * reading.pack)
        chunks_per_row = ceil_div(length + slack, chunk)
        constants = operand.desc.data_type, chunk
        self.stages = Struct(
            "Stage",
            constants,
            operand.pointer(before=first),
            Index(first),
            Index(first + len(operand.span)),
            length,
            chunks_per_row * tiling.volume(rows),
            Divisor(chunks_per_row),
            tile_offset.to_struct(),
            global_row.to_struct(),
            tiling.along(rows, pitches, self.shared_bytes // size).to_struct(),
            swizzle,
            self.stages,
        )

        steps = [p * size * (-1 if axis in reversed_axes else 1) for axis, p in enumerate(pitches)]
        start = self.shared_bytes - sum((tiling.extents[a] - 1) * steps[a] for a in reversed_axes)
        self._readers[operand.arg] = (
            constants,
            [
                tile_offset.to_struct(),
                tiling.along(reading.rows, steps, start).to_struct(),
                tiling.along(reading.columns, steps).to_struct(
                    reading.pack, int(reading.is_ragged)
                ),
                swizzle,
            ],
        )
        self.shared_bytes += round_up(used * size, LINE_BYTES)


def _swizzle(lane_bytes: int) -> Struct:
    """Lanes an odd number of 16-byte pieces apart, or less, already spread over the banks."""
    conflicts = lane_bytes > 0 and lane_bytes % (2 * ACCESS_BYTES) == 0
    return Struct("Swizzle", [conflicts], log2(max(lane_bytes, LINE_BYTES) // ACCESS_BYTES))
