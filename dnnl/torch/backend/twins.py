"""Puts functions of `dnnl.torch` in place of PyTorch's, before autograd takes them apart.

By then attention would be one of five operators, chosen for PyTorch's kernels, and a max pool
would save eight bytes for each result where ours saves one.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map

import dnnl.torch
from dnnl.core.errors import Error
from dnnl.torch.backend.nodes import order_of

Function = Callable[..., Any]
_NAMES = (
    "scaled_dot_product_attention",
    "interpolate",
    "local_response_norm",
    *(f"{kind}_pool{rank}d" for kind in ("max", "avg") for rank in (1, 2, 3)),
)


def _adaptive_pool(rank: int, input: Tensor, output_size: Any) -> Any:
    """A global pool is a mean, which fuses."""
    sizes = output_size if isinstance(output_size, tuple | list) else [output_size]
    if all(type(each) is int and each == 1 for each in sizes):
        return input.mean(list(range(-rank, 0)), keepdim=True)
    return getattr(dnnl.torch, f"adaptive_avg_pool{rank}d")(input, output_size)


def _encoder_layer(x: Tensor, width: int, heads: int, *others: Any) -> Tensor:
    """What `TransformerEncoderLayer` calls in inference."""
    projection, mixing, (is_gelu, is_norm_first, eps) = others[:2], others[2:4], others[4:7]
    norms, expansion, contraction = (others[7:9], others[9:11]), others[11:13], others[13:15]
    mask, mask_type = (*others[15:], None, None)[:2]
    if mask is not None:
        mask = (mask[:, None, None] if mask_type == 1 else mask) == 0

    def attend(x: Tensor) -> Tensor:
        q, k, v = (
            functional.linear(x, *projection).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        )
        joined = dnnl.torch.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)
        return functional.linear(joined, *mixing)

    def feed_forward(x: Tensor) -> Tensor:
        activation = functional.gelu if is_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *expansion)), *contraction)

    for block, (weight, bias) in zip((attend, feed_forward), norms, strict=True):
        norm = partial(
            functional.layer_norm, normalized_shape=[width], weight=weight, bias=bias, eps=eps
        )
        x = x + block(norm(x)) if is_norm_first else norm(x + block(x))
    return x


_TWINS = {getattr(functional, name): getattr(dnnl.torch, name) for name in _NAMES} | {
    getattr(functional, f"adaptive_avg_pool{rank}d"): partial(_adaptive_pool, rank)
    for rank in (1, 2, 3)
}
_TWINS |= {getattr(torch, name): getattr(dnnl.torch, name) for name in _NAMES if "max_" in name}
_TWINS[torch._transformer_encoder_layer_fwd] = _encoder_layer


def use_twins(graph: GraphModule, has_fallback: bool) -> None:
    """Changes Dynamo's graph, and those nested in it."""
    for module in (each for each in graph.modules() if isinstance(each, GraphModule)):
        before = [node.target for node in module.graph.nodes]
        for node in module.graph.nodes:
            result = node.meta.get("example_value")
            result = result[0] if isinstance(result, tuple) and result else result
            if node.op != "call_function" or not _is_plain(result):
                continue
            if node.target in _TWINS:
                node.target = _in_order(_twin(node.target, has_fallback), order_of(result))
            elif node.target is functional.multi_head_attention_forward:
                node.target = _with_twin_attention(node.target, has_fallback)
        if before != [node.target for node in module.graph.nodes]:
            module.recompile()


def _is_plain(result: Any) -> bool:
    return (
        isinstance(result, torch._subclasses.FakeTensor)
        and result.is_floating_point()
        and result.device.type in ("cpu", "cuda")
        and not has_free_unbacked_symbols(result)
    )


def _twin(original: Function, has_fallback: bool) -> Function:
    def twin(*args: Any, **kwargs: Any) -> Any:
        try:
            return _TWINS[original](*args, **kwargs)
        except Error:  # such as an option that is not offered
            # Attention that is written out is slower than PyTorch's, but has rules.
            with nullcontext() if has_fallback else sdpa_kernel(SDPBackend.MATH):
                return original(*args, **kwargs)

    return twin


def _in_order(function: Function, order: list[int]) -> Function:
    """The views that follow were traced for the original's strides."""

    def reordered(result: Tensor) -> Tensor:
        if (stored := result.permute(order)).is_contiguous():
            return result
        return stored.contiguous().permute([*map(order.index, range(len(order)))])

    def twin(*args: Any, **kwargs: Any) -> Any:
        return tree_map(reordered, function(*args, **kwargs))

    return twin


def _with_twin_attention(original: Any, has_fallback: bool) -> Function:
    """Dynamo does not look into this function, so a copy of it finds the twin by the usual name."""
    attention = _twin(functional.scaled_dot_product_attention, has_fallback)
    names = original.__globals__ | {"scaled_dot_product_attention": attention}
    names["has_torch_function"] = lambda _: False  # or tracing would call the original
    copy = FunctionType(original.__code__, names, argdefs=original.__defaults__)

    def twin(*args: Any, **kwargs: Any) -> Any:
        return copy(*args, **kwargs)

    return twin
