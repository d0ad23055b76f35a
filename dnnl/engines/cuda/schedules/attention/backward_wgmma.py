"""Plans attention_backward_wgmma.cuh, for sm_90, and the kernels before and after it."""

import math
from collections.abc import Sequence

from dnnl.core.data_type import DataType
from dnnl.core.errors import require
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import MemoryDesc, describe, layout_of
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Member, Number, Pointer, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.schedules.attention import tma_tiles as tma
from dnnl.engines.cuda.schedules.attention.passes import attention_schedule, with_aligned_rows
from dnnl.engines.cuda.schedules.attention.problem import AttentionBackward, pointer_to, strides_of
from dnnl.engines.cuda.schedules.attention.tma_tuning import WgmmaAttentionTuning
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import SCRATCH, TICKET_BYTES, Kernel, with_temporaries
from dnnl.engines.cuda.schedules.rowwise.passes import pass_kernels
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import sum_of
from dnnl.ir.values import load

_QUERIES = 64  # of a step
_THREADS, _CONSUMER_WARPS = 512, 8
_TERMS_BYTES = 2 * 4 * _QUERIES
_TURNS_BYTES = 4 * _QUERIES // tma.WARP_ROWS
_SHARE_BYTES = 4 * _QUERIES * tma.PANEL


@attention_schedule
def attention_backward_wgmma(problem: AttentionBackward) -> list[Kernel]:
    tma.require_tma(problem)
    require(not problem.diff_mask, "it gives no gradient of the mask")
    return with_aligned_rows(problem, lambda it: _Backward(it).kernels(), with_mask=True)


class _Backward:
    def __init__(self, problem: AttentionBackward) -> None:
        self.problem, sizes = problem, (problem.head_size, problem.value_size)
        # Each consumer then takes half of the columns, which must be whole panels.
        is_large = max(sizes) > 128
        self.size, self.value_size = (int(round_up(it, 128 if is_large else 16)) for it in sizes)
        self.keys = 64 if is_large else 128
        self.per_head = ceil_div(problem.queries, _QUERIES)
        self.count = problem.batch * problem.heads * self.per_head
        self.key_tiles = ceil_div(problem.keys, self.keys)
        # What the tiles of a head's keys all read or add to.
        self.head_bytes = problem.rows * (6 * self.size + 2 * self.value_size)
        self.owns_heads = self._owns_heads()
        summed = self.count
        if self.owns_heads:
            heads = problem.gpu.multiprocessors if self.key_tiles > 1 else 0
            summed = heads * problem.group * self.per_head
        terms = summed * _QUERIES * self.size * 4
        turns = terms + self.count * _TERMS_BYTES
        self.scratch_bytes = turns + self.count * _TURNS_BYTES
        starts = (Pointer(SCRATCH, each) for each in (0, terms, turns))
        constants = _QUERIES, self.size
        self.tiles = Struct("GradientTiles", constants, *starts, FastDivmod(self.per_head))

    def kernels(self) -> list[Kernel]:
        problem, splits = self.problem, self._splits()
        is_scaled = problem.mask and problem.mask.desc.data_type is not DataType.u8
        prepare = self._for_each_tile(
            "prepare",
            [not self.owns_heads],
            (_rows(problem.dst), _rows(problem.diff_dst), pointer_to(problem.lse)),
            1 if is_scaled else math.log2(math.e),
            problem.value_size,
        )
        results = (), [_rows(problem.diff_query)], problem.scale, problem.head_size
        finish = [] if self.owns_heads else [self._for_each_tile("finish", *results)]
        if splits == 1:
            return [prepare, self._main(problem.diff_key, problem.diff_value, 1), *finish]
        (keys, sum_keys), (values, sum_values) = (
            _partials(problem, each, splits) for each in (problem.diff_key, problem.diff_value)
        )
        kernels = prepare, self._main(keys, values, splits), *finish, *sum_keys, *sum_values
        return with_temporaries(kernels, keys, values)

    def _owns_heads(self) -> bool:
        """Whether a block takes all of a head's keys, which suits many short heads."""
        gpu, heads = self.problem.gpu, self.problem.batch * self.problem.kv_heads
        tuning = gpu.tuning(WgmmaAttentionTuning)
        fills = 100 * heads >= tuning.min_wave_percent * round_up(heads, gpu.multiprocessors)
        fits = gpu.multiprocessors * self.head_bytes <= int(tuning.owned_l2_share * gpu.l2_bytes)
        return self.key_tiles == 1 or (fills and fits)

    def _splits(self) -> int:
        """Of the queries, where the longest tile of keys would outlast all the others' work."""
        problem, gpu = self.problem, self.problem.gpu
        count = problem.batch * problem.kv_heads * self.key_tiles
        if problem.diagonal is not None:  # tiles from the diagonal on are half as long, or empty
            stop = min(problem.queries + problem.diagonal, problem.keys)
            lengths = max(stop, 1) + max(min(problem.diagonal, stop), 0)
            count = ceil_div(count * lengths, 2 * problem.keys)
        most = self.per_head * problem.group // gpu.tuning(WgmmaAttentionTuning).min_split_steps
        return max(min(gpu.multiprocessors // count, most, self.per_head), 1)

    def _stages(self) -> tuple[dict[str, int], int]:
        problem, widths = self.problem, (self.size, self.value_size)
        mask = tma.MaskKind.of(problem.mask).tile_bytes(_QUERIES, self.keys)
        sizes = {
            "key": sum(tma.tile_bytes(self.keys, each) for each in widths),
            "query": sum(tma.tile_bytes(_QUERIES, each) for each in widths) + mask + _TERMS_BYTES,
            "share": _SHARE_BYTES,
        }
        scores = 2 * tma.tile_bytes(self.keys, _QUERIES)
        others = scores + _CONSUMER_WARPS * tma.PATCH_BYTES + tma.OTHER_BYTES
        others += 4 * tma.PATCH_BYTES * self.owns_heads
        may_stage = not (self.owns_heads or problem.deterministic)
        wanted = ["query", "query", *["share"] * may_stage, "key", "query"]
        room = problem.gpu.max_shared_bytes - others
        stages, used = tma.with_more_stages({"key": 1, "query": 1, "share": 0}, wanted, sizes, room)
        return stages, used + others

    def _adder(self, has_staging: bool) -> tuple[Struct, str]:
        problem = self.problem
        if self.owns_heads:
            members = tma.tma_output(problem.diff_query), Number(DataType.f32, problem.scale)
            return Struct("OwningAdder", [self.size], *members), "a block for each head"
        if has_staging:
            return Struct("BulkAdder", [self.size]), "bulk atomics"
        note = "ordered atomics" if problem.deterministic else "direct atomics"
        return Struct("DirectAdder", (self.size, problem.deterministic)), note

    def _main(self, diff_key: Operand, diff_value: Operand, splits: int) -> Kernel:
        problem, keys, (stages, shared_bytes) = self.problem, self.keys, self._stages()
        adder, adding = self._adder(bool(stages["share"]))
        queue = tma.WorkQueue(
            problem.gpu,
            problem.batch * splits,
            problem.kv_heads,
            1 if self.owns_heads else self.key_tiles,
            self.head_bytes // splits,
            is_even=problem.diagonal is None,
            is_ordered=problem.deterministic and not self.owns_heads,
        )
        parameter = Struct(
            "AttentionBackwardWgmma",
            (stages["key"], stages["query"]),
            tma.tma_input(problem.query, _QUERIES, self.size),
            tma.tma_input(problem.key, keys, self.size),
            tma.tma_input(problem.value, keys, self.value_size),
            tma.tma_input(problem.diff_dst, _QUERIES, self.value_size),
            tma.tma_mask(problem, _QUERIES, keys),
            *map(tma.tma_output if splits == 1 else tma.partial_sums, (diff_key, diff_value)),
            adder,
            self.tiles,
            queue.members(),
            FastDivmod(splits),
            Number(DataType.f32, problem.scale),
            *map(tma.signed, (problem.group, problem.keys, problem.last_key)),
        )
        split = f", {splits} splits of the queries" if splits > 1 else ""
        return Kernel(
            "schedules/attention/attention_backward_wgmma.cuh",
            parameter,
            queue.blocks,
            self.scratch_bytes // 4,
            f"{problem.query.desc.data_type}, tiles of {keys} keys, {adding}{split}",
            shared_bytes,
            self.scratch_bytes,
            TICKET_BYTES,
            LaunchBounds(_THREADS, 1),
        )

    def _for_each_tile(
        self,
        name: str,
        constants: Sequence[object],
        tensors: Sequence[Member],
        scale: float,
        size: int,
    ) -> Kernel:
        problem = self.problem
        others = FastDivmod(problem.heads), Number(DataType.f32, scale), problem.queries, size
        return Kernel(
            f"schedules/attention/attention_backward_{name}.cuh",
            Struct(f"AttentionBackward{name.title()}", constants, self.tiles, *tensors, *others),
            self.count,
            max(problem.max_offset, self.scratch_bytes // 4),
            f"tiles of {_QUERIES} queries",
            scratch_bytes=self.scratch_bytes,
        )


def _rows(operand: Operand) -> Struct:
    strides = map(Index, strides_of(operand)[:3])
    return Struct("AlignedRows", [operand.desc.data_type], pointer_to(operand), *strides)


def _partials(
    problem: AttentionBackward, total: Operand, splits: int
) -> tuple[Operand, list[Kernel]]:
    """A temporary with a batch for each split, and the kernels that add those up."""
    (batch, *others), data_type = total.desc.dims, total.desc.data_type
    partials = Operand(f"partial {total.name}", MemoryDesc((batch * splits, *others), "f32"))
    parts = Operand(partials.name, MemoryDesc((batch, splits, *others), "f32"), view_of=partials)
    outer, *inner = layout_of(total.desc).strides
    layout = Layout((batch, 1, *others), (outer, 0, *inner), (), total.desc.offset)
    result = Operand(total.name, describe(layout, data_type), view_of=total)
    value = sum_of(load(parts), [1])
    fusion = Fusion(parts.dims, {result: value}, problem.deterministic)
    return partials, pass_kernels(fusion, problem.gpu, problem.misalignment)
