"""Plans tiled_map.cuh: for inputs that run along other axes than the first output."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from math import prod
from typing import NamedTuple

from dnnl.core.errors import require
from dnnl.core.layout import Dims
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.indexer import bounds_struct
from dnnl.engines.cuda.codegen.params import FastDivmod, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import SECTOR_BYTES, THREADS, DeviceProperties
from dnnl.engines.cuda.schedules.axes import AxisSpace
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment
from dnnl.engines.cuda.schedules.pointwise.vector_map import (
    Inputs,
    inputs_and_functor,
    map_space,
    rereading_axes,
    stored_dims,
    streamed,
    unwalked_padding_kernels,
)
from dnnl.engines.cuda.schedules.space import GlobalTensor, Vectorization
from dnnl.engines.cuda.schedules.transpose.flattening import FlattenedSpace, flattened
from dnnl.engines.cuda.schedules.transpose.staging import (
    Period,
    ReadPattern,
    Staging,
    Tiling,
    tile_volume,
)
from dnnl.engines.cuda.schedules.transpose.swizzle import TileReads
from dnnl.engines.cuda.schedules.transpose.tile_shapes import (
    best_tilings,
    is_cramped,
    ordered,
    row_alignment,
)
from dnnl.engines.cuda.schedules.transpose.tuning import TransposeTuning
from dnnl.ir.fusion import Fusion

# Takes the staged tiles of all of a fusion's leaves, and how many rows a tile has.
InputsOf = Callable[[Staging, int], Inputs]


def tiled_map(fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment) -> list[Kernel]:
    space = map_space(fusion, misalignment)
    tilings = _tilings(fusion, space, gpu)
    if flat := flattened(fusion, space, gpu):
        plain = next(tilings)
        if is_cramped(plain, fusion.lead, flat.offsets, gpu.tuning(TransposeTuning)):
            tilings = _tilings(fusion, flat, gpu)
        else:
            tilings = chain([plain], tilings)
    kernel = _first_fitting(fusion, tilings, lambda staging, _: [*staging.inputs.items()], gpu)
    return [kernel, *unwalked_padding_kernels(fusion)]


def tiled_kernel(
    fusion: Fusion, space: AxisSpace, gpu: DeviceProperties, inputs_of: InputsOf
) -> Kernel:
    """A tile takes all of each reduced axis."""
    return _first_fitting(fusion, _tilings(fusion, space, gpu), inputs_of, gpu)


def _first_fitting(
    fusion: Fusion, tilings: Iterator[Tiling], inputs_of: InputsOf, gpu: DeviceProperties
) -> Kernel:
    kernels = (_kernel(fusion, each, inputs_of, gpu) for each in tilings)
    return next(each for each in kernels if each.shared_bytes <= gpu.shared_bytes)


def _tilings(fusion: Fusion, space: AxisSpace, gpu: DeviceProperties) -> Iterator[Tiling]:
    """The best, and then ever smaller ones."""
    tuning, output = gpu.tuning(TransposeTuning), space.tensors[fusion.lead]
    inputs = streamed(space, fusion.inputs, gpu)
    sizes = space.item_sizes(inputs)
    stored = ceil_div(output.item_size, prod(it.extent for it in space.axes if it.reduced) or 1)
    moved = max(sum(sizes), max(sizes, default=0) + stored)
    tile_bytes = tuning.byte_tile_bytes if output.item_size == 1 else tuning.tile_bytes
    if output.item_size == 2 and isinstance(space, FlattenedSpace):
        tile_bytes = tuning.flattened_half_tile_bytes
    volume = tile_volume(space, tile_bytes // moved, gpu)
    rereading = rereading_axes(space, fusion.inputs, gpu)
    while True:
        for tiling in best_tilings(space, output, inputs, volume, gpu):
            yield ordered(tiling, [fusion.lead, *inputs], rereading)
        require(volume := volume // 2, "its inputs need too much shared memory")


class _RowStores(NamedTuple):
    """How a row of a tile is cut into vectors: see tiled_map.cuh."""

    vec: Vectorization
    per_row: int
    start: int = 0
    boundary: int = 1
    is_ragged: bool = False


def _row_stores(tiling: Tiling, output: GlobalTensor, widest: int) -> _RowStores:
    columns, _ = tiling.split_rows(output.operand)
    length = tiling.volume(columns)
    aligned = row_alignment(tiling, output)
    if tiling.halos:
        start = tiling.halos[columns[-1]] * tiling.volume(columns[:-1])
        vec = Vectorization(widest, gcd(start, aligned))
        return _RowStores(vec, (length - start) // widest, start, SECTOR_BYTES // output.item_size)
    size = gcd(length, aligned, widest)
    # Long rows are worth full-width stores between their ragged ends.
    if 2 * size < widest <= length // 2:
        per_row = ceil_div(length + widest - size, widest)
        return _RowStores(Vectorization(widest, size), per_row, 0, widest, True)
    return _RowStores(Vectorization(size), length // size)


def _period(reads: TileReads, inner: int) -> Period:
    """The one that keeps most threads busy. A row's inner axes have so many elements."""
    row, boundary = reads.row_offset, reads.boundary
    if is_whole_rows := reads.vectors > reads.per_row and boundary > 1:  # shifted alike
        count = max((period for period, jump in row.terms if jump % boundary), default=1)
        least = reads.per_row * count * boundary // gcd(boundary, row(count))
    else:
        least = inner // gcd(inner, reads.size)
    return Period(least * max(THREADS // least, 1), is_whole_rows)


def _read_pattern(
    tiling: Tiling, output: GlobalTensor, stores: _RowStores, tuning: TransposeTuning
) -> ReadPattern:
    columns, rows = tiling.split_rows(output.operand)
    reduced = [number for number, axis in enumerate(tiling.space.axes) if axis.reduced]
    size, vecs = stores.vec.size, stores.per_row * tiling.volume(rows)
    # Without the rest of each stride, many shapes ask for the same swizzle.
    skews = [stride % stores.boundary for stride in tiling.strides(output.operand)]
    row_offset = tiling.along(rows, skews)
    reads = TileReads(vecs, stores.per_row, size, stores.start, stores.boundary, row_offset)
    pattern = ReadPattern(rows + reduced, columns, stores.vec, reads)
    if len(columns) > 1 and size >= tuning.min_hoisted_size:
        period = _period(reads, tiling.volume(columns[:-1]))
        if vecs >= tuning.min_hoisted_vectors * period.vectors:
            return pattern._replace(period=period)
    return pattern


def _padded(shared_bytes: int, gpu: DeviceProperties) -> int:
    """So that a block or two fewer fit a multiprocessor, if that leaves room in L1."""
    tuning = gpu.tuning(TransposeTuning)
    blocks = min(gpu.resident_blocks(shared_bytes), tuning.blocks_per_sm)
    barred = (it for it in (blocks, blocks - 1) if it > tuning.min_kept_blocks)
    for padded in (shared_bytes, *map(gpu.shared_bytes_barring, barred)):
        if padded <= gpu.shared_bytes and gpu.leaves_l1(padded, tuning.blocks_per_sm):
            return padded
    return shared_bytes


def _kernel(fusion: Fusion, tiling: Tiling, inputs_of: InputsOf, gpu: DeviceProperties) -> Kernel:
    tuning = gpu.tuning(TransposeTuning)
    space, lead = tiling.space, tiling.space.tensors[fusion.lead]
    columns, rows = tiling.split_rows(fusion.lead)
    stores = _row_stores(tiling, lead, lead.max_width)
    is_odd = lead.item_size == 1 and stores.is_ragged and stores.vec.peel < 4
    if is_odd and tiling.volume(columns) < tuning.max_narrowed_row:
        stores = _row_stores(tiling, lead, lead.max_width // 2)
    is_map = not any(it.reduced for it in space.axes)
    while True:
        pattern, size = _read_pattern(tiling, lead, stores, tuning), stores.vec.size
        staging = Staging(tiling, fusion.leaves, pattern, tuning)
        # A reduction reads far more than it stores, so it avoids conflicts with shorter stores.
        if not staging.moves_words or is_map or size <= 2:
            break
        stores = _row_stores(tiling, lead, size // 2)

    shared = _padded(staging.shared_bytes, gpu) if is_map else staging.shared_bytes

    def offset_calculator(strides: Sequence[int], origin: int = 0) -> Struct:
        column = tiling.along(columns, strides).to_struct(*stores.vec)
        row = tiling.along(rows, strides).to_struct()
        return Struct("TileIndexer", (), tiling.across(strides, origin).to_struct(), row, column)

    def output(tensor: GlobalTensor) -> Struct:
        strides, origin = tiling.strides(tensor.operand), space.origins[tensor.operand]
        own = tensor.item_size, tensor.alignment_offset, strides, origin
        leads = lead.item_size, lead.alignment_offset, tiling.strides(fusion.lead)
        width = size if own == (*leads, space.origins[fusion.lead]) else 1
        offset = offset_calculator(strides, origin)
        return Struct("Output", (tensor.data_type, width), tensor.pointer(), offset)

    def dim_bounds(limits: Dims) -> Iterator[tuple[int, Struct]]:
        for dim, limit in space.exceeded(limits):
            yield limit, offset_calculator(tiling.strides(dim), space.origins[dim])

    def edge_bounds() -> Iterator[tuple[int, Struct]]:
        """For each axis whose last tile overhangs. In a row, inner axes count too: no division."""
        for number, axis in enumerate(space.axes):
            if number in tiling.halos or axis.extent % tiling.steps[number]:
                counted = columns if columns[-1:] == [number] else [number]
                weights = [0] * len(space.axes)
                for position, each in enumerate(counted):
                    weights[each] = tiling.volume(counted[:position])
                yield axis.extent * weights[number], offset_calculator(weights)

    parameter = Struct(
        "TiledMap",
        (size, stores.boundary > 1, stores.is_ragged),
        tiling.volume(columns),
        pattern.reads.vectors,
        stores.start,
        lead.sector_offset,
        stores.boundary - 1,
        FastDivmod(stores.per_row),
        staging.copies(gpu, shared),
        *inputs_and_functor(fusion, inputs_of(staging, tiling.volume(rows))),
        tuple_of(output(space.tensors[each]) for each in fusion.outputs),
        bounds_struct(dim_bounds(fusion.dims)),
        bounds_struct([*dim_bounds(stored_dims(fusion)), *edge_bounds()]),
        staging.hoisted,
    )
    shape = "x".join(str(extent) for extent in reversed(tiling.extents) if extent > 1) or "1"
    note = f"tiles of {shape}{' with a halo' * bool(tiling.halos)}, stores of {size}"
    note += ", odd rows flattened" * isinstance(space, FlattenedSpace)
    header, blocks = "schedules/transpose/tiled_map.cuh", prod(tiling.counts)
    return Kernel(header, parameter, blocks, space.max_offset, note, shared)
