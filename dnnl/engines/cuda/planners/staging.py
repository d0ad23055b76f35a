"""Plans staging.cuh: how a tile of each input is laid out in shared memory."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import gcd, prod
from typing import NamedTuple

from dnnl.core.data_type import DataType
from dnnl.engines.cuda.expressions import Read, ReadSum
from dnnl.engines.cuda.indexer import Indexer, ceil_div, round_up
from dnnl.engines.cuda.spaces import AxisSpace, Operand, Packing
from dnnl.engines.cuda.structs import NOTHING, Divisor, Index, Member, Struct
from dnnl.engines.cuda.tuning import LINE_BYTES, WARP, DeviceProperties

_BANK_BYTES = 4
_PIECE_BITS = 0x70  # which 16 bytes of a line
_SHIFTS = range(3, 9)  # each brings three bits from above the line down to those
_FREE_PASSES = 2  # shared memory has this much bandwidth to spare


class Tiling(NamedTuple):
    """A space cut into tiles, which are numbered along `leading`, then the other axes in order.

    Along an axis, tiles are `steps` apart, and each reaches back by that axis's halo.
    """

    space: AxisSpace
    steps: Sequence[int]
    halos: Mapping[int, int] = {}
    leading: Sequence[int] = ()

    @property
    def extents(self) -> list[int]:
        return [step + self.halos.get(axis, 0) for axis, step in enumerate(self.steps)]

    @property
    def counts(self) -> list[int]:
        pairs = enumerate(zip(self.space.axes, self.steps, strict=True))
        return [ceil_div(axis.extent + self.halos.get(n, 0), step) for n, (axis, step) in pairs]

    def strides(self, key: int) -> list[int]:
        return [axis.strides[key] for axis in self.space.axes]

    def across(self, strides: Sequence[int], origin: int) -> Indexer:
        """From a tile's number to its first element."""
        origin -= sum(halo * strides[axis] for axis, halo in self.halos.items())
        counts, order = self.counts, dict.fromkeys([*self.leading, *range(len(self.steps))])
        return Indexer.over(((counts[a], self.steps[a] * strides[a]) for a in order), origin)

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


def tile_volume(space: AxisSpace, most: int, facts: DeviceProperties) -> int:
    """A small problem takes small tiles, to reach every multiprocessor."""
    share = space.count // (2 * facts.multiprocessors)
    return min(most, max(share, facts.tuning.min_tile_elements))


def alignment(pack: int, *indexers: Indexer) -> int:
    """The largest divisor of `pack` that divides every offset that the indexers give."""
    jumps = (jump for indexer in indexers for _, jump in indexer.terms)
    return gcd(pack, *(gcd(indexer.origin, indexer.step) for indexer in indexers), *jumps)


class Reading(NamedTuple):
    """How a kernel reads a staged tile: the axes of a site's `row` and of its `index`."""

    rows: Sequence[int]
    columns: Sequence[int]
    packing: Packing
    lanes: Sequence[tuple[int, int]]  # the row and the index of each lane of a typical warp


class Staging:
    """The tiles of some inputs, one after another in shared memory."""

    def __init__(self, tiling: Tiling, operands: Iterable[Operand], reading: Reading) -> None:
        self._tiling, self._reading = tiling, reading
        self._readers: dict[int, tuple[tuple[DataType, int, int], list[Member]]] = {}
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

        steps = [-pitch if axis in reversed_axes else pitch for axis, pitch in enumerate(pitches)]
        start = self.shared_bytes // size
        corner = start - sum((tiling.extents[axis] - 1) * steps[axis] for axis in reversed_axes)
        row, column = (
            tiling.along(reading.rows, steps, corner),
            tiling.along(reading.columns, steps),
        )
        width = gcd(column.width(*reading.packing, 0), alignment(chunk, tile_offset, row))
        row, column = row.scaled(size), column.scaled(size)
        swizzle = _swizzle([row(r) + column(index) for r, index in reading.lanes])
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
            tiling.along(rows, pitches, start).to_struct(),
            swizzle,
            self.stages,
        )

        readers = tile_offset.to_struct(), row.to_struct(), column.to_struct(*reading.packing)
        self._readers[operand.arg] = (*constants, width), [*readers, swizzle]
        self.shared_bytes += round_up(used * size, LINE_BYTES)


def _swizzle(addresses: Sequence[int]) -> Struct:
    """The swizzle that best spreads a warp's reads over the banks, if it is worth its cost."""

    def passes(swizzled: Iterable[int]) -> int:
        words = {address // _BANK_BYTES for address in swizzled}
        return max(Counter(word % WARP for word in words).values())

    def passes_with(shift: int) -> int:
        return passes(address ^ address >> shift & _PIECE_BITS for address in addresses)

    shift = min(_SHIFTS, key=passes_with)
    return Struct("Swizzle", [passes(addresses) > max(passes_with(shift), _FREE_PASSES)], shift)
