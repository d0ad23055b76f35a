"""The plan of a fusion: kernel launches, chosen again for each misalignment of its operands."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from ctypes import string_at
from functools import cached_property, partial
from typing import Any, Protocol

import attrs

from dnnl.core.enums import Arg
from dnnl.core.errors import require
from dnnl.core.inlining import inlinable
from dnnl.core.symbolic import deferred
from dnnl.engines.cuda.codegen.params import Packer, ParamBuffer
from dnnl.engines.cuda.codegen.spec import KernelSpec
from dnnl.engines.cuda.driver.device import CudaDevice, LoadedKernel
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, SECTOR_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.kernel import (
    COUNTERS,
    SCRATCH,
    Kernel,
    Misalignment,
    first_accepting,
)
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.runtime.implementation import (
    KernelProgram,
    Launch,
    Launcher,
    Plan,
    Program,
    StandIn,
    Variant,
    Views,
    in_turn,
)
from dnnl.runtime.workspace import SCRATCH_ALIGNMENT, Workspace

_MAX_VARIANTS = 64  # misalignments remembered for a primitive; others are planned each time

Places = Mapping[Hashable, tuple[int, int]]  # a buffer's index among the addresses, and its offset


@attrs.frozen
class LibraryCall:
    """Stands among the kernels, and shares their scratch and temporaries."""

    note: str
    load: Callable[[CudaDevice, Places], Launcher]
    scratch_bytes: int
    temporaries: Sequence[Operand] = ()

    def describe(self) -> str:
        return self.note


class Fused(Protocol):
    """What planners take: a Fusion, or a problem whose kernels are written whole."""

    @property
    def operands(self) -> Sequence[Operand]: ...

    @property
    def host_scalars(self) -> Sequence[Operand]: ...


Step = Kernel | LibraryCall
Planner = Callable[[Any, DeviceProperties, Misalignment], Sequence[Step]]  # as a schedule is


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
        kernel, size = self.kernel, self._buffer.size
        return KernelSpec(
            kernel.header, kernel.parameter.type, size, self._index_bits, kernel.bounds
        )

    def describe(self) -> str:
        kernel = self.kernel
        shared = f", {kernel.shared_bytes} bytes shared" if kernel.shared_bytes else ""
        return (
            f"{self.spec.family} on {kernel.blocks} x {kernel.threads} threads"
            f" ({kernel.note}, {self._index_bits}-bit indices{shared})"
        )

    def load(self, device: CudaDevice, places: Places) -> Launcher:
        kernel, loaded = self.kernel, device.load(self.spec)
        pack = self._buffer.packer(places, device.tensor_map)
        sizes = kernel.blocks, kernel.threads, kernel.shared_bytes, kernel.cluster
        return _launcher(loaded, *sizes, pack)


@deferred
@inlinable
def _launcher(
    kernel: LoadedKernel, blocks: int, threads: int, shared: int, cluster: int, pack: Packer
) -> Launcher:
    return lambda values, stream: kernel(blocks, threads, shared, pack(values), stream, cluster)


class _KernelSequence:
    """Kernels that run in turn, and so can share their scratch and their counters."""

    def __init__(self, steps: Sequence[Step], gpu: DeviceProperties) -> None:
        self.steps = [_DeviceKernel(it, gpu) if isinstance(it, Kernel) else it for it in steps]
        self.kernels = [each for each in self.steps if isinstance(each, _DeviceKernel)]
        self.scratch_size = max((step.scratch_bytes for step in steps), default=0)
        self._counters_size = max((each.kernel.counters_bytes for each in self.kernels), default=0)
        self._offsets: dict[Hashable, int] = {SCRATCH: 0}
        for operand in dict.fromkeys(each for step in steps for each in step.temporaries):
            self._offsets[operand] = round_up(self.scratch_size, SCRATCH_ALIGNMENT)
            self.scratch_size = self._offsets[operand] + operand.desc.size

    def load(self, device: CudaDevice, operands: Sequence[Operand]) -> Variant:
        """Its kernels take the operands in this order."""
        if len(self.kernels) > 1:
            device.preload(each.spec for each in self.kernels)
        places: dict[Hashable, tuple[int, int]] = {it: (i, 0) for i, it in enumerate(operands)}
        places |= {buffer: (len(operands), offset) for buffer, offset in self._offsets.items()}
        places[COUNTERS] = len(operands) + 1, 0
        kernels = [each.load(device, places) for each in self.steps]
        return Variant(kernels, self.scratch_size, self._counters_size, None)


class FusionPlan(Plan):
    """Plans for aligned operands at once, and for any others when they turn up.

    `args` gives each operand's argument. The first of `schedules` takes aligned operands, or
    declines. The later ones stand in where it declines a misalignment.
    """

    def __init__(
        self,
        fusion: Fused,
        args: Mapping[Operand, int],
        schedules: Mapping[str, Planner],
        device: CudaDevice,
    ) -> None:
        self._fusion, self._args, self._schedules, self._device = fusion, args, schedules, device
        gpu = device.properties
        self._aligned = _KernelSequence(next(iter(schedules.values()))(fusion, gpu, {}), gpu)
        self.kernels = [each.kernel for each in self._aligned.kernels]
        self.scratch_size = self._aligned.scratch_size
        # A misaligned launch may have a block for each element of an aligned vector.
        blocks = max((each.blocks for each in self.kernels), default=0) * ACCESS_BYTES
        require(blocks <= gpu.max_blocks, "the problem needs more blocks than a grid has")
        size = max((each.parameter_bytes for each in self.specs()), default=0)
        limit = gpu.max_parameter_bytes
        require(size <= limit, f"its parameters take {size} bytes, and this driver passes {limit}")

    def describe(self) -> str:
        steps = (each.describe() for each in self._aligned.steps)
        return ", then ".join(steps) or "nothing to write"

    def specs(self) -> list[KernelSpec]:
        return [each.spec for each in self._aligned.kernels]

    def sources(self) -> list[str]:
        return [each.source() for each in self.specs()]

    def build(self, children: Sequence[Program]) -> Program:
        return _FusionProgram(self)


class _FusionProgram(KernelProgram):
    alignment = SECTOR_BYTES

    def __init__(self, plan: FusionPlan) -> None:
        tables = plan._fusion.tables if isinstance(plan._fusion, Fusion) else []
        self._plan, self._buffers = plan, [*plan._fusion.operands, *tables]
        scalars = plan._fusion.host_scalars
        self._operands = [*self._buffers, *scalars]
        self.buffers = [plan._args[each] for each in self._buffers]
        self.host_scalars = [plan._args[each] for each in scalars]
        self.variants = {(0,) * len(self.buffers): plan._aligned.load(plan._device, self._operands)}

    def __call__(self, views: Views, workspace: Workspace) -> Launch:
        addresses = [views[arg].address for arg in self.buffers]
        offsets = tuple(address % SECTOR_BYTES for address in addresses)
        variant = self.variants.get(offsets) or self._misaligned(offsets)
        # The descriptor asked for its scratchpad before it knew the alignment.
        if variant.scratch_size > self._plan.scratch_size:
            scratch = workspace.scratch(variant.scratch_size)
        else:
            scratch = views[Arg.SCRATCHPAD].address if variant.scratch_size else 0
        counters = workspace.counters(variant.counters_size) if variant.counters_size else 0
        scalars = (string_at(views[arg].address, views[arg].desc.size) for arg in self.host_scalars)
        values = *addresses, *scalars, scratch, counters
        launch = in_turn([partial(kernel, values) for kernel in variant.kernels])
        return StandIn(variant.stand_in, launch) if variant.stand_in else launch

    def _misaligned(self, offsets: tuple[int, ...]) -> Variant:
        plan, gpu = self._plan, self._plan._device.properties
        misalignment = {it: n for it, n in zip(self._buffers, offsets, strict=True) if n}
        name, kernels = first_accepting(plan._schedules, plan._fusion, gpu, misalignment)
        variant = _KernelSequence(kernels, gpu).load(plan._device, self._operands)
        if name != next(iter(plan._schedules)):
            variant = variant._replace(stand_in=name)
        if len(self.variants) < _MAX_VARIANTS:
            self.variants[offsets] = variant
        return variant
