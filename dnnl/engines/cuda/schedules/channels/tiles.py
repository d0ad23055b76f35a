"""Plans channel_tiles.cuh."""

from collections.abc import Collection, Sequence
from functools import cached_property

import attrs

from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import Index, Member, Pointer, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, LINE_BYTES, THREADS, DeviceProperties
from dnnl.engines.cuda.schedules.channels.passes import Passes
from dnnl.engines.cuda.schedules.channels.phases import StagedPlaces, StripLoop, TileReduce
from dnnl.engines.cuda.schedules.channels.space import ChannelSpace, channel_space
from dnnl.engines.cuda.schedules.channels.tiling import SlabTiling, block_shape
from dnnl.engines.cuda.schedules.channels.tuning import ChannelTuning
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import COUNTERS, Kernel, Misalignment
from dnnl.engines.cuda.schedules.pointwise.vector_map import padding_kernels
from dnnl.engines.cuda.schedules.reduce.epilogue import UNSPLIT, GridReduce
from dnnl.engines.cuda.schedules.rowwise.passes import pass_kernels
from dnnl.engines.cuda.schedules.space import plain_operand
from dnnl.ir.fusion import Fusion
from dnnl.ir.values import Leaf

_HEADER_BYTES = 16  # of shared memory, where blocks keep their tickets
_COUNTER_BYTES = 4
_RESERVED_BYTES = 1024  # of shared memory, for each block
_EVICT_NORMAL = 0


def channel_tiles(
    fusion: Fusion,
    gpu: DeviceProperties,
    misalignment: Misalignment,
    channel_dims: Collection[int],
) -> list[Kernel]:
    """Coefficients vary along `channel_dims`, and the first reduction runs along all the others."""
    passes = Passes(fusion)
    require(passes.needed or not passes.others, "one pass can both reduce and map")

    def planner(*phases: Fusion) -> _Planner:
        return _Planner(channel_space(phases, channel_dims, gpu, misalignment), phases, gpu)

    both = planner(*passes.needed, passes.map)
    if not passes.needed:
        kernels = [both.map_kernel()]
    elif both.fits_on_chip:
        kernels = [both.fused_kernel()]
    else:
        kernels = [both.reduce_kernel(), planner(passes.map).map_kernel()]
    kernels += (it for each in passes.others for it in pass_kernels(each, gpu, misalignment))
    return passes.owning([*kernels, *padding_kernels(passes.map.outputs)])


class _Planner:
    """For some reductions and then a map, of which a kernel does either or both."""

    def __init__(
        self, space: ChannelSpace, phases: Sequence[Fusion], gpu: DeviceProperties
    ) -> None:
        *self._reductions, self._map = phases
        self._space, self._gpu, self._tuning = space, gpu, gpu.tuning(ChannelTuning)
        self._map_loop = StripLoop(space, [*self._map.outputs.values()])
        fitting = gpu.shared_bytes_per_sm // (self._tuning.staged_bytes + _RESERVED_BYTES)
        self._blocks_per_sm = min(self._tuning.blocks_per_sm, fitting)
        self._unfused_blocks = min(4, fitting)
        moved = sum(each.desc.size for each in space.streamed)
        # What fits L2 is better left there, for the next primitive.
        self._hints = self._tuning.hints if 2 * moved > gpu.l2_bytes else (_EVICT_NORMAL,) * 3

    @cached_property
    def _reduction(self) -> TileReduce:
        return TileReduce(self._space, self._reductions)

    def _bytes(self, staged: Collection[Leaf]) -> int:
        """Of one element of each."""
        return sum(self._space.whole.item_sizes(map(plain_operand, staged)))

    def _tiling(self, staged: Collection[Leaf], budget: int, run_bytes: int) -> SlabTiling:
        """With tiles of one batch, which are smaller if there would be too few."""
        space, gpu = self._space, self._gpu
        step_bytes = THREADS * space.vec * max(self._bytes(staged), 1)
        require(step_bytes + _HEADER_BYTES <= gpu.shared_bytes, "its inputs overflow shared memory")
        enough = space.whole.count // (THREADS * space.vec * gpu.multiprocessors)
        steps = max(min(budget // step_bytes, max(enough, 2)), 1)
        shape = block_shape(space, steps, run_bytes, self._tuning)
        return SlabTiling.of_batches(space, shape, steps)

    def _staging(self, staged: Collection[Leaf], byte: int) -> StagedPlaces:
        starts, first = {}, byte
        for each in staged:
            starts[each] = byte
            byte += THREADS * self._space.vec * self._bytes([each])
        return StagedPlaces(starts, byte - first)

    def _map_struct(self, staging: StagedPlaces) -> Struct:
        outputs = self._space.accesses("Output", self._map.outputs)
        return Struct("TileMap", (), *self._hints[1:], self._map_loop.to_struct(staging), outputs)

    def _kernel(
        self,
        name: str,
        members: Sequence[Member],
        tiling: SlabTiling,
        shared_bytes: int,
        what: str,
        grid: GridReduce = UNSPLIT,
    ) -> Kernel:
        space = self._space
        require(shared_bytes <= self._gpu.shared_bytes, "its sums overflow shared memory")
        overhang = tiling.splits * tiling.steps * tiling.stride
        return Kernel(
            "schedules/channels/channel_tiles.cuh",
            Struct(name, (), *members),
            tiling.tiles,
            max(space.whole.max_offset, space.length + overhang, grid.scratch_bytes),
            f"{what}, {tiling.note()}",
            shared_bytes,
            grid.scratch_bytes,
            grid.counters_bytes,
            LaunchBounds(
                min_blocks_per_sm=self._unfused_blocks
                if name == "OnePhase"
                else self._blocks_per_sm
            ),
        )

    def map_kernel(self) -> Kernel:
        tuning, staged = self._tuning, self._map_loop.staged
        tiling = self._tiling(staged, tuning.map_bytes, tuning.map_run_bytes)
        tiling = attrs.evolve(tiling, is_in_memory_order=tiling.space.side_by_side)
        staging = self._staging(staged, 0)
        members = Index(tiling.tiles - 1), tiling.to_struct(), self._map_struct(staging)
        return self._kernel("OnePhase", members, tiling, tiling.steps * staging.pitch, "mapping")

    def reduce_kernel(self) -> Kernel:
        """One wave of long-lived blocks, which have the least to join."""
        tuning, reduction = self._tuning, self._reduction
        tiling = self._tiling(reduction.loop.staged, tuning.staged_bytes, tuning.run_bytes)
        wave = self._gpu.multiprocessors * self._unfused_blocks
        batches = max(
            tuning.max_terms_per_sum * tiling.slots // (tiling.steps * self._space.vec), 1
        )
        waves = ceil_div(tiling.tiles, wave * batches)
        splits = min(
            max(waves * wave // tiling.slabs, ceil_div(tiling.splits, batches)), tiling.splits
        )
        tiling = attrs.evolve(tiling, splits=splits, is_in_memory_order=True)
        grid = reduction.grid_reduce(tiling, self._gpu)
        staging = self._staging(reduction.loop.staged, _HEADER_BYTES)
        members = tiling.to_struct(), reduction.to_struct(tiling, grid, staging, _EVICT_NORMAL)
        end = _HEADER_BYTES + max(tiling.steps * staging.pitch, reduction.shared_bytes(tiling))
        return self._kernel("OnePhase", members, tiling, end, f"reducing, {grid.note}", grid)

    @cached_property
    def _staged(self) -> list[Leaf]:
        return list(dict.fromkeys([*self._reduction.loop.staged, *self._map_loop.staged]))

    @cached_property
    def _fused_tiling(self) -> SlabTiling:
        return self._tiling(self._staged, self._tuning.staged_bytes, self._tuning.run_bytes)

    @property
    def fits_on_chip(self) -> bool:
        resident = self._gpu.multiprocessors * self._blocks_per_sm
        return self._fused_tiling.splits <= max(int(self._tuning.slab_share * resident), 1)

    def fused_kernel(self) -> Kernel:
        tuning, gpu = self._tuning, self._gpu
        reduction, tiling = self._reduction, self._fused_tiling
        # The partials lie before the tile, and over its first steps where room runs out.
        pitch, partials = self._staging(self._staged, 0).pitch, reduction.shared_bytes(tiling)
        share = gpu.shared_bytes_per_sm // (self._blocks_per_sm * LINE_BYTES) * LINE_BYTES
        limit = min(share - _RESERVED_BYTES, gpu.shared_bytes)
        spare = max(limit - _HEADER_BYTES - tiling.steps * pitch, 0) // ACCESS_BYTES * ACCESS_BYTES
        spare = min(spare, partials)
        lost = min(ceil_div(partials - spare, pitch), tiling.steps)
        if 1 < tiling.splits <= tuning.unsplit_batches:
            tiling, lost = attrs.evolve(tiling, splits=1), tiling.steps
        staging = self._staging(self._staged, _HEADER_BYTES + spare)
        end = _HEADER_BYTES + max(spare + tiling.steps * pitch, partials)

        grid = reduction.grid_reduce(tiling, gpu)
        ahead = tuning.prefetch_bytes // (tiling.steps * pitch)
        phases = (
            tiling.to_struct(),
            reduction.to_struct(tiling, grid, staging, self._hints[0], ahead),
            self._map_struct(staging),
        )
        held = f"holding {tiling.steps - lost} steps"
        if tiling.splits == 1:
            return self._kernel(
                "WholeSlabs", [lost, *phases], tiling, end, f"a block a slab, {held}"
            )
        counters_bytes = grid.counters_bytes + 2 * tiling.slabs * _COUNTER_BYTES
        members = Pointer(COUNTERS, grid.counters_bytes), lost, *phases
        kernel = self._kernel("SplitSlabs", members, tiling, end, f"{grid.note}, {held}", grid)
        return attrs.evolve(kernel, counters_bytes=counters_bytes)
