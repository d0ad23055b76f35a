"""Plans staging.cuh: how a tile of each input is laid out in shared memory."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from dnnl.core.symbolic import gcd, search
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Member, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import LINE_BYTES, WARP, DeviceProperties
from dnnl.engines.cuda.schedules.axes import AxisSpace, Key
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.space import Vectorization, plain_operand
from dnnl.engines.cuda.schedules.transpose.tuning import TransposeTuning
from dnnl.ir.operands import Operand
from dnnl.ir.values import Leaf

_BANK_BYTES = 4
_PIECE_BITS = 0x70  # which 16 bytes of a line
_SHIFTS = range(3, 9)  # each brings three bits from above the line down to those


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

    def strides(self, key: Key) -> list[int]:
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

    def split_rows(self, operand: Operand) -> tuple[list[int], list[int]]:
        """The axes that form a tensor's contiguous rows in a tile, and those that count rows."""
        order = [axis for axis in self.space.order_of(operand) if self.extents[axis] > 1]
        strides, length = self.strides(operand), 0
        while length < len(order) and abs(strides[order[length]]) == self.volume(order[:length]):
            length += 1
        return order[:length], order[length:]


def tile_volume(space: AxisSpace, most: int, gpu: DeviceProperties) -> int:
    """In elements. A small problem takes small tiles, to reach every multiprocessor."""
    share = space.count // (2 * gpu.multiprocessors)
    return min(most, max(share, gpu.tuning(TransposeTuning).min_tile_elements))


def alignment(most: int, *indexers: Indexer) -> int:
    """The largest divisor of `most` that divides every offset that the indexers give."""
    return gcd(most, *(gcd(each.origin, each.step, *each.jumps) for each in indexers))


class ReadPattern(NamedTuple):
    """How a kernel reads a staged tile: the axes of a TileCoord's `row` and of its `index`."""

    rows: Sequence[int]
    columns: Sequence[int]
    vec: Vectorization
    lanes_per_row: int  # of a typical warp, each at the next vector
    lanes: int = WARP
    free_passes: int = 2  # over the banks for each read: shared memory has this much to spare


class Staging:
    """The tiles of some inputs, one after another in shared memory."""

    def __init__(self, tiling: Tiling, leaves: Iterable[Leaf], pattern: ReadPattern) -> None:
        self._tiling, self._pattern = tiling, pattern
        self.shared_bytes = 0
        self.byte_passes = 0  # over the banks, that a warp's worst read of single bytes takes
        staged = {each: self._add(plain_operand(each)) for each in dict.fromkeys(leaves)}
        self.copies = tuple_of(copy for copy, _ in staged.values())
        self.inputs = {leaf: reader for leaf, (_, reader) in staged.items()}

    def _add(self, operand: Operand) -> tuple[Struct, Struct]:
        """What copies the tile, and what reads it."""
        tiling, pattern, tensor = self._tiling, self._pattern, self._tiling.space.tensors[operand]
        strides, size = tiling.strides(operand), tensor.item_size
        columns, rows = tiling.split_rows(operand)
        length = tiling.volume(columns)
        chunk = tensor.max_width if 2 * length >= tensor.max_width else 1
        first = tensor.alignment_offset % chunk

        # A tile is staged in ascending order, so it starts at the far end of a reversed axis.
        reversed_axes = [axis for axis in (*columns, *rows) if strides[axis] < 0]
        origin = tiling.space.origins[operand] + first
        origin += sum((tiling.extents[axis] - 1) * strides[axis] for axis in reversed_axes)
        tile_offset = tiling.across(strides, origin)
        distances = [abs(stride) for stride in strides]
        global_row = tiling.along(rows, distances)
        # How many elements past a chunk's start a row may begin.
        slack = chunk - alignment(chunk, tile_offset, global_row)

        # Rows are spaced to share no chunk, and to keep their alignment.
        pitches = [distance * (axis in columns) for axis, distance in enumerate(distances)]
        used = length + slack
        for axis in rows:
            pitches[axis] = used + (distances[axis] - used) % chunk
            used = pitches[axis] * tiling.extents[axis]

        steps = [-pitch if axis in reversed_axes else pitch for axis, pitch in enumerate(pitches)]
        start = self.shared_bytes // size
        self.shared_bytes += round_up(used * size, LINE_BYTES)
        corner = start - sum((tiling.extents[axis] - 1) * steps[axis] for axis in reversed_axes)
        row = tiling.along(pattern.rows, steps, corner)
        column = tiling.along(pattern.columns, steps)
        width = gcd(column.width(*pattern.vec, 0), alignment(chunk, tile_offset, row))
        row, column = row.scaled(size), column.scaled(size)
        lanes = pattern.lanes, pattern.lanes_per_row, pattern.vec.size
        shift, passes = _swizzle(row, column, *lanes, pattern.free_passes)
        swizzle = Struct("Swizzle", [bool(shift)], shift)
        if size * width == 1:
            self.byte_passes = max(self.byte_passes, passes)
        chunks_per_row = ceil_div(length + slack, chunk)
        copy = Struct(
            "TileCopy",
            (tensor.data_type, chunk),
            tensor.pointer(before=first),
            Index(first),
            Index(first + tensor.span.length),
            length,
            chunks_per_row * tiling.volume(rows),
            FastDivmod(chunks_per_row),
            tile_offset.to_struct(),
            global_row.to_struct(),
            tiling.along(rows, pitches, start).to_struct(),
            swizzle,
        )
        offsets = tile_offset.to_struct(), row.to_struct(), _along_vectors(column, pattern.vec)
        return copy, Struct("StagedInput", (tensor.data_type, chunk, width), *offsets, swizzle)


def _along_vectors(column: Indexer, vec: Vectorization) -> Struct:
    """A division for each element would bound the speed of bytes, as in an RGB image."""
    size, periods = vec.size, [period for period, _ in column.terms]
    if 2 * column.run(*vec) >= size:
        return column.to_struct(*vec)
    if vec.peel % size == 0 and all(size % it == 0 or it % size == 0 for it in periods):
        bases, ahead = 1, 0  # every vector is like the first
    elif len(periods) == 1 and 2 * periods[0] < size:
        bases, ahead = int(periods[0]), size * periods[0]
    else:
        return column.to_struct(*vec)
    distances: list[Member] = [Index(column(e) - column(ahead + e % bases)) for e in range(size)]
    return Struct("PeriodicIndexer", (bases, size), Index(ahead), distances, column.to_struct())


@search
def _swizzle(
    row: Indexer, column: Indexer, lanes: int, per_row: int, size: int, free_passes: int
) -> tuple[int, int]:
    """The shift that best spreads a warp's reads over the banks, or else 0, and the passes left."""
    addresses = [row(lane // per_row) + column(lane % per_row * size) for lane in range(lanes)]

    def passes(swizzled: Iterable[int]) -> int:
        words = {address // _BANK_BYTES for address in swizzled}
        return max(Counter(word % WARP for word in words).values())

    def passes_with(shift: int) -> int:
        return passes(address ^ address >> shift & _PIECE_BITS for address in addresses)

    if (plain := passes(addresses)) <= free_passes:
        return 0, plain
    fewest, shift = min((passes_with(shift), shift) for shift in _SHIFTS)
    return (shift, fewest) if fewest < plain else (0, plain)
