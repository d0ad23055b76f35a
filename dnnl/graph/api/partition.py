"""Ops that are compiled and run as one."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import EngineKind, as_member
from dnnl.core.errors import UnimplementedError, invalid, mismatch
from dnnl.core.values import as_instance, shown
from dnnl.graph.api.compiled import CompiledPartition
from dnnl.graph.api.logical_tensor import LogicalTensor, memory_desc, require_alike
from dnnl.graph.api.op import Op, checked_attributes, logical_tensors, unsupported
from dnnl.graph.api.subgraph import Subgraph
from dnnl.graph.layers import ATTR
from dnnl.runtime.engine import Engine

_ids = itertools.count(1)


class Partition:
    """Ops that run as one. `Graph.get_partitions` makes them, and so does this for one op."""

    id: int
    engine_kind: str
    ops: tuple[int, ...]  # their ids
    input_ports: tuple[LogicalTensor, ...]
    output_ports: tuple[LogicalTensor, ...]
    reason: str | None  # why it is not supported, and so is the caller's to compute

    def __init__(self, op: Op, engine_kind: str) -> None:
        if not isinstance(op, Op):
            raise mismatch("op", "a dnnl.graph.Op", shown(op))
        checked_attributes(op)
        self._fill([op], as_member("engine_kind", engine_kind, EngineKind).name, ATTR)
        self.input_ports = tuple({each.id: each for each in op.inputs}.values())
        self.output_ports = op.outputs

    def _fill(self, ops: Sequence[Op], kind: str, attr: PrimitiveAttr) -> None:
        self.id, self.engine_kind, self._ops, self._attr = next(_ids), kind, ops, attr
        self.ops, self.reason = tuple(each.id for each in ops), unsupported(ops[0])

    @property
    def is_supported(self) -> bool:
        return self.reason is None

    def compile(
        self, inputs: Iterable[LogicalTensor], outputs: Iterable[LogicalTensor], engine: Engine
    ) -> CompiledPartition:
        """Takes the ports in any order. An output may have unknown dims, or the layout `any`."""
        if as_instance("engine", engine, Engine).kind != self.engine_kind:
            raise mismatch("engine", f"one of the graph's kind, {self.engine_kind}", engine)
        if self.reason:
            raise UnimplementedError(f"{self._ops[0]} is not supported: {self.reason}")
        given = _matched("inputs", inputs, self.input_ports)
        for each in given:
            memory_desc(each)
        wanted = _matched("outputs", outputs, self.output_ports)
        return CompiledPartition(Subgraph(self._ops, self._attr, given, wanted), engine)

    def __repr__(self) -> str:
        kinds = ", ".join(each.kind for each in self._ops[:8]) + ", ..." * (len(self._ops) > 8)
        note = f" (not supported: {self.reason})" if self.reason else ""
        return f"<Partition {self.id}: {kinds}{note}>"


def partition_of(
    ops: Sequence[Op],
    engine_kind: str,
    attr: PrimitiveAttr,
    tensors: Mapping[int, LogicalTensor],
    outputs: Iterable[int],
) -> Partition:
    """`tensors` has all that the graph knows of each id."""
    partition, inner = Partition.__new__(Partition), {it.id for op in ops for it in op.outputs}
    partition._fill(ops, engine_kind, attr)
    inputs = dict.fromkeys(each.id for op in ops for each in op.inputs if each.id not in inner)
    partition.input_ports = tuple(tensors[id] for id in inputs)
    partition.output_ports = tuple(tensors[id] for id in outputs)
    return partition


def _matched(
    name: str, given: Iterable[LogicalTensor], ports: Sequence[LogicalTensor]
) -> tuple[LogicalTensor, ...]:
    """An input may be listed once for each op that reads it, as oneDNN's ports are."""
    tensors, known = logical_tensors(name, given), {each.id: each for each in ports}
    first: dict[int, LogicalTensor] = {}
    for each in tensors:
        if each.id not in known:
            raise mismatch(name, f"the ids {list(known)}", each.id)
        if each.id in first and (name == "outputs" or first[each.id] != each):
            raise invalid(name, f": tensor {each.id} is given twice")
        if each.data_type != known[each.id].data_type:
            require_alike(each, known[each.id])
        first[each.id] = each
    if missing := [each for each in known if each not in first]:
        raise invalid(name, f": tensor {missing[0]} is missing")
    return tensors
