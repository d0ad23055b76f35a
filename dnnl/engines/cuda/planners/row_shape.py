"""How many threads share a row, and how much of it each one holds."""

from collections.abc import Sequence
from typing import NamedTuple

from dnnl.core.implementation import require
from dnnl.engines.cuda.indexer import ceil_div, ceil_power_of_two, floor_power_of_two
from dnnl.engines.cuda.planners.row_space import RowPacking, RowSpace
from dnnl.engines.cuda.source import Block
from dnnl.engines.cuda.spaces import REGISTER_BYTES, Operand
from dnnl.engines.cuda.tuning import MAX_THREADS, REGISTERS, SECTOR_BYTES, WARP, DeviceFacts

_MAX_PACKS = 16  # of a thread; each is compiled by itself


class Shape(NamedTuple):
    """It depends on the length of the rows and not on their number, and so do a result's bits."""

    packing: RowPacking
    packs: int  # of a thread
    crew: int  # threads to a row
    lanes: int  # neighbouring threads that take different rows
    block: Block

    @property
    def span(self) -> int:
        return self.crew * self.lanes // self.block.cluster

    @property
    def crews(self) -> int:
        """In a block, or in a cluster."""
        return self.block.threads // self.span * self.lanes


def _packs_in_row(space: RowSpace, packing: RowPacking) -> int:
    return space.columns.count // (1 if space.side_by_side else packing.size)


def _block(threads: int, registers: int, cluster: int = 1) -> Block:
    return Block(threads, max(REGISTERS // (registers * threads), 1), cluster)


def _smallest_crew(space: RowSpace, packing: RowPacking, facts: DeviceFacts) -> int:
    if space.side_by_side:
        return 1
    edges = 2 * packing.size if packing.aligner else 1
    return max(edges, min(facts.tuning.min_storing_group, _packs_in_row(space, packing)))


def shape_for(
    space: RowSpace,
    packing: RowPacking,
    output: Operand,
    held: Sequence[Operand],
    facts: DeviceFacts,
) -> Shape:
    tuning, packs = facts.tuning, _packs_in_row(space, packing)
    pack_bytes = sum(
        space.accesses(each, packing) * max(space.width(each, packing) * each.size, REGISTER_BYTES)
        for each in held
    )

    def crew_for(budget: int) -> int:
        each = min(max(budget // max(pack_bytes, 1), 1), _MAX_PACKS)
        return ceil_power_of_two(max(ceil_div(packs, each), _smallest_crew(space, packing, facts)))

    lanes, crew = 1, crew_for(tuning.row_bytes)
    if space.side_by_side:
        lane_bytes, abreast = packing.size * output.size, space.whole.axes[0].extent // packing.size
        lanes = min(floor_power_of_two(tuning.lane_bytes // lane_bytes), WARP)
        lanes = min(lanes, ceil_power_of_two(abreast))
    if crew * lanes > tuning.row_threads:
        crew = max(crew_for(tuning.long_row_bytes), tuning.row_threads // lanes)
    limit = MAX_THREADS * facts.max_cluster
    while (
        crew * lanes > limit
        and lanes * packing.size * output.size >= 2 * SECTOR_BYTES
        and lanes > 1
    ):
        lanes //= 2
    require(crew * lanes <= limit, f"a row of {space.columns.count} is too long to stay on chip")

    cluster = min(max(crew * lanes // tuning.cluster_threads, 1), facts.max_cluster)
    threads = max(crew * lanes // cluster, tuning.row_threads)
    block = _block(threads, tuning.row_registers, cluster)
    return Shape(packing, ceil_div(packs, crew), crew, lanes, block)


def summing_shape(space: RowSpace, packing: RowPacking, facts: DeviceFacts) -> Shape | None:
    """For a kernel whose threads also keep the sums of their columns, if those fit."""
    tuning, packs = facts.tuning, _packs_in_row(space, packing)
    if space.side_by_side:
        return None
    each = min(max(tuning.summed_columns // packing.size, 1), _MAX_PACKS // 2)
    crew = ceil_power_of_two(max(ceil_div(packs, each), _smallest_crew(space, packing, facts)))
    crew = min(crew, REGISTERS // tuning.summing_registers)
    each = ceil_div(packs, crew)
    if each > min(tuning.max_summed_columns // packing.size, _MAX_PACKS):
        return None
    return Shape(
        packing, each, crew, 1, _block(max(crew, tuning.row_threads), tuning.summing_registers)
    )
