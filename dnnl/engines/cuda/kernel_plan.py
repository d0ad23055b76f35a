"""The plan of every CUDA implementation: some kernel launches, chosen by alignment."""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

import attrs

from dnnl.core.enums import Arg
from dnnl.core.errors import require
from dnnl.engines.cuda.driver.device import CudaDevice, cuda_device
from dnnl.engines.cuda.indexer import round_up
from dnnl.engines.cuda.source import Block, entry_point, kernel_source
from dnnl.engines.cuda.structs import Image, Struct
from dnnl.engines.cuda.tuning import ACCESS_BYTES, SECTOR_BYTES, DeviceProperties
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Launch, Plan, Program, Views, in_turn
from dnnl.runtime.workspace import SCRATCH_ALIGNMENT, Workspace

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
    block: Block = Block()  # noqa: RUF009 (it is immutable)
    # The bytes of each tensor that lies in the scratchpad, where it is passed on to later kernels.
    temporaries: Mapping[int, int] = MappingProxyType({})


class _Prepared:
    """A kernel as it is for one device."""

    def __init__(self, kernel: Kernel, facts: DeviceProperties) -> None:
        self.kernel = kernel
        self.index_bits = 32 if kernel.reach < facts.index_limit else 64

    @cached_property
    def image(self) -> Image:
        return Image(self.kernel.parameters, self.index_bits)

    def source(self) -> str:
        kernel, size = self.kernel, len(self.image.data)
        return kernel_source(kernel.family, kernel.parameters, size, self.index_bits, kernel.block)

    def describe(self) -> str:
        kernel = self.kernel
        shared = f", {kernel.shared_bytes} bytes shared" if kernel.shared_bytes else ""
        return (
            f"{kernel.family} on {kernel.blocks} x {kernel.block.threads} threads"
            f" ({kernel.note}, {self.index_bits}-bit indices{shared})"
        )

    def load(self, device: CudaDevice) -> Callable[[Views, Mapping[int, int]], Launch]:
        """The result takes the arguments, and the addresses of the plan's own memory."""
        kernel, image = self.kernel, self.image
        loaded = device.load(self.source(), entry_point(kernel.family))

        def bind(views: Views, own: Mapping[int, int]) -> Launch:
            data = image.data.copy()
            for position, (arg, displacement) in image.pointers:
                address = own[arg] if arg in own else views[arg].address
                _write_pointer(data, position, (address + displacement) % 2**64)
            return loaded(kernel.blocks, kernel.block.threads, kernel.shared_bytes, data)

        return bind


class _Sequence:
    """Kernels that run in turn, and so can share their scratch and their counters."""

    def __init__(self, kernels: Sequence[Kernel], facts: DeviceProperties) -> None:
        self.kernels = [_Prepared(kernel, facts) for kernel in kernels]
        self.scratch_size = max((kernel.scratch_size for kernel in kernels), default=0)
        self._counters_size = max((kernel.counters_size for kernel in kernels), default=0)
        self._offsets = {Arg.SCRATCHPAD.value: 0}
        temporaries = {arg: size for each in kernels for arg, size in each.temporaries.items()}
        for arg, size in temporaries.items():
            self._offsets[arg] = round_up(self.scratch_size, SCRATCH_ALIGNMENT)
            self.scratch_size = self._offsets[arg] + size

    def load(self, device: CudaDevice, promised: int) -> Program:
        """`promised` is the scratch that the descriptor asked for, before it knew the alignment."""
        loaded = [each.load(device) for each in self.kernels]

        def bind(views: Views, workspace: Workspace) -> Launch:
            if self.scratch_size > promised:
                scratch = workspace.scratch(self.scratch_size)
            else:
                scratch = views[Arg.SCRATCHPAD].address if promised else 0
            own = {arg: scratch + offset for arg, offset in self._offsets.items()}
            if self._counters_size:
                own[COUNTERS] = workspace.counters(self._counters_size)
            return in_turn([each(views, own) for each in loaded])

        return bind


class KernelPlan(Plan):
    """Plans for aligned arguments at once, and for any others when they turn up.

    `kernels_for` may decline only for the aligned placement.
    """

    def __init__(
        self, kernels_for: Callable[[Placement], Sequence[Kernel]], facts: DeviceProperties
    ) -> None:
        self._kernels_for, self._facts = kernels_for, facts
        self._aligned = _Sequence(kernels_for(ALIGNED), facts)
        self.scratch_size = self._aligned.scratch_size
        # A misaligned launch may have a block for each element of an aligned pack.
        blocks = max((each.blocks for each in self.kernels(ALIGNED)), default=0) * ACCESS_BYTES
        require(blocks <= facts.max_blocks, "the problem needs more blocks than a grid has")

    def kernels(self, placement: Placement) -> Sequence[Kernel]:
        if placement:
            return self._kernels_for(placement)
        return [each.kernel for each in self._aligned.kernels]

    def describe(self) -> str:
        steps = (each.describe() for each in self._aligned.kernels)
        return ", then ".join(steps) or "nothing to write"

    def sources(self) -> list[str]:
        return [each.source() for each in self._aligned.kernels]

    def on(self, engine: Engine) -> "KernelPlan":
        self._device = cuda_device(engine)
        return self

    def build(self, children: Sequence[Program]) -> Program:
        device = self._device
        variants: dict[tuple[tuple[int, int], ...], Program] = {
            (): self._aligned.load(device, self.scratch_size)
        }

        def bind(views: Views, workspace: Workspace) -> Launch:
            key = tuple(
                (arg, view.address % SECTOR_BYTES)
                for arg, view in views.items()
                if view.address % SECTOR_BYTES and arg != Arg.SCRATCHPAD
            )
            if (program := variants.get(key)) is None:
                placed = _Sequence(self.kernels(dict(key)), self._facts)
                program = placed.load(device, self.scratch_size)
                if len(variants) < _MAX_VARIANTS:
                    variants[key] = program
            return program(views, workspace)

        return bind
