"""Plans realign_lines.cuh."""

from collections.abc import Sequence
from math import prod

import attrs

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.memory_desc import layout_of
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Pointer, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, THREADS
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.operands import Operand

_HEADER = "schedules/gemm/realign_lines.cuh"


def realigning(
    source: Operand,
    target: Operand,
    length: int,
    axes: Sequence[tuple[int, int, int]],
) -> Kernel:
    """Copies lines of `length` elements. An axis is an extent, and the two strides in bytes."""
    size, span = ITEM_SIZES[source.desc.data_type], layout_of(source.desc).span
    per_line = ceil_div(length * size, ACCESS_BYTES)
    chunks, lowest = per_line * prod(extent for extent, _, _ in axes), span.start * size
    copy = Struct(
        "LineCopy",
        (),
        Pointer(source.buffer, lowest),
        Pointer(target.buffer),
        FastDivmod(per_line),
        *map(Index, (chunks, length * size, span.length * size)),
        Indexer.over([(n, a) for n, a, _ in axes], source.first_byte - lowest).to_general_struct(),
        Indexer.over([(n, b) for n, _, b in axes]).to_general_struct(),
    )
    blocks = ceil_div(chunks, THREADS)
    return Kernel(
        _HEADER,
        Struct("RealignLines", (), Index(blocks), copy, copy),
        blocks,
        max(span.length * size, target.buffer.desc.size),
        "one factor",
        bounds=LaunchBounds(starts_early=True),
        temporaries=[target.buffer],
    )


def is_realigning(kernel: Kernel) -> bool:
    return kernel.header == _HEADER


def together(*kernels: Kernel) -> list[Kernel]:
    """Those that pack two factors. If each is only realigned, they become one."""
    kinds = {(each.header, each.parameter.type) for each in kernels}
    if len(kernels) != 2 or len(kinds) > 1 or not is_realigning(kernels[0]):
        return list(kernels)
    first, second = kernels
    members = *first.parameter.members[:2], second.parameter.members[2]
    both = attrs.evolve(
        first,
        parameter=Struct("RealignLines", (), *members),
        blocks=first.blocks + second.blocks,
        max_offset=max(first.max_offset, second.max_offset),
        note="both factors",
        temporaries=[*first.temporaries, *second.temporaries],
    )
    return [both]
