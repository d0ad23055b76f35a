"""Plans concat.cuh, for dense inputs that differ only in their extent along the axis."""

from math import gcd, prod

import attrs

from dnnl.core.enums import Arg, arg_name
from dnnl.core.errors import Declined, require
from dnnl.core.memory_desc import MemoryDesc, dense_like, layout_of
from dnnl.engines.cuda.expressions import Reduced
from dnnl.engines.cuda.indexer import ceil_power_of_two
from dnnl.engines.cuda.jobs import MapJob
from dnnl.engines.cuda.kernel_plan import Kernel, KernelPlan, Placement
from dnnl.engines.cuda.planners.vector_map import map_kernel
from dnnl.engines.cuda.spaces import Operand, lower
from dnnl.engines.cuda.structs import Divisor, Index, Member, Pointer, Struct
from dnnl.engines.cuda.tuning import ACCESS_BYTES, DeviceProperties
from dnnl.primitives.concat import ConcatOp

_MAX_INPUTS = 1024  # with a pointer and two sizes each, they stay within a kernel's parameters


def _require_like(arg: int, desc: MemoryDesc, dst: MemoryDesc) -> None:
    if desc.padded_dims != desc.dims:
        raise Declined(f"{arg_name(arg)} is padded")
    if layout_of(desc).levels != layout_of(dense_like(dst, desc.dims)).levels:
        raise Declined(f"{arg_name(arg)} is not dense in the order of dst, {layout_of(dst).tag}")


def plan_single_pass_concat(problem: ConcatOp, facts: DeviceProperties) -> KernelPlan:
    dst, srcs = problem.dst, {arg: problem.tensors[arg] for arg in problem.pieces}
    require(not problem.attr.scales_masks, "it takes no scales")
    require(len(srcs) <= _MAX_INPUTS, f"{len(srcs)} inputs are more than {_MAX_INPUTS}")
    types = {src.data_type for src in srcs.values()}
    require(len(types) <= 1, f"the inputs have {len(types)} different types")
    space = lower({Arg.DST: dst}, Arg.DST)
    for arg, desc in {Arg.DST.value: dst, **srcs}.items():
        _require_like(arg, desc, dst)

    # In memory, a step along the axis is this many contiguous elements.
    order = layout_of(dst).tag.order
    block_sizes = layout_of(dst).block_sizes
    outer = order[: order.index(problem.axis)]
    rows = prod(dst.dims[dim] // block_sizes[dim] for dim in outer)
    row_length = space.count // rows
    step = row_length // dst.dims[problem.axis]
    require(not problem.cuts_blocks(dst), "an input cuts a block")
    job = MapJob(space.tensors, Reduced(), types.pop())

    def kernels_for(placement: Placement) -> list[Kernel]:
        output = space.operand(Arg.DST, placement)
        inputs = [Operand(arg, src, placement) for arg, src in srcs.items()]
        packing = space.packing(output, ACCESS_BYTES // max(inputs[0].size, output.size))
        pieces: list[Member] = []
        width = gcd(*packing)
        for operand, piece in zip(inputs, problem.pieces.values(), strict=True):
            pieces.append([operand.pointer(), Index(piece.start * step), Index(len(piece) * step)])
            width = gcd(width, operand.phase, len(piece) * step)
        capacity = ceil_power_of_two(len(pieces))
        spare: Member = [Pointer(Arg.DST), Index(row_length), Index(0)]
        pieces += [spare] * (capacity - len(pieces))
        joined = Struct("Joined", (job.arithmetic, width, capacity), Divisor(row_length), *pieces)
        registers = packing.size // width * inputs[0].loaded_bytes(width)
        unroll = max(facts.tuning.map_bytes_in_flight // registers, 1)
        kernel = map_kernel(job, space, packing, min(unroll, 4), placement, reduced=joined)
        return [attrs.evolve(kernel, family="concat", note=f"{kernel.note}, loads of {width}")]

    return KernelPlan(kernels_for, facts)
