"""Recognizes attention where it is written out."""

from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import Node, Users


def recognized_attention(g: GraphBuilder, node: Node, users: Users) -> Node | None:
    return None
