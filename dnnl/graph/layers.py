"""Layers in terms of a graph's nodes. But for the products, they fuse with their neighbours."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, ITEM_SIZES, DataType, arithmetic_of
from dnnl.core.enums import Arg
from dnnl.core.errors import mismatch
from dnnl.graph.builder import GraphBuilder, Term
from dnnl.graph.functions import promoted
from dnnl.graph.nodes import Node
from dnnl.graph.views import as_axis, broadcast_shapes
from dnnl.primitives.matmul import MatmulOp
from dnnl.primitives.sdpa import SdpaForwardOp

ATTR = PrimitiveAttr(deterministic=True)


def with_rank(g: GraphBuilder, x: Node, rank: int) -> Node:
    return g.reshape(x, (*[1] * (rank - len(x.dims)), *x.dims))


def widened(g: GraphBuilder, x: Node) -> Node:
    """In the type that its arithmetic is done in."""
    return g.cast(x, arithmetic_of([x.type, DataType.f32]))


def matmul(
    g: GraphBuilder,
    a: Node,
    b: Node,
    bias: Node | None = None,
    *,
    dtype: DataType | None = None,
    attr: PrimitiveAttr = ATTR,
    others: Mapping[int, Node] | None = None,
) -> Node:
    """Ranks and broadcasting are NumPy's. `others` are the arguments of the attributes."""
    if not (a.dims and b.dims):
        raise mismatch("matmul", "factors with at least one axis", f"{a.dims} and {b.dims}")
    rank = max(len(a.dims), len(b.dims), 2)
    left = with_rank(g, a, rank)
    right = with_rank(g, g.reshape(b, (*b.dims, 1)) if len(b.dims) == 1 else b, rank)
    batch = broadcast_shapes(left.dims[:-2], right.dims[:-2])
    dims = *batch, left.dims[-2], right.dims[-1]
    shape = *batch, *a.dims[-2:-1], *(b.dims[-1:] if len(b.dims) > 1 else ())
    if bias is not None:
        is_whole = len(shape) < rank
        bias = g.reshape(g.expand(bias, shape), dims) if is_whole else with_rank(g, bias, rank)
    dtype = dtype or (DataType.s32 if a.type in INTEGERS else promoted([a.type, b.type]))
    inputs: dict[int, Node | None] = {Arg.SRC: left, Arg.WEIGHTS: right, Arg.BIAS: bias}
    inputs |= others or {}
    return g.reshape(g.call(MatmulOp, inputs, {Arg.DST: (dims, dtype)}, attr)[Arg.DST], shape)


def attention(
    g: GraphBuilder,
    query: Node,
    key: Node,
    value: Node,
    mask: Node | None = None,
    *,
    scale: float | None = None,
    causal: str | None = None,
    is_training: bool = False,
    dtype: DataType | None = None,
) -> list[Node]:
    """The result, and in training each row's log-sum-exp, as (B, H, Sq, 1)."""
    tensors = query, key, value, mask and with_rank(g, mask, 4)
    results = g.call(
        SdpaForwardOp,
        dict(zip((Arg.QUERIES, Arg.KEYS, Arg.VALUES, Arg.ATTN_MASK), tensors, strict=True)),
        {Arg.DST: ((*query.dims[:-1], *value.dims[-1:]), dtype or query.type)},
        ATTR,
        prop_kind="forward_training" if is_training else "forward_inference",
        scale=scale,
        causal=causal,
    )
    return list(results.values())


class SoftmaxParts(NamedTuple):
    peak: Node
    shifted: Node
    weights: Node
    total: Node


def softmax_parts(g: GraphBuilder, x: Node, axis: int, is_quick: bool) -> SoftmaxParts:
    """With `is_quick`, the small weights lose their last bits."""
    wide = widened(g, x)
    peak = g.reduce("max", wide, [axis])
    shifted = g.sub(wide, peak)
    weights = g.map("quick_exp" if is_quick else "exp", shifted)
    return SoftmaxParts(peak, shifted, weights, g.reduce("sum", weights, [axis]))


def softmax(
    g: GraphBuilder, x: Node, axis: int, dtype: DataType | None = None, *, is_safe: bool = False
) -> Node:
    """A row of -inf gives NaN, or with `is_safe` zeros."""
    return softmax_and_log_sum(g, x, axis, dtype or x.type, is_safe)[0]


def softmax_and_log_sum(
    g: GraphBuilder, x: Node, axis: int, dtype: DataType, is_safe: bool
) -> tuple[Node, Node]:
    parts = softmax_parts(g, x, axis, is_quick=ITEM_SIZES[dtype] < 4)
    y = g.mul(parts.weights, g.div(1.0, parts.total), dtype)
    log_sum = g.add(parts.peak, g.map("log", parts.total))
    if is_safe:
        is_empty = g.map("eq", parts.peak, float("-inf"))
        y, log_sum = g.where(is_empty, 0.0, y), g.where(is_empty, parts.peak, log_sum)
    if as_axis(axis, len(x.dims)) == len(x.dims) - 1:
        g.softmaxes[y] = g.current(x)
    return y, log_sum


def log_softmax(g: GraphBuilder, x: Node, axis: int, dtype: DataType | None = None) -> Node:
    parts = softmax_parts(g, x, axis, is_quick=True)  # as only their sum counts
    return g.sub(parts.shifted, g.map("log", parts.total), dtype or x.type)


def softmax_backward(g: GraphBuilder, dy: Node, y: Node, axis: int, dtype: DataType) -> Node:
    dy = widened(g, dy)
    return g.mul(g.sub(dy, g.reduce("sum", g.mul(dy, y), [axis])), y, dtype)


def log_softmax_backward(g: GraphBuilder, dy: Node, y: Node, axis: int, dtype: DataType) -> Node:
    dy = widened(g, dy)
    weights = g.map("quick_exp" if ITEM_SIZES[dtype] < 4 else "exp", widened(g, y))
    return g.sub(dy, g.mul(weights, g.reduce("sum", dy, [axis])), dtype)


class Statistics(NamedTuple):
    """They broadcast against the data. RMS normalization has no mean."""

    mean: Node | None
    variance: Node
    factor: Node  # 1 / sqrt(variance + epsilon)


def statistics(
    g: GraphBuilder, x: Node, axes: Sequence[int], epsilon: Term, *, is_centred: bool = True
) -> Statistics:
    wide = widened(g, x)
    if is_centred:
        mean, variance = g.reduce("mean", wide, axes), g.reduce("var", wide, axes)
    else:
        mean, variance = None, g.reduce("mean", g.map("square", wide), axes)
    return Statistics(mean, variance, inverse_deviation(g, variance, epsilon))


def inverse_deviation(g: GraphBuilder, variance: Node, epsilon: Term) -> Node:
    return g.map("rsqrt", g.add(widened(g, variance), epsilon))


def normalize(
    g: GraphBuilder,
    x: Node,
    mean: Node | None,
    factor: Node,
    scale: Node | None = None,
    shift: Node | None = None,
    dtype: DataType | None = None,
) -> Node:
    """(x - mean) * factor * scale + shift, where all broadcast against x."""
    y = widened(g, x)
    if scale is not None and prod(broadcast_shapes(factor.dims, scale.dims)) < x.size:
        factor, scale = g.mul(widened(g, factor), scale), None  # once for each channel
    y = g.mul(y if mean is None else g.sub(y, mean), factor)
    y = y if scale is None else g.mul(y, scale)
    if shift is None:
        return g.map("copy", y, dtype=dtype or x.type)
    return g.add(y, shift, dtype or x.type)


def normalize_backward(
    g: GraphBuilder,
    dy: Node,
    x: Node,
    mean: Node | None,
    factor: Node,
    scale: Node | None,
    axes: Sequence[int],
    shared_axes: Sequence[int],
) -> tuple[Node, Node, Node]:
    """The gradients of x, and in f32 or f64 those of the scale and the shift.

    The statistics were taken along `axes`, or with none were given. The scale is the same along
    `shared_axes`.
    """
    dy, centred = widened(g, dy), widened(g, x)
    centred = centred if mean is None else g.sub(centred, mean)
    axes, shared = ([as_axis(it, len(x.dims)) for it in each] for each in (axes, shared_axes))
    count = prod(x.dims[axis] for axis in axes)

    def scaled(value: Node) -> Node:
        return value if scale is None else g.mul(value, scale)

    def summed(value: Node, along: Sequence[int]) -> Node:
        return g.reduce("sum", value, along) if along else value

    if inner := [axis for axis in axes if axis in shared]:
        # The sums over each channel of a sample serve both the statistics and the parameters.
        rest, samples = ([it for it in each if it not in inner] for each in (axes, shared))
        of_centred, of_dy = summed(g.mul(dy, centred), inner), summed(dy, inner)
        of_products = g.mul(of_centred, factor)
        by_variance, by_mean = (summed(scaled(each), rest) for each in (of_products, of_dy))
        share = g.mul(widened(g, factor), 1 / (count or 1))
        dx = g.mul(dy, scaled(widened(g, factor)))
        dx = g.sub(dx, g.mul(g.mul(centred, factor), g.mul(by_variance, share)))
        dx = dx if mean is None else g.sub(dx, g.mul(by_mean, share))
    else:
        # In this order a row's kernel keeps the fewest values for each element.
        normalized, dx = g.mul(centred, factor), scaled(dy)
        of_products, of_dy, samples = g.mul(dy, normalized), dy, shared
        if axes:
            terms = g.mul(dx, normalized), dx
            by_variance, by_mean = (g.mul(summed(it, axes), 1 / (count or 1)) for it in terms)
            dx = g.sub(dx, g.mul(normalized, by_variance))
            dx = dx if mean is None else g.sub(dx, by_mean)
        dx = g.mul(dx, factor)
    dx = g.map("copy", dx, dtype=x.type)
    return dx, g.reduce("sum", of_products, samples), g.reduce("sum", of_dy, samples)


def arg_extreme(g: GraphBuilder, function: str, x: Node, axis: int) -> tuple[Node, Node]:
    """The "max" or "min" along an axis, and its first index. A NaN beats any number."""
    best = g.reduce(function, x, [axis])
    wins = g.map("or", g.map("eq", x, best), g.map("ne", x, x))
    length = x.dims[axis]
    narrow = DataType.s32 if length < 2**31 else DataType.s64
    index = g.cast(g.iota(x.dims, axis), narrow, wrap=True)
    return best, g.reduce("min", g.where(wins, index, length), [axis], DataType.s64)


def _draws(g: GraphBuilder, dims: Sequence[int], seed: Term, offset: Term) -> Node:
    """32 random bits for each element, from its row-major number."""
    return g.map("philox", g.reshape(g.iota([prod(dims)], 0), dims), seed, offset)


def uniform(g: GraphBuilder, dims: Sequence[int], seed: Term, offset: Term = 0) -> Node:
    """In [0, 1), as f32."""
    bits = g.cast(g.map("and", _draws(g, dims, seed, offset), 2**24 - 1), DataType.s32, wrap=True)
    return g.mul(bits, 2.0**-24)


def dropout(
    g: GraphBuilder, x: Node, probability: Term, seed: Term, offset: Term = 0
) -> tuple[Node, Node]:
    """The result, and whether each element was kept. It draws as the dropout attribute does."""
    p = probability if isinstance(probability, Node) else g.full((), probability, DataType.f32)
    kept = g.map("is_kept", _draws(g, x.dims, seed, offset), p)
    boost = g.div(1.0, g.sub(1.0, widened(g, p)))
    return g.where(kept, g.mul(x, boost), 0.0, x.type), kept
