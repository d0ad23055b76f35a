"""Recognizes attention where it is written out, so that its scores are never stored.

That is a product, any scalings and masks, a softmax and another product, with nothing else that
needs the scores. A row that sees nothing then gives zeros, where the softmax would give NaN.
"""

import math
from typing import NamedTuple

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.enums import Arg
from dnnl.core.layout import Dims
from dnnl.graph import layers, tuning
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.masks import HIDDEN, MAX_DEPTH, compact, corner_of, number_of
from dnnl.graph.nodes import MapNode, Node, PrimitiveNode, ResultNode, Users
from dnnl.primitives.matmul import MatmulOp


class _Scores(NamedTuple):
    """The product times `scale` plus `mask`, hidden where `keep` is 0 and past the diagonal."""

    product: PrimitiveNode
    scale: float = 1.0
    factors: tuple[tuple[str, Node], ...] = ()  # scalings by what only the device knows
    mask: Node | None = None
    keep: Node | None = None
    causal: str | None = None


def _product(node: Node) -> PrimitiveNode | None:
    """The plain matmul of floats whose result it is."""
    call = node.args[0] if isinstance(node, ResultNode) else None
    if not isinstance(call, PrimitiveNode) or call.signature.op is not MatmulOp:
        return None
    is_plain = call.sources == (Arg.SRC, Arg.WEIGHTS) and not call.signature.attr.dropout
    return call if is_plain and INTEGERS.isdisjoint(it.type for it in (node, *call.args)) else None


def _unchanged(node: Node) -> Node:
    """What it has the values of, but for rounding and for how the batch is split into dims."""
    while True:
        base = node.base
        if base.dims[-2:] != node.dims[-2:] or node.index != base.index:
            return node
        is_float = isinstance(base, MapNode) and base.function in ("cast", "copy")
        if not is_float or base.type not in (DataType.f32, DataType.f16, DataType.bf16):
            return base
        node = base.args[0]


def _scores(g: GraphBuilder, node: Node, dims: Dims, depth: int = MAX_DEPTH) -> _Scores | None:
    node = _unchanged(node)
    if product := _product(node):
        return _Scores(product)
    if not (depth and isinstance(node, MapNode)) or node.type in INTEGERS:
        return None
    places = {"add": (0, 1), "mul": (0, 1), "div": (0,), "sub": (0,), "where": (1, 2)}
    for place in places.get(node.function, ()):
        if found := _scores(g, node.args[place], dims, depth - 1):
            return _after(g, node, place, found, dims)
    return None


def _after(
    g: GraphBuilder, node: MapNode, place: int, scores: _Scores, dims: Dims
) -> _Scores | None:
    """The scores once they have been this argument of the node."""
    function, mask = node.function, scores.mask
    other = node.args[3 - place if function == "where" else 1 - place]
    number, other = number_of(other), compact(g, other, dims)
    if function in ("add", "sub"):
        other = g.map("neg", other) if function == "sub" else other
        other = g.cast(other, DataType.f32) if other.type in INTEGERS else other
        return scores._replace(mask=other if mask is None else g.add(mask, other, DataType.f32))
    if function == "where":
        if number is None or not number <= HIDDEN:
            return None
        corner = None if scores.causal else corner_of(g, node.args[0], place == 1, dims)
        # With a finite number, a row that the mask hides whole would see past the diagonal too.
        if corner and (number == -math.inf or mask is None):
            return scores._replace(causal=corner)
        shows = g.map("ne" if place == 1 else "eq", compact(g, node.args[0], dims), 0)
        if number > -math.inf or mask is not None:
            return scores._replace(mask=g.where(shows, mask or 0.0, number, DataType.f32))
        return scores._replace(keep=g.map("and", scores.keep, shows) if scores.keep else shows)
    is_hidden = scores.keep is not None or scores.causal is not None
    if other.size != 1 or (is_hidden and not (number and number > 0)) or number == 0:
        return None
    scores = scores._replace(mask=mask and g.map(function, mask, other, dtype=DataType.f32))
    if number is None:
        return scores._replace(factors=(*scores.factors, (function, other)))
    return scores._replace(
        scale=scores.scale * number if function == "mul" else scores.scale / number
    )


def _between(first: Node, last: Node, users: Users) -> list[Node]:
    """The nodes from the first to the last, or none if any other needs one of them."""
    found = [first]
    for node in found:
        if node not in users or any(each is node for each, _ in users[node]):
            return []  # it comes later, or is an output
        found += dict.fromkeys(it for it, _ in users[node] if it is not last and it not in found)
    return [*found, last]


def _unscaled(g: GraphBuilder, factor: Node, users: Users) -> tuple[Node, float]:
    """A factor before it was multiplied by a number, and that number."""
    node = factor.base
    if isinstance(node, MapNode) and node.function in ("mul", "div") and node in users:
        x, number = node.args[0], number_of(node.args[1])
        if number and 0 < number < math.inf and x.type is node.type:
            scale = number if node.function == "mul" else 1 / number
            return g.view(x, factor.dims, factor.index), scale
    return factor, 1.0


def recognized_attention(g: GraphBuilder, node: Node, users: Users) -> Node | None:
    second = _product(node)
    if not second or (weights := _unchanged(second.args[0])) not in g.softmaxes:
        return None
    dims, batch = weights.dims, weights.dims[:-2]
    scores = _scores(g, g.softmaxes[weights], dims) if len(dims) > 1 else None
    if not scores or math.prod(node.dims[:-2]) != math.prod(batch):
        return None
    first = scores.product
    sizes = first.args[0].dims[-1], node.dims[-1]
    replaced = _between(first, second, users)
    if not (replaced and all(0 < each <= tuning.MAX_HEAD_SIZE for each in sizes)):
        return None
    heads = (batch[0], math.prod(batch[1:])) if len(batch) > 1 else (1, math.prod(batch))

    def by_heads(x: Node, outer: Dims) -> Node:
        return g.reshape(g.expand(x, (*outer, *x.dims[-2:])), (*heads, *x.dims[-2:]))

    (query, of_query), (key, of_key) = (_unscaled(g, each, users) for each in first.args)
    query, key = (by_heads(each, first.results[Arg.DST].dims[:-2]) for each in (query, key))
    key, value = g.permute(key, (0, 1, 3, 2)), by_heads(second.args[1], node.dims[:-2])
    mask = scores.mask or scores.keep
    if scores.mask and scores.keep:
        mask = g.where(scores.keep, scores.mask, -math.inf)
    if mask:
        mask = compact(g, by_heads(g.expand(mask, dims), batch), (*heads, *dims[-2:]))
    for function, factor in scores.factors:  # the primitive takes its scale as a number
        query = g.map(function, query, g.reshape(factor, ()), dtype=query.type)
    scale = scores.scale * of_query * of_key
    (result,) = layers.attention(
        g, query, key, value, mask, scale=scale, causal=scores.causal, dtype=node.type
    )
    if isinstance(call := result.args[0], PrimitiveNode):
        call.replaces = tuple(each.label for each in replaced)
    return g.reshape(result, node.dims)
