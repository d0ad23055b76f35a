"""Finds the nodes that repeat earlier ones, as when each layer builds the same mask."""

from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import (
    ConstantNode,
    GatherNode,
    IotaNode,
    MapNode,
    Node,
    ReduceNode,
    Users,
)


def _source(arg: Node) -> object:
    return type(arg.base) if isinstance(arg.base, ConstantNode | IotaNode) else arg.base


def _sizes(node: Node) -> object:
    """What else tells it from another. This may be symbolic, and so is no part of a key."""
    args = [(it.type, it.dims, it.index, getattr(it.base, "value", None)) for it in node.args]
    return node.dims, args


class Repeats:
    """A rule. An output keeps its own node, and so its own memory."""

    def __init__(self, g: GraphBuilder) -> None:
        self._outputs = {each.node.base for each in g.outputs}
        self._earlier: dict[object, list[tuple[object, Node]]] = {}

    def __call__(self, g: GraphBuilder, node: Node, _: Users) -> Node | None:
        if not isinstance(node, MapNode | GatherNode | ReduceNode):
            return None
        key = type(node), node.type, getattr(node, "function", None), *map(_source, node.args)
        alike, sizes = self._earlier.setdefault(key, []), _sizes(node)
        if node not in self._outputs:
            for own, earlier in alike:
                if own == sizes:
                    return earlier
        alike.append((sizes, node))
        return None
