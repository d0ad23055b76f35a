"""Plans concat.cuh, for dense pieces that differ only in their extent along the axis."""

from itertools import accumulate
from math import gcd, prod

import attrs

from dnnl.core.errors import Declined, require
from dnnl.core.memory_desc import MemoryDesc, dense_like, layout_of
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Member, Pointer, Struct
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.axes import coalesce
from dnnl.engines.cuda.schedules.integers import ceil_power_of_two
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
    capacity = ceil_power_of_two(len(pieces))
    spare: Member = [Pointer(fusion.lead), Index(row_length), Index(0)]
    pieces += [spare] * (capacity - len(pieces))
    loader = Struct("JoinedInput", (joined.type, width, capacity), FastDivmod(row_length), *pieces)

    tuning, loaded = gpu.tuning(PointwiseTuning), vec.size // width * tensors[0].loaded_bytes(width)
    unroll = min(max(tuning.bytes_in_flight // loaded, 1), tuning.max_concat_unroll)
    kernel = map_kernel(fusion, space, vec, unroll, [(joined, loader)])
    note = f"{kernel.note}, loads of {width}"
    return [attrs.evolve(kernel, header="schedules/pointwise/concat.cuh", note=note)]
