"""Plans reduce_rows.cuh and reduce_columns.cuh, which accumulate in registers."""

from collections.abc import Callable, Sequence
from math import prod

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.core.memory_desc import layout_of
from dnnl.engines.cuda.expressions import Read, ReadSum, function_name, inputs_of, to_struct
from dnnl.engines.cuda.indexer import Indexer, ceil_div, ceil_power_of_two, log2
from dnnl.engines.cuda.jobs import ReduceJob
from dnnl.engines.cuda.kernel_plan import ALIGNED, Kernel, KernelPlan, Placement
from dnnl.engines.cuda.planners.finish import (
    UNSPLIT,
    Merge,
    OutputTiles,
    atomic_merge,
    choose_splits,
    finish_struct,
    ordered_merge,
    with_zero_padding,
)
from dnnl.engines.cuda.planners.vector_map import item_sizes, streamed, unroll_for
from dnnl.engines.cuda.planners.window import (
    Group,
    Window,
    best_window,
    of_role,
    volume,
    with_strides,
)
from dnnl.engines.cuda.source import Block
from dnnl.engines.cuda.spaces import AxisSpace, DigitSpace, Packing, Space, lower
from dnnl.engines.cuda.structs import NOTHING, Divisor, Index, Member, Struct
from dnnl.engines.cuda.tuning import (
    ACCESS_BYTES,
    SECTOR_BYTES,
    THREADS,
    WARP,
    DeviceProperties,
    Tuning,
)

MergePlanner = Callable[[ReduceJob, OutputTiles, int, Tuning], Merge]

_MAX_PARTIALS_BYTES = 64  # a thread's running values, which must leave registers for the loads


def lower_reduction(job: ReduceJob) -> AxisSpace:
    return lower(job.tensors, job.lead, job.tensors[job.output].dims)


def widest_pack(job: ReduceJob, space: AxisSpace, tuning: Tuning) -> int:
    inputs = streamed(space, inputs_of(job.term), tuning)
    item_size = max(item_sizes(space, [job.lead, *inputs]))
    return min(ACCESS_BYTES // item_size, _MAX_PARTIALS_BYTES // ITEM_SIZES[job.partial_type])


def _held(job: ReduceJob, space: Space) -> list[int]:
    """The inputs that a thread loads once. With padding, its first position may not be real."""
    is_padded = space.bounds(job.dims, Packing()) is not NOTHING
    return [] if is_padded or not space.count else list(job.kept_inputs)


def plan_ordered(job: ReduceJob, facts: DeviceProperties) -> KernelPlan:
    return _plan(job, facts, ordered_merge)


def plan_atomic(job: ReduceJob, facts: DeviceProperties) -> KernelPlan:
    require(not job.deterministic, "deterministic=True rules out the varying order of atomics")
    require(job.function != "mul", "there is no atomic multiplication")
    return _plan(job, facts, atomic_merge)


def _plan(job: ReduceJob, facts: DeviceProperties, merger: MergePlanner) -> KernelPlan:
    space, tuning = lower_reduction(job), facts.tuning
    groups = with_strides(space.groups())
    item_size, widest = space.operand(job.lead, ALIGNED).size, widest_pack(job, space, tuning)
    held = _held(job, space)
    swept = [arg for arg in inputs_of(job.term) if arg not in held]

    def kernel_for(placement: Placement) -> Kernel:
        lead = space.operand(job.lead, placement)
        packing = space.packing(lead, widest)
        while True:
            unroll = unroll_for(tuning.sweep_bytes_in_flight, space, swept, packing, placement)
            sweep = _Sweep(job, space, space.kept(), packing, unroll, placement, merger, facts)
            along_rows = bool(groups) and groups[0].reduced
            if along_rows and _suits_rows(job, groups, packing, item_size, tuning):
                return sweep.rows(groups)
            if window := best_window(groups, packing, item_size, facts):
                # Each element of a pack then has its own partial, so wide packs need registers.
                if packing.size * ITEM_SIZES[job.partial_type] == _MAX_PARTIALS_BYTES:
                    sweep = attrs.evolve(sweep, properties=_with_one_block_fewer(facts))
                return sweep.columns(window)
            if along_rows:
                return sweep.rows(groups)
            packing = space.packing(lead, packing.size // 2)  # single elements always fit

    return KernelPlan(lambda placement: with_zero_padding(job, kernel_for(placement)), facts)


def _with_one_block_fewer(facts: DeviceProperties) -> DeviceProperties:
    blocks = facts.tuning.sweep_blocks_per_multiprocessor - 1
    tuning = attrs.evolve(facts.tuning, sweep_blocks_per_multiprocessor=blocks)
    return attrs.evolve(facts, tuning=tuning)


def _suits_rows(
    job: ReduceJob, groups: Sequence[Group], packing: Packing, item_size: int, tuning: Tuning
) -> bool:
    length = groups[0].extent
    if len(groups) > 2:  # an output's rows lie apart, among those of other outputs
        shares_sectors = job.side and (packing.head or length * item_size % SECTOR_BYTES)
        shortest = tuning.min_stored_row_bytes if shares_sectors else tuning.min_swept_row_bytes
        return length * item_size >= shortest
    return length >= tuning.min_steps_per_split * packing.size


def plan_plain_reduce(job: ReduceJob, facts: DeviceProperties) -> KernelPlan:
    """Rows of single elements, found through their logical coordinates."""
    dims, kept_dims = job.dims, job.tensors[job.output].dims
    order = layout_of(job.tensors[job.lead]).tag.order[::-1]
    order = tuple(sorted(order, key=lambda dim: dims[dim] == kept_dims[dim]))
    space = DigitSpace(job.tensors, [range(extent) for extent in dims], order)
    kept = DigitSpace(job.tensors, [range(extent) for extent in kept_dims], order)
    length = prod(extent for extent, left in zip(dims, kept_dims, strict=True) if extent != left)
    groups = with_strides([(length, True), (kept.count, False)])

    def kernels_for(placement: Placement) -> list[Kernel]:
        if not kept.count:
            return []
        sweep = _Sweep(job, space, kept, Packing(), 1, placement, ordered_merge, facts)
        return with_zero_padding(job, sweep.rows(groups))

    return KernelPlan(kernels_for, facts)


@attrs.frozen
class _Sweep:
    job: ReduceJob
    space: Space
    kept: Space
    packing: Packing
    unroll: int
    placement: Placement
    merger: MergePlanner
    properties: DeviceProperties

    def rows(self, groups: Sequence[Group]) -> Kernel:
        pack, length = self.packing.size, groups[0].extent
        is_ragged = bool(self.packing.head or length % pack)
        chunks_per_row = ceil_div(length + (pack - 1) * is_ragged, pack)
        rows = of_role(groups[1:], reduced=True)
        items = chunks_per_row * volume(rows)

        # Each thread gets a batch of chunks, and neighbours read at least a run of sectors.
        count, tuning = self.kept.count, self.properties.tuning
        least = tuning.min_storing_group if self.job.side else tuning.min_group
        group = max(items // max(self.unroll, tuning.chunks_per_thread), min(items, least))
        group = min(ceil_power_of_two(group), THREADS)
        outputs = OutputTiles(count, count, THREADS // group)
        members: list[Member] = [
            Index(length),
            log2(group),
            Divisor(max(chunks_per_row, 1)),
            Indexer.over(of_role(groups, reduced=False)).to_struct(),
            Indexer.over(rows).to_struct(),
        ]
        return self._kernel(
            "reduce_rows",
            Struct("ReduceRows", [bool(rows)], *members),
            outputs,
            terms=ceil_div(group, WARP),
            items=items,
            items_per_step=group,
            is_ragged=is_ragged,
            shared_bytes=THREADS * ITEM_SIZES[self.job.total_type],
            note=f"{group} threads an output",
        )

    def columns(self, window: Window) -> Kernel:
        cut, slid, width = window.cut, window.slid, window.width
        across = (ceil_div(cut.extent, window.taken), width)
        slides = of_role(window.outer, reduced=True)
        inside = of_role(window.inner, reduced=True)
        members: list[Member] = [
            Index(slid.stride),
            Index(slid.extent * width),
            width,
            window.height,
            volume(inside),
            window.joined_rows,
            Divisor(window.chunks_per_row),
            Divisor(window.steps_per_slide),
            Indexer.over([across, *of_role(window.outer, reduced=False)]).to_struct(),
            Indexer.over(slides).to_struct(),
            Indexer.over([*of_role(window.inner, False), (window.taken, cut.stride)]).to_struct(),
            Indexer.over([*inside, (window.height, width)]).to_struct(),
        ]
        cells = width * window.height
        return self._kernel(
            "reduce_columns",
            Struct("ReduceColumns", [bool(slides)], *members),
            window.outputs,
            terms=volume(inside) * window.height,
            items=window.steps,
            items_per_step=1,
            is_ragged=window.is_ragged,
            shared_bytes=(cells + cells // WARP) * ITEM_SIZES[self.job.partial_type],
            note=f"a window of {window.height}x{width}",
        )

    def _kernel(
        self,
        family: str,
        geometry: Struct,
        outputs: OutputTiles,
        *,
        terms: int,
        items: int,
        items_per_step: int,
        is_ragged: bool,
        shared_bytes: int,
        note: str,
    ) -> Kernel:
        job, space, packing, placement = self.job, self.space, self.packing, self.placement
        tuning, steps = self.properties.tuning, ceil_div(items, items_per_step)
        unroll = min(self.unroll, ceil_power_of_two(steps))
        splits = min(
            choose_splits(job, outputs, steps, self.properties), ceil_div(max(steps, 1), unroll)
        )
        merge = self.merger(job, outputs, splits, tuning) if splits > 1 else UNSPLIT

        held = [Read(arg) for arg in _held(job, space)]

        def leaves(node: Read | ReadSum, arithmetic: DataType) -> Struct:
            leaf = space.leaves(placement, packing)(node, arithmetic)
            return Struct("Kept", (), leaf) if node in held else leaf

        side = Struct("NoSideOutput")
        if job.side:
            arg, function = job.side
            output = space.output(space.operand(arg, placement), packing)
            side = Struct("SideOutput", [function_name(function)], output)
        overhangs = bool(packing.head or space.count % packing.size)
        sweep = Struct(
            "Sweep",
            (packing.size, unroll, is_ragged, overhangs),
            *map(Index, (packing.head, space.count - packing.size, items, splits)),
            to_struct(job.term, job.partial_type, leaves),
            side,
            space.bounds(job.dims, packing),
        )
        finish = finish_struct(job, self.kept, outputs, terms, merge, placement)
        return Kernel(
            family,
            Struct(geometry.name, geometry.arguments[:1], *geometry.members, sweep, finish),
            outputs.tiles * merge.splits,
            max(space.reach, self.kept.reach, merge.scratch_size),
            f"{note}, {unroll} x {packing.size} elements a step, {merge.note}",
            shared_bytes,
            merge.scratch_size,
            merge.counters_size,
            Block(residents=tuning.sweep_blocks_per_multiprocessor),
        )
