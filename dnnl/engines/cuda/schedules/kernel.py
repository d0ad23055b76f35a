"""What a schedule is given, and what it returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import attrs

from dnnl.core.errors import Declined
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import DeviceProperties
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand

T = TypeVar("T")
F = TypeVar("F")

# The buffers that a Pointer can name besides operands. Every kernel leaves the counters at zero.
SCRATCH, COUNTERS = "scratch", "counters"
TICKET_BYTES = 4  # a counter of ticket.cuh

# Known only at execution: for each operand that starts inside a sector, how many bytes in.
Misalignment = Mapping[Operand, int]


def first_address(operand: Operand, misalignment: Misalignment) -> int:
    """Of element (0, 0, ...), as far as its alignment goes."""
    return misalignment.get(operand.buffer, 0) + operand.first_byte


@attrs.frozen
class Kernel:
    """One launch of the struct `parameter`, which `header` defines."""

    header: str
    parameter: Struct
    blocks: int
    max_offset: int  # elements: above every position and offset that the kernel uses
    note: str
    shared_bytes: int = 0
    scratch_bytes: int = 0
    counters_bytes: int = 0
    bounds: LaunchBounds = LaunchBounds()  # noqa: RUF009 (it is immutable)
    temporaries: Sequence[Operand] = ()  # these lie in the scratchpad, for later kernels to read
    fewer_threads: int = 0  # than its bounds allow a block, for a kernel that reads blockDim
    cluster: int = 0  # blocks, for a kernel whose bounds leave that to each launch

    @property
    def threads(self) -> int:
        return self.fewer_threads or self.bounds.threads


Schedule = Callable[[Fusion, DeviceProperties, Misalignment], list[Kernel]]


def with_temporaries(kernels: Iterable[Kernel], *temporaries: Operand) -> list[Kernel]:
    buffers = [each.buffer for each in temporaries]
    return [attrs.evolve(each, temporaries=[*each.temporaries, *buffers]) for each in kernels]


def first_accepting(
    schedules: Mapping[str, Callable[[F, DeviceProperties, Misalignment], T]],
    fusion: F,
    gpu: DeviceProperties,
    misalignment: Misalignment,
) -> tuple[str, T]:
    *others, last = schedules
    for name in others:
        with suppress(Declined):
            return name, schedules[name](fusion, gpu, misalignment)
    return last, schedules[last](fusion, gpu, misalignment)
