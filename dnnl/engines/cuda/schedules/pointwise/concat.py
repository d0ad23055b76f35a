"""Plans concat.cuh and interleave.cuh, for dense pieces that differ only along the axis."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

import attrs

from dnnl.core.errors import Declined, require
from dnnl.core.memory_desc import MemoryDesc, dense_like, layout_of
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Member, Pointer, Struct
from dnnl.engines.cuda.driver.properties import (
    ACCESS_BYTES,
    REGISTER_BYTES,
    THREADS,
    DeviceProperties,
)
from dnnl.engines.cuda.schedules.axes import coalesce
from dnnl.engines.cuda.schedules.integers import ceil_div, ceil_power_of_two
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment
from dnnl.engines.cuda.schedules.pointwise.tuning import PointwiseTuning
from dnnl.engines.cuda.schedules.pointwise.vector_map import map_kernel
from dnnl.engines.cuda.schedules.space import GlobalTensor, global_tensors
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.values import LoadJoined

MAX_PIECES = 1024  # with a pointer and two sizes each, they stay within a kernel's parameters


def _require_like(operand: Operand, dst: MemoryDesc) -> None:
    desc = operand.desc
    if desc.padded_dims != desc.dims:
        raise Declined(f"{operand.name} is padded")
    if operand.index_map or layout_of(desc).levels != layout_of(dense_like(dst, desc.dims)).levels:
        raise Declined(f"{operand.name} is not dense in the order of dst, {layout_of(dst).tag}")


def single_pass_concat(
    fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment
) -> list[Kernel]:
    """For a function of one concatenation."""
    space = coalesce(global_tensors(fusion.outputs, misalignment), fusion.dims, fusion.lead)
    joined, dst = next(iter(fusion.leaves), None), fusion.lead.desc
    if not isinstance(joined, LoadJoined):
        raise Declined("its input is no concatenation")
    for operand in (*fusion.outputs, *joined.operands):
        _require_like(operand, dst)
    order, block_sizes = layout_of(dst).tag.order, layout_of(dst).block_sizes
    extents = [each.dims[joined.axis] for each in joined.operands]
    require(not any(n % block_sizes[joined.axis] for n in extents), "an input cuts a block")

    # In memory, a step along the axis is this many contiguous elements.
    rows = prod(dst.dims[dim] // block_sizes[dim] for dim in order[: order.index(joined.axis)])
    row_length = space.count // rows
    step = row_length // dst.dims[joined.axis]

    tensors = [GlobalTensor(each, misalignment) for each in joined.operands]
    item_size = max(tensors[0].item_size, *space.item_sizes(fusion.outputs))
    vec = space.vectorization(fusion.lead, ACCESS_BYTES // item_size)
    pieces: list[Member] = []
    width = gcd(*vec)
    for tensor, extent, stop in zip(tensors, extents, accumulate(extents), strict=True):
        pieces.append([tensor.pointer(), Index((stop - extent) * step), Index(extent * step)])
        width = gcd(width, tensor.alignment_offset, extent * step)
    if width * item_size < REGISTER_BYTES and len(fusion.outputs) == 1:
        lengths = [extent * step for extent in extents]
        if kernel := _interleaved(fusion, space.tensors[fusion.lead], tensors, lengths, gpu):
            return [kernel]
    capacity = ceil_power_of_two(len(pieces))
    spare: Member = [Pointer(fusion.lead), Index(row_length), Index(0)]
    pieces += [spare] * (capacity - len(pieces))
    loader = Struct("JoinedInput", (joined.type, width, capacity), FastDivmod(row_length), *pieces)

    tuning, loaded = gpu.tuning(PointwiseTuning), vec.size // width * tensors[0].loaded_bytes(width)
    unroll = min(max(tuning.bytes_in_flight // loaded, 1), tuning.max_concat_unroll)
    kernel = map_kernel(fusion, space, vec, unroll, [(joined, loader)])
    note = f"{kernel.note}, loads of {width}"
    return [attrs.evolve(kernel, header="schedules/pointwise/concat.cuh", note=note)]


def _interleaved(
    fusion: Fusion,
    output: GlobalTensor,
    tensors: Sequence[GlobalTensor],
    lengths: Sequence[int],
    gpu: DeviceProperties,
) -> Kernel | None:
    """None, unless a tile's part of the average piece keeps a block busy."""
    row_length, tuning = sum(lengths), gpu.tuning(PointwiseTuning)
    rows = output.span.length // row_length
    most = tuning.interleaved_bytes // (row_length * (tensors[0].item_size + output.item_size))
    most -= most % ACCESS_BYTES  # so that tiles start as the tensors do
    if most * row_length < THREADS * len(tensors):
        return None
    pieces: list[Member] = []
    shared_bytes = output.tile_bytes(most * row_length)
    for tensor, length, stop in zip(tensors, lengths, accumulate(lengths), strict=True):
        pieces.append([tensor.dense_tile(shared_bytes), FastDivmod(length), stop - length])
        shared_bytes += tensor.tile_bytes(most * length)
    capacity = max(ceil_power_of_two(len(pieces)), 4)
    parameter = Struct(
        "Interleave",
        (tensors[0].data_type, capacity),
        Index(rows),
        row_length,
        most,
        len(pieces),
        *pieces,
        *pieces[-1:] * (capacity - len(pieces)),
        functor(fusion.leaves, [*fusion.outputs.values()]),
        output.dense_tile(0),
    )
    header, note = "schedules/pointwise/interleave.cuh", f"{most} rows a tile"
    return Kernel(header, parameter, ceil_div(rows, most), output.span.length, note, shared_bytes)
