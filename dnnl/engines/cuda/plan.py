"""The plan of a fusion: kernel launches, chosen again for each misalignment of its operands."""

import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property

from dnnl.core.enums import Arg
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import ParamBuffer
from dnnl.engines.cuda.codegen.spec import KernelSpec
from dnnl.engines.cuda.driver.device import CudaDevice
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, SECTOR_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.kernel import (
    COUNTERS,
    SCRATCH,
    Kernel,
    Misalignment,
    Schedule,
    first_accepting,
)
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.runtime.implementation import Launch, Plan, Program, StandIn, Views, in_turn
from dnnl.runtime.workspace import SCRATCH_ALIGNMENT, Workspace

Addresses = Mapping[Hashable, int]  # by the buffer that a Pointer names

_MAX_VARIANTS = 64  # misalignments remembered for a primitive; others are planned each time
_write_pointer = struct.Struct("Q").pack_into


class _DeviceKernel:
    """A kernel as it is for one device."""

    def __init__(self, kernel: Kernel, gpu: DeviceProperties) -> None:
        self.kernel = kernel
        self._index_bits = 32 if kernel.max_offset < gpu.index_limit else 64

    @cached_property
    def _buffer(self) -> ParamBuffer:
        return ParamBuffer(self.kernel.parameter, self._index_bits)

    @property
    def spec(self) -> KernelSpec:
        kernel, size = self.kernel, len(self._buffer.data)
        return KernelSpec(
            kernel.header, kernel.parameter.type, size, self._index_bits, kernel.bounds
        )

    def describe(self) -> str:
        kernel = self.kernel
        shared = f", {kernel.shared_bytes} bytes shared" if kernel.shared_bytes else ""
        return (
            f"{self.spec.family} on {kernel.blocks} x {kernel.bounds.threads} threads"
            f" ({kernel.note}, {self._index_bits}-bit indices{shared})"
        )

    def load(self, device: CudaDevice) -> Callable[[Addresses], Launch]:
        kernel, buffer, loaded = self.kernel, self._buffer, device.load(self.spec)

        def bind(addresses: Addresses) -> Launch:
            data = buffer.data.copy()
            for position, (target, displacement) in buffer.pointers:
                _write_pointer(data, position, (addresses[target] + displacement) % 2**64)
            return loaded(kernel.blocks, kernel.bounds.threads, kernel.shared_bytes, data)

        return bind


class _KernelSequence:
    """Kernels that run in turn, and so can share their scratch and their counters."""

    def __init__(self, kernels: Sequence[Kernel], gpu: DeviceProperties) -> None:
        self.kernels = [_DeviceKernel(kernel, gpu) for kernel in kernels]
        self.scratch_size = max((kernel.scratch_bytes for kernel in kernels), default=0)
        self._counters_size = max((kernel.counters_bytes for kernel in kernels), default=0)
        self._offsets: dict[Hashable, int] = {SCRATCH: 0}
        for operand in dict.fromkeys(each for kernel in kernels for each in kernel.temporaries):
            self._offsets[operand] = round_up(self.scratch_size, SCRATCH_ALIGNMENT)
            self.scratch_size = self._offsets[operand] + operand.desc.size

    def load(self, device: CudaDevice, args: Mapping[Operand, int], promised: int) -> Program:
        """`promised` is the scratch that the descriptor asked for, before it knew the alignment."""
        if len(self.kernels) > 1:
            device.preload(each.spec for each in self.kernels)
        loaded = [each.load(device) for each in self.kernels]

        def bind(views: Views, workspace: Workspace) -> Launch:
            if self.scratch_size > promised:
                scratch = workspace.scratch(self.scratch_size)
            else:
                scratch = views[Arg.SCRATCHPAD].address if promised else 0
            addresses = {buffer: scratch + offset for buffer, offset in self._offsets.items()}
            for operand, arg in args.items():
                addresses[operand] = views[arg].address
            if self._counters_size:
                addresses[COUNTERS] = workspace.counters(self._counters_size)
            return in_turn([each(addresses) for each in loaded])

        return bind


class FusionPlan(Plan):
    """Plans for aligned operands at once, and for any others when they turn up.

    `args` gives each operand's argument. The first of `schedules` takes aligned operands, or
    declines. The later ones stand in where it declines a misalignment.
    """

    def __init__(
        self,
        fusion: Fusion,
        args: Mapping[Operand, int],
        schedules: Mapping[str, Schedule],
        device: CudaDevice,
    ) -> None:
        self._fusion, self._args, self._schedules, self._device = fusion, args, schedules, device
        gpu = device.properties
        self.kernels = next(iter(schedules.values()))(fusion, gpu, {})
        self._aligned = _KernelSequence(self.kernels, gpu)
        self.scratch_size = self._aligned.scratch_size
        # A misaligned launch may have a block for each element of an aligned vector.
        blocks = max((each.blocks for each in self.kernels), default=0) * ACCESS_BYTES
        require(blocks <= gpu.max_blocks, "the problem needs more blocks than a grid has")
        size = max((each.parameter_bytes for each in self.specs()), default=0)
        limit = gpu.max_parameter_bytes
        require(size <= limit, f"its parameters take {size} bytes, and this driver passes {limit}")

    def describe(self) -> str:
        steps = (each.describe() for each in self._aligned.kernels)
        return ", then ".join(steps) or "nothing to write"

    def specs(self) -> list[KernelSpec]:
        return [each.spec for each in self._aligned.kernels]

    def sources(self) -> list[str]:
        return [each.source() for each in self.specs()]

    def build(self, children: Sequence[Program]) -> Program:
        variants: dict[tuple[tuple[Operand, int], ...], Program] = {
            (): self._aligned.load(self._device, self._args, self.scratch_size)
        }

        def bind(views: Views, workspace: Workspace) -> Launch:
            key = tuple(
                (operand, offset)
                for operand, arg in self._args.items()
                if (offset := views[arg].address % SECTOR_BYTES)
            )
            if (program := variants.get(key)) is None:
                program = self._misaligned(dict(key))
                if len(variants) < _MAX_VARIANTS:
                    variants[key] = program
            return program(views, workspace)

        return bind

    def _misaligned(self, misalignment: Misalignment) -> Program:
        gpu, own = self._device.properties, next(iter(self._schedules))
        name, kernels = first_accepting(self._schedules, self._fusion, gpu, misalignment)
        program = _KernelSequence(kernels, gpu).load(self._device, self._args, self.scratch_size)
        if name == own:
            return program
        return lambda views, workspace: StandIn(name, program(views, workspace))
