"""Takes the causal part out of attention's mask, and stores no more of the rest than varies.

A kernel skips the keys past a diagonal that it knows of, which is half of its work.
"""

import math
from collections.abc import Iterator

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.enums import Arg
from dnnl.core.layout import Dims
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.folding import values_of, weighted_sum
from dnnl.graph.functions import COMPARISONS
from dnnl.graph.nodes import ConstantNode, MapNode, Node, PrimitiveNode, Users

HIDDEN = -1e30  # no score can be told from this once it is added
MAX_DEPTH = 12  # nodes between the first product and the softmax, or within a mask


def number_of(node: Node) -> float | None:
    """Its value, if it is a constant."""
    while isinstance(node := node.base, MapNode) and node.function in ("cast", "copy"):
        if node.type in INTEGERS:
            return None
        node = node.args[0]
    return node.value if isinstance(node, ConstantNode) else None


def _varies(node: Node, dims: Dims, depth: int = MAX_DEPTH) -> list[bool]:
    """Along each of these dims, which have its elements."""
    base = node.base
    if isinstance(base, MapNode) and depth and node.size > 1 and node.index == base.index:
        each = (_varies(arg, dims, depth - 1) for arg in base.args)
        return [any(along) for along in zip(*each, strict=True)]
    strides = (0,) * len(dims) if isinstance(node, ConstantNode) else node.index.over(dims)
    return [n > 1 and (strides is None or bool(strides[dim])) for dim, n in enumerate(dims)]


def compact(g: GraphBuilder, node: Node, dims: Dims) -> Node:
    """With these dims, but 1 where it does not vary."""
    varies, node = _varies(node, dims), g.reshape(node, dims)
    for dim, is_varying in enumerate(varies):
        node = node if is_varying else g.slice(node, dim, 0, 1)
    return node


def _as_truth(node: Node) -> tuple[Node, bool] | None:
    """If it is 1 or 0 by a condition: that, and which value of it gives 1."""
    if not isinstance(node, MapNode):
        return None
    first, numbers = node.args[0], [number_of(each) for each in node.args[1:]]
    if node.function in ("eq", "ne") and numbers == [0]:
        return first, node.function == "ne"
    if node.function == "where" and numbers in ([1, 0], [0, 1]):
        return first, numbers[0] == 1
    is_flag = isinstance(first.base, MapNode) and (
        first.base.function in COMPARISONS or _as_truth(first.base)
    )
    return (first, False) if node.function == "xor" and numbers == [1] and is_flag else None


def corner_of(g: GraphBuilder, condition: Node, shows: bool, dims: Dims) -> str | None:
    """The causal mask that shows a score where the condition is `shows`, if there is one."""
    while truth := _as_truth(condition.base):
        condition, shows = g.view(truth[0], condition.dims, condition.index), shows == truth[1]
    node, (queries, keys) = condition.base, dims[-2:]
    if not isinstance(node, MapNode) or node.function not in ("ge", "gt", "le", "lt"):
        return None
    a, b = (values_of(g, each) for each in node.args)
    sign = 1 if node.function.startswith("g") == shows else -1
    # It shows where this is at least 0, or for a strict comparison 1.
    margin = a and b and weighted_sum((a, b), (sign, -sign))
    if not (margin := margin and condition.index.then(margin)):
        return None
    flat = math.prod(dims[:-2]), queries, keys
    steps = [step * (n > 1) for step, n in zip(margin.over(flat) or (), flat, strict=False)]
    if steps != [0, int(queries > 1), -1]:
        return None
    diagonal = margin.offset - (node.function.endswith("t") == shows)
    if diagonal == 0:
        return "top_left"
    return "bottom_right" if diagonal == keys - queries >= 0 else None


def _arguments(g: GraphBuilder, node: Node, function: str, users: Users) -> list[Node]:
    """Those of the map that it is a view of, each viewed alike, if it has this function."""
    base = node.base
    if not (isinstance(base, MapNode) and base.function == function and base in users):
        return []
    return [g.view(each, node.dims, node.index) for each in base.args]


def _conditions(
    g: GraphBuilder, node: Node, users: Users, depth: int = MAX_DEPTH
) -> Iterator[Node]:
    """The terms that `and` joins into it."""
    terms = _arguments(g, node, "and", users) if depth and node.type is DataType.u8 else []
    if not terms:
        yield node
    for each in terms:
        yield from _conditions(g, each, users, depth - 1)


def _simplest(
    g: GraphBuilder, mask: Node, causal: str | None, users: Users
) -> tuple[Node | None, str | None]:
    """A mask and a corner that together hide the same. The mask has the scores' dims."""
    dims, condition, hidden = mask.dims, mask, None
    if mask.type is not DataType.u8:
        choice = _arguments(g, mask, "where", users)
        numbers = [number_of(each) for each in choice[1:]]
        hidden = numbers[1 - numbers.index(0)] if 0 in numbers else None
        if hidden is None or not hidden <= HIDDEN:
            return None if number_of(mask) == 0 else mask, causal
        condition = choice[0] if numbers[0] == 0 else g.map("eq", choice[0], 0)
    terms = list(_conditions(g, condition, users))
    rest = [each for each in terms if number_of(each) != 1]
    # With a finite number, a row that the rest hides whole would see past the diagonal too.
    if not causal and (hidden in (None, -math.inf) or len(rest) == 1):
        for each in rest:
            if causal := corner_of(g, each, True, dims):
                rest.remove(each)
                break
    if len(rest) in (0, len(terms)):
        return mask if rest else None, causal
    # What was left out had only the lowest bit.
    shows = g.full((), 1, DataType.u8)
    for each in rest:
        shows = g.map("and", shows, compact(g, each, dims), dtype=DataType.u8)
    return shows if hidden is None else g.where(shows, 0.0, hidden, mask.type), causal


def simplified_mask(g: GraphBuilder, node: Node, users: Users) -> None:
    """A rule, which changes the call itself."""
    if not isinstance(node, PrimitiveNode) or node.signature.op.kind != "sdpa":
        return
    inputs, params = dict(zip(node.sources, node.args, strict=True)), dict(node.signature.params)
    given = inputs.get(Arg.ATTN_MASK)
    # An f64 mask decides the type of the arithmetic.
    if (
        not (given and given.size)
        or given.type is DataType.f64
        or Arg.DIFF_ATTN_MASK in node.results
    ):
        return
    whole = g.expand(given, (*inputs[Arg.QUERIES].dims[:3], inputs[Arg.KEYS].dims[2]))
    mask, params["causal"] = _simplest(g, whole, params["causal"], users)
    if mask is whole:
        return
    if mask is None:
        del inputs[Arg.ATTN_MASK]
    else:
        inputs[Arg.ATTN_MASK] = mask
    node.sources, node.args = tuple(inputs), tuple(inputs.values())
    node.signature = node.signature._replace(params=tuple(params.items()))
