"""Describes attention's tensors to tma_tiles.cuh, and its work to work_queue.cuh."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.core.layout import Dims
from dnnl.engines.cuda.codegen.params import (
    FastDivmod,
    Member,
    Pointer,
    Struct,
    TensorLayout,
    TensorMap,
)
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.engines.cuda.schedules.attention.problem import Attention, pointer_to, strides_of
from dnnl.engines.cuda.schedules.attention.tma_tuning import WgmmaAttentionTuning
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import COUNTERS
from dnnl.ir.operands import Operand

PANEL = 64  # columns
WARP_ROWS = 16
_ROW_BYTES = 128  # of a panel, which is the swizzle's width
PATCH_BYTES = WARP_ROWS * _ROW_BYTES
OTHER_BYTES = 1024 + 256  # room to align the tiles, the descriptions of work, and the mbarriers
_MAX_SIZE = 256  # of a head
_MAX_ROWS = 2**29  # sums of a few lengths, and the numbers of tiles, have 32 bits and a sign
_MAX_STRIDE = 2**40
_MASK_TYPES = DataType.u8, DataType.f16, DataType.bf16, DataType.f32


def require_tma(problem: Attention) -> None:
    """Declines what neither of Hopper's kernels takes."""
    require(problem.gpu.architecture == 90, "it needs wgmma of sm_90a")
    data_type = problem.tensor_core_type()
    for name, each in problem.matrices.items():
        require(0 not in each.desc.dims, f"{name} is empty")
        require(each.desc.data_type is data_type, f"{name} is not {data_type}, as the inputs are")
    for size in problem.head_size, problem.value_size:
        require(size % 8 == 0 and size <= _MAX_SIZE, f"it takes heads of 8, 16, ... {_MAX_SIZE}")
    require(problem.scale > 0, "the scale is not positive")
    rows = problem.batch * problem.heads * (problem.queries + problem.keys)
    require(rows < _MAX_ROWS, "it has too many rows")
    if mask := problem.mask:
        require(mask.desc.data_type in _MASK_TYPES, f"it takes no {mask.desc.data_type} mask")
        require(mask.desc.dims[3] == problem.keys, "the mask is the same for all keys")


def signed(number: int) -> int:
    """As an s32 of a parameter."""
    return number % 2**32


def tile_bytes(rows: int, columns: int) -> int:
    return ceil_div(columns, PANEL) * rows * _ROW_BYTES


def with_more_stages(
    stages: Mapping[str, int], wanted: Iterable[str], sizes: Mapping[str, int], room: int
) -> tuple[dict[str, int], int]:
    """Adds each of the wanted stages that there is room for. Returns all, and their bytes."""
    found, used = dict(stages), sum(count * sizes[name] for name, count in stages.items())
    for name in wanted:
        if used + sizes[name] <= room:
            found[name], used = found[name] + 1, used + sizes[name]
    return found, used


def _tensor_map(operand: Operand, dims: Dims, rows: int, heads: int = 1) -> TensorMap:
    """A box has so many rows, from so many heads."""
    size = ITEM_SIZES[operand.desc.data_type]
    strides = tuple(each * size for each in strides_of(operand)[2::-1])
    fits = all(0 <= each < _MAX_STRIDE for each in strides)
    require(fits, f"TMA cannot take the negative or huge strides of {operand.name}")
    box = _ROW_BYTES // size, rows // heads, heads, 1
    return TensorMap(pointer_to(operand), TensorLayout(size, dims[::-1], strides, box))


def tma_input(operand: Operand, rows: int, columns: int, heads: int = 1) -> Struct:
    constants = operand.desc.data_type, rows, columns
    return Struct("TmaInput", constants, _tensor_map(operand, operand.desc.dims, rows, heads))


def tma_output(operand: Operand, patches: int = 1) -> Struct:
    constants = operand.desc.data_type, patches
    return Struct("TmaOutput", constants, _tensor_map(operand, operand.desc.dims, WARP_ROWS))


def partial_sums(operand: Operand) -> Struct:
    return Struct("PartialSums", (), pointer_to(operand), *operand.desc.dims[1:])


class MaskKind(NamedTuple):
    item_size: int = 0
    is_per_query: bool = False

    @classmethod
    def of(cls, mask: Operand | None) -> "MaskKind":
        return cls(ITEM_SIZES[mask.desc.data_type], bool(strides_of(mask)[2])) if mask else cls()

    def tile_bytes(self, queries: int, keys: int) -> int:
        """One row still takes a period of the swizzle."""
        return tile_bytes(queries if self.is_per_query else 8, keys * self.item_size // 2)


def tma_mask(problem: Attention, queries: int, keys: int, heads: int = 1) -> Struct:
    if not (mask := problem.mask):
        return Struct("NoMask")
    if is_per_query := MaskKind.of(mask).is_per_query:
        dims = problem.batch, problem.heads, problem.queries, problem.keys
        tensor_map = _tensor_map(mask, dims, queries, heads)
    else:
        tensor_map = _tensor_map(mask, (problem.batch, problem.heads, 1, problem.keys), 1)
    return Struct("TmaMask", (mask.desc.data_type, queries, keys, is_per_query), tensor_map)


@attrs.frozen
class WorkQueue:
    gpu: DeviceProperties
    batch: int
    heads: int
    tiles: int  # of a head
    reused_bytes: int  # what the tiles of a group of heads all come back to
    group: int = 1
    is_even: bool = False  # whether all tiles take as long
    is_ordered: bool = False  # whether a tile may wait for those before it

    @property
    def count(self) -> int:
        return self.batch * self.heads * self.tiles

    @property
    def blocks(self) -> int:
        return min(self.count, self.gpu.multiprocessors)

    def members(self) -> list[Member]:
        gpu, tuning = self.gpu, self.gpu.tuning(WgmmaAttentionTuning)
        all_heads, section, last = self.batch * self.heads, self.group, 0
        # Tiles that wait for each other had better start some way apart.
        if self.is_ordered or not self.is_even:
            section *= max(int(tuning.l2_share * gpu.l2_bytes) // self.reused_bytes, 1)
            last = ceil_div(tuning.last_waves * gpu.multiprocessors, self.tiles)
            last = min(round_up(max(last, section), self.group), all_heads)
        dealt = 0 if self.is_ordered else self.blocks
        divisors = map(FastDivmod, (self.heads, self.tiles, section))
        counts = all_heads - last, all_heads, self.count, dealt, self.count + self.blocks - dealt
        return [Pointer(COUNTERS), *divisors, *counts]
