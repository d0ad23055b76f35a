"""Plans attention_wgmma.cuh, for sm_90."""

from functools import cache
from math import gcd
from typing import NamedTuple

from dnnl.core.data_type import DataType
from dnnl.core.errors import require
from dnnl.core.symbolic import search
from dnnl.engines.cuda.codegen.params import FastDivmod, Number, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.schedules.attention import tma_tiles as tma
from dnnl.engines.cuda.schedules.attention.passes import attention_schedule, with_aligned_rows
from dnnl.engines.cuda.schedules.attention.problem import Attention, pointer_to, strides_of
from dnnl.engines.cuda.schedules.attention.tma_tuning import WgmmaAttentionTuning
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import TICKET_BYTES, Kernel

# What a consumer's thread has for the operands and sums of wgmma, by a tile's rows. ptxas keeps 26
# more for itself.
_REGISTERS = {64: 206, 128: 206, 192: 134, 256: 86}


class _Shape(NamedTuple):
    rows: int
    keys: int
    holds_queries: bool
    stages: tuple[int, int, int]
    patches: int
    shared_bytes: int

    def pack(self, group: int) -> int:
        """The heads in a tile. A warp's rows are all of one."""
        return gcd(group, self.rows // tma.WARP_ROWS)


@cache
def _shape(
    rows: int, keys: int, size: int, value_size: int, mask: tma.MaskKind, room: int
) -> _Shape | None:
    """Unless its registers or its shared memory would not fit."""
    registers = keys // 2 + keys // 4 + value_size // 2  # scores, weights and sums
    holds = registers + size // 4 <= _REGISTERS[rows]
    sizes = {
        "query": tma.tile_bytes(rows, size),
        "key": tma.tile_bytes(keys, size) + mask.tile_bytes(rows, keys),
        "value": tma.tile_bytes(keys, value_size),
        "patch": rows // tma.WARP_ROWS * tma.PATCH_BYTES,
    }
    patches = ["patch"] * (ceil_div(value_size, tma.PANEL) - 1)
    wanted = [*patches, "query"] if holds else ["query", *patches]
    fewest = {"query": 1, "key": 2, "value": 2, "patch": 1}
    room -= tma.OTHER_BYTES
    found, used = tma.with_more_stages(fewest, [*wanted, "key", "value"], sizes, room)
    if registers > _REGISTERS[rows] or used > room:
        return None
    stages = found["query"], found["key"], found["value"]
    return _Shape(rows, keys, holds, stages, found["patch"], used + tma.OTHER_BYTES)


@search
def _quickest(
    shapes: tuple[_Shape, ...],
    sizes: tuple[int, int, int, int],
    group: int,
    width: int,
    multiprocessors: int,
    tuning: WgmmaAttentionTuning,
) -> tuple[int]:
    all_heads, queries, keys, diagonal = sizes

    def time(number: int) -> float:
        shape = shapes[number]
        pack = shape.pack(group)
        height = shape.rows // pack
        count = all_heads // pack * ceil_div(queries, height)
        shortest, longest = (
            ceil_div(max(min(stop + diagonal, keys), 1), shape.keys) + tuning.tile_steps
            for stop in (min(height, queries), queries)
        )
        waves = count / multiprocessors if shortest < longest else ceil_div(count, multiprocessors)
        steps = max(waves * (shortest + longest) / 2, longest)
        idle_rows = tuning.step_rows * 128 / max(width, 128)
        return steps * (shape.rows + idle_rows) * (shape.keys + tuning.step_keys)

    return (min(range(len(shapes)), key=time),)


@attention_schedule
def attention_wgmma(problem: Attention) -> list[Kernel]:
    tma.require_tma(problem)
    return with_aligned_rows(problem, _kernels, with_mask=True)


def _kernels(problem: Attention) -> list[Kernel]:
    gpu, tuning = problem.gpu, problem.gpu.tuning(WgmmaAttentionTuning)
    size, value_size = (int(round_up(it, 16)) for it in (problem.head_size, problem.value_size))
    mask, queries, diagonal = tma.MaskKind.of(problem.mask), problem.queries, problem.last_key
    fitting = (
        (_shape(rows, keys, size, value_size, mask, gpu.max_shared_bytes) for keys in tuning.keys)
        for rows in tuning.rows
    )
    shapes = tuple(filter(None, (next(filter(None, each), None) for each in fitting)))
    require(bool(shapes), "its tiles do not fit in shared memory")
    # Heads can share a tile unless they would need different copies of the mask's one row.
    has_own_row = problem.mask and not mask.is_per_query and strides_of(problem.mask)[1]
    group = 1 if has_own_row else int(problem.group)
    sizes = problem.batch * problem.heads, queries, problem.keys, diagonal
    best = _quickest(shapes, sizes, group, size + value_size, gpu.multiprocessors, tuning)
    shape = shapes[best[0]]

    rows, keys, pack = shape.rows, shape.keys, shape.pack(group)
    height = rows // pack
    tiles = ceil_div(queries, height)
    is_even = problem.diagonal is None
    # If it is causal, the tile that is not full is the first, which has the fewest steps.
    last_row = round_up(queries, height if is_even else tma.WARP_ROWS) - height
    reused = 2 * problem.keys * (size + value_size)
    queue = tma.WorkQueue(
        gpu, problem.batch, problem.heads // pack, tiles, reused, problem.group // pack, is_even
    )
    parameter = Struct(
        "AttentionWgmma",
        (*shape.stages, shape.holds_queries),
        tma.tma_input(problem.query, rows, size, pack),
        tma.tma_input(problem.key, keys, size),
        tma.tma_input(problem.value, keys, value_size),
        tma.tma_mask(problem, rows, keys, pack),
        tma.tma_output(problem.dst, shape.patches),
        queue.members(),
        FastDivmod(problem.group),
        FastDivmod(height),
        pointer_to(problem.lse or problem.dst),
        Number(DataType.f32, problem.scale),
        int(problem.lse is not None),
        pack,
        *map(tma.signed, (queries, problem.keys, diagonal, last_row)),
    )
    heads = f" of {pack} heads" if pack > 1 else ""
    kernel = Kernel(
        "schedules/attention/attention_wgmma.cuh",
        parameter,
        queue.blocks,
        queue.count,
        f"{problem.query.desc.data_type}, tiles of {height} queries{heads} by {keys} keys",
        shape.shared_bytes,
        counters_bytes=TICKET_BYTES,
        bounds=LaunchBounds(128 + 2 * rows, 1),
    )
    return [kernel]
