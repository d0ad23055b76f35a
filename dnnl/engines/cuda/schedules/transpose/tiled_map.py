"""Plans tiled_map.cuh: for inputs that run along other axes than the first output."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from dnnl.core.errors import require
from dnnl.core.layout import Dims
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.indexer import bounds_struct
from dnnl.engines.cuda.codegen.params import FastDivmod, Struct, tuple_of
from dnnl.engines.cuda.driver.properties import SECTOR_BYTES, WARP, DeviceProperties
from dnnl.engines.cuda.schedules.axes import AxisSpace
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment
from dnnl.engines.cuda.schedules.pointwise.vector_map import (
    Inputs,
    inputs_and_functor,
    map_space,
    stored_dims,
    streamed,
    unwalked_padding_kernels,
)
from dnnl.engines.cuda.schedules.space import GlobalTensor, Vectorization
from dnnl.engines.cuda.schedules.transpose.staging import (
    ReadPattern,
    Staging,
    Tiling,
    alignment,
    tile_volume,
)
from dnnl.engines.cuda.schedules.transpose.tuning import TransposeTuning
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand

# Takes the staged tiles of all of a fusion's leaves, and how many rows a tile has.
InputsOf = Callable[[Staging, int], Inputs]


def tiled_map(fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment) -> list[Kernel]:
    space = map_space(fusion, misalignment)
    kernel = tiled_kernel(fusion, space, gpu, lambda staging, _: [*staging.inputs.items()])
    return [kernel, *unwalked_padding_kernels(fusion)]


def tiled_kernel(
    fusion: Fusion, space: AxisSpace, gpu: DeviceProperties, inputs_of: InputsOf
) -> Kernel:
    """A tile takes all of each reduced axis."""
    tuning, output = gpu.tuning(TransposeTuning), space.tensors[fusion.lead]
    inputs = streamed(space, fusion.inputs, gpu)
    sizes = space.item_sizes(inputs)
    moved = max(sum(sizes), max(sizes, default=0) + output.item_size)
    tile_bytes = tuning.byte_tile_bytes if output.item_size == 1 else tuning.tile_bytes
    volume = tile_volume(space, tile_bytes // moved, gpu)
    while True:
        tiling = _best_tiling(space, output, inputs, volume, tuning)
        kernel = _kernel(fusion, _ordered(tiling, [fusion.lead, *inputs]), inputs_of, tuning)
        if kernel.shared_bytes <= gpu.shared_bytes:
            return kernel
        require(volume := volume // 2, "its inputs need too much shared memory")


def _best_tiling(
    space: AxisSpace,
    output: GlobalTensor,
    inputs: Sequence[Operand],
    volume: int,
    tuning: TransposeTuning,
) -> Tiling:
    """Grows it again where the output's rows do not start on sectors."""

    def grown(volume: int, weight: int = 1) -> Tiling:
        return _with_halo(_tiling(space, output, inputs, volume, tuning, weight), output, tuning)

    tiling = grown(volume)
    if _shares_sectors(tiling, output, tuning):
        return grown(volume, tuning.sharing_weight)
    may_grow = tiling.halos and output.item_size > 1
    if may_grow and _row_bytes(tiling, output) >= tuning.min_grown_row_bytes:
        return grown(volume * 3 // 2)
    return tiling


def _ordered(tiling: Tiling, operands: Sequence[Operand]) -> Tiling:
    """Runs the tiles that share a tensor's cache lines close together, before L2 forgets them."""
    counts = tiling.counts
    cuts = [[a for a in tiling.space.order_of(each) if counts[a] > 1][:1] for each in operands]
    # The shorter way goes first. Near a tie it is the output's, whose writes then join up.
    lengths = {
        axis: counts[axis] * (1 if cut is cuts[0] else 2) for cut in cuts[::-1] for axis in cut
    }
    return tiling._replace(leading=sorted(lengths, key=lengths.__getitem__))


def _tiling(
    space: AxisSpace,
    output: GlobalTensor,
    inputs: Sequence[Operand],
    volume: int,
    tuning: TransposeTuning,
    weight: int,
) -> Tiling:
    """Grows a tile to about `volume`, always doubling the shortest contiguous run of any tensor.

    The output's counts as `weight` times shorter.
    """
    extents = [axis.extent if axis.reduced else 1 for axis in space.axes]
    operands = [output.operand, *inputs]
    sizes = space.item_sizes(operands)
    # Odd rows of the output are best taken whole: then they adjoin, and share no sectors.
    for inner in space.order_of(output.operand)[:1]:
        row, room = space.axes[inner].extent, volume * tuning.tile_stretch * min(sizes)
        fits = prod(extents) * row * tuning.min_run_bytes <= room
        if fits and row * output.item_size % SECTOR_BYTES:
            extents[inner] = row

    def growths() -> Iterator[tuple[int, int, int]]:
        for operand, run in zip(operands, sizes, strict=True):
            for axis in space.order_of(operand):
                run *= extents[axis]
                if extents[axis] < (whole := space.axes[axis].extent):
                    grown = whole if whole <= 2.5 * extents[axis] else 2 * extents[axis]
                    stretch = grown == whole or run < tuning.min_run_bytes
                    room = volume * (tuning.tile_stretch if stretch else 1)
                    if prod(extents) // extents[axis] * grown <= room:
                        yield run // (weight if operand is output.operand else 1), axis, grown
                    break

    while shortest := min(growths(), default=None):
        run, axis, grown = shortest
        if run >= tuning.ample_run_bytes and prod(extents) * min(output.item_size, 4) > volume:
            break
        extents[axis] = grown

    # Even out the tiles along each axis, so that the last is not nearly empty.
    for axis, count in enumerate(Tiling(space, extents).counts):
        granule = gcd(extents[axis], SECTOR_BYTES // min(sizes))
        extents[axis] = round_up(ceil_div(space.axes[axis].extent, count), granule)
    return Tiling(space, extents)


def _row_alignment(tiling: Tiling, output: GlobalTensor) -> int:
    """The largest part of a sector, in elements, on whose boundaries all of a tile's rows start."""
    strides, (_, rows) = tiling.strides(output.operand), tiling.split_rows(output.operand)
    origin = tiling.space.origins[output.operand] + output.sector_offset
    tile_offset = tiling._replace(halos={}).across(strides, origin)
    return alignment(SECTOR_BYTES // output.item_size, tile_offset, tiling.along(rows, strides))


def _row_bytes(tiling: Tiling, output: GlobalTensor) -> int:
    return tiling.volume(tiling.split_rows(output.operand)[0]) * output.item_size


def _shares_sectors(tiling: Tiling, output: GlobalTensor, tuning: TransposeTuning) -> bool:
    """Whether the output's rows are short, and end inside sectors."""
    row_bytes = _row_bytes(tiling, output)
    is_aligned = _row_alignment(tiling, output) * output.item_size == SECTOR_BYTES
    is_whole = is_aligned and row_bytes % SECTOR_BYTES == 0
    return row_bytes < tuning.max_sharing_row_bytes and not (is_whole or tiling.halos)


def _with_halo(tiling: Tiling, output: GlobalTensor, tuning: TransposeTuning) -> Tiling:
    """Lets each row's part of the output start on a sector, if that stages little more.

    Writing part of a sector makes the L2 cache read the rest from memory.
    """
    columns, _ = tiling.split_rows(output.operand)
    sector, length = SECTOR_BYTES // output.item_size, tiling.volume(columns)
    if not columns or length % sector or length * output.item_size >= tuning.min_stored_row_bytes:
        return tiling
    cut = columns[-1]
    halo = ceil_div(sector - _row_alignment(tiling, output), tiling.volume(columns[:-1]))
    is_cheap = tiling.counts[cut] > 1 and 0 < halo <= tuning.max_halo * tiling.steps[cut]
    return tiling._replace(halos={cut: halo}) if is_cheap else tiling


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
    aligned = _row_alignment(tiling, output)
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


def _kernel(fusion: Fusion, tiling: Tiling, inputs_of: InputsOf, tuning: TransposeTuning) -> Kernel:
    space, lead = tiling.space, tiling.space.tensors[fusion.lead]
    columns, rows = tiling.split_rows(fusion.lead)
    reduced = [number for number, axis in enumerate(space.axes) if axis.reduced]
    # Bytes that meet in a bank take shorter vectors. A reduction reads far more than it stores.
    shorter = (8, 4, 2) if reduced else (8,)
    for widest in (lead.max_width, *(shorter if lead.item_size == 1 else ())):
        stores = _row_stores(tiling, lead, widest)
        size, vecs = stores.vec.size, stores.per_row * tiling.volume(rows)
        pattern = ReadPattern(rows + reduced, columns, stores.vec, stores.per_row, min(vecs, WARP))
        staging = Staging(tiling, fusion.leaves, pattern)
        if size <= shorter[-1] or staging.byte_passes <= tuning.max_byte_passes:
            break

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
        vecs,
        stores.start,
        lead.sector_offset,
        stores.boundary - 1,
        FastDivmod(stores.per_row),
        staging.copies,
        *inputs_and_functor(fusion, inputs_of(staging, tiling.volume(rows))),
        tuple_of(output(space.tensors[each]) for each in fusion.outputs),
        bounds_struct(dim_bounds(fusion.dims)),
        bounds_struct([*dim_bounds(stored_dims(fusion)), *edge_bounds()]),
    )
    shape = "x".join(str(extent) for extent in reversed(tiling.extents) if extent > 1) or "1"
    note = f"tiles of {shape}{' with a halo' * bool(tiling.halos)}, stores of {size}"
    header, blocks = "schedules/transpose/tiled_map.cuh", prod(tiling.counts)
    return Kernel(header, parameter, blocks, space.max_offset, note, staging.shared_bytes)
