"""Plans tiling.cuh: the slabs of rows, their tiles, and each thread's place in a tile."""

from typing import NamedTuple

import attrs

from dnnl.core.errors import require
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Struct
from dnnl.engines.cuda.driver.properties import (
    LINE_BYTES,
    SECTOR_BYTES,
    THREADS,
)
from dnnl.engines.cuda.schedules.channels.space import ChannelSpace
from dnnl.engines.cuda.schedules.channels.tuning import ChannelTuning
from dnnl.engines.cuda.schedules.integers import ceil_div, ceil_power_of_two, round_up


class BlockShape(NamedTuple):
    width: int  # rows in a slab
    height: int  # threads to a row


def block_shape(
    space: ChannelSpace, steps: int, run_bytes: int, tuning: ChannelTuning
) -> BlockShape:
    """For threads that would like to take `steps` vectors each."""
    group, vec, size, length = space.group_rows, space.vec, space.item_size, space.length
    if not space.side_by_side:
        vecs, per_line = length // vec, LINE_BYTES // (vec * size)
        height = min(
            ceil_power_of_two(max(ceil_div(vecs, steps), tuning.min_row_bytes // (vec * size))),
            vecs,
        )
        if height * group > THREADS:
            height = THREADS // group
            unit = per_line if height >= 2 * per_line else SECTOR_BYTES // (vec * size)
            height -= height % unit
            require(height, f"a group of {group} channels is too wide for a block")
        return BlockShape(THREADS // (height * group) * group, height)

    most, run = THREADS * vec, space.contiguous_rows()
    if space.pixels > 1:
        return BlockShape(group, min(most // group, length))
    unit = group * (vec // gcd(vec, group))
    aligned = unit * (SECTOR_BYTES // gcd(SECTOR_BYTES, unit * size))
    unit = aligned if aligned <= min(most, run) // 2 else unit
    # Wider than it must be only where its rows are too short to keep the threads busy.
    width = min(max(min(run_bytes // size, run), most * steps // length), most)
    whole = run if width <= run else space.rows.count
    width = round_up(ceil_div(whole, max(whole // round_up(width, unit), 1)), unit)
    if width > most:
        width = round_up(ceil_div(whole, ceil_div(whole, most - most % unit)), unit)
    return BlockShape(width, min(most // width, length))


@attrs.frozen
class SlabTiling:
    """Each slab is cut into `splits` tiles, which take batches of `steps` vectors in turn."""

    space: ChannelSpace
    shape: BlockShape
    steps: int
    splits: int
    is_in_memory_order: bool = False  # whether neighbouring tiles belong to different slabs

    @classmethod
    def of_batches(cls, space: ChannelSpace, shape: BlockShape, most_steps: int) -> "SlabTiling":
        """With one batch to a tile."""
        steps = ceil_div(space.length, shape.height * (1 if space.side_by_side else space.vec))
        splits = ceil_div(steps, most_steps)
        return cls(space, shape, ceil_div(steps, splits), splits)

    @property
    def slabs(self) -> int:
        return ceil_div(self.space.rows.count, self.shape.width)

    @property
    def tiles(self) -> int:
        return self.slabs * self.splits

    @property
    def slots(self) -> int:
        """The rows that a thread's vector has."""
        return self.space.vec if self.space.side_by_side else 1

    @property
    def stride(self) -> int:
        """The columns that a block takes in a step."""
        return self.shape.height * self.space.vec // self.slots

    def partials(self, rows: int) -> tuple[Indexer, Indexer]:
        """The place of the first partial of a result of so many rows, and of each from there."""
        width, height = self.shape
        if self.space.side_by_side:
            pixels = self.space.pixels
            channels, lines = rows // pixels, (height * pixels, width // pixels)
            return Indexer(0, channels, ()), Indexer.over([(channels, 1), lines])
        return Indexer(0, rows * height, ()), Indexer(0, 1, ())

    def note(self) -> str:
        width, height = self.shape
        abreast = (
            " side by side" * self.space.side_by_side + " in ragged runs" * self.space.is_ragged
        )
        return (
            f"slabs of {width} rows{abreast}, {height} threads a row,"
            f" {self.steps} x {self.space.vec} elements a batch"
        )

    def to_struct(self) -> Struct:
        space, (width, height) = self.space, self.shape
        return Struct(
            "SlabTiling",
            (space.vec, space.side_by_side),
            Index(space.rows.count),
            Index(space.length),
            Index(self.splits),
            width,
            height,
            self.steps,
            int(self.is_in_memory_order),
            FastDivmod(width // space.vec if space.side_by_side else height),
            FastDivmod(self.slabs if self.is_in_memory_order else self.splits),
            FastDivmod(self.stride),
            space.runs(),
        )
