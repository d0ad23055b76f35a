"""Runs a graph on addresses. A repeated call is one allocation and the launches."""

import functools
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from dnnl.graph.builder import GraphBuilder
from dnnl.graph.explaining import PartitionInfo, explanation, log_partitions, partitions_of
from dnnl.graph.planning import GraphPlan, planned
from dnnl.graph.problems import AlignedKernels
from dnnl.graph.shape_classes import ShapeClasses, Sizes
from dnnl.graph.steps import ALIGNMENT
from dnnl.runtime import cache
from dnnl.runtime.call_cache import announce, verbose_settings
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.foreign import TorchStream
from dnnl.runtime.implementation import Addresses, Launcher
from dnnl.runtime.primitive import primitive_of
from dnnl.runtime.primitive_desc import PrimitiveDesc
from dnnl.runtime.workspace import Workspace, kept_memory

_Gather = Callable[[list[Any]], Addresses]  # a step's addresses, from those of the slots
_Launches = tuple[Sequence[Launcher], _Gather]
_SCRATCH_AND_COUNTERS = (-2, 0), (-1, 0)
_ALL = slice(None)
_MAX_EXECUTABLES = 256  # of a function


@functools.lru_cache(4096)
def _gather(places: tuple[tuple[int, Any], ...], order: tuple[int, ...] | None = None) -> _Gather:
    """A place is a slot, and what to add to it. Kernels take some in `order`, and then two more."""
    if order is not None:
        places = *map(places.__getitem__, order), *_SCRATCH_AND_COUNTERS
    if len(places) > 1 and not any(more for _, more in places):
        return itemgetter(*(slot for slot, _ in places))
    return lambda bases: tuple([bases[slot] + more for slot, more in places])


class Executable:
    """A graph at one set of sizes. Nothing is compiled until it is loaded or launched."""

    def __init__(self, plan: GraphPlan, engine: Engine, torch: TorchStream | None) -> None:
        self.plan, self.engine, self._device, self._torch = plan, engine, device_of(engine), torch
        self.result = plan.result
        self.buffers = plan.buffers  # for the caller to allocate
        self.outputs = plan.outputs  # each lies in a slot: an input, or after those a buffer
        self.lifetimes = plan.lifetimes  # the first and the last step that use each slot
        self._quick: list[_Launches] | None = None
        self._general: dict[int, Launcher] = {}
        self._scratch_bytes = self._counters_bytes = 0
        self._announced_to: object = None

    def partitions(self) -> list[PartitionInfo]:
        return partitions_of(self.plan)

    def explain(self, format: str = "text") -> str:
        """What would run and why, as "text", or as "dot" for Graphviz to draw."""
        return explanation(self.plan, format)

    def load(self) -> list[_Launches]:
        """Compiles the kernels that are new, all at once."""
        if self._quick is not None:
            return self._quick
        problems = self.plan.problems
        found = [it.classes.known(sizes) if sizes else it.fixed for it, sizes in problems]
        if None in found:
            self._load_missing(found)
        quick: list[_Launches] = []
        for step in self.plan.steps:
            if kernels := found[step.problem]:
                gather = _gather(step.places, kernels.order)
                if kernels.scratch_bytes > self.plan.large_bytes:
                    quick.append(([self._with_own_scratch(kernels)], gather))
                else:
                    quick.append((kernels.kernels, gather))
                    if kernels.scratch_bytes > self._scratch_bytes:
                        self._scratch_bytes = kernels.scratch_bytes
            else:
                quick.append(([self._launcher(step.problem)], _gather(step.places)))
        self._counters_bytes = max((each.counters_bytes for each in found if each), default=0)
        self._quick = quick
        return quick

    def _with_own_scratch(self, kernels: AlignedKernels) -> Launcher:
        device, torch = self._device, self._torch

        def launch(values: Addresses, stream: int) -> None:
            workspace = Workspace(device, stream, private=True, torch=torch)
            values = *values[:-2], workspace.scratch(kernels.scratch_bytes), values[-1]
            for kernel in kernels.kernels:
                kernel(values, stream)

        return launch

    def _load_missing(self, found: list[AlignedKernels | None]) -> None:
        @functools.cache
        def descriptor(number: int) -> PrimitiveDesc:
            family, sizes = self.plan.problems[number]
            return family.descriptor(sizes)

        missing = [number for number, each in enumerate(found) if not each]
        # The first kernels compile while the later problems are planned.
        self._device.preload(spec for each in missing for spec in descriptor(each)._specs())
        for number in missing:
            family, sizes = self.plan.problems[number]
            found[number] = family.kernels_of(primitive_of(descriptor(number))._program)
            if not sizes:
                family.fixed = found[number]
            elif found[number]:
                family.classes.learn(sizes)

    def _launcher(self, problem: int) -> Launcher:
        """The primitive's own, which takes any alignment, and tells verbose of its work."""
        if problem not in self._general:
            family, sizes = self.plan.problems[problem]
            primitive, engines = (
                primitive_of(family.descriptor(sizes)),
                [self.engine] * len(family.args),
            )
            self._general[problem] = primitive._launcher(family.args, engines, self._torch)
        return self._general[problem]

    def launch(
        self,
        addresses: list[Any],
        stream: int,
        hooks: Mapping[int, Callable[[], None]] | None = None,
        steps: slice = _ALL,
    ) -> None:
        """Queues the work, given the address of element (0, 0, ...) of each input and buffer.

        A hook runs before its step. It may put the address of a new allocation in the list, in
        place of a 0.
        """
        plan, launches, setting = self.plan, self._quick or self.load(), verbose_settings[-1]
        bits = 0
        for slot in plan.pointers:
            bits |= addresses[slot]
        if bits % ALIGNMENT or setting.topics or setting.listeners:
            self._announce(setting)
            launches = [([self._launcher(it.problem)], _gather(it.places)) for it in plan.steps]
        size, counters = plan.arena_bytes + self._scratch_bytes, self._counters_bytes
        arena = 0
        if size or counters:
            # A primitive's own launcher also takes what the thread keeps for this stream.
            kept = None if self._general else kept_memory(self._device, stream, size, counters)
            if kept:
                arena, counters = kept
            else:
                own = Workspace(
                    self._device, stream, private=bool(self._general), torch=self._torch
                )
                shared = Workspace(self._device, stream, private=False, torch=self._torch)
                arena, counters = size and own.scratch(size), counters and shared.counters(counters)
        rest = [*[arena + offset for offset in plan.offsets], arena + plan.arena_bytes, counters]
        bases = addresses + rest
        for number, (kernels, gather) in enumerate(launches[steps], steps.start or 0):
            if hooks and number in hooks:
                hooks[number]()
                bases = addresses + rest
            values = gather(bases)
            for kernel in kernels:
                kernel(values, stream)

    def _announce(self, setting: Any) -> None:
        if self._announced_to is not setting and (setting.topics or setting.listeners):
            self._announced_to = setting
            log_partitions(self.plan)
            for family, sizes in self.plan.problems:
                announce(family.descriptor(sizes))


class GraphFunction:
    """A graph at any sizes. `build` records it, and must treat them as numbers.

    It runs once for the first sizes, and then on symbolic ones, once for each class of shapes at
    which it and the partitioner take the same branches.
    """

    def __init__(
        self,
        build: Callable[[GraphBuilder, Sizes], Any],
        engine: Engine,
        torch: TorchStream | None = None,
        *,
        traces: bool = True,
    ) -> None:
        self._build, self._engine, self._torch = build, engine, torch
        self._executables: dict[Sizes, Executable] = {}
        self._classes = ShapeClasses(self._plan)
        self._classes.is_traceable = traces and engine.kind != "cpu"

    def executable(self, sizes: Sizes = ()) -> Executable:
        if found := self._executables.get(sizes):
            return found
        plan = self._classes.known(sizes) or self._classes.learn(sizes) or self._plan(sizes)
        if len(self._executables) >= min(_MAX_EXECUTABLES, cache.programs.capacity):
            self._executables.clear()
        found = self._executables[sizes] = Executable(plan, self._engine, self._torch)
        return found

    def _plan(self, sizes: Sizes) -> GraphPlan:
        result = self._build(g := GraphBuilder(), sizes)
        return planned(g, self._engine)._replace(result=result)
