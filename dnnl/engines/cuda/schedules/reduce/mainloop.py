"""Plans reduce_rows.cuh and reduce_columns.cuh, whose mainloop accumulates in registers."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import NamedTuple

import attrs

from dnnl.core.symbolic import search
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import NOTHING, FastDivmod, Index, Member, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import (
    REGISTER_BYTES,
    SECTOR_BYTES,
    THREADS,
    WARP,
    DeviceProperties,
)
from dnnl.engines.cuda.schedules.axes import AxisGroup, AxisSpace, of_role, volume
from dnnl.engines.cuda.schedules.generic import GenericSpace, innermost_first
from dnnl.engines.cuda.schedules.integers import ceil_div, ceil_power_of_two, log2, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment
from dnnl.engines.cuda.schedules.pointwise.vector_map import padding_kernels, unroll_for
from dnnl.engines.cuda.schedules.reduce import epilogue
from dnnl.engines.cuda.schedules.reduce.column_cost import best_column_tile
from dnnl.engines.cuda.schedules.reduce.column_tile import ColumnTile
from dnnl.engines.cuda.schedules.reduce.epilogue import GridReducer, ResultTiles, Traffic
from dnnl.engines.cuda.schedules.reduce.parts import NOT_BYTES, ReduceParts
from dnnl.engines.cuda.schedules.reduce.realigned import realigned_inputs
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.engines.cuda.schedules.space import SCALAR, Space, Vectorization, global_tensors, overread
from dnnl.engines.cuda.schedules.transpose.tuning import TransposeTuning
from dnnl.ir.fusion import Fusion
from dnnl.ir.values import Leaf, Load, operands_of


def reduce_ordered(
    fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment
) -> list[Kernel]:
    kernel = _vectorized(ReduceParts(fusion), gpu, misalignment, epilogue.ordered)
    return [kernel, *padding_kernels(fusion.outputs)]


def reduce_atomic(
    fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment
) -> list[Kernel]:
    epilogue.require_atomics(parts := ReduceParts(fusion))
    kernel = _vectorized(parts, gpu, misalignment, epilogue.atomic)
    return [kernel, *padding_kernels(fusion.outputs)]


def plain_reduce(fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment) -> list[Kernel]:
    """Rows of single elements, found through their logical indices."""
    parts, tensors = ReduceParts(fusion), global_tensors(fusion.operands, misalignment)
    order = sorted(innermost_first(parts.lead), key=lambda dim: dim not in parts.axes)
    space = GenericSpace(tensors, [range(extent) for extent in fusion.dims], order)
    kept = GenericSpace(tensors, [range(extent) for extent in parts.epilogue.dims], order)
    if not kept.count:
        return []
    length = prod(fusion.dims[axis] for axis in parts.axes)
    groups = [AxisGroup(length, 1, True), AxisGroup(kept.count, length, False)]
    mainloop = _Mainloop(parts, space, kept, SCALAR, 1, epilogue.ordered, gpu)
    return [mainloop.along_rows(groups), *padding_kernels(fusion.outputs)]


def _split_inputs(parts: ReduceParts, space: Space) -> tuple[list[Leaf], list[Leaf]]:
    """The inputs that the mainloop loads, and the side outputs' that a thread loads before it."""
    # With padding, a thread's first position may not be valid.
    can_hoist = space.count and space.bounds(parts.fusion.dims, SCALAR) is NOTHING
    invariants: list[Leaf] = [
        each
        for each in parts.loop_leaves
        if can_hoist and each not in parts.term_leaves and isinstance(each, Load)
        if not each.operand.index_map and all(each.operand.dims[axis] == 1 for axis in parts.axes)
    ]
    return [each for each in parts.loop_leaves if each not in invariants], invariants


def _unroll(parts: ReduceParts, space: AxisSpace, gpu: DeviceProperties, vec: Vectorization) -> int:
    loaded = operands_of(_split_inputs(parts, space)[0])
    return unroll_for(gpu.tuning(ReduceTuning).bytes_in_flight, space.registers(loaded, vec), gpu)


def column_steps(parts: ReduceParts, space: AxisSpace, gpu: DeviceProperties) -> int:
    """That the best column tile would take, or 0 if there is none."""
    widest = space.vectorization(parts.lead, parts.widest_vector(space, gpu))
    tile = best_column_tile(parts, space, widest, partial(_unroll, parts, space, gpu), gpu)
    return tile.steps if tile else 0


def _vectorized(
    parts: ReduceParts, gpu: DeviceProperties, misalignment: Misalignment, grid_reducer: GridReducer
) -> Kernel:
    space, tuning = parts.space(misalignment), gpu.tuning(ReduceTuning)
    groups, item_size = space.groups(), space.tensors[parts.lead].item_size
    widest = space.vectorization(parts.lead, parts.widest_vector(space, gpu))
    unroll_of = partial(_unroll, parts, space, gpu)

    def mainloop(vec: Vectorization) -> _Mainloop:
        return _Mainloop(parts, space, space.kept(), vec, unroll_of(vec), grid_reducer, gpu)

    row_bytes = groups[0].extent * item_size if groups and groups[0].reduced else 0
    if row_bytes and _suits_rows(parts, groups, widest, item_size, gpu):
        return mainloop(widest).along_rows(groups)
    tile = best_column_tile(parts, space, widest, unroll_of, gpu)
    has_rows = row_bytes >= tuning.min_few_row_bytes
    if tile and not (has_rows and _is_poor(parts, tile, widest, tuning)):
        return mainloop(tile.vec).down_columns(tile)
    return mainloop(widest).along_rows(groups)


def _is_poor(
    parts: ReduceParts, tile: ColumnTile, widest: Vectorization, tuning: ReduceTuning
) -> bool:
    """Whether its vectors are narrow, or it stores several rows and soon ends."""
    is_brief = bool(parts.side) and tile.height > 1 and tile.steps <= tuning.max_brief_steps
    return is_brief or tile.vec.size * tuning.max_narrowing < widest.size


def _suits_rows(
    parts: ReduceParts,
    groups: Sequence[AxisGroup],
    vec: Vectorization,
    item_size: int,
    gpu: DeviceProperties,
) -> bool:
    length, tuning = groups[0].extent, gpu.tuning(ReduceTuning)
    if len(groups) <= 2:
        return length >= tuning.min_steps_per_split * vec.size
    # A result's rows lie apart, among those of other results.
    if parts.side and (vec.peel or length * item_size % SECTOR_BYTES):
        return length * item_size >= gpu.tuning(TransposeTuning).min_stored_row_bytes
    return length * item_size >= tuning.min_row_bytes or parts.has_few_rows(groups, item_size, gpu)


@search
def _filled_group(
    group: int, chunks: int, unroll: int, rows: int, multiprocessors: int, tuning: ReduceTuning
) -> tuple[int]:
    """Halves the threads of a row while too many of their loads would be idle."""
    least = max(tuning.min_filled_group, multiprocessors * tuning.min_filled_threads / (rows or 1))
    while group // 2 >= least and chunks < tuning.min_used_loads * round_up(chunks, group * unroll):
        group //= 2
    return (group,)


class _Geometry(NamedTuple):
    """What a kernel along rows and one down columns differ in."""

    name: str
    header: str
    has_outer_axes: bool  # which are reduced
    members: Sequence[Member]
    results: ResultTiles
    terms: int  # that a block holds for each result after its mainloop
    items: int  # chunks of a row, or steps of a tile
    items_per_step: int
    is_ragged: bool
    shared_bytes: int
    min_blocks_per_sm: int
    note: str
    realigns: bool = False
    max_splits: int | None = None


@attrs.frozen
class _Mainloop:
    parts: ReduceParts
    space: Space
    kept: Space
    vec: Vectorization
    unroll: int
    grid_reducer: GridReducer
    gpu: DeviceProperties

    def along_rows(self, groups: Sequence[AxisGroup]) -> Kernel:
        size, length, tuning = self.vec.size, groups[0].extent, self.gpu.tuning(ReduceTuning)
        is_ragged = bool(self.vec.peel or length % size)
        chunks_per_row = ceil_div(length + (size - 1) * is_ragged, size)
        rows = of_role(groups[1:], reduced=True)
        items = chunks_per_row * volume(rows)

        # Each thread gets a batch of chunks, and neighbours read at least a run of sectors.
        least = tuning.min_storing_group if self.parts.side else tuning.min_group
        # Narrow types have the most kernels, and this saves one. In f32 it would cost 8%.
        is_narrow = self.space.tensors[self.parts.lead].item_size < 4
        if is_narrow and not (rows or self.parts.side) and items <= 2 * least:
            least //= 2
        batch = max(self.unroll, tuning.chunks_per_thread)
        if rows and not self.parts.side:
            threads = self.gpu.multiprocessors * tuning.busy_threads * tuning.many_waves
            batch = max(batch, min(self.kept.count * items // threads, tuning.chunks_of_many_rows))
        group = max(items // batch, min(items, least))
        group = min(ceil_power_of_two(group), THREADS)
        if not (rows or self.parts.side) and group > tuning.min_filled_group:
            sizes = items, self.unroll, self.kept.count, self.gpu.multiprocessors
            (group,) = _filled_group(group, *sizes, tuning)
        members: list[Member] = [
            Index(length),
            log2(group),
            FastDivmod(max(chunks_per_row, 1)),
            Indexer.over(of_role(groups, reduced=False)).to_struct(),
            Indexer.over(rows).to_struct(),
        ]
        is_brief = self.parts.side and items <= tuning.max_brief_row_steps * group
        blocks = tuning.brief_row_blocks_per_sm if is_brief else tuning.min_blocks_per_sm
        geometry = _Geometry(
            "ReduceRows",
            "schedules/reduce/reduce_rows.cuh",
            bool(rows),
            members,
            ResultTiles(self.kept.count, self.kept.count, THREADS // group),
            terms=ceil_div(group, WARP),
            items=items,
            items_per_step=group,
            is_ragged=is_ragged,
            shared_bytes=THREADS * self.parts.total_bytes,
            min_blocks_per_sm=blocks,
            note=f"{group} threads an output",
        )
        return self._kernel(geometry)

    def down_columns(self, tile: ColumnTile) -> Kernel:
        cut, stepped, width, tuning = (
            tile.cut,
            tile.stepped,
            tile.width,
            self.gpu.tuning(ReduceTuning),
        )
        across = (ceil_div(cut.extent, tile.taken), width)
        passes, inside = of_role(tile.outer, reduced=True), of_role(tile.inner, reduced=True)
        members: list[Member] = [
            Index(stepped.stride),
            Index(stepped.extent * width),
            width,
            tile.height,
            volume(inside),
            tile.joined_rows,
            FastDivmod(tile.chunks_per_row),
            FastDivmod(tile.steps_per_pass),
            Indexer.over([across, *of_role(tile.outer, reduced=False)]).to_struct(),
            Indexer.over(passes).to_struct(),
            Indexer.over([*of_role(tile.inner, False), (tile.taken, cut.stride)]).to_struct(),
            Indexer.over([*inside, (tile.height, width)]).to_struct(),
        ]
        # Each element of a vector has its own partial, so the widest need more registers.
        is_crowded = 2 * self.vec.size * self.parts.partial_bytes > tuning.max_partials_bytes
        blocks = tuning.min_blocks_per_sm - is_crowded
        if self.parts.side and tile.steps == 1 and self.unroll > 1 and not is_crowded:
            blocks = tuning.one_step_blocks_per_sm
        cells, realigns = width * tile.height, not tile.keeps_alignment
        geometry = _Geometry(
            "ReduceColumns",
            "schedules/reduce/reduce_columns.cuh",
            bool(passes),
            members,
            tile.results,
            terms=volume(inside) * tile.height,
            items=tile.steps,
            items_per_step=1,
            is_ragged=tile.is_ragged,
            shared_bytes=(cells + cells // WARP) * self.parts.partial_bytes,
            min_blocks_per_sm=blocks,
            note=f"a {'realigned ' * realigns}window of {tile.height}x{width}",
            realigns=realigns,
            max_splits=tile.max_splits,
        )
        return self._kernel(geometry)

    def _kernel(self, geometry: _Geometry) -> Kernel:
        parts, space, vec, results = self.parts, self.space, self.vec, geometry.results
        steps = ceil_div(geometry.items, geometry.items_per_step)
        unroll = min(self.unroll, ceil_power_of_two(steps))
        resident = min(geometry.min_blocks_per_sm, self.gpu.resident_threads // THREADS)
        wave = self.gpu.multiprocessors * (resident * THREADS // results.threads)
        tuning, most = self.gpu.tuning(ReduceTuning), geometry.max_splits
        splits = epilogue.choose_splits(Traffic.of(parts), results, steps, wave, tuning, most)
        splits = min(splits, ceil_div(max(steps, 1), unroll))
        grid = epilogue.UNSPLIT
        if splits > 1:
            grid = self.grid_reducer(parts, results, splits, tuning)

        inputs, invariants = _split_inputs(parts, space)
        overhangs = bool(vec.peel or space.count % vec.size or geometry.realigns)
        last_whole = space.count - vec.size - geometry.realigns * overread(vec.size)
        bounds = space.bounds(parts.fusion.dims, vec)
        has_words = vec.size >= REGISTER_BYTES and bounds is NOTHING
        in_words = (has_words and parts.byte_reduction(self.gpu)) or NOT_BYTES
        mainloop = Struct(
            "Mainloop",
            (parts.partial_op, vec.size, unroll, geometry.is_ragged, overhangs, *in_words),
            *map(Index, (vec.peel, last_whole, geometry.items, splits)),
            realigned_inputs(parts, space) if geometry.realigns else space.inputs(inputs, vec),
            space.inputs(invariants, vec),
            functor([*inputs, *invariants], parts.accumulator.terms),
            functor([*inputs, *invariants], [*parts.side.values()]) if parts.side else NOTHING,
            space.outputs(parts.side, vec),
            bounds,
        )
        last = epilogue.epilogue_struct(parts, self.kept, results, geometry.terms, grid)
        return Kernel(
            geometry.header,
            Struct(geometry.name, [geometry.has_outer_axes], *geometry.members, mainloop, last),
            results.tiles * grid.splits,
            max(space.max_offset, self.kept.max_offset, grid.scratch_bytes),
            f"{geometry.note}, {unroll} x {vec.size} elements a step, {grid.note}",
            geometry.shared_bytes,
            grid.scratch_bytes,
            grid.counters_bytes,
            LaunchBounds(min_blocks_per_sm=resident),
            fewer_threads=results.threads,
        )
