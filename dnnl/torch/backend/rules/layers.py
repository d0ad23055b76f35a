"""Products, convolutions, attention and windows: the operators that stay primitives."""

from collections.abc import Sequence
from typing import Any

import attrs
import torch

from dnnl.core.errors import require
from dnnl.graph import layers
from dnnl.graph.nodes import Node
from dnnl.ops.functions import convolution as conv
from dnnl.ops.functions.pooling import bind_pooling, bind_pooling_backward
from dnnl.ops.functions.resampling import bind_interpolate
from dnnl.ops.functions.sdpa import bind_attention, bind_attention_backward
from dnnl.ops.fusing.recording import record
from dnnl.torch.backend.lowering import Lowering, Rules
from dnnl.torch.functions.convolution_operators import conv_of
from dnnl.torch.functions.matmul import fpmath_mode_of
from dnnl.torch.functions.pooling_operators import as_pool

aten, ours = torch.ops.aten, torch.ops.dnnl


def _matmul(c: Lowering, a: Node, b: Node, bias: Node | None = None) -> Node:
    require(not c.is_integer, "a product of integers")
    attr = attrs.evolve(layers.ATTR, fpmath_mode=fpmath_mode_of(c.like))
    return layers.matmul(c.g, a, b, bias, dtype=c.type, attr=attr)


def _addmm(c: Lowering, bias: Node, a: Node, b: Node, beta: float = 1, alpha: float = 1) -> Node:
    if beta == 1 and alpha == 1:
        return _matmul(c, a, b, bias)
    product = c.map("mul", _matmul(c, a, b), alpha)
    return c.map("add", product, c.map("mul", bias, beta)) if beta else product


def _conv(c: Lowering, x: Node, *given: Any) -> conv.Conv:
    """From ATen's parameters, where a list of one number stands for each spatial dim."""
    require(not c.is_integer, "a convolution of integers")
    stride, padding, dilation, is_transposed, tail, groups = given
    lists = stride, padding, padding, dilation, tail
    sizes = (n for each in lists for n in each * ((len(x.dims) - 2) // len(each)))
    return conv_of(c.like, [groups, is_transposed, *sizes])


def _convolution(c: Lowering, x: Node, weight: Node, bias: Node | None, *window: Any) -> Node:
    return record(c.g, conv.bind_convolution, [_conv(c, x, *window)], None, [x, weight, bias])[0]


def _convolution_backward(c: Lowering, dy: Node, x: Node, weight: Node, _: Any, *given: Any) -> Any:
    """The graph drops those that nothing uses."""
    g, window = c.g, _conv(c, x, *given[:-1])
    for_x, for_weight = (window, False, x.dims[2:]), (window, False, weight.dims[2:], False)
    return (
        *record(g, conv.bind_convolution_backward_data, for_x, None, [weight, dy]),
        *record(g, conv.bind_convolution_backward_weights, for_weight, None, [x, dy]),
        g.reshape(g.reduce("sum", dy, [0, *range(2, len(dy.dims))]), dy.dims[1:2]),
    )


def _attention(c: Lowering, *args: Any) -> Sequence[Node | None]:
    """With the statistics only if something uses them."""
    return record(c.g, bind_attention, (*args[4:], 1 in c.used), None, args[:4])


def _attention_backward(c: Lowering, *args: Any) -> list[Node]:
    options = *args[7:], torch.are_deterministic_algorithms_enabled()
    return record(c.g, bind_attention_backward, options, None, args[:7])


def _pool(c: Lowering, x: Node, *pool: Any, prop_kind: str = "forward_inference") -> list[Node]:
    return record(c.g, bind_pooling, (as_pool(*pool[:3]), None, prop_kind), c.type, [x])


def _pool_backward(c: Lowering, dy: Node, winners: Node | None, sizes: Any, *pool: Any) -> Node:
    options = as_pool(*pool[:3]), False, tuple(sizes)
    return record(c.g, bind_pooling_backward, options, c.type, [dy, winners])[0]


def _resampled(c: Lowering, x: Node, sizes: Any, mode: str, scales: Any, *others: Any) -> Node:
    options = tuple(sizes), mode, tuple(scales), False, others[-1]
    return record(c.g, bind_interpolate, options, c.type, [x])[0]


RULES: Rules = {
    **{each.default: _matmul for each in (aten.mm, aten.bmm, aten.mv, aten.dot)},
    **{each.default: _addmm for each in (aten.addmm, aten.baddbmm, aten.addmv)},
    aten._int_mm.default: lambda c, a, b: layers.matmul(c.g, a, b),
    aten.convolution: _convolution,
    aten.convolution_backward: _convolution_backward,
    # Those that `twins` puts in.
    ours.attention: _attention,
    ours.attention_backward: _attention_backward,
    ours.pool: lambda *args: _pool(*args)[0],
    ours.max_pool: lambda c, x, *pool: _pool(c, x, "max", *pool, prop_kind="forward_training"),
    ours.pool_backward: _pool_backward,
    ours.resampled: _resampled,
}
