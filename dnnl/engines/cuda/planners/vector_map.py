"""Plans vector_map.cuh: for tensors that agree on their inner axes, and as the plain map."""

from collections.abc import Iterable, Iterator
from functools import partial

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.enums import arg_name
from dnnl.core.errors import Declined
from dnnl.core.memory_desc import MemoryDesc, layout_of
from dnnl.engines.cuda.expressions import inputs_of, to_struct
from dnnl.engines.cuda.indexer import ceil_div, floor_power_of_two
from dnnl.engines.cuda.jobs import MapJob
from dnnl.engines.cuda.kernel_plan import ALIGNED, Kernel, KernelPlan, Placement
from dnnl.engines.cuda.source import Block
from dnnl.engines.cuda.spaces import AxisSpace, DigitSpace, Packing, Space, lower
from dnnl.engines.cuda.structs import NOTHING, Index, Struct
from dnnl.engines.cuda.tuning import ACCESS_BYTES, MAX_UNROLL, THREADS, DeviceProperties, Tuning


def streamed(space: AxisSpace, args: Iterable[int], tuning: Tuning) -> list[int]:
    """The tensors that are large enough for their accesses to set the speed."""
    return [a for a in args if space.footprint(a) * tuning.cached_input_ratio > space.count]


def item_sizes(space: Space, args: Iterable[int]) -> list[int]:
    return [ITEM_SIZES[space.tensors[arg].data_type] for arg in args]


def unroll_for(
    budget: int, space: AxisSpace, args: Iterable[int], packing: Packing, placement: Placement
) -> int:
    """How many packs' loads fit in `budget` bytes of registers."""
    operands = (space.operand(arg, placement) for arg in args)
    per_pack = sum(space.registers(operand, packing) for operand in operands)
    return min(floor_power_of_two(budget // per_pack), MAX_UNROLL)


def plan_vector_map(job: MapJob, facts: DeviceProperties) -> KernelPlan:
    space, tuning = lower(job.tensors, job.output), facts.tuning
    reads = inputs_of(job.expression)
    inputs = streamed(space, reads, tuning)
    for arg in inputs:
        require_shared_run(space, arg, tuning)
    widest = ACCESS_BYTES // max(item_sizes(space, [job.output, *inputs]))

    def kernels_for(placement: Placement) -> list[Kernel]:
        packing = space.packing(space.operand(job.output, placement), widest)
        unroll = unroll_for(tuning.map_bytes_in_flight, space, reads, packing, placement)
        kernel = map_kernel(job, space, packing, unroll, placement)
        loaded = sum(space.registers(space.operand(arg, placement), packing) for arg in reads)
        if loaded <= tuning.map_bytes_in_flight and job.arithmetic is DataType.f32:
            # Or the compiler spends registers on interleaving long functions, and few blocks fit.
            blocks = min(tuning.map_blocks_per_multiprocessor, facts.resident_threads // THREADS)
            kernel = attrs.evolve(kernel, block=Block(residents=blocks))
        return [kernel]

    return KernelPlan(kernels_for, facts)


def require_shared_run(space: AxisSpace, arg: int, tuning: Tuning) -> None:
    order = space.order_of(arg)
    run = ITEM_SIZES[space.tensors[arg].data_type]
    for own, walked in zip(order, sorted(order), strict=True):
        if own != walked and run < tuning.min_run:
            raise Declined(f"{arg_name(arg)} and the output share runs of only {run} bytes")
        run *= space.axes[own].extent


def plan_plain_map(job: MapJob, facts: DeviceProperties) -> KernelPlan:
    output = job.tensors[job.output]
    box = [range(extent) for extent in output.padded_dims]
    space = DigitSpace(job.tensors, box, _inner_first(output), job.output)
    kernel = partial(map_kernel, job, space, Packing(), 1)
    return KernelPlan(lambda placement: [kernel(placement)] if space.count else [], facts)


def padding_kernels(arg: int, desc: MemoryDesc) -> Iterator[Kernel]:
    """Zeroes the padding of an output, for a kernel that writes only the real elements."""
    job = MapJob({arg: desc}, 0.0, DataType.f32, arg)
    padded = [range(extent) for extent in desc.padded_dims]
    for dim, extent in enumerate(desc.dims):
        box = [*padded[:dim], padded[dim][extent:], *padded[dim + 1 :]]
        if (space := DigitSpace(job.tensors, box, _inner_first(desc), arg)).count:
            yield map_kernel(job, space, Packing(), 1, ALIGNED, is_padding=True)


def _inner_first(desc: MemoryDesc) -> list[int]:
    innermost = [*reversed(desc.inner_idxs), *reversed(layout_of(desc).tag.order)]
    return list(dict.fromkeys(innermost))


def map_kernel(
    job: MapJob,
    space: Space,
    packing: Packing,
    unroll: int,
    placement: Placement,
    *,
    reduced: Struct = NOTHING,
    is_padding: bool = False,
) -> Kernel:
    output = space.operand(job.output, placement)
    packs = (space.count - packing.head) // packing.size
    parameters = Struct(
        "VectorMap",
        (packing.size, unroll),
        Index(packing.head),
        Index(packs),
        Index(space.count - packs * packing.size),
        to_struct(job.expression, job.arithmetic, space.leaves(placement, packing), reduced),
        space.output(output, packing),
        NOTHING if is_padding else space.bounds(output.desc.dims, packing),
        space.bounds(output.desc.padded_dims, packing),
    )
    note = "zeroing the padding" if is_padding else f"{unroll} x {packing.size} elements a thread"
    return Kernel("vector_map", parameters, ceil_div(packs, THREADS * unroll), space.reach, note)
