"""A partition for one engine and one set of tensors."""

from collections.abc import Callable, Iterable, Sequence
from ctypes import string_at
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from dnnl.core.data_type import ITEM_BITS, as_data_type
from dnnl.core.enums import Arg
from dnnl.core.errors import invalid, mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.values import as_instance, as_int, as_tuple, shown
from dnnl.graph.api.logical_tensor import LogicalTensor, memory_desc
from dnnl.graph.api.op import MAX_PORTS
from dnnl.graph.api.subgraph import Subgraph
from dnnl.graph.api.tensor import Tensor
from dnnl.graph.executor import Executable, GraphFunction
from dnnl.runtime.engine import Engine, OfflineEngine, device_of
from dnnl.runtime.foreign import mark_written
from dnnl.runtime.memory import Memory, allocate
from dnnl.runtime.numbers import NUMBER_TYPES
from dnnl.runtime.primitive_desc import PrimitiveDesc
from dnnl.runtime.stream import Stream
from dnnl.runtime.view import View

Tensors = Iterable[Tensor | float]


class _Derived(NamedTuple):
    """What was computed from some constant tensors."""

    contents: list[object]
    executable: Executable
    buffers: list[View]


class CompiledPartition:
    """Made by `Partition.compile`. It may run from several threads and streams at once."""

    def __init__(self, subgraph: Subgraph, engine: Engine) -> None:
        self.engine, self._subgraph = engine, subgraph
        self._function = GraphFunction(subgraph.record, engine, traces=False)
        self._last = general = self._function.executable((None,) * len(subgraph.settings))
        self._inputs, self._tensors = subgraph.inputs, {each.id: each for each in subgraph.inputs}
        for each, (_, desc) in zip(subgraph.outputs, general.outputs, strict=True):
            given = each.id, each.data_type, desc.dims, "strided", each.property_type
            self._tensors[each.id] = LogicalTensor(*given, strides=each.strides or desc.strides)
        self._outputs = [self._tensors[each.id] for each in subgraph.outputs]
        self._descs = {id: memory_desc(each) for id, each in self._tensors.items()}
        if subgraph.settings:  # their values may change the kernels, but must not change a layout
            subgraph.outputs = self._outputs
        self._derived: WeakKeyDictionary[object, _Derived] = WeakKeyDictionary()
        if not isinstance(engine, OfflineEngine):
            self._tables = [_uploaded(each, engine) for each in general.result]
            if not subgraph.settings:
                general.load()

    def query_logical_tensor(self, id: int) -> LogicalTensor:
        """A port, with the dims and the layout that compiling found."""
        if (id := as_int("id", id)) not in self._tensors:
            raise mismatch("id", f"one of {list(self._tensors)}", shown(id))
        return self._tensors[id]

    @cached_property
    def inplace_ports(self) -> list[tuple[int, int]]:
        """Each input and output, by their ids, that may be given one buffer."""
        if self._subgraph.settings:
            return []
        plan, inputs, pairs = self._last.plan, self._subgraph.distinct_inputs, []
        for output, (target, _) in zip(self._outputs, plan.outputs, strict=True):
            number, last = plan.lifetimes[target]
            if not plan.steps or number != last or len((step := plan.steps[number]).written) != 1:
                continue
            tensors = plan.problems[step.problem][0].recipe.tensors
            accesses = [(*place, *it) for place, it in zip(step.places, tensors, strict=True)]
            written = accesses[step.written[0]]
            for slot, each in enumerate(inputs):
                # It must be read for the last time here, by the thread that overwrites it.
                reads = [
                    it for it in accesses if it[0] == slot and plan.lifetimes[slot][1] == number
                ]
                is_same = all(
                    it[1::2] == written[1::2] and it[2] >= Arg.MULTIPLE_SRC for it in reads
                )
                is_free = each.property_type in ("undef", "variable") and written[0] == target
                if reads and is_same and is_free and self._descs[each.id] == self._descs[output.id]:
                    pairs.append((each.id, output.id))
        return pairs

    def explain(self, format: str = "text") -> str:
        """Its kernels and why it is cut between them, as "text", or as "dot" for Graphviz.

        Attention's constant scalars are read when it runs. From then on, this knows them too.
        """
        return self._last.explain(format)

    def execute(self, stream: Stream, inputs: Tensors, outputs: Tensors) -> None:
        """Queues the work, on tensors in the order that `compile` was given."""
        self.bind(stream, inputs, outputs)()

    def bind(self, stream: Stream, inputs: Tensors, outputs: Tensors) -> Callable[[], None]:
        """Checks the tensors once, and returns a callable that only launches.

        It can be captured in a CUDA graph. Addresses, host scalars and constants are fixed.
        """
        if as_instance("stream", stream, Stream).engine != self.engine:
            raise mismatch("stream", f"one on {self.engine}", f"one on {stream.engine}")
        given = self._checked("inputs", inputs, self._inputs)
        views = [each.memory._view for each in given.values()]
        results = [
            each.memory._view for each in self._checked("outputs", outputs, self._outputs).values()
        ]
        self._check_outputs(dict(zip(given, views, strict=True)), results)
        producers = [each.await_producer for each in (*views, *results) if each.await_producer]
        for await_producer in producers:
            await_producer(stream._current())
        read = [
            _address(view, it.logical_tensor)
            for view, it in zip(views, given.values(), strict=True)
        ]
        written = [*map(_address, results, self._outputs)]
        (_, executable, buffers), first = self._constants(stream, [*given.values()], read, written)
        addresses = _in_slots(read, written, [each.address for each in buffers], len(self._tables))

        def call() -> None:
            for each in results:
                mark_written(each.owner)
            executable.launch(addresses, stream._current(), steps=slice(first, None))

        call.__dict__["kept_alive"] = views, buffers
        return call

    def _checked(
        self, name: str, given: Tensors, ports: Sequence[LogicalTensor]
    ) -> dict[int, Tensor]:
        tensors, found = as_tuple(name, given, MAX_PORTS), dict[int, Tensor]()
        if len(tensors) != len(ports):
            raise mismatch(name, f"{len(ports)} tensors, as it was compiled for", len(tensors))
        for each, port in zip(tensors, ports, strict=True):
            is_scalar, own = port.property_type == "host_scalar", f"{name}: tensor {port.id}"
            if is_scalar and isinstance(each, NUMBER_TYPES):
                each = Tensor(port, self.engine, each)
            if not isinstance(each, Tensor):
                raise mismatch(own, "a dnnl.graph.Tensor", shown(each))
            logical = each.logical_tensor
            is_alike = (logical.id, logical.property_type == "host_scalar") == (port.id, is_scalar)
            if not is_alike or each.memory.desc != self._descs[port.id]:
                raise mismatch(own, port, logical)
            if not is_scalar and each.engine != self.engine:
                raise mismatch(own, f"memory on {self.engine}", f"memory on {each.engine}")
            found.setdefault(port.id, each)
        return found

    def _check_outputs(self, inputs: dict[int, View], outputs: list[View]) -> None:
        others = dict(inputs)
        for port, view in zip(self._outputs, outputs, strict=True):
            view.require_writable(f"tensor {port.id}")
            for id, other in others.items():
                is_in_place = other.address == view.address and (id, port.id) in self.inplace_ports
                if not is_in_place and view.overlaps(other):
                    rule = "only one of inplace_ports may share a buffer"
                    raise invalid(f"tensor {port.id}", f" overlaps tensor {id}: {rule}")
            others[port.id] = view

    def _constants(
        self, stream: Stream, tensors: list[Tensor], read: list[Any], written: list[int]
    ) -> tuple[_Derived, int]:
        """What follows from the constant inputs, and the first step that is left to run."""
        ports, device, pointer = (
            self._subgraph.distinct_inputs,
            device_of(self.engine),
            stream._current(),
        )
        constants = [
            it for it, port in zip(tensors, ports, strict=True) if port.property_type == "constant"
        ]
        settings = [tensors[place] for place in self._subgraph.settings]
        contents = [each._contents for each in constants]
        contents += [read[it] for it in self._subgraph.settings if type(read[it]) is bytes]
        owner = constants[0] if constants else self._subgraph
        if (derived := self._derived.get(owner)) is None or derived.contents != contents:
            is_capturing = device.is_capturing(pointer)  # when nothing may wait for the device
            values = (
                None if is_capturing and it in constants else it.numpy().item() for it in settings
            )
            self._last = executable = self._function.executable(tuple(values))
            kept = executable.buffers[len(executable.buffers) - executable.plan.constant_buffers :]
            buffers = [
                *self._tables,
                *(allocate(it.memory_desc(), self.engine, pointer) for it in kept),
            ]
            derived = _Derived(contents, executable, buffers)
            if is_capturing:
                device.keep_for_graph(pointer, buffers)
                return derived, 0
            if count := executable.plan.constant_steps:
                addresses = _in_slots(
                    read, written, [it.address for it in buffers], len(self._tables)
                )
                executable.launch(addresses, pointer, steps=slice(count))
                device.synchronize(pointer)  # as the next call may be on another stream
            self._derived[owner] = derived
        return derived, derived.executable.plan.constant_steps

    def _descriptors(self) -> list[PrimitiveDesc]:
        """Of the primitives that it runs."""
        return [family.descriptor(sizes) for family, sizes in self._last.plan.problems]

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a CompiledPartition cannot be pickled or copied; compile its Partition")

    def __repr__(self) -> str:
        return f"<CompiledPartition of {len(self._subgraph.ops)} ops on {self.engine}>"


def _address(view: View, tensor: LogicalTensor) -> Any:
    """Of element (0, 0, ...), or a host scalar's bytes."""
    if tensor.property_type == "host_scalar":
        return string_at(view.address, view.desc.size)
    return view.address + view.desc.offset * ITEM_BITS[view.desc.data_type] // 8


def _in_slots(read: list[Any], written: list[int], own: list[int], tables: int) -> list[Any]:
    return [*read, *own[:tables], *written, *own[tables:]]


def _uploaded(array: Any, engine: Engine) -> View:
    memory = Memory(MemoryDesc(array.shape, as_data_type("dtype", array.dtype)), engine)
    memory.copy_from(array)
    return memory._view
