"""Plans finish.cuh and merge.cuh: the outputs of a reduction, and how blocks share them."""

from typing import NamedTuple

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.enums import Arg
from dnnl.engines.cuda.expressions import function_name, to_struct
from dnnl.engines.cuda.indexer import ceil_div, ceil_power_of_two, floor_power_of_two, log2
from dnnl.engines.cuda.jobs import ReduceJob
from dnnl.engines.cuda.kernel_plan import COUNTERS, Kernel, Placement
from dnnl.engines.cuda.planners.vector_map import padding_kernels
from dnnl.engines.cuda.spaces import Packing, Space
from dnnl.engines.cuda.structs import Divisor, Index, Pointer, Struct
from dnnl.engines.cuda.tuning import THREADS, WARP, DeviceProperties, Tuning

_TICKET_SIZE = 4
_CELL_SIZE = 8


class OutputTiles(NamedTuple):
    """`total` outputs in lines of `line_length`, each line cut into tiles of `length`."""

    total: int
    line_length: int
    length: int

    @property
    def per_line(self) -> int:
        return ceil_div(self.line_length, self.length)

    @property
    def tiles(self) -> int:
        return self.total // self.line_length * self.per_line


class Merge(NamedTuple):
    """How the `splits` blocks of each tile are joined."""

    parameters: Struct
    splits: int = 1
    scratch_size: int = 0
    counters_size: int = 0
    note: str = "unsplit"


UNSPLIT = Merge(Struct("Unsplit"))


def choose_splits(job: ReduceJob, outputs: OutputTiles, steps: int, facts: DeviceProperties) -> int:
    """Into how many parts to cut the `steps` of a thread."""
    tuning, tiles = facts.tuning, outputs.tiles
    wave = facts.multiprocessors * tuning.sweep_blocks_per_multiprocessor
    # One nearly full wave has the least to merge. Failing that, many waves hide an uneven last.
    splits = wave // tiles
    if splits * tiles < tuning.full_wave * wave:
        splits = min(ceil_div(tuning.many_waves * wave, tiles), steps // tuning.steps_per_block)
        splits = max(splits, wave // tiles)
    if job.side:
        splits = max(splits, steps // tuning.steps_per_storing_block)
    split_size = tiles * outputs.length * ITEM_SIZES[job.total_type]
    moved = sum(desc.size for desc in job.tensors.values())
    room = max(tuning.partials_bytes, int(moved * tuning.partials_share))
    splits = min(splits, steps // tuning.min_steps_per_split, room // split_size)
    return max(splits, ceil_div(steps, tuning.max_steps_per_split), 1)


def ordered_merge(job: ReduceJob, outputs: OutputTiles, splits: int, tuning: Tuning) -> Merge:
    # The fewest levels that the widest fan-in allows, then the narrowest that needs no more.
    widest = log2(min(max(tuning.merged_values // outputs.length, 2), tuning.max_fan_in))
    bits = log2(ceil_power_of_two(splits))
    levels = ceil_div(bits, widest)
    fan_in = 1 << ceil_div(bits, levels)
    tickets = sum(ceil_div(splits, fan_in**level) for level in range(1, levels + 1))
    members = splits, log2(fan_in), tickets, outputs.length, lanes_log2(outputs.length, fan_in)
    return Merge(
        Struct("OrderedMerge", (), Pointer(Arg.SCRATCHPAD), Pointer(COUNTERS), *members),
        splits,
        outputs.tiles * splits * outputs.length * ITEM_SIZES[job.total_type],
        outputs.tiles * tickets * _TICKET_SIZE,
        f"{splits} splits merged in order, {fan_in} at a time",
    )


def atomic_merge(job: ReduceJob, outputs: OutputTiles, splits: int, tuning: Tuning) -> Merge:
    cells_size = outputs.total * _CELL_SIZE
    return Merge(
        Struct("AtomicMerge", (), Pointer(COUNTERS), Pointer(COUNTERS, cells_size), splits),
        splits,
        counters_size=cells_size + outputs.tiles * _TICKET_SIZE,
        note=f"{splits} splits merged by atomics",
    )


def lanes_log2(outputs: int, terms: int) -> int:
    """Lanes share an output only where the block has threads to spare."""
    return log2(min(floor_power_of_two(THREADS // outputs), ceil_power_of_two(terms), WARP))


def reducer_struct(job: ReduceJob) -> Struct:
    return Struct("Reducer", (function_name(job.function), job.partial_type, job.total_type))


def finish_struct(
    job: ReduceJob,
    kept: Space,
    outputs: OutputTiles,
    terms: int,
    merge: Merge,
    placement: Placement,
) -> Struct:
    """For a block that holds `terms` values for each output. `kept` is the outputs' space."""
    output = kept.operand(job.output, placement)
    reduced = Struct("Reduced", [job.epilogue_type])
    return Struct(
        "Finish",
        [reducer_struct(job)],
        Divisor(outputs.tiles),
        Divisor(outputs.per_line),
        Index(outputs.line_length),
        Index(outputs.length),
        terms,
        lanes_log2(outputs.length, terms),
        merge.parameters,
        to_struct(job.epilogue, job.epilogue_type, kept.leaves(placement, Packing()), reduced),
        kept.output(output, Packing()),
        kept.bounds(output.desc.dims, Packing()),
    )


def with_zero_padding(job: ReduceJob, kernel: Kernel) -> list[Kernel]:
    outputs = [job.output, job.side[0]] if job.side else [job.output]
    return [kernel, *(each for arg in outputs for each in padding_kernels(arg, job.tensors[arg]))]
