"""The table of operators. A rule takes a `Lowering` and then the operator's own arguments."""

from torch.fx import Node

from dnnl.torch.backend.lowering import Rule
from dnnl.torch.backend.nodes import look_up
from dnnl.torch.backend.rules import indexing, layers, pointwise, reductions, views

RULES = pointwise.RULES | views.RULES | indexing.RULES | reductions.RULES | layers.RULES


def rule_of(node: Node) -> Rule | None:
    return look_up(RULES, node)
