"""Plans staging.cuh: how a tile of each input is laid out in shared memory."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import NOTHING, FastDivmod, Index, Member, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import LINE_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.axes import AxisSpace, Key, contiguous
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.space import GlobalTensor, Vectorization, overread, plain_operand
from dnnl.engines.cuda.schedules.transpose.flattening import FlattenedSpace
from dnnl.engines.cuda.schedules.transpose.swizzle import TileReads, moves_words, swizzle_for
from dnnl.engines.cuda.schedules.transpose.tuning import TransposeTuning
from dnnl.ir.operands import Operand
from dnnl.ir.values import Leaf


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

    @property
    def fullness(self) -> float:
        """The share of all the tiles' steps that lies within the space."""
        return self.space.count / (prod(self.counts) * prod(self.steps))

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
        columns = contiguous(order, [*map(abs, self.strides(operand))], self.extents)
        return columns, order[len(columns) :]


def tile_volume(space: AxisSpace, most: int, gpu: DeviceProperties) -> int:
    """In elements. A small problem takes small tiles, to reach every multiprocessor."""
    share = space.count // (2 * gpu.multiprocessors)
    return min(most, max(share, gpu.tuning(TransposeTuning).min_tile_elements))


def alignment(most: int, *indexers: Indexer) -> int:
    """The largest divisor of `most` that divides every offset that the indexers give."""
    return gcd(most, *(gcd(each.origin, each.step, *each.jumps) for each in indexers))


class Period(NamedTuple):
    """Vectors so far apart are cut alike by the axes of a row."""

    vectors: int
    is_whole_rows: bool


class ReadPattern(NamedTuple):
    """How a kernel reads a staged tile: the axes of a TileCoord's `row` and of its `index`."""

    rows: Sequence[int]
    columns: Sequence[int]
    vec: Vectorization
    reads: TileReads
    period: Period | None = None  # if the kernel can give a TileCoord its `distances`


class Staging:
    """The tiles of some inputs, one after another in shared memory."""

    def __init__(
        self, tiling: Tiling, leaves: Iterable[Leaf], pattern: ReadPattern, tuning: TransposeTuning
    ) -> None:
        self._tiling, self._pattern, self._tuning = tiling, pattern, tuning
        self.shared_bytes, self.moves_words = 0, False
        self.hoisted = NOTHING  # the one HoistedIndexer, which inputs of one layout share
        self._hoisted: Indexer | None = None
        staged = {each: self._add(plain_operand(each)) for each in dict.fromkeys(leaves)}
        self._copies = tuple_of(copy for copy, _ in staged.values())
        self.inputs = {leaf: reader for leaf, (_, reader) in staged.items()}

    def copies(self, gpu: DeviceProperties, shared_bytes: int) -> Struct:
        """For a block that asks for so much shared memory."""
        via_l1 = gpu.leaves_l1(shared_bytes, self._tuning.blocks_per_sm)
        return Struct("TileCopies", (), int(via_l1), self._copies)

    def _add(self, operand: Operand) -> tuple[Struct, Struct]:
        """What copies the tile, and what reads it."""
        tiling, space = self._tiling, self._tiling.space
        tensor = space.tensors[operand]
        if isinstance(space, FlattenedSpace) and operand in space.offsets:
            return self._add_realigned(tensor, space.offsets[operand])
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
        reader, swizzle = self._reader(tensor, chunk, tile_offset, steps, corner)
        chunks_per_row = ceil_div(length + slack, chunk)
        copy = Struct(
            "TileCopy",
            (tensor.data_type, chunk, bool(first)),
            tensor.pointer(before=first),
            Index(first),
            Index(first + tensor.span.length),
            length,
            chunks_per_row * tiling.volume(rows),
            start * size,
            self.shared_bytes,
            FastDivmod(chunks_per_row),
            tile_offset.to_struct(),
            global_row.to_struct(),
            tiling.along(rows, pitches, start).to_struct(),
            swizzle,
        )
        return copy, reader

    def _add_realigned(self, tensor: GlobalTensor, flattened: Indexer) -> tuple[Struct, Struct]:
        """For realigned_copy.cuh. The first axis has these offsets."""
        tiling, chunk, stop = self._tiling, tensor.max_width, tensor.span.length
        columns, rows = tiling.split_rows(tensor.operand)
        strides = [0, *tiling.strides(tensor.operand)[1:]]
        pitches = [stride * (axis in columns) for axis, stride in enumerate(strides)]
        used = padded = round_up(tiling.volume(columns), chunk)
        for axis in rows:
            pitches[axis], used = used, used * tiling.extents[axis]
        start = self.shared_bytes
        self.shared_bytes += round_up(used * tensor.item_size, LINE_BYTES)
        corner = start // tensor.item_size
        reader, swizzle = self._reader(tensor, chunk, Indexer(0, 0, ()), pitches, corner)
        positions = [1] + [0] * (len(strides) - 1)
        origin = tiling.space.origins[tensor.operand]
        of_tile = tiling.across(strides, origin), tiling.across(positions, 0)
        of_row = tiling.along(rows, strides), tiling.along(rows, positions)
        copy = Struct(
            "RealignedTileCopy",
            [tensor.data_type],
            *map(Index, (stop - chunk - overread(chunk), stop, tiling.space.axes[0].extent - 1)),
            used // chunk,
            start,
            FastDivmod(padded // chunk),
            tensor.realigned(Indexer(0, 1, ()).to_struct()),
            *(
                Struct("FlattenedIndexer", (), offset.to_struct(), position.to_struct())
                for offset, position in (of_tile, of_row)
            ),
            flattened.to_struct(),
            swizzle,
        )
        return copy, reader

    def _reader(
        self, tensor: GlobalTensor, chunk: int, tile_offset: Indexer, steps: list[int], corner: int
    ) -> tuple[Struct, Struct]:
        """What reads the tile just added, whose axes have these steps, and its swizzle."""
        tiling, pattern, size = self._tiling, self._pattern, tensor.item_size
        row = tiling.along(pattern.rows, steps, corner)
        column = tiling.along(pattern.columns, steps)
        width = gcd(column.width(*pattern.vec, 0), alignment(chunk, tile_offset, row))
        row, column = row.scaled(size), column.scaled(size)
        swizzle = swizzle_for(row, column, size * width, pattern.reads, self._tuning)
        self.moves_words |= moves_words(swizzle)
        offsets = tile_offset.to_struct(), row.to_struct(), self._along_vectors(column)
        constants, last = (tensor.data_type, chunk, width), self.shared_bytes - width * size
        return Struct("StagedInput", constants, last, *offsets, swizzle), swizzle

    def _along_vectors(self, column: Indexer) -> Struct:
        """The cheapest of column_indexers.cuh, unless its own divisions are few."""
        vec, periods = self._pattern.vec, [period for period, _ in column.terms]
        size, run = vec.size, column.run(*vec)
        if 2 * run >= size:
            return column.to_struct(*vec)
        if vec.peel % size == 0 and all(size % it == 0 or it % size == 0 for it in periods):
            return _periodic(column, size, 1, 0)  # every vector is like the first
        ahead = size * periods[-1]
        moved = column._replace(origin=2 * column.origin - column(ahead)).to_struct()
        is_short = len(periods) == 1 and 2 * periods[0] < size
        is_cheap = len(periods) < run or (is_short and periods[0] <= self._tuning.few_bases)
        if (period := self._pattern.period) and not is_cheap and self._hoisted in (None, column):
            self._hoisted, constants = column, [period.is_whole_rows]
            self.hoisted = Struct("HoistedIndexer", constants, period.vectors, Index(ahead), moved)
            return self.hoisted
        if periods[0] >= size:
            return Struct("SplitIndexer", [run], Index(ahead), moved)
        if is_short:
            return _periodic(column, size, int(periods[0]), ahead)
        return column.to_struct(*vec)


def _periodic(column: Indexer, size: int, bases: int, ahead: int) -> Struct:
    distances: list[Member] = [Index(column(e) - column(ahead + e % bases)) for e in range(size)]
    return Struct("PeriodicIndexer", (bases, size), Index(ahead), distances, column.to_struct())
