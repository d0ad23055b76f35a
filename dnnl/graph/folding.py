"""Works out the integers that follow from positions alone.

Models build their masks and indices from `arange`. What is known of those becomes a constant or a
view, and attention can then see that a mask is causal.
"""

from collections.abc import Sequence
from math import prod

from dnnl.core.data_type import INTEGERS, integer_range
from dnnl.core.symbolic import example
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.functions import COMPARISONS
from dnnl.graph.nodes import (
    ConcatNode,
    ConstantNode,
    GatherNode,
    IotaNode,
    MapNode,
    Node,
    ReduceNode,
    Users,
)
from dnnl.graph.strided import Strided, refined, row_major


def values_of(g: GraphBuilder, node: Node) -> Strided | None:
    """From the number of an integer element to its value, if strides can say that."""
    base = node.base
    if isinstance(base, ConstantNode):
        is_integer = base.type in INTEGERS and type(example(base.value)) is int and base.size
        return Strided.of((node.size,), (0,), base.value) if is_integer else None  # type: ignore[arg-type]
    known = base.index if isinstance(base, IotaNode) else g.known_integers.get(base)
    return known and node.index.then(known)


def weighted_sum(terms: Sequence[Strided], weights: Sequence[int]) -> Strided | None:
    extents, strides, offset = terms[0].extents, (0,) * len(terms[0].extents), 0
    for term, weight in zip(terms, weights, strict=True):
        if (common := refined(extents, term.extents)) is None:
            return None
        old, new = (each.over(common) or () for each in (Strided(extents, strides), term))
        extents, strides = common, tuple(a + b * weight for a, b in zip(old, new, strict=True))
        offset += term.offset * weight
    return Strided.of(extents, strides, offset)


def _bounds(values: Strided) -> tuple[int, int]:
    low = high = values.offset
    for extent, stride in zip(values.extents, values.strides, strict=True):
        if stride < 0:
            low += (extent - 1) * stride
        else:
            high += (extent - 1) * stride
    return low, high


def _constant(values: Strided | None) -> int | None:
    return None if values is None or any(values.strides) else values.offset


def _compared(function: str, difference: Strided) -> bool | None:
    """The result, if it is the same everywhere."""
    low, high = _bounds(difference)
    if function in ("eq", "ne"):
        is_known = low > 0 or high < 0 or low == high
        return (low == 0) == (function == "eq") if is_known else None
    least = int(function in ("gt", "le"))  # that counts as greater
    is_greater = low >= least
    return is_greater == function.startswith("g") if is_greater or high < least else None


def _mapped(function: str, size: int, args: Sequence[Strided]) -> Strided | None:
    numbers = [_constant(each) for each in args]
    if function in ("cast", "copy", "wrap", "add"):
        return weighted_sum(args, [1] * len(args))
    if function in ("neg", "sub"):
        return weighted_sum(args, (1, -1)[-len(args) :])
    if function == "mul":
        pairs = zip(args, reversed(numbers), strict=True)
        return next((weighted_sum([it], [n]) for it, n in pairs if n is not None), None)
    if function in COMPARISONS and (difference := weighted_sum(args, (1, -1))):
        truth = _compared(function, difference)
        return None if truth is None else Strided.of((size,), (0,), int(truth))
    if function in ("and", "or") and numbers[0] is not None and numbers[0] == numbers[1]:
        return args[0]
    return None


def _joined(node: ConcatNode, pieces: Sequence[Strided]) -> Strided | None:
    """If the pieces carry on each other's values."""
    shaped = [own.over(piece.dims) for piece, own in zip(node.args, pieces, strict=True)]
    long = (own for piece, own in zip(node.args, shaped, strict=True) if piece.dims[node.axis] > 1)
    if (strides := next(long, shaped[0])) is None:
        return None
    whole = Strided.of(node.dims, strides, pieces[0].offset)
    regions = [region.then(whole) for _, region in node.regions()]
    return whole if regions == pieces else None


def _worked_out(g: GraphBuilder, node: Node) -> Strided | None:
    is_choice = isinstance(node, MapNode) and node.function == "where"
    args = [it for each in node.args[is_choice:] if (it := values_of(g, each))]
    if not args or len(args) < len(node.args) - is_choice:
        return None
    if isinstance(node, MapNode):
        if is_choice:
            return args[0] if args[0] == args[1] else None
        return _mapped(node.function, node.size, args)
    if isinstance(node, ReduceNode) and node.function == "sum":
        count = prod(node.args[0].dims[axis] for axis in node.axes)
        term = _constant(args[0])
        return None if term is None else Strided.of((node.size,), (0,), term * count)
    return _joined(node, args) if isinstance(node, ConcatNode) else None


def _as_view(g: GraphBuilder, node: GatherNode) -> Node | None:
    table, *given = node.args
    indices = [it for each in given if (it := values_of(g, each))]
    if not given or len(indices) < len(given):
        return None
    pairs = zip(map(_bounds, indices), table.dims, strict=True)
    if not all(low >= 0 and high < extent for (low, high), extent in pairs):
        return None
    index = weighted_sum(indices, row_major(table.dims))
    return index and g.copy(g.view(table, node.dims, index))


def _chosen(g: GraphBuilder, node: MapNode) -> Node | None:
    if (truth := _constant(values_of(g, node.args[0]))) is None:
        return None
    chosen = node.args[1 if truth else 2]
    is_plain = chosen.type is node.type or INTEGERS.isdisjoint((chosen.type, node.type))
    return g.map("copy", chosen, dtype=node.type) if is_plain else None


def folded(g: GraphBuilder, node: Node, _: Users) -> Node | None:
    """A rule. It also fills in `g.known_integers`."""
    found = node
    if isinstance(node, GatherNode):
        found = _as_view(g, node) or node
    elif isinstance(node, MapNode) and node.function == "where":
        found = _chosen(g, node) or node
    if found.type in INTEGERS and (values := _worked_out(g, found)):
        (low, high), (least, most) = _bounds(values), integer_range(found.type)
        if least <= low and high <= most:
            if not any(values.strides):
                return g.full(found.dims, values.offset, found.type)
            g.known_integers[found] = values
    return None if found is node else found
