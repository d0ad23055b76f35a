"""Compiles and runs all of a graph's partitions."""

from collections.abc import Callable, Mapping

import numpy as np

from dnnl.core.data_type import Array
from dnnl.graph import CompiledPartition, Graph, LogicalTensor, Tensor
from dnnl.runtime.engine import Engine
from dnnl.runtime.primitive_desc import PrimitiveDesc
from dnnl.runtime.stream import Stream
from dnnl.testing.errors import Skipped


class GraphRun:
    """A graph's partitions compiled for an engine, with a tensor for each of their ports."""

    def __init__(self, graph: Graph, engine: Engine) -> None:
        self.engine, self.ports = engine, dict[int, LogicalTensor]()
        self.inputs: list[int] = []
        self.steps: list[tuple[CompiledPartition, list[int], list[int]]] = []
        ends = {op.id for op in graph.ops if op.kind == "End"}
        for each in (it for it in graph.get_partitions() if it.ops[0] not in ends):
            if not each.is_supported:
                raise Skipped(f"not offered: {each.reason}")
            self.inputs += (it.id for it in each.input_ports if it.id not in self.ports)
            inputs = [self.ports.setdefault(it.id, it) for it in each.input_ports]
            compiled = each.compile(inputs, each.output_ports, engine)
            self.ports |= {it.id: compiled.query_logical_tensor(it.id) for it in each.output_ports}
            read, written = ([it.id for it in side] for side in (inputs, each.output_ports))
            self.steps.append((compiled, read, written))

    def descriptors(self) -> list[PrimitiveDesc]:
        return [pd for compiled, _, _ in self.steps for pd in compiled._descriptors()]

    def bind(self, data: Mapping[int, Array]) -> tuple[Callable[[], None], dict[int, Tensor]]:
        """A call that runs it all on these inputs, and the outputs, which start as poison."""
        tensors, stream = {}, Stream(self.engine)
        for id, port in self.ports.items():
            if port.property_type == "host_scalar":
                tensors[id] = Tensor(port, self.engine, data[id].item())
                continue
            tensors[id] = tensor = Tensor(port, self.engine)
            poison = np.broadcast_to(np.float32(np.nan), tensor.memory.desc.dims)
            if id in data or self.engine.kind != "cpu":
                tensor.copy_from(data[id].reshape(poison.shape) if id in data else poison)
        calls = [
            compiled.bind(stream, *([tensors[id] for id in each] for each in ids))
            for compiled, *ids in self.steps
        ]

        def call() -> None:
            for each in calls:
                each()

        return call, {id: each for id, each in tensors.items() if id not in data}
