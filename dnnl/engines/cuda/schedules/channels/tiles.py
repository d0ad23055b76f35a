"""Plans channel_tiles.cuh."""

from collections.abc import Collection, Sequence
from functools import cached_property

import attrs

from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import Index, Member, Pointer, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import THREADS, DeviceProperties
from dnnl.engines.cuda.schedules.channels.passes import Passes
from dnnl.engines.cuda.schedules.channels.phases import StripLoop, TileReduce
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
_EVICT_NORMAL = 0


def channel_tiles(
    fusion: Fusion,
    gpu: DeviceProperties,
    misalignment: Misalignment,
    channel_dims: Collection[int],
) -> list[Kernel]:
    """Coefficients vary along `channel_dims`, and the first reduction runs along all the others."""
    passes, tuning = Passes(fusion), gpu.tuning(ChannelTuning)
    require(passes.needed or not passes.others, "one pass can both reduce and map")

    def planner(*phases: Fusion) -> _Planner:
        return _Planner(channel_space(phases, channel_dims, gpu, misalignment), phases, gpu)

    both = planner(*passes.needed, passes.map)
    if not passes.needed:
        kernels = [both.map_kernel()]
    elif both.slab_bytes <= tuning.slab_share_of_l2 * gpu.l2_bytes:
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
        shape = block_shape(space, steps, run_bytes, self._tuning.align_bytes)
        return SlabTiling.of_batches(space, shape, steps)

    def _staging(
        self, staged: Collection[Leaf], tiling: SlabTiling, byte: int
    ) -> tuple[dict[Leaf, int], int]:
        """Where each input's batch starts in shared memory, and where the last ends."""
        starts = {}
        for each in staged:
            starts[each] = byte
            byte += tiling.steps * THREADS * self._space.vec * self._bytes([each])
        return starts, byte

    def _map_struct(self, bytes_of: dict[Leaf, int]) -> Struct:
        outputs = self._space.accesses("Output", self._map.outputs)
        return Struct("TileMap", (), *self._hints[1:], self._map_loop.to_struct(bytes_of), outputs)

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
            LaunchBounds(min_blocks_per_sm=self._tuning.min_blocks_per_sm),
        )

    def map_kernel(self) -> Kernel:
        tuning, staged = self._tuning, self._map_loop.staged
        tiling = self._tiling(staged, tuning.map_bytes, tuning.map_run_bytes)
        tiling = attrs.evolve(tiling, is_in_memory_order=tiling.space.side_by_side)
        bytes_of, end = self._staging(staged, tiling, 0)
        members = Index(tiling.tiles - 1), tiling.to_struct(), self._map_struct(bytes_of)
        return self._kernel("OnePhase", members, tiling, end, "mapping")

    def reduce_kernel(self) -> Kernel:
        """One wave of long-lived blocks, which have the least to join."""
        tuning, reduction = self._tuning, self._reduction
        tiling = self._tiling(reduction.loop.staged, tuning.staged_bytes, tuning.run_bytes)
        wave = self._gpu.multiprocessors * tuning.min_blocks_per_sm
        batches = max(
            tuning.max_terms_per_sum * tiling.slots // (tiling.steps * self._space.vec), 1
        )
        waves = ceil_div(tiling.tiles, wave * batches)
        splits = min(
            max(waves * wave // tiling.slabs, ceil_div(tiling.splits, batches)), tiling.splits
        )
        tiling = attrs.evolve(tiling, splits=splits, is_in_memory_order=True)
        grid = reduction.grid_reduce(tiling, self._gpu)
        bytes_of, end = self._staging(reduction.loop.staged, tiling, _HEADER_BYTES)
        members = tiling.to_struct(), reduction.to_struct(tiling, grid, bytes_of, _EVICT_NORMAL)
        end = max(end, _HEADER_BYTES + reduction.shared_bytes(tiling))
        return self._kernel("OnePhase", members, tiling, end, f"reducing, {grid.note}", grid)

    @cached_property
    def _staged(self) -> list[Leaf]:
        return list(dict.fromkeys([*self._reduction.loop.staged, *self._map_loop.staged]))

    @cached_property
    def _fused_tiling(self) -> SlabTiling:
        return self._tiling(self._staged, self._tuning.staged_bytes, self._tuning.run_bytes)

    @property
    def slab_bytes(self) -> int:
        """That are read twice."""
        rows = min(self._fused_tiling.shape.width, self._space.rows.count)
        return rows * self._space.columns.count * self._bytes(self._reduction.loop.staged)

    def fused_kernel(self) -> Kernel:
        tuning, reduction, tiling, gpu = (
            self._tuning,
            self._reduction,
            self._fused_tiling,
            self._gpu,
        )
        partials_end = _HEADER_BYTES + reduction.shared_bytes(tiling)
        is_held = tiling.splits == 1 and reduction.loop.staged == self._staged
        is_held &= self._staging(self._staged, tiling, partials_end)[1] <= gpu.shared_bytes
        batches = (
            tuning.unsplit_batches if tiling.splits <= tuning.unsplit_batches else tuning.batches
        )
        tiling = attrs.evolve(tiling, splits=ceil_div(tiling.splits, batches))
        bytes_of, end = self._staging(
            self._staged, tiling, partials_end if is_held else _HEADER_BYTES
        )
        grid, end = reduction.grid_reduce(tiling, gpu), max(end, partials_end)
        phases = (
            tiling.to_struct(),
            reduction.to_struct(tiling, grid, bytes_of, self._hints[0]),
            self._map_struct(bytes_of),
        )
        if tiling.splits == 1:
            note = "a block a slab" + ", held in shared memory" * is_held
            return self._kernel("WholeSlabs", [int(is_held), *phases], tiling, end, note)

        joining = int(tuning.lag_share_of_l2 * gpu.l2_bytes) * tiling.splits // self.slab_bytes
        lag = min(tiling.splits - 1 + joining, tiling.tiles)
        tickets = grid.counters_bytes
        pointers = Pointer(COUNTERS, tickets), Pointer(COUNTERS, tickets + _COUNTER_BYTES)
        note = f"{grid.note}, mapped {lag} tiles later"
        members = *pointers, tiling.tiles, lag, *phases
        kernel = self._kernel("PipelinedSlabs", members, tiling, end, note, grid)
        counters_bytes = tickets + (1 + tiling.slabs) * _COUNTER_BYTES
        return attrs.evolve(kernel, blocks=tiling.tiles + lag, counters_bytes=counters_bytes)
