"""Plans channel_tiles.cuh."""

from collections.abc import Collection, Sequence

import attrs

from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import Index, Member, Pointer, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import (
    ACCESS_BYTES,
    LINE_BYTES,
    RESERVED_SHARED_BYTES,
    THREADS,
    DeviceProperties,
)
from dnnl.engines.cuda.schedules.channels.passes import Passes
from dnnl.engines.cuda.schedules.channels.phases import StagedPlaces, TileMap, TileReduce
from dnnl.engines.cuda.schedules.channels.space import ChannelSpace, channel_space
from dnnl.engines.cuda.schedules.channels.tiling import SlabTiling, block_shape
from dnnl.engines.cuda.schedules.channels.tuning import ChannelTuning, Occupancy
from dnnl.engines.cuda.schedules.function_costs import is_transcendental
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import COUNTERS, Kernel, Misalignment, with_temporaries
from dnnl.engines.cuda.schedules.pointwise.vector_map import padding_kernels
from dnnl.engines.cuda.schedules.reduce.epilogue import UNSPLIT, GridReduce
from dnnl.engines.cuda.schedules.rowwise.passes import pass_kernels
from dnnl.engines.cuda.schedules.space import plain_operand
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.values import Leaf, walk

_HEADER_BYTES = 16  # of shared memory, through which one thread tells the others
_SLAB_COUNTERS_BYTES = 8


def channel_tiles(
    fusion: Fusion,
    gpu: DeviceProperties,
    misalignment: Misalignment,
    channel_dims: Collection[int],
    reloadable: Collection[Operand] = (),
) -> list[Kernel]:
    """Coefficients vary along `channel_dims`, and the first reduction runs along all the others.

    What the `reloadable` outputs hold may stand in for their values.
    """
    passes = Passes(fusion)
    require(passes.needed or not passes.others, "one pass can both reduce and map")

    def map_kernel(map: Fusion) -> Kernel:
        return _map_kernel(TileMap(channel_space([map], channel_dims, gpu, misalignment), map), gpu)

    if passes.needed:
        space = channel_space([*passes.needed, passes.map], channel_dims, gpu, misalignment)
        reduce = TileReduce(space, passes.needed, {})
        if holding := _holding_kernel(reduce, TileMap(space, passes.map), gpu):
            kernels = [holding]
        else:
            early, rest = passes.storing_early(reloadable)
            reduce = TileReduce(space, passes.needed, early) if early else reduce
            kernels = [_reduce_kernel(reduce, gpu), map_kernel(rest)]
    else:
        kernels = [map_kernel(passes.map)]
    kernels += (it for each in passes.others for it in pass_kernels(each, gpu, misalignment))
    return with_temporaries([*kernels, *padding_kernels(passes.map.outputs)], *passes.temporaries)


class _Blocks:
    """What they stage, and tiles of one batch. Those are smaller if there would be too few."""

    def __init__(
        self,
        space: ChannelSpace,
        staged: Sequence[Leaf],
        occupancy: Occupancy,
        run_bytes: int,
        gpu: DeviceProperties,
    ) -> None:
        sizes = space.whole.item_sizes(map(plain_operand, staged))
        self._sizes = {it: THREADS * space.vec * n for it, n in zip(staged, sizes, strict=True)}
        self._gpu, self.pitch = gpu, sum(self._sizes.values())
        self.per_sm, tuning = occupancy.blocks_per_sm, gpu.tuning(ChannelTuning)
        staged_bytes = min(occupancy.staged_bytes, self.max_shared_bytes - tuning.partials_bytes)
        self.resident = gpu.multiprocessors * self.per_sm
        enough = max(space.whole.count // (THREADS * space.vec * gpu.multiprocessors), 2)
        steps = max(min(staged_bytes // max(self.pitch, 1), enough), 1)
        shape = block_shape(space, steps, run_bytes, tuning)
        self.tiling = SlabTiling.of_batches(space, shape, steps)
        self.batch_bytes = self.tiling.steps * self.pitch

    @property
    def max_shared_bytes(self) -> int:
        share = self._gpu.shared_bytes_per_sm // (self.per_sm * LINE_BYTES) * LINE_BYTES
        return share - RESERVED_SHARED_BYTES

    def places(self, byte: int) -> StagedPlaces:
        starts = {}
        for leaf, size in self._sizes.items():
            starts[leaf], byte = byte, byte + size
        return StagedPlaces(starts, self.pitch)

    def kernel(
        self,
        name: str,
        members: Sequence[Member],
        shared_bytes: int,
        note: str,
        grid: GridReduce = UNSPLIT,
    ) -> Kernel:
        tiling, space = self.tiling, self.tiling.space
        require(shared_bytes <= self._gpu.max_shared_bytes, "a tile overflows shared memory")
        overhang = tiling.splits * tiling.steps * tiling.stride
        return Kernel(
            "schedules/channels/channel_tiles.cuh",
            Struct(name, (), tiling.to_struct(), *members),
            tiling.tiles,
            max(space.whole.max_offset, space.length + overhang, grid.scratch_bytes),
            f"{note}, {tiling.note()}",
            shared_bytes,
            grid.scratch_bytes,
            grid.counters_bytes,
            LaunchBounds(min_blocks_per_sm=self.per_sm),
        )


def _map_kernel(phase: TileMap, gpu: DeviceProperties) -> Kernel:
    tuning, space = gpu.tuning(ChannelTuning), phase.space
    blocks = _Blocks(space, phase.loop.staged, tuning.mapping, tuning.map_run_bytes, gpu)
    blocks.tiling = attrs.evolve(blocks.tiling, is_in_memory_order=space.side_by_side)
    members = Index(blocks.tiling.tiles - 1), phase.to_struct(blocks.places(0))
    return blocks.kernel("MapTiles", members, blocks.batch_bytes, "mapping")


def _reduce_kernel(phase: TileReduce, gpu: DeviceProperties) -> Kernel:
    """The fewest whole waves of long-lived blocks, which have the least to join."""
    tuning, space = gpu.tuning(ChannelTuning), phase.space
    blocks = _Blocks(space, phase.loop.staged, tuning.reducing, tuning.run_bytes, gpu)
    small = blocks.tiling
    batches = max(tuning.max_terms_per_sum * small.slots // (small.steps * space.vec), 1)
    waves = ceil_div(small.tiles, blocks.resident * batches)
    splits = max(waves * blocks.resident // small.slabs, ceil_div(small.splits, batches))
    tiling = attrs.evolve(small, splits=min(splits, small.splits), is_in_memory_order=True)
    blocks.tiling, grid = tiling, phase.grid_reduce(tiling, gpu)
    member = phase.to_struct(tiling, grid, blocks.places(_HEADER_BYTES))
    shared_bytes = _HEADER_BYTES + max(blocks.batch_bytes, phase.partials_bytes(tiling))
    return blocks.kernel("ReduceTiles", [member], shared_bytes, f"reducing, {grid.note}", grid)


def _holding_kernel(reduce: TileReduce, map: TileMap, gpu: DeviceProperties) -> Kernel | None:
    """None if a slab is too large to hold, or reading it twice is faster."""
    tuning, space = gpu.tuning(ChannelTuning), reduce.space
    staged = list(dict.fromkeys([*reduce.loop.staged, *map.loop.staged]))
    blocks = _Blocks(space, staged, tuning.holding, tuning.run_bytes, gpu)
    tiling = blocks.tiling
    if tiling.splits > max(int(tuning.max_slab_share * blocks.resident), 1):
        return None

    # What fits L2 is better left there, for the next primitive.
    is_streaming = 2 * sum(each.desc.size for each in space.streamed) > gpu.l2_bytes
    # The blocks of a slab all map at once, while DRAM waits. A costly functor outlasts a reread.
    is_in_step = is_streaming and space.side_by_side and tiling.splits > 1
    if is_in_step and is_transcendental(walk(map.loop.results)):
        return None

    # The partials lie before the tile, and over its first steps where room runs out.
    partials = reduce.partials_bytes(tiling)
    room = max(blocks.max_shared_bytes - _HEADER_BYTES - blocks.batch_bytes, 0)
    apart = min(room - room % ACCESS_BYTES, partials)
    lost = min(ceil_div(partials - apart, blocks.pitch), tiling.steps)
    places = blocks.places(_HEADER_BYTES + apart)
    shared_bytes = _HEADER_BYTES + max(apart + blocks.batch_bytes, partials)

    # Prefetching a line in pieces costs more than it gains.
    takes_lines = space.side_by_side or tiling.stride * space.item_size >= LINE_BYTES
    ahead = tuning.prefetch_bytes // blocks.batch_bytes if takes_lines else 0
    grid = reduce.grid_reduce(tiling, gpu)
    members: list[Member] = [
        lost,
        reduce.to_struct(tiling, grid, places, ahead),
        map.to_struct(places, is_streaming),
    ]
    held = f"holding {tiling.steps - lost} steps"
    if tiling.splits == 1:
        return blocks.kernel("WholeSlabs", members, shared_bytes, f"a block a slab, {held}")
    members.append(Pointer(COUNTERS, grid.counters_bytes))
    grid = grid._replace(counters_bytes=grid.counters_bytes + tiling.slabs * _SLAB_COUNTERS_BYTES)
    return blocks.kernel("SplitSlabs", members, shared_bytes, f"{grid.note}, {held}", grid)
