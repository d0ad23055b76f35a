"""Outputs that a schedule cannot store itself: it fills a temporary, and later kernels finish."""

from collections.abc import Mapping
from contextlib import suppress
from math import prod

import attrs

from dnnl.core.data_type import PACKED, DataType
from dnnl.core.errors import Declined
from dnnl.core.memory_desc import MemoryDesc, unblocked_like
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.engines.cuda.schedules.kernel import (
    Kernel,
    Misalignment,
    Schedule,
    first_accepting,
    with_temporaries,
)
from dnnl.engines.cuda.schedules.reduce.mainloop import plain_reduce, reduce_ordered
from dnnl.engines.cuda.schedules.reduce.short import reduce_packs, reduce_tiles
from dnnl.engines.cuda.schedules.rowwise.passes import pass_kernels
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import AffineIndex, IndexMap, Operand
from dnnl.ir.reducers import MAXIMUM, reduce
from dnnl.ir.values import GroupPeak, Value, call, load, substituted, walk

_REDUCTIONS: dict[str, Schedule] = {
    each.__name__: each for each in (reduce_packs, reduce_tiles, reduce_ordered, plain_reduce)
}


def with_staged_outputs(
    schedule: Schedule, fusion: Fusion, gpu: DeviceProperties, misalignment: Misalignment
) -> list[Kernel]:
    """For a fusion with a GroupPeak, or whose first output has a 4-bit type."""
    if 0 in fusion.lead.dims:
        return []
    if peak := next((each for each in fusion.values if isinstance(each, GroupPeak)), None):
        return _by_group_peaks(schedule, fusion, peak, gpu, misalignment)
    with suppress(Declined):
        return schedule(fusion, gpu, misalignment)
    (output, value), *others = fusion.outputs.items()
    assert output.desc.data_type in PACKED
    codes = Operand("a byte for each result", unblocked_like(output.desc, output.dims, DataType.u8))
    unpacked = {codes: value.to(output.desc.data_type).bits_as(DataType.u8), **dict(others)}
    packing = Fusion(output.dims, {output: load(codes).bits_as(output.desc.data_type)})
    kernels = schedule(fusion.storing(unpacked), gpu, misalignment)
    return with_temporaries(kernels + pass_kernels(packing, gpu, misalignment), codes)


def _by_group_peaks(
    schedule: Schedule,
    fusion: Fusion,
    peak: GroupPeak,
    gpu: DeviceProperties,
    misalignment: Misalignment,
) -> list[Kernel]:
    """Stores the peak's argument, then the output made of the peak alone, then the first output."""
    (x,), dst, later = peak.args, fusion.lead, fusion.depending_on([peak])
    temporary = Operand("the results before their scales", MemoryDesc(dst.dims, x.type))
    at_once = {output: value for output, value in fusion.outputs.items() if value not in later}
    ((scales, scale),) = (it for it in fusion.outputs.items() if it[0] not in (dst, *at_once))
    assert x not in walk([scale], [peak])
    stored: Mapping[Value, Value] = {x: load(temporary), scale: load(scales)}
    scaling = Fusion(dst.dims, {dst: substituted(fusion.outputs[dst], stored)})
    kernels = [
        *schedule(fusion.storing({temporary: x, **at_once}), gpu, misalignment),
        *first_accepting(
            _REDUCTIONS, _of_groups(temporary, peak, scales, scale), gpu, misalignment
        )[1],
        *pass_kernels(scaling, gpu, misalignment),
    ]
    return with_temporaries(kernels, temporary)


def _of_groups(source: Operand, peak: GroupPeak, output: Operand, value: Value) -> Fusion:
    """A reduction over (rows, groups, a group's elements). A short group reads zeros."""
    rows, length, groups = prod(source.dims[:-1]), source.dims[-1], output.desc.dims[-1]
    dims = rows, groups, min(peak.group, length)
    index_map = IndexMap(dims, [AffineIndex((1, 0, 0)), AffineIndex((0, peak.group, 1))])
    grouped = Operand.mapped(source.name, source.desc.reshape((rows, length)), index_map)
    (largest,) = reduce(MAXIMUM, [call("abs", load(attrs.evolve(grouped, view_of=source)))], [2])
    flat = Operand(output.name, output.desc.reshape((rows, groups, 1)), view_of=output)
    return Fusion(dims, {flat: substituted(value, {peak: largest})})
