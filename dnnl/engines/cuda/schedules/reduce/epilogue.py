"""Plans epilogue.cuh and grid_reduce.cuh: the results of a reduction, and how blocks share them."""

from collections.abc import Callable
from typing import NamedTuple

from dnnl.core.errors import Declined, require
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Pointer, Struct
from dnnl.engines.cuda.driver.properties import THREADS, WARP
from dnnl.engines.cuda.schedules.integers import (
    ceil_div,
    ceil_power_of_two,
    floor_power_of_two,
    log2,
)
from dnnl.engines.cuda.schedules.kernel import COUNTERS, SCRATCH, TICKET_BYTES
from dnnl.engines.cuda.schedules.reduce.parts import ReduceParts
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.engines.cuda.schedules.space import SCALAR, Space
from dnnl.ir.reducers import MAXIMUM, MINIMUM, PRODUCT, SUM

_CELL_BYTES = 8
_ATOMICS = {SUM: "ATOMIC_ADD", MAXIMUM: "ATOMIC_MAX", MINIMUM: "ATOMIC_MIN"}


class ResultTiles(NamedTuple):
    """`total` results in lines of `line_length`, each line cut into tiles of `length`."""

    total: int
    line_length: int
    length: int
    threads: int = THREADS  # of the block that has a tile

    @property
    def per_line(self) -> int:
        return ceil_div(self.line_length, self.length)

    @property
    def tiles(self) -> int:
        return self.total // self.line_length * self.per_line


class GridReduce(NamedTuple):
    """How the `splits` blocks of each tile are joined."""

    parameter: Struct
    splits: int = 1
    scratch_bytes: int = 0
    counters_bytes: int = 0
    note: str = "unsplit"


UNSPLIT = GridReduce(Struct("Unsplit"))
GridReducer = Callable[[ReduceParts, ResultTiles, int, ReduceTuning], GridReduce]


class Traffic(NamedTuple):
    moved_bytes: int
    total_bytes: int  # of a result's accumulator
    stores: bool  # at each position, beside the results

    @classmethod
    def of(cls, parts: ReduceParts) -> "Traffic":
        moved = sum(each.desc.size for each in parts.fusion.operands)
        return cls(moved, parts.total_bytes, bool(parts.side))


def choose_splits(
    traffic: Traffic,
    results: ResultTiles,
    steps: int,
    wave: int,
    tuning: ReduceTuning,
    most: int | None = None,
) -> int:
    """Into how many parts to cut the `steps` of a thread, where `wave` blocks run at once."""
    tiles = results.tiles
    # One nearly full wave has the least to join. Failing that, many waves hide an uneven last.
    splits = wave // tiles
    if splits * tiles < tuning.full_wave * wave:
        splits = min(ceil_div(tuning.many_waves * wave, tiles), steps // tuning.steps_per_block)
        splits = max(splits, wave // tiles)
    if traffic.stores:
        splits = max(splits, steps // tuning.steps_per_storing_block)
    split_bytes = tiles * results.length * traffic.total_bytes
    room = max(tuning.scratch_bytes, traffic.moved_bytes // tuning.moved_per_scratch_byte)
    splits = min(splits, most or splits, steps // tuning.min_steps_per_split, room // split_bytes)
    return max(splits, ceil_div(steps, tuning.max_steps_per_split), 1)


def merge_tree(results: ResultTiles, splits: int, tuning: ReduceTuning) -> tuple[int, int]:
    """The narrowest fan-in that needs no more levels than the widest does, and those levels."""
    widest = log2(min(max(tuning.values_per_level // results.length, 2), tuning.max_fan_in))
    bits = log2(ceil_power_of_two(splits))
    levels = ceil_div(bits, widest)
    return 1 << ceil_div(bits, levels), levels


def ordered(
    parts: ReduceParts, results: ResultTiles, splits: int, tuning: ReduceTuning
) -> GridReduce:
    fan_in, levels = merge_tree(results, splits, tuning)
    tickets = sum(ceil_div(splits, fan_in**level) for level in range(1, levels + 1))
    lanes = lanes_log2(results.length, fan_in, results.threads)
    members = splits, log2(fan_in), tickets, results.length, lanes
    return GridReduce(
        Struct("OrderedGridReduce", (), Pointer(SCRATCH), Pointer(COUNTERS), *members),
        splits,
        results.tiles * splits * results.length * parts.total_bytes,
        results.tiles * tickets * TICKET_BYTES,
        f"{splits} splits merged in order, {fan_in} at a time",
    )


def require_atomics(parts: ReduceParts) -> None:
    if parts.fusion.deterministic:
        raise Declined("deterministic=True rules out the varying order of atomics")
    first, *others = dict.fromkeys(parts.accumulator.reducers)
    require(first != PRODUCT, "there is no atomic multiplication")
    require(first in _ATOMICS and not others, "no atomic instruction updates its accumulator")


def atomic(
    parts: ReduceParts, results: ResultTiles, splits: int, tuning: ReduceTuning
) -> GridReduce:
    kind = _ATOMICS[parts.accumulator.reducers[0]]
    cells_bytes = results.total * len(parts.accumulator.results) * _CELL_BYTES
    pointers = Pointer(COUNTERS), Pointer(COUNTERS, cells_bytes)
    return GridReduce(
        Struct("AtomicGridReduce", [kind], *pointers, splits),
        splits,
        counters_bytes=cells_bytes + results.tiles * TICKET_BYTES,
        note=f"{splits} splits merged by atomics",
    )


def lanes_log2(results: int, terms: int, threads: int = THREADS) -> int:
    """Lanes share a result only where the block has threads to spare."""
    return log2(min(floor_power_of_two(threads // results), ceil_power_of_two(terms), WARP))


def epilogue_struct(
    parts: ReduceParts, kept: Space, results: ResultTiles, terms: int, grid_reduce: GridReduce
) -> Struct:
    """For a block that holds `terms` values for each result. `kept` is the results' space."""
    outputs = parts.epilogue.outputs
    return Struct(
        "Epilogue",
        [parts.total_op],
        FastDivmod(results.tiles),
        FastDivmod(results.per_line),
        Index(results.line_length),
        Index(results.length),
        terms,
        lanes_log2(results.length, terms, results.threads),
        grid_reduce.parameter,
        kept.inputs(parts.epilogue_leaves, SCALAR),
        functor([*parts.epilogue_leaves, parts.accumulator.results], [*outputs.values()]),
        kept.outputs(outputs, SCALAR),
        kept.bounds(parts.epilogue.dims, SCALAR),
    )
