"""Cuts a graph into partitions, by one rule.

A node joins a partition that computes or reads one of its tensors in the same order, if that makes
no cycle and the kernel stays one that a schedule can run.
"""

import heapq
from collections.abc import Iterator

from dnnl.core.errors import Declined, require
from dnnl.graph import tuning
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.cluster import Cluster, Member
from dnnl.graph.inlining import inlined_nodes
from dnnl.graph.layouts import Layouts
from dnnl.graph.legality import check_joined, check_update
from dnnl.graph.nodes import (
    ConcatNode,
    ConstantNode,
    GatherNode,
    MapNode,
    Node,
    PrimitiveNode,
    ReduceNode,
    UpdateNode,
)
from dnnl.graph.strided import Strided


class Vertex:
    """A partition among the others."""

    def __init__(self, number: int, cluster: Cluster, is_constant: bool, reason: str) -> None:
        self.number, self.cluster, self.is_constant = number, cluster, is_constant
        self.reason = reason  # why it is no part of an earlier one
        self.before: dict[Vertex, None] = {}
        self.after: dict[Vertex, None] = {}

    def leads_to(self, targets: list["Vertex"]) -> bool:
        pending, seen = [self], {self}
        while pending:
            if (vertex := pending.pop()) in targets:
                return True
            pending += (each for each in vertex.after if each not in seen)
            seen.update(vertex.after)
        return False


class Partitioner:
    def __init__(self, g: GraphBuilder, layouts: Layouts) -> None:
        self._g, self._layouts, self._inlined = g, layouts, inlined_nodes(g.nodes, layouts)
        self._vertices: list[Vertex] = []
        self._writers: dict[Node, list[Vertex]] = {}
        self._readers: dict[Node, dict[Vertex, None]] = {}
        self._small: list[Vertex] = []  # the small maps of inputs
        for node in [*g.nodes]:
            if node not in self._inlined:
                self._add(node)

    def in_order(self) -> list[Vertex]:
        """As near to the program's order as they can be, but for the constant ones coming first."""
        waiting = {each: len(each.before) for each in self._vertices}
        ready = [(not each.is_constant, each.number) for each in self._vertices if not each.before]
        heapq.heapify(ready)
        order = []
        while ready:
            order.append(self._vertices[heapq.heappop(ready)[1]])
            for each in order[-1].after:
                waiting[each] -= 1
                if not waiting[each]:
                    heapq.heappush(ready, (not each.is_constant, each.number))
        assert len(order) == len(self._vertices)
        return order

    def _add(self, node: Node) -> None:
        match node:
            case PrimitiveNode():
                cluster = Cluster.around(node, self._layouts, self._inlined)
                reason = f"a {node.signature.op.kind} reads its inputs from memory"
                vertex = self._start(cluster, node, reason)
                self._connect(vertex, cluster, self._needed_by(cluster.sources()))
                self._writers.update({each: [vertex] for each in node.results.values()})
            case ConcatNode():
                for piece, region in node.regions():
                    if piece.base in self._layouts.homes:
                        self._writers.setdefault(node, []).extend(self._writers[piece.base])
                    else:
                        self._place(Member(node, piece, region))
            case UpdateNode():
                self._place(Member(node, node.args[1], node.region))
            case MapNode() | GatherNode() | ReduceNode():
                self._place(Member(node, node, node.index))

    def _place(self, member: Member) -> None:
        tensor = member.tensor
        try:
            alone = self._alone(member)
        except Declined:
            if member.value is tensor:
                first = int(isinstance(tensor, GatherNode))
                tensor.args = *tensor.args[:first], *map(self._in_row_major, tensor.args[first:])
            else:
                member = member._replace(value=self._in_row_major(member.value))
            alone = self._alone(member)
        # An update waits for those who need the old contents.
        old = tensor.args[:1] if isinstance(tensor, UpdateNode) else ()
        hazards = [it for each in old for it in self._readers.get(each, ())] + self._needed_by(old)
        reasons: dict[Vertex, str] = {}
        for vertex, index in self._candidates(member, alone):
            try:
                is_constant = tensor in self._layouts.constants
                require(vertex.is_constant == is_constant, "what is constant is computed once")
                check_joined(cluster := vertex.cluster.joined(member, index))
                needed = self._needed_by(cluster.sources())
                require(vertex not in needed, "it reads the results in another order")
                require(vertex not in self._needed_by(old), "it overwrites the results")
                needed += (each for each in hazards if each is not vertex)
                new = [each for each in needed if each not in vertex.before]
                require(not (new and vertex.leads_to(new)), "it also needs a later partition")
                break
            except Declined as declined:
                reasons.setdefault(vertex, str(declined))
        else:
            cluster, needed = alone, self._needed_by(alone.sources())
            vertex = self._start(alone, tensor, _reason(needed, reasons))
            if not needed and not alone.rows and alone.size <= tuning.MAX_SMALL_SIZE:
                self._small.append(vertex)
            needed += hazards
        self._connect(vertex, cluster, needed)
        self._writers.setdefault(tensor, []).append(vertex)

    def _alone(self, member: Member) -> Cluster:
        empty = Cluster(self._layouts, self._inlined, member.size)
        check_update(cluster := empty.joined(member, Strided.identity(member.size)))
        return cluster

    def _in_row_major(self, node: Node) -> Node:
        """A stored copy, which any kernel can read, of what strides could not describe."""
        if isinstance(node, ConstantNode):
            return node
        self._g.label = node.label
        if node.base in self._inlined:
            self._inlined.remove(node.base)
            self._add(node.base)
        if node.base in self._layouts.of and self._layouts.place(node) is None:
            node = self._g.view(self._in_row_major(node.base), node.dims, node.index)
        copy = self._layouts.stored_copy(node, Strided.identity(node.size))
        self._add(copy)
        return copy

    def _candidates(self, member: Member, alone: Cluster) -> Iterator[tuple[Vertex, Strided]]:
        """Partitions, each with the way from its positions to the member's. Writers come first."""
        loads = [each for each in alone.accesses("load") if not each.element.broadcasts]
        recent = len(self._vertices) - tuning.SIBLING_DISTANCE
        writers = [(it, load) for load in loads for it in self._writers.get(load.tensor, ())]
        readers = [
            (it, load)
            for load in loads
            for it in self._readers.get(load.tensor, ())
            if it.number >= recent and not it.cluster.primitive
        ]
        for links in (writers, readers):
            for vertex, load in sorted(links, key=lambda link: -link[0].number):
                covers = load.tensor.size == member.size
                inverse = load.element.inverse() if covers else None
                for index, _ in vertex.cluster.known.get(load.tensor, ()):
                    if links is readers and (
                        index.broadcasts or vertex.cluster.size != member.size
                    ):
                        continue
                    if index == load.element:
                        yield vertex, Strided.identity(member.size)
                    elif (
                        inverse and index.footprint == member.size and (way := index.then(inverse))
                    ):
                        yield vertex, way
        if sibling := self._sibling(member, alone):
            yield sibling, Strided.identity(member.size)

    def _sibling(self, member: Member, alone: Cluster) -> Vertex | None:
        """The last map that shares no tensor with it, but may share its launch."""
        if alone.rows:
            return None
        needed = set(self._needed_by(alone.sources()))
        found = self._small[:] if not needed and member.size <= tuning.MAX_SMALL_SIZE else []
        if member.size <= tuning.MAX_SIBLING_SIZE:
            recent = self._vertices[-tuning.SIBLING_DISTANCE :]
            found += (each for each in recent if each.before.keys() == needed)
        found += self._writers.get(member.tensor, [])  # the other pieces of a concatenation
        alike = (each for each in reversed(found) if each.cluster.size == member.size)
        return next((it for it in alike if not (it.cluster.primitive or it.cluster.rows)), None)

    def _needed_by(self, tensors: list[Node] | tuple[Node, ...]) -> list[Vertex]:
        return [vertex for each in tensors for vertex in self._writers.get(each, ())]

    def _start(self, cluster: Cluster, node: Node, reason: str) -> Vertex:
        is_constant = node in self._layouts.constants
        self._vertices.append(Vertex(len(self._vertices), cluster, is_constant, reason))
        return self._vertices[-1]

    def _connect(self, vertex: Vertex, cluster: Cluster, needed: list[Vertex]) -> None:
        vertex.cluster = cluster
        for each in needed:
            vertex.before[each] = each.after[vertex] = None
        for tensor in cluster.sources():
            self._readers.setdefault(tensor, {})[vertex] = None


def _reason(needed: list[Vertex], reasons: dict[Vertex, str]) -> str:
    if not needed:
        return next(iter(reasons.values()), "it needs only the graph's inputs")
    last = max(needed, key=lambda each: each.number)
    if last in reasons:
        return reasons[last]
    if last.cluster.primitive and not last.cluster.program:
        return "a primitive with several results has no epilogue"
    return "it broadcasts, gathers, slices or joins the results before it"
