"""Gathers a few elements before they are computed, so that a loss stores no log-probabilities."""

from dnnl.core.data_type import INTEGERS
from dnnl.graph import tuning
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.inlining import widens
from dnnl.graph.nodes import ConstantNode, GatherNode, MapNode, Node, ResultNode, Users

_PASS_NAN = "add", "cast", "copy", "div", "mul", "sub"  # which an index out of range gives


def gathered_first(g: GraphBuilder, node: Node, users: Users) -> Node | None:
    """A rule."""
    if not isinstance(node, GatherNode):
        return None
    table, *indices = node.args

    def is_computed_after(x: Node) -> bool:
        base = x.base
        if not (isinstance(base, MapNode) and base in users and base.function in _PASS_NAN):
            return False
        tensors = (each for each in base.args if not isinstance(each, ConstantNode))
        whole = [each for each in tensors if not each.index.broadcasts]
        if x.index != base.index or len(whole) != 1 or {x.type, whole[0].type} & INTEGERS:
            return False
        # An epilogue stores its value in place of the primitive's result.
        return widens(base) or not isinstance(whole[0].base, ResultNode)

    def gathered(x: Node, depth: int) -> Node:
        if isinstance(x, ConstantNode):
            return g.full(node.dims, x.value, x.type)
        if not (depth and is_computed_after(x)):
            return g.gather(x, indices)
        base = x.base
        assert isinstance(base, MapNode)
        args = tuple(gathered(g.reshape(each, x.dims), depth - 1) for each in base.args)
        return g.record(MapNode(node.dims, base.type, args, base.function))

    is_sparse = node.size * tuning.MIN_SPARSE_GATHER <= table.size
    if is_sparse and is_computed_after(table) and len(users[table.base]) == 1:
        return gathered(table, tuning.MAX_RECOMPUTED)
    return None
