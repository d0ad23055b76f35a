"""Plans the window kernels: through tiles, straight from global memory, and for any layout."""

from collections.abc import Callable
from functools import wraps
from math import prod

from dnnl.core.errors import Declined, require
from dnnl.core.memory_desc import dense_like, layout_of
from dnnl.engines.cuda.codegen.params import NOTHING, Index, Struct, tuple_of
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import (
    ACCESS_BYTES,
    REGISTER_BYTES,
    SECTOR_BYTES,
    THREADS,
    DeviceProperties,
)
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment, Schedule, with_temporaries
from dnnl.engines.cuda.schedules.pointwise.vector_map import padding_kernels
from dnnl.engines.cuda.schedules.window.problem import WindowProblem, windowed_in
from dnnl.engines.cuda.schedules.window.space import PlainSpace, StridedSpace
from dnnl.engines.cuda.schedules.window.strips import Strips, TunedStrips
from dnnl.engines.cuda.schedules.window.tuning import WindowTuning
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.values import Leaf, Value, load, substituted

_Planner = Callable[[WindowProblem, DeviceProperties, Misalignment], list[Kernel]]


def _found_first(fusion: Fusion) -> list[Value]:
    """The last window's terms, and the results of any other windows that differ from it."""
    *others, last = windowed_in(fusion)
    return [*last.args, *(each for each in others if each.windows != last.windows)]


def _in_passes(plan: _Planner) -> Schedule:
    """Where one kernel cannot take nested windows, the inner ones go to the scratchpad first."""

    @wraps(plan)
    def schedule(fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment) -> list[Kernel]:
        problem = WindowProblem(fusion)
        try:
            return plan(problem, gpu, misalignment)
        except Declined:
            if not problem.second:
                raise
        saved = {
            Operand("a term", dense_like(fusion.lead.desc, data_type=each.type)): each
            for each in _found_first(fusion)
        }
        loads: dict[Value, Value] = {term: load(operand) for operand, term in saved.items()}
        last = {operand: substituted(value, loads) for operand, value in fusion.outputs.items()}
        passes = (WindowProblem(fusion.storing(each)) for each in (saved, last))
        kernels = (kernel for each in passes for kernel in plan(each, gpu, misalignment))
        return with_temporaries(kernels, *saved)

    return schedule


@_in_passes
def window_tiles(
    problem: WindowProblem, gpu: DeviceProperties, misalignment: Misalignment
) -> list[Kernel]:
    space, tuning = StridedSpace(problem, misalignment, is_staged=True), gpu.tuning(WindowTuning)
    require(not space.has_whole_vectors, "whole vectors need no staging")
    staged = [*problem.sources, *problem.fusion.outputs]
    for each in staged:
        require(space.holds_whole_images(each), f"{each.name} is not one image after another")
    require(not set(problem.fusion.outputs) & set(problem.fusion.inputs), "it reads its output")
    whole = (each for each in problem.fusion.inputs if each.dims == problem.fusion.dims)
    staged += [each for each in whole if each not in staged and space.holds_whole_images(each)]
    images = {each: space.tensors[each].span.length // space.outer for each in staged}
    image_bytes = sum(size * space.tensors[each].item_size for each, size in images.items())
    room = min(tuning.tile_bytes, gpu.shared_bytes - 2 * ACCESS_BYTES * len(staged))
    require(image_bytes * tuning.min_tile_images <= room, "its images are too large for a tile")

    wanted = min(
        room // image_bytes, ceil_div(space.outer, gpu.multiprocessors * tuning.tiles_per_sm)
    )
    strips = TunedStrips(space, gpu, most_across=wanted)
    # A second sum would otherwise take two passes.
    is_short = strips.lane_bytes and strips.items_per_vector < tuning.min_strips_in_line
    require(not is_short or problem.second, "its lines are too short to spread over the banks")
    vectors = wanted // strips.across
    count = vectors * strips.across
    tiles, shared_bytes = {}, 0
    for each in staged:
        tiles[each] = space.tensors[each].dense_tile(shared_bytes)
        shared_bytes += space.tensors[each].tile_bytes(count * images[each])

    unloaded = set(problem.fusion.inputs)

    def through_tile(operand: Operand | None, access: Struct) -> Struct:
        if operand not in tiles:
            return access
        loads = operand in unloaded
        unloaded.discard(operand)
        return Struct("Staged", [loads], Index(images[operand]), tiles[operand], access)

    def operand_of(leaf: Leaf) -> Operand | None:
        return next(iter(leaf.operands), None)

    parameter = Struct(
        "WindowTiles",
        (),
        Index(space.outer),
        Index(space.outer - strips.across),
        count,
        vectors * strips.items_per_vector,
        tuple_of(through_tile(operand_of(it), space.source(it)) for it in problem.term_leaves),
        tuple_of(through_tile(operand_of(it), space.input(it)) for it in problem.epilogue_leaves),
        tuple_of(through_tile(it, space.access("Output", it)) for it in problem.fusion.outputs),
        strips.to_struct(),
    )
    header, note = "schedules/window/window_tiles.cuh", f"tiles of {count} images, {strips.note}"
    blocks, bounds = ceil_div(space.outer, count), _bounds(strips, gpu)
    return [Kernel(header, parameter, blocks, strips.max_offset, note, shared_bytes, bounds=bounds)]


@_in_passes
def window_strips(
    problem: WindowProblem, gpu: DeviceProperties, misalignment: Misalignment
) -> list[Kernel]:
    space, tuning = StridedSpace(problem, misalignment, is_staged=False), gpu.tuning(WindowTuning)
    strips = TunedStrips(space, gpu, tuning.max_across)
    strips.share_channels_out(space.tensors[space.lead].item_size)
    return [_strips_kernel(strips, _prefetcher(strips, tuning), _bounds(strips, gpu))]


@_in_passes
def plain_window(
    problem: WindowProblem, gpu: DeviceProperties, misalignment: Misalignment
) -> list[Kernel]:
    require(not problem.second, "it takes one window at a time")
    if not prod(problem.fusion.dims):
        return []
    kernel = _strips_kernel(Strips(PlainSpace(problem, misalignment)), NOTHING, LaunchBounds())
    return [kernel, *padding_kernels(problem.fusion.outputs)]


def _strips_kernel(strips: Strips, prefetcher: Struct, bounds: LaunchBounds) -> Kernel:
    problem, space = strips.problem, strips.space
    parameter = Struct(
        "WindowStrips",
        (),
        prefetcher,
        tuple_of(map(space.source, problem.term_leaves)),
        tuple_of(map(space.input, problem.epilogue_leaves)),
        tuple_of(space.access("Output", each) for each in problem.fusion.outputs),
        strips.to_struct(),
    )
    header, blocks = "schedules/window/window_strips.cuh", ceil_div(strips.items, THREADS)
    return Kernel(header, parameter, blocks, strips.max_offset, strips.note, bounds=bounds)


def _prefetcher(strips: Strips, tuning: WindowTuning) -> Struct:
    """For a source that the blocks read all of, from its start to its end, and would wait for."""
    space, problem = strips.space, strips.problem
    source, result = space.tensors[problem.sources[0]], space.tensors[problem.fusion.lead]
    size = source.span.length * source.item_size
    share = ceil_div(size, ceil_div(strips.items, THREADS))
    skips = any(each.width < each.down for each in problem.windows)
    jumps = strips.across > 1 and size // space.outer * strips.across > tuning.prefetch_bytes
    is_in_order = layout_of(source.operand.desc).is_dense and not skips and not jumps
    is_narrow = space.vector * source.item_size < REGISTER_BYTES
    waits = is_narrow or 2 * source.span.length >= result.span.length
    if not (is_in_order and waits and share <= tuning.max_prefetched_bytes):
        return NOTHING
    numbers = (
        size // SECTOR_BYTES,
        ceil_div(share, SECTOR_BYTES),
        tuning.prefetch_bytes // SECTOR_BYTES,
    )
    return Struct("Prefetcher", (), source.pointer(), *map(Index, numbers))


def _bounds(strips: TunedStrips, gpu: DeviceProperties) -> LaunchBounds:
    return LaunchBounds(
        min_blocks_per_sm=min(strips.min_blocks_per_sm, gpu.resident_threads // THREADS)
    )
