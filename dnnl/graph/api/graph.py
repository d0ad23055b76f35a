"""A graph of ops, and how it is cut where the caller must take over."""

import heapq
import os
from collections.abc import Iterator
from typing import Self

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.enums import EngineKind, as_member
from dnnl.core.errors import InvalidArgumentsError, invalid, mismatch
from dnnl.core.values import shown
from dnnl.graph.api import serialization
from dnnl.graph.api.logical_tensor import LogicalTensor, as_choice, merged
from dnnl.graph.api.op import Op, checked_attributes, naming, unsupported
from dnnl.graph.api.partition import Partition, partition_of
from dnnl.graph.api.serialization import MAX_OPS


class Graph:
    """Ops joined by the ids of their tensors. Add them in any order, and then finalize it."""

    def __init__(
        self, engine_kind: str, fpmath_mode: str = "strict", *, apply_to_int: bool = False
    ) -> None:
        self.engine_kind: str = as_member("engine_kind", engine_kind, EngineKind).name
        self._attr = PrimitiveAttr(
            deterministic=True, fpmath_mode=fpmath_mode, fpmath_apply_to_int=apply_to_int
        )
        self._ops: dict[int, Op] = {}
        self._tensors: dict[int, LogicalTensor] = {}
        self._producers: dict[int, Op] = {}
        self._partitions: dict[str, list[Partition]] = {}
        self.is_finalized = False

    @property
    def ops(self) -> tuple[Op, ...]:
        """Once it is finalized, each comes after those whose outputs it reads."""
        return tuple(self._ops.values())

    @property
    def fpmath_mode(self) -> str:
        return self._attr.fpmath_mode

    @property
    def apply_to_int(self) -> bool:
        return self._attr.fpmath_apply_to_int

    def add_op(self, op: Op) -> None:
        """Checks the op's tensors and attributes. A graph that refuses it stays as it was."""
        if not isinstance(op, Op):
            raise mismatch("op", "a dnnl.graph.Op", shown(op))
        checked_attributes(op)
        with naming(op):
            if self.is_finalized:
                raise InvalidArgumentsError("the graph is finalized")
            if len(self._ops) >= MAX_OPS:
                raise InvalidArgumentsError(f"a graph has at most {MAX_OPS:,} ops")
            if op.id in self._ops:
                raise invalid("id", f": {self._ops[op.id]} has it too")
            tensors = self._described(op)
        self._ops[op.id] = op
        self._tensors |= tensors
        self._producers |= {each.id: op for each in op.outputs}

    def _described(self, op: Op) -> dict[int, LogicalTensor]:
        """A new op's tensors, with what the other ops say of them."""
        tensors: dict[int, LogicalTensor] = {}
        for each in (*op.inputs, *op.outputs):
            known = tensors.get(each.id) or self._tensors.get(each.id, each)
            tensors[each.id] = merged(each, known)
        ids = [each.id for each in op.outputs]
        for id in ids:
            if id in self._producers or ids.count(id) > 1:
                raise invalid(f"tensor {id}", f" is an output of {self._producers.get(id, op)} too")
        for id, each in tensors.items():
            if each.property_type == "host_scalar" and (id in ids or id in self._producers):
                raise mismatch(f"tensor {id}", "memory, as it is an output", "a host scalar")
        return tensors

    def finalize(self) -> None:
        """Ends the building. It refuses a cycle."""
        ops = self.ops
        waiting = [len(self._sources(each)) for each in ops]
        readers: dict[Op, list[int]] = {each: [] for each in ops}
        for number, op in enumerate(ops):
            for source in self._sources(op):
                readers[source].append(number)
        ready, order = [number for number, count in enumerate(waiting) if not count], {}
        while ready:
            op = ops[heapq.heappop(ready)]
            order[op.id] = op
            for number in readers[op]:
                waiting[number] -= 1
                if not waiting[number]:
                    heapq.heappush(ready, number)
        if len(order) < len(ops):
            raise InvalidArgumentsError(self._cycle([it for it in ops if it.id not in order]))
        self._ops, self.is_finalized = order, True

    def _sources(self, op: Op) -> list[Op]:
        producers = (self._producers.get(each.id) for each in op.inputs)
        return list(dict.fromkeys(filter(None, producers)))

    def _cycle(self, stuck: list[Op]) -> str:
        path, op, left = dict[Op, int](), stuck[0], set(stuck)
        while op not in path:
            path[op] = len(path)
            op = next(each for each in self._sources(op) if each in left)
        length = len(path) - path[op]
        return f"{op}: it needs its own result, by a cycle of {length} op{'s' * (length > 1)}"

    def get_partitions(self, policy: str = "fusion") -> list[Partition]:
        """In an order in which they can run. With "debug", each op is a partition."""
        policy = as_choice("policy", policy, ("fusion", "debug"))
        if not self.is_finalized:
            raise InvalidArgumentsError("the graph is not finalized: call finalize() first")
        if policy not in self._partitions:
            groups = list(self._groups()) if policy == "fusion" else [[each] for each in self.ops]
            self._partitions[policy] = list(self._with_ports(groups))
        return list(self._partitions[policy])

    def _with_ports(self, groups: list[list[Op]]) -> Iterator[Partition]:
        """A result is a port unless its own group, and no other, reads it."""
        readers: dict[int, set[int]] = {}
        for number, ops in enumerate(groups):
            for each in (tensor for op in ops for tensor in op.inputs):
                readers.setdefault(each.id, set()).add(number)
        for number, ops in enumerate(groups):
            outputs = [it.id for op in ops for it in op.outputs if readers.get(it.id) != {number}]
            yield partition_of(ops, self.engine_kind, self._attr, self._tensors, outputs)

    def _groups(self) -> Iterator[list[Op]]:
        """Connected ops, between which no path leads through one that is not supported."""
        foreign = {each for each in self.ops if unsupported(each)}
        levels: dict[Op, int] = {}
        leaders = {each: each for each in self.ops}

        def leader(op: Op) -> Op:
            while leaders[op] is not op:
                leaders[op] = op = leaders[leaders[op]]
            return op

        for op in self.ops:
            sources = self._sources(op)
            steps = (levels[each] + (each in foreign or op in foreign) for each in sources)
            levels[op] = max(steps, default=0)
            for each in sources:
                if levels[each] == levels[op]:
                    leaders[leader(each)] = leader(op)
        groups: dict[Op, list[Op]] = {}
        for op in sorted(self.ops, key=levels.__getitem__):
            groups.setdefault(leader(op), []).append(op)
        yield from groups.values()

    def save(self, path: str | os.PathLike[str]) -> None:
        """In oneDNN's JSON, which its benchdnn reads too."""
        contents = serialization.GraphFile(
            self.engine_kind, self.fpmath_mode, self.apply_to_int, self.ops
        )
        serialization.write(path, contents)

    @classmethod
    def load(cls, path: str | os.PathLike[str], engine_kind: str | None = None) -> Self:
        """The finalized graph in a file of oneDNN's JSON, by default for the file's engine kind."""
        with naming(serialization.as_path(path)):
            own_kind, fpmath_mode, apply_to_int, ops = serialization.read(path)
            graph = cls(engine_kind or own_kind, fpmath_mode, apply_to_int=apply_to_int)
            for op in ops:
                graph.add_op(op)
            graph.finalize()
        return graph
