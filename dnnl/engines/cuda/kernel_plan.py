"""The plan of every CUDA implementation: some kernel launches, chosen by alignment."""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, cast

import attrs

from dnnl.core.backend import Backend
from dnnl.core.enums import Arg
from dnnl.core.implementation import Launch, Plan, Program, Views, require
from dnnl.core.workspace import Workspace
from dnnl.engines.cuda.device import Device
from dnnl.engines.cuda.source import entry_point, kernel_source
from dnnl.engines.cuda.structs import Image, Struct
from dnnl.engines.cuda.tuning import ACCESS_BYTES, SECTOR_BYTES, THREADS, DeviceFacts
from dnnl.engines.generic.children import in_turn

if TYPE_CHECKING:
    from dnnl.engines.cuda.backend import CudaBackend

COUNTERS = -1  # stands for the workspace's zeroed memory in a Pointer
_MAX_VARIANTS = 64  # alignments remembered for a primitive; others are planned each time
_write_pointer = struct.Struct("Q").pack_into


# Known only at execution: for each argument that starts inside a sector, how many bytes in.
Placement = Mapping[int, int]
ALIGNED: Placement = MappingProxyType({})


@attrs.frozen
class Kernel:
    """One launch of the header `family`.cuh."""

    family: str
    parameters: Struct
    blocks: int
    reach: int  # above every position and offset that the kernel uses
    note: str
    shared_bytes: int = 0
    scratch_size: int = 0
    counters_size: int = 0
    residents: int = 1  # blocks that must fit a multiprocessor's registers


class _Prepared:
    """A kernel as it is for one device."""

    def __init__(self, kernel: Kernel, facts: DeviceFacts) -> None:
        self.kernel = kernel
        self.index_bits = 32 if kernel.reach < facts.index_limit else 64

    @cached_property
    def image(self) -> Image:
        return Image(self.kernel.parameters, self.index_bits)

    def source(self) -> str:
        kernel, size = self.kernel, len(self.image.data)
        return kernel_source(
            kernel.family, kernel.parameters, size, self.index_bits, kernel.residents
        )

    def describe(self) -> str:
        kernel = self.kernel
        shared = f", {kernel.shared_bytes} bytes shared" if kernel.shared_bytes else ""
        return (
            f"{kernel.family} on {kernel.blocks} x {THREADS} threads"
            f" ({kernel.note}, {self.index_bits}-bit indices{shared})"
        )

    def load(self, device: Device, scratch_size: int) -> Program:
        """`scratch_size` is what the descriptor promised, before it knew the alignment."""
        kernel, image = self.kernel, self.image
        loaded = device.load(self.source(), entry_point(kernel.family))

        def bind(views: Views, workspace: Workspace) -> Launch:
            own = {}
            if kernel.counters_size:
                own[COUNTERS] = workspace.counters(kernel.counters_size)
            if kernel.scratch_size > scratch_size:
                own[Arg.SCRATCHPAD] = workspace.scratch(kernel.scratch_size)
            data = image.data.copy()
            for position, (arg, displacement) in image.pointers:
                address = own[arg] if arg in own else views[arg].address
                _write_pointer(data, position, (address + displacement) % 2**64)
            return loaded(kernel.blocks, kernel.shared_bytes, data)

        return bind


class KernelPlan(Plan):
    """Plans for aligned arguments at once, and for any others when they turn up.

    `kernels_for` may decline only for the aligned placement.
    """

    def __init__(
        self, kernels_for: Callable[[Placement], Sequence[Kernel]], facts: DeviceFacts
    ) -> None:
        self._kernels_for, self._facts = kernels_for, facts
        self._aligned = self._prepare(ALIGNED)
        self.scratch_size = max((each.kernel.scratch_size for each in self._aligned), default=0)
        # A misaligned launch may have a block for each element of an aligned pack.
        blocks = max((each.kernel.blocks for each in self._aligned), default=0) * ACCESS_BYTES
        require(blocks <= facts.max_blocks, "the problem needs more blocks than a grid has")

    def _prepare(self, placement: Placement) -> list[_Prepared]:
        return [_Prepared(kernel, self._facts) for kernel in self._kernels_for(placement)]

    def describe(self) -> str:
        return ", then ".join(each.describe() for each in self._aligned) or "nothing to write"

    def sources(self) -> list[str]:
        return [each.source() for each in self._aligned]

    def build(self, backend: Backend) -> Program:
        device = cast("CudaBackend", backend).device
        variants: dict[tuple[tuple[int, int], ...], list[Program]] = {
            (): [each.load(device, self.scratch_size) for each in self._aligned]
        }

        def bind(views: Views, workspace: Workspace) -> Launch:
            key = tuple(
                (arg, view.address % SECTOR_BYTES)
                for arg, view in views.items()
                if view.address % SECTOR_BYTES and arg != Arg.SCRATCHPAD
            )
            if (programs := variants.get(key)) is None:
                placed = self._prepare(dict(key))
                programs = [each.load(device, self.scratch_size) for each in placed]
                if len(variants) < _MAX_VARIANTS:
                    variants[key] = programs
            return in_turn([program(views, workspace) for program in programs])

        return bind
