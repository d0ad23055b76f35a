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
from dnnl.graph.nodes import (
    ConstantNode,
    IotaNode,
    MapNode,
    Node,
    PrimitiveNode,
    ResultNode,
    Users,
)
from dnnl.graph.strided import Strided
from dnnl.primitives.matmul import MatmulOp

_HIDDEN = -1e30  # no score can be told from this once it is added
_MAX_DEPTH = 12  # nodes between the first product and the softmax, or within a mask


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


def _number(node: Node) -> float | None:
    while isinstance(node := node.base, MapNode) and node.function in ("cast", "copy"):
        if node.type in INTEGERS:
            return None
        node = node.args[0]
    return node.value if isinstance(node, ConstantNode) else None


def _varies(node: Node, dims: Dims, depth: int = _MAX_DEPTH) -> list[bool]:
    """Along each of these dims, which have its elements."""
    if isinstance(node, MapNode) and depth and node.size > 1:
        each = (_varies(arg, dims, depth - 1) for arg in node.args)
        return [any(along) for along in zip(*each, strict=True)]
    strides = (0,) * len(dims) if isinstance(node, ConstantNode) else node.index.over(dims)
    return [n > 1 and (strides is None or bool(strides[dim])) for dim, n in enumerate(dims)]


def _compact(g: GraphBuilder, node: Node, dims: Dims) -> Node:
    """With these dims, but 1 where it does not vary."""
    varies, node = _varies(node, dims), g.reshape(node, dims)
    for dim, is_varying in enumerate(varies):
        node = node if is_varying else g.slice(node, dim, 0, 1)
    return node


def _linear(node: Node, index: Strided | None, dims: Dims, depth: int) -> tuple[float, ...] | None:
    """An integer's coefficients of the batch, the row, the column and 1."""
    index, node = index and index.then(node.index), node.base
    if isinstance(node, ConstantNode):
        return 0, 0, 0, node.value
    if index and isinstance(node, IotaNode) and (strides := index.over(dims)):
        return *(it * (n > 1) for it, n in zip(strides, dims, strict=True)), index.offset
    if not (index and depth and isinstance(node, MapNode)):
        return None
    terms = [_linear(each, index, dims, depth - 1) for each in node.args]
    is_exact = node.type in (DataType.s32, DataType.s64)
    if None in terms or not is_exact or node.function not in ("cast", "copy", "wrap", "add", "sub"):
        return None
    signs = 1, -1 if node.function == "sub" else 1
    return tuple(
        sum(it[i] * sign for it, sign in zip(terms, signs, strict=False) if it) for i in range(4)
    )


def _corner(condition: Node, shows: bool, dims: Dims) -> str | None:
    """The causal mask that shows a score where the condition is `shows`, if there is one."""
    node, (queries, keys) = condition.base, dims[-2:]
    if not isinstance(node, MapNode) or node.function not in ("ge", "gt", "le", "lt"):
        return None
    flat = math.prod(dims[:-2]), queries, keys
    a, b = (_linear(each, condition.index, flat, _MAX_DEPTH) for each in node.args)
    if a is None or b is None:
        return None
    # It shows where this is at least 0.
    sign = 1 if node.function.startswith("g") == shows else -1
    *steps, diagonal = (sign * (x - y) for x, y in zip(a, b, strict=True))
    diagonal -= node.function.endswith("t") == shows
    if steps != [0, int(queries > 1), -1]:
        return None
    return (
        "top_left" if diagonal == 0 else "bottom_right" if diagonal == keys - queries >= 0 else None
    )


def _scores(g: GraphBuilder, node: Node, dims: Dims, depth: int = _MAX_DEPTH) -> _Scores | None:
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
    number, other = _number(other), _compact(g, other, dims)
    if function in ("add", "sub"):
        other = g.map("neg", other) if function == "sub" else other
        other = g.cast(other, DataType.f32) if other.type in INTEGERS else other
        return scores._replace(mask=other if mask is None else g.add(mask, other, DataType.f32))
    if function == "where":
        if number is None or not number <= _HIDDEN:
            return None
        corner = None if scores.causal else _corner(node.args[0], place == 1, dims)
        # With a finite number, a row that the mask hides whole would see past the diagonal too.
        if corner and (number == -math.inf or mask is None):
            return scores._replace(causal=corner)
        shows = g.map("ne" if place == 1 else "eq", _compact(g, node.args[0], dims), 0)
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

    query, key = (by_heads(each, first.results[Arg.DST].dims[:-2]) for each in first.args)
    key, value = g.permute(key, (0, 1, 3, 2)), by_heads(second.args[1], node.dims[:-2])
    mask = scores.mask or scores.keep
    if scores.mask and scores.keep:
        mask = g.where(scores.keep, scores.mask, -math.inf)
    if mask:
        mask = _compact(g, by_heads(g.expand(mask, dims), batch), (*heads, *dims[-2:]))
    for function, factor in scores.factors:  # the primitive takes its scale as a number
        query = g.map(function, query, g.reshape(factor, ()), dtype=query.type)
    (result,) = layers.attention(
        g, query, key, value, mask, scale=scores.scale, causal=scores.causal, dtype=node.type
    )
    if isinstance(call := result.args[0], PrimitiveNode):
        call.replaces = tuple(each.label for each in replaced)
    return g.reshape(result, node.dims)
