"""Rewrites that let more of a graph fuse."""

from collections.abc import Callable

from dnnl.core.enums import Arg
from dnnl.graph import tuning
from dnnl.graph.attention import recognized_attention
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.folding import folded
from dnnl.graph.gathers import gathered_first
from dnnl.graph.grouped_heads import GroupedHeads
from dnnl.graph.masks import simplified_mask
from dnnl.graph.nodes import (
    ConcatNode,
    ConstantNode,
    GatherNode,
    IotaNode,
    MapNode,
    Node,
    PrimitiveNode,
    ResultNode,
    UpdateNode,
    Users,
    ViewNode,
    users_of,
)
from dnnl.graph.repeats import Repeats
from dnnl.primitives.convolution import ConvolutionBackwardDataOp
from dnnl.primitives.deconvolution import DeconvolutionForwardOp

# Gives a node's replacement, which it has recorded, or None. It may look through the nodes in
# `users`: the memory that those read has not been written since.
Rule = Callable[[GraphBuilder, Node, Users], Node | None]


def rewrite(g: GraphBuilder) -> None:
    if any(isinstance(each, IotaNode) for each in g.nodes):
        _apply(folded, g)
    updated = {each.args[0] for each in g.nodes if isinstance(each, UpdateNode)}
    kept = {each.node.base for each in g.outputs}
    if copies := {it for it in g.nodes if _is_copy(it) and it.args[0].base not in updated} - kept:
        # Choosing the layouts adds a copy wherever one is needed.
        _apply(lambda g, node, _: node.args[0] if node in copies else None, g)
    if any(isinstance(each, GatherNode) for each in g.nodes):
        _apply(gathered_first, g)
    if g.softmaxes:
        _apply(recognized_attention, g)
    ops = {each.signature.op for each in g.nodes if isinstance(each, PrimitiveNode)}
    if any(each.kind == "sdpa" for each in ops):
        _apply(simplified_mask, g)
        _apply(GroupedHeads(g), g)
    _apply(Repeats(g), g)
    if ConvolutionBackwardDataOp in ops:
        _apply(_as_deconvolution, g)
    if any(isinstance(each, ConcatNode) for each in g.nodes):
        _apply(_split_along_pieces, g)


def _is_copy(node: Node) -> bool:
    return isinstance(node, MapNode) and node.function == "copy" and node.type is node.args[0].type


def _apply(rule: Rule, g: GraphBuilder) -> None:
    every = users_of(g.nodes)
    for node, _, _ in g.outputs:
        every[node.base].append((node, node))
    recent: Users = {}
    new: dict[Node, Node] = {}
    nodes, g.nodes = g.nodes, []
    for node in nodes:
        g.label, node.args = node.label, tuple(new.get(each, each) for each in node.args)
        if isinstance(node, ViewNode):
            is_plain = not isinstance(node.base, ViewNode | ConstantNode)
            replacement = None if is_plain else g.view(node.base, node.dims, node.index)
        else:
            replacement = rule(g, node, recent)
            recent[replacement or node] = every[node]
        if replacement:
            new[node] = replacement
        else:
            g.nodes.append(node)
        if isinstance(node, UpdateNode):
            recent.clear()
    g.outputs = [each._replace(node=new.get(each.node, each.node)) for each in g.outputs]
    g.softmaxes = {y: new.get(x, x) for y, x in g.softmaxes.items()}
    g.prune()


def _as_deconvolution(g: GraphBuilder, node: Node, users: Users) -> Node | None:
    """A convolution's backward pass is the same sum as a deconvolution, which has an epilogue."""
    call = node.args[0] if isinstance(node, ResultNode) else None
    if not isinstance(call, PrimitiveNode) or call.signature.op is not ConvolutionBackwardDataOp:
        return None
    given = dict(zip(call.sources, call.args, strict=True))
    weights, dy = given[Arg.WEIGHTS], given[Arg.DIFF_DST]
    order, first = list(range(len(weights.dims))), len(weights.dims) - len(dy.dims)
    order[first : first + 2] = first + 1, first
    params = dict(call.signature.params) | {"algorithm": "direct", "prop_kind": "forward_inference"}
    inputs = {Arg.SRC: dy, Arg.WEIGHTS: g.permute(weights, order)}
    outputs = {Arg.DST: (node.dims, node.type)}
    return g.call(DeconvolutionForwardOp, inputs, outputs, call.signature.attr, **params)[Arg.DST]


def _split_along_pieces(g: GraphBuilder, node: Node, users: Users) -> Node | None:
    """A map of a concatenation is the concatenation of maps, and then only those are stored."""
    if not isinstance(node, MapNode):
        return None
    joined = [it for it in node.args if isinstance(it, ConcatNode) and len(users.get(it, ())) == 1]
    if not joined:
        return None
    axis, ends = joined[0].axis, list[int]()
    joined = [each for each in joined if each.axis == axis]
    for each in joined:
        end = 0
        for piece in each.args:
            end += piece.dims[axis]
            ends += [end] * (end not in ends)
    if len(ends) > tuning.MAX_SPLIT_PIECES:
        return None

    def part(arg: Node, start: int, stop: int) -> Node:
        for piece in arg.args if arg in joined else ():
            if stop <= piece.dims[axis]:
                return g.slice(piece, axis, start, stop)
            start, stop = start - piece.dims[axis], stop - piece.dims[axis]
        return g.slice(arg, axis, start, stop)

    pieces = []
    for start, stop in zip([0, *sorted(ends)], sorted(ends), strict=False):
        args = tuple(part(each, start, stop) for each in node.args)
        pieces.append(g.record(MapNode(args[0].dims, node.type, args, node.function)))
    return g.concat(pieces, axis)
