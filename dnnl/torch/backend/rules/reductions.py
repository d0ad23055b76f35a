"""Reductions, softmax and the normalizations. They become plain nodes, and so fuse."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch

from dnnl.core.data_type import INTEGERS
from dnnl.graph import layers
from dnnl.graph.nodes import Node
from dnnl.graph.views import as_axis
from dnnl.torch.backend.lowering import Lowering, Rule, Rules

aten, prims = torch.ops.aten, torch.ops.prims


def _axes(x: Node, dim: int | Sequence[int] | None) -> list[int]:
    """None, and no dims, both mean all."""
    given = [dim] if isinstance(dim, int) else dim or range(len(x.dims))
    return [as_axis(each, len(x.dims)) for each in given] if x.dims else []


def _kept(c: Lowering, y: Node, axes: Sequence[int], keepdim: bool) -> Node:
    return y if keepdim else c.g.reshape(y, [n for at, n in enumerate(y.dims) if at not in axes])


def _reduction(function: str) -> Rule:
    def rule(c: Lowering, x: Node, dim: Any = None, keepdim: bool = False, **_: Any) -> Node:
        axes = _axes(x, dim)
        # Each term is converted first, which matters where that drops its fraction.
        x = c.cast(x) if c.is_bool or (c.is_integer and x.type not in INTEGERS) else x
        name = "max" if c.is_bool and function == "sum" else function
        return _kept(c, c.g.reduce(name, x, axes, c.type), axes, keepdim)

    return rule


def _any(c: Lowering, x: Node, dim: Any = None, keepdim: bool = False) -> Node:
    axes = [] if dim == [] else _axes(x, dim)
    truths = c.g.map("ne", x, 0)
    return _kept(c, c.g.reduce("max" if x.size else "sum", truths, axes), axes, keepdim)


def _var_mean(
    c: Lowering, x: Node, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> list[Node]:
    axes, wide = _axes(x, dim), layers.widened(c.g, x)
    variance, count = c.g.reduce("var", wide, axes), prod(x.dims[axis] for axis in axes)
    if correction != 0:
        freedom = max(count - (1 if correction is None else correction), 0)
        variance = c.g.div(c.g.mul(variance, count), freedom * 1.0)
    return [_kept(c, each, axes, keepdim) for each in (variance, c.g.reduce("mean", wide, axes))]


def _std_mean(c: Lowering, *args: Any, **options: Any) -> list[Node]:
    variance, mean = _var_mean(c, *args, **options)
    return [c.map("sqrt", variance), mean]


def _extreme(function: str, part: int | slice) -> Rule:
    def rule(c: Lowering, x: Node, dim: int | None = None, keepdim: bool = False) -> Any:
        is_whole = dim is None or not x.dims
        flat = c.g.reshape(x, (x.size,)) if is_whole else x
        found = layers.arg_extreme(c.g, function, flat, 0 if is_whole else dim or 0)
        if is_whole:
            found = (
                c.g.reshape(found[0], [1] * len(x.dims)),
                c.g.reshape(found[1], [1] * len(x.dims)),
            )
        return [_kept(c, each, _axes(x, dim), keepdim) for each in found][part]

    return rule


def _shaped(c: Lowering, dims: Sequence[int], *tensors: Node | None) -> list[Any]:
    return [each and c.g.reshape(each, dims) for each in tensors]


def _last(x: Node, shape: Sequence[int]) -> range:
    return range(len(x.dims) - len(shape), len(x.dims))


def _layer_norm(c: Lowering, x: Node, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    mean, _, factor = layers.statistics(c.g, x, _last(x, shape), eps)
    return layers.normalize(c.g, x, mean, factor, weight, bias), mean, factor


def _rms_norm(c: Lowering, x: Node, shape: Any, weight: Any, eps: float | None) -> Any:
    eps = torch.finfo(c.results[1].dtype).eps if eps is None else eps
    factor = layers.statistics(c.g, x, _last(x, shape), eps, is_centred=False).factor
    return layers.normalize(c.g, x, None, factor, weight), factor


def _layer_norm_backward(
    c: Lowering, dy: Node, x: Node, shape: Any, mean: Any, factor: Node, weight: Any, *_: Any
) -> Any:
    axes = _last(x, shape)
    dx, *sums = layers.normalize_backward(c.g, dy, x, mean, factor, weight, axes, range(axes.start))
    return dx, *_shaped(c, shape, *sums)


def _channels(x: Node) -> tuple[list[int], list[int]]:
    """The dims of a vector of channels, and the other axes."""
    dims = [n if axis == 1 else 1 for axis, n in enumerate(x.dims)]
    return dims, [axis for axis in range(len(x.dims)) if axis != 1]


def _batch_norm(c: Lowering, x: Node, weight: Any, bias: Any, *others: Any) -> Any:
    """The result, the statistics for its gradient, and the new running ones."""
    g, (*running, training, momentum, eps), (dims, axes) = c.g, others, _channels(x)
    weight, bias, *running = _shaped(c, dims, weight, bias, *running)
    if training:
        mean, variance, factor = layers.statistics(g, x, axes, eps)
        count = prod(x.dims[axis] for axis in axes)
        latest: Any = mean, g.div(g.mul(variance, count), count - 1)
        running = [
            old and g.add(g.mul(layers.widened(g, old), 1 - momentum), g.mul(new, momentum))
            for old, new in zip(running, latest, strict=False)
        ]
    else:
        mean, factor = running[0], layers.inverse_deviation(g, running[1], eps)
    saved = _shaped(c, dims[1:2], mean, factor)
    if not training and c.results[1].shape == (0,):  # as on the CPU
        saved = [c.full((0,), 0)] * 2
    y = layers.normalize(g, x, mean, factor, weight, bias)
    return y, *saved, *_shaped(c, dims[1:2], *running)


def _batch_norm_backward(c: Lowering, dy: Node, x: Node, weight: Any, *others: Any) -> Any:
    (*given, training, eps, _), (dims, axes) = others, _channels(x)
    weight, mean, spread = _shaped(c, dims, weight, *(given[2:] if training else given[:2]))
    factor = spread if training else layers.inverse_deviation(c.g, spread, eps)
    found = layers.normalize_backward(c.g, dy, x, mean, factor, weight, axes * training, axes)
    return found[0], *_shaped(c, dims[1:2], *found[1:])


def _groups(x: Node, groups: int) -> tuple[list[int], list[int], list[int]]:
    """The dims of the data, of a vector of channels and of the statistics, with channels split."""
    (batch, channels, *spatial), ones = x.dims, [1] * (len(x.dims) - 2)
    split = groups, channels // groups
    return [batch, *split, *spatial], [1, *split, *ones], [batch, groups, 1, *ones]


def _group_norm(c: Lowering, x: Node, weight: Any, bias: Any, *others: Any) -> Any:
    (dims, vector, _), eps = _groups(x, others[3]), others[4]
    rows = c.g.reshape(x, dims)
    mean, _, factor = layers.statistics(c.g, rows, range(2, len(dims)), eps)
    y = layers.normalize(c.g, rows, mean, factor, *_shaped(c, vector, weight, bias))
    return c.g.reshape(y, x.dims), *_shaped(c, dims[:2], mean, factor)


def _group_norm_backward(
    c: Lowering, dy: Node, x: Node, mean: Node, factor: Node, weight: Any, *others: Any
) -> Any:
    dims, vector, statistics = _groups(x, others[3])
    given = _shaped(c, dims, dy, x) + _shaped(c, statistics, mean, factor)
    given += *_shaped(c, vector, weight), range(2, len(dims)), [0, *range(3, len(dims))]
    dx, *sums = layers.normalize_backward(c.g, *given)
    return c.g.reshape(dx, x.dims), *_shaped(c, x.dims[1:2], *sums)


RULES: Rules = {
    aten.sum: _reduction("sum"),
    prims.sum: lambda c, x, dims, **_: _reduction("sum")(c, x, dims) if dims else x,
    aten.mean: _reduction("mean"),
    aten.prod: _reduction("prod"),
    aten.amax: _reduction("max"),
    aten.amin: _reduction("min"),
    aten.max.default: _reduction("max"),
    aten.min.default: _reduction("min"),
    aten.max.dim: _extreme("max", slice(2)),
    aten.min.dim: _extreme("min", slice(2)),
    aten.argmax: _extreme("max", 1),
    aten.argmin: _extreme("min", 1),
    aten.any: _any,
    aten.all: lambda c, x, *args: c.g.map("eq", _any(c, c.g.map("eq", x, 0), *args), 0),
    aten.var_mean.correction: _var_mean,
    aten.var.correction: lambda *args, **options: _var_mean(*args, **options)[0],
    aten.std.correction: lambda *args, **options: _std_mean(*args, **options)[0],
    aten.std_mean.correction: _std_mean,
    aten._softmax: lambda c, x, dim, _: layers.softmax(c.g, x, dim, c.type),
    aten._safe_softmax: lambda c, x, dim, dtype=None: layers.softmax(
        c.g, x, dim, c.type, is_safe=True
    ),
    aten._log_softmax: lambda c, x, dim, _: layers.log_softmax(c.g, x, dim, c.type),
    aten._softmax_backward_data: lambda c, dy, y, dim, _: layers.softmax_backward(
        c.g, dy, y, dim, c.type
    ),
    aten._log_softmax_backward_data: lambda c, dy, y, dim, _: layers.log_softmax_backward(
        c.g, dy, y, dim, c.type
    ),
    aten.native_layer_norm: _layer_norm,
    aten.native_layer_norm_backward: _layer_norm_backward,
    aten._fused_rms_norm: _rms_norm,
    aten._fused_rms_norm_backward: lambda c, dy, x, shape, *others: _layer_norm_backward(
        c, dy, x, shape, None, *others
    ),
    aten._native_batch_norm_legit_functional: _batch_norm,
    aten._native_batch_norm_legit.no_stats: _batch_norm,
    aten._native_batch_norm_legit_no_training: lambda c, *args: _batch_norm(
        c, *args[:5], False, *args[5:]
    ),
    aten.native_batch_norm_backward: _batch_norm_backward,
    aten.native_group_norm: _group_norm,
    aten.native_group_norm_backward: _group_norm_backward,
}
