"""Decides which maps are computed within each of their users, and which on their own.

One that is on its own may still join the partition of its users, and is then never written.
"""

from collections.abc import Sequence
from typing import NamedTuple

from dnnl.core.data_type import ITEM_BITS
from dnnl.graph import tuning
from dnnl.graph.functions import CHEAP
from dnnl.graph.layouts import Layouts
from dnnl.graph.nodes import (
    ConstantNode,
    GatherNode,
    IotaNode,
    MapNode,
    Node,
    ReduceNode,
    UpdateNode,
    ViewNode,
    users_of,
)


class _Cost(NamedTuple):
    """Of computing a node from stored ones."""

    instructions: int
    is_cheap: bool
    reads: dict[Node, None]


def widens(node: Node) -> bool:
    is_cast = isinstance(node, MapNode) and node.function == "cast"
    return is_cast and ITEM_BITS[node.type] > ITEM_BITS[node.args[0].type]


def inlined_nodes(nodes: Sequence[Node], layouts: Layouts) -> set[Node]:
    users = users_of(nodes)
    costs: dict[Node, _Cost] = {}
    totals: set[Node] = set()  # reductions, and what has a value for each of their results
    overwritten: set[Node] = set()
    # What is only ever reduced. Its reductions mostly share a kernel, which computes it once.
    terms: set[Node] = set()
    for node in reversed(users):
        if all(isinstance(it, ReduceNode) or it in terms for it, _ in users[node]):
            terms.update([node] if isinstance(node, MapNode) and node not in layouts.stored else ())

    def demand(node: Node) -> int:
        """How many of its elements its users compute. One that widens them only passes them on."""
        return (
            sum(
                demand(user) if widens(user) and arg.size == node.size else arg.index.footprint
                for user, arg in users[node]
            )
            or node.size
        )

    def deserves_memory(node: Node, cost: _Cost) -> bool:
        if cost.instructions > tuning.MAX_INLINED or len(cost.reads) > tuning.MAX_INLINED_READS:
            return True
        if node in layouts.constants and any(it not in layouts.constants for it, _ in users[node]):
            return not (cost.is_cheap and cost.instructions <= 2)
        if demand(node) > node.size and not widens(node):
            read = sum(min(each.size, node.size) * ITEM_BITS[each.type] for each in cost.reads)
            reads_more = read > node.size * ITEM_BITS[node.type] * tuning.RECOMPUTED_READS
            reads_more = reads_more and node not in terms
            if reads_more or not cost.is_cheap or cost.instructions > tuning.MAX_RECOMPUTED:
                return True
        spread = [arg.size for _, arg in users[node] if arg.index.broadcasts]
        if not spread or (cost.is_cheap and cost.instructions < tuning.MAX_RECOMPUTED):
            return False
        if not totals.isdisjoint(cost.reads):
            return node in totals  # which joins the reduction, and so costs no launch
        return any(size >= tuning.MIN_HOISTING_SIZE for size in spread)

    for node in nodes:
        if isinstance(node, ViewNode):
            continue
        bases = dict.fromkeys(each.base for each in node.args)
        for base in bases:  # here it would read what has been written since
            if base in costs and not overwritten.isdisjoint(costs[base].reads):
                del costs[base]
        if isinstance(node, UpdateNode):
            overwritten.add(node.args[0])
        elif isinstance(node, ReduceNode):
            totals.add(node)
        elif isinstance(node, MapNode | GatherNode):
            instructions, reads = 1, dict[Node, None]()
            is_cheap = isinstance(node, MapNode) and node.function in CHEAP
            for base in bases:
                if own := costs.get(base):
                    instructions, is_cheap = (
                        instructions + own.instructions,
                        is_cheap & own.is_cheap,
                    )
                    reads |= own.reads
                elif not isinstance(base, ConstantNode | IotaNode):
                    reads[base] = None
            if any(each in totals and each.size == node.size for each in reads):
                totals.add(node)
            cost = _Cost(instructions, is_cheap, reads)
            if node not in layouts.stored and not deserves_memory(node, cost):
                costs[node] = cost
    return set(costs)
