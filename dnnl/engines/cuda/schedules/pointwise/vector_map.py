"""Plans vector_map.cuh: for tensors that agree on their inner axes, and as the plain map."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from math import prod
from typing import NamedTuple

import attrs

from dnnl.core.data_type import DataType
from dnnl.core.errors import Declined, require
from dnnl.core.layout import Dims
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.functor import Argument, functor
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import NOTHING, Index, Struct, tuple_of
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, THREADS, DeviceProperties
from dnnl.engines.cuda.schedules.axes import AxisSpace, coalesce
from dnnl.engines.cuda.schedules.generic import GenericSpace, innermost_first
from dnnl.engines.cuda.schedules.integers import ceil_div, floor_power_of_two
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment
from dnnl.engines.cuda.schedules.pointwise.tuning import PointwiseTuning
from dnnl.engines.cuda.schedules.space import SCALAR, Space, Vectorization, global_tensors
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.values import Leaf, Load, scalar

Inputs = Sequence[tuple[Argument, Struct]]  # a functor's arguments, each with what loads it


def vector_map(fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment) -> list[Kernel]:
    space, tuning = map_space(fusion, misalignment), gpu.tuning(PointwiseTuning)
    large = streamed(space, fusion.inputs, gpu)
    moved = [*fusion.outputs, *large]
    for operand in moved:
        require_shared_run(space, operand, gpu)
    vec = space.vectorization(fusion.lead, ACCESS_BYTES // max(space.item_sizes(moved)))
    if space.tensors[fusion.lead].is_packed:
        vec = _whole_bytes(space, fusion.lead, vec.size)
    for operand in large:
        is_odd = _divides_each_element(space.indexer(operand), vec, tuning)
        if is_odd and _suits_tiles(fusion, space, gpu):
            raise Declined(f"the rows of {operand.name} end inside the output's vectors")
    loaded = space.registers(fusion.inputs, vec)
    unroll = unroll_for(tuning.bytes_in_flight, loaded, gpu)
    inputs, turns = global_inputs(space, fusion.leaves, vec), _turns(space, fusion.inputs, gpu)
    kernels = _map_kernels(fusion, space, vec, unroll, inputs, turns)
    types = {each.type for each in fusion.outputs.values()}
    if loaded <= tuning.bytes_in_flight and types == {DataType.f32}:
        # Or the compiler spends registers on interleaving long functions, and few blocks fit.
        blocks = min(tuning.min_blocks_per_sm, gpu.resident_threads // THREADS)
        bounds = LaunchBounds(min_blocks_per_sm=blocks)
        kernels = [attrs.evolve(each, bounds=bounds) for each in kernels]
    return [*kernels, *unwalked_padding_kernels(fusion)]


def _divides_each_element(indexer: Indexer, vec: Vectorization, tuning: PointwiseTuning) -> bool:
    """As odd rows of narrow elements do, which also take a load each. A tile saves both."""
    return indexer.step == 1 and indexer.run(*vec) * tuning.too_many_loads <= vec.size


def _suits_tiles(fusion: Fusion, space: AxisSpace, gpu: DeviceProperties) -> bool:
    return (
        space.count >= gpu.multiprocessors * gpu.tuning(PointwiseTuning).min_tiled_elements
        and all(isinstance(it, Load) and not it.operand.index_map for it in fusion.leaves)
        and not any(each.is_packed for each in space.tensors.values())
    )


def _whole_bytes(space: AxisSpace, output: Operand, size: int) -> Vectorization:
    """Vectors of a 4-bit output that leave no head or tail, whose threads would share bytes."""
    size = gcd(size, space.count)
    return Vectorization(gcd(size, space.width(output, Vectorization(size))))


def rereading_axes(space: AxisSpace, inputs: Iterable[Operand], gpu: DeviceProperties) -> range:
    """Neighbours along which the output reads one input again, after L2 would have forgotten it."""
    for operand in inputs:
        varies = [bool(axis.strides[operand]) for axis in space.axes]
        stop = len(varies)
        while stop and varies[stop - 1]:
            stop -= 1
        start = max((number + 1 for number in range(stop) if varies[number]), default=0)
        between = prod(axis.extent for axis in compress(space.axes[:start], varies))
        size = between * space.tensors[operand].item_size
        if start and size >= gpu.tuning(PointwiseTuning).max_cached_bytes:
            return range(start, stop)
    return range(0)


class _Turns(NamedTuple):
    """The output is some `groups` of `rows`. Neighbouring blocks take the same part of each row."""

    rows: int = 1
    groups: int = 1


_IN_ORDER = _Turns()


def _turns(space: AxisSpace, inputs: Iterable[Operand], gpu: DeviceProperties) -> _Turns:
    if not (axes := rereading_axes(space, inputs, gpu)):
        return _IN_ORDER
    extents = [axis.extent for axis in space.axes]
    return _Turns(prod(extents[axes.start : axes.stop]), prod(extents[axes.stop :]))


def plain_map(fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment) -> list[Kernel]:
    _require_pointwise(fusion)
    tensors, ranges = global_tensors(fusion.operands, misalignment), map(range, stored_dims(fusion))
    space = GenericSpace(tensors, [*ranges], innermost_first(fusion.lead), _padded(fusion))
    inputs = global_inputs(space, fusion.leaves, SCALAR)
    kernels = _map_kernels(fusion, space, SCALAR, 1, inputs) if space.count else []
    return [*kernels, *unwalked_padding_kernels(fusion)]


def _require_pointwise(fusion: Fusion) -> None:
    require(not fusion.reductions, "it takes no reductions")
    require(all(each.dims == fusion.dims for each in fusion.outputs), "an output is broadcast")


def map_space(fusion: Fusion, misalignment: Misalignment) -> AxisSpace:
    _require_pointwise(fusion)
    tensors = global_tensors(fusion.operands, misalignment)
    return coalesce(tensors, fusion.dims, fusion.lead, padded=_padded(fusion))


def _padded(fusion: Fusion) -> Sequence[Operand]:
    """The outputs whose padding a map walks, which it can where they all have the same."""
    padding = fusion.lead.desc.padded_dims
    is_shared = all(not it.index_map and it.desc.padded_dims == padding for it in fusion.outputs)
    return list(fusion.outputs) if is_shared else []


def stored_dims(fusion: Fusion) -> Dims:
    return next((each.desc.padded_dims for each in _padded(fusion)), fusion.dims)


def unwalked_padding_kernels(fusion: Fusion) -> Iterator[Kernel]:
    return padding_kernels(() if _padded(fusion) else fusion.outputs)


def padding_kernels(outputs: Iterable[Operand]) -> Iterator[Kernel]:
    """Zeroes the padding of outputs, for a kernel that writes only the valid elements."""
    for output in outputs:
        if (desc := output.desc).padded_dims == desc.dims:
            continue
        tensors = global_tensors([output], {})
        padded = [range(extent) for extent in desc.padded_dims]
        for dim, extent in enumerate(desc.dims):
            ranges = [*padded[:dim], padded[dim][extent:], *padded[dim + 1 :]]
            if all(ranges):
                whole = attrs.evolve(output, index_map=None)
                space = GenericSpace(
                    {whole: tensors[output]}, ranges, innermost_first(whole), [whole]
                )
                zeros = Fusion(desc.dims, {whole: scalar(0, DataType.f32)})
                kernel = map_kernel(zeros, space, SCALAR, 1, [], valid=NOTHING)
                yield attrs.evolve(kernel, note="zeroing the padding")


def streamed(space: AxisSpace, operands: Iterable[Operand], gpu: DeviceProperties) -> list[Operand]:
    """The tensors that are large enough for their accesses to set the speed."""
    ratio = gpu.tuning(PointwiseTuning).cached_input_ratio
    return [each for each in operands if space.footprint(each) * ratio > space.count]


def require_shared_run(space: AxisSpace, operand: Operand, gpu: DeviceProperties) -> None:
    order, run = space.order_of(operand), space.tensors[operand].item_size
    for own, walked in zip(order, sorted(order), strict=True):
        if own != walked and run < gpu.tuning(PointwiseTuning).min_run_bytes:
            raise Declined(f"{operand.name} and the output share runs of only {run} bytes")
        run *= space.axes[own].extent


def unroll_for(budget: int, loaded: int, gpu: DeviceProperties) -> int:
    """How many times `loaded` bytes of registers fit in `budget`."""
    most = gpu.tuning(PointwiseTuning).max_unroll
    return min(floor_power_of_two(budget // max(loaded, 1)), most)


def global_inputs(space: Space, leaves: Iterable[Leaf], vec: Vectorization) -> Inputs:
    return [(each, space.input(each, vec)) for each in leaves]


def inputs_and_functor(fusion: Fusion, inputs: Inputs) -> tuple[Struct, Struct]:
    arguments = (argument for argument, _ in inputs)
    return tuple_of(each for _, each in inputs), functor(arguments, [*fusion.outputs.values()])


def _map_kernels(
    fusion: Fusion,
    space: Space,
    vec: Vectorization,
    unroll: int,
    inputs: Inputs,
    turns: _Turns = _IN_ORDER,
) -> list[Kernel]:
    """One, or one for each half of a byte where a thread has a single 4-bit result."""
    kernel = partial(map_kernel, fusion, space, vec, unroll, inputs, turns=turns)
    tensor = space.tensors[fusion.lead]
    if not tensor.is_packed or len(fusion.outputs) > 1:
        return [kernel()]
    place, offset = tensor.packed_place(), space.offset_calculator(fusion.lead, vec)
    outputs = (
        Struct("PackedOutput", (tensor.data_type, vec.size), *place, Index(half), offset)
        for half in range(1 if vec.size > 1 else 2)
    )
    return [kernel(outputs=tuple_of([each])) for each in outputs]


def map_kernel(
    fusion: Fusion,
    space: Space,
    vec: Vectorization,
    unroll: int,
    inputs: Inputs,
    valid: Struct | None = None,
    turns: _Turns = _IN_ORDER,
    outputs: Struct | None = None,
    min_tail: int = 0,
) -> Kernel:
    (rows, groups), vecs = turns, (space.count - vec.peel - min_tail) // vec.size
    head_and_tail = space.count - vecs * vec.size
    per_row = ceil_div(vecs, THREADS * unroll * rows * groups)
    axes = (rows, per_row), (per_row, 1), (groups, rows * per_row)
    order = Indexer.over(axes) if rows > 1 else Indexer(0, 1, ())
    parameter = Struct(
        "VectorMap",
        (vec.size, unroll, bool(head_and_tail)),
        *map(Index, (vec.peel, vecs, head_and_tail)),
        order.to_struct(),
        *inputs_and_functor(fusion, inputs),
        outputs or space.outputs(fusion.outputs, vec),
        valid or space.bounds(fusion.dims, vec),
        space.bounds(stored_dims(fusion), vec),
    )
    blocks, note = groups * rows * per_row, f"{unroll} x {vec.size} elements a thread"
    note += f", {rows} rows in turn" * (rows > 1)
    return Kernel("schedules/pointwise/vector_map.cuh", parameter, blocks, space.max_offset, note)
