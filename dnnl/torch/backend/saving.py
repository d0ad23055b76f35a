"""What the forward pass saves for the backward one, and what that computes again."""

from collections.abc import Iterable
from typing import Any

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from dnnl.torch.backend import nodes
from dnnl.torch.backend.nodes import aten, fake
from dnnl.torch.backend.rules import rule_of
from dnnl.torch.backend.rules.pointwise import RANDOM_RULES

_BATCH_NORM = aten._native_batch_norm_legit_functional.default


def cut(joint: fx.GraphModule, inputs: Any, **given: Any) -> Any:
    """The forward graph and the backward one."""
    graph = joint.graph
    for node in graph.find_nodes(op="call_function", target=aten.alias.default):
        if all(each.op != "output" for each in node.users):
            node.replace_all_uses_with(node.args[0])
    for norm in graph.find_nodes(op="call_function", target=_BATCH_NORM):
        _normalize_in_steps(norm)
    for write in graph.find_nodes(op="call_function", target=aten.copy_.default):
        # The backward pass would compute these again from the input's new values.
        _mark(nodes.readers(nodes.base_of(write)), CheckpointPolicy.MUST_SAVE)
    for attention in graph.find_nodes(op="call_function", target=torch.ops.dnnl.attention.default):
        _, key, value, mask = attention.args[:4]
        again = *_repetition(key), *_repetition(value), *_making_of(mask)
        _mark(again, CheckpointPolicy.MUST_RECOMPUTE)
    return min_cut_rematerialization_partition(joint, inputs, **given)


def free_of_layout(forward: fx.GraphModule, backward: fx.GraphModule, results: int) -> set[str]:
    """The names of the saved tensors that only rules read. PyTorch may rely on traced strides."""

    def meets_only_rules(node: fx.Node) -> bool:
        users = [each for each in node.users if each.target not in nodes.CHECKED_ALREADY]
        known = all(rule_of(it) or nodes.is_number(it) or nodes.is_item(it) for it in users)
        return known and all(meets_only_rules(each) for each in users if nodes.is_view(each))

    returned = forward.graph.output_node().args[0][:results]
    saved = backward.graph.find_nodes(op="placeholder")
    free = {each.name for each in saved if meets_only_rules(each)}
    return free - {each.name for each in returned if isinstance(each, fx.Node)}


def _mark(chosen: Iterable[fx.Node], policy: CheckpointPolicy) -> None:
    for each in (it for it in chosen if it.op == "call_function" and not nodes.writes(it)):
        each.meta.setdefault("recompute", policy)
        each.meta.setdefault("ac_graph_id", 0)


def _normalize_in_steps(norm: fx.Node) -> None:
    """An activation's gradient may need the result. In steps, that follows from the saved input."""
    x, weight, bias, _, _, is_training = norm.args[:6]
    y, mean, factor = map({each.args[1]: each for each in norm.users}.get, range(3))
    if not (is_training and y and mean and factor) or fake(mean).itemsize < 4:
        return
    is_needed = len(y.users) > 1 or all(map(_is_saved_only_as_a_mask, y.users))
    if not (is_needed and all(map(_is_pointwise, y.users))):
        return

    def call(operator: Any, *args: Any, **kwargs: Any) -> fx.Node:
        node = norm.graph.call_function(operator, args, kwargs)
        value = operator(*fx.node.map_arg(args, fake), **kwargs)
        node.meta = {key: it for key, it in y.meta.items() if key != "tensor_meta"} | {"val": value}
        return node

    def along_channels(vector: fx.Node) -> fx.Node:
        return call(aten.view.default, vector, [-1, *[1] * (fake(x).dim() - 2)])

    with norm.graph.inserting_before(max(y, mean, factor).next):
        scale = call(aten.mul.Tensor, factor, weight) if weight else factor
        result = call(aten.sub.Tensor, x, along_channels(mean))
        result = call(aten.mul.Tensor, result, along_channels(scale))
        result = call(aten.add.Tensor, result, along_channels(bias)) if bias else result
        y.replace_all_uses_with(call(aten._to_copy.default, result, dtype=fake(y).dtype))


def _is_pointwise(node: fx.Node) -> bool:
    is_cast = node.target is aten._to_copy.default
    return is_cast or torch.Tag.pointwise in getattr(node.target, "tags", ())


def _is_saved_only_as_a_mask(node: fx.Node) -> bool:
    """As a ReLU is, before a pooling. A convolution's gradient needs its values."""
    is_convolved = any(each.target is aten.convolution.default for each in node.users)
    return node.target is aten.relu.default and not is_convolved


def _repetition(node: fx.Node) -> list[fx.Node]:
    """Models repeat their keys and values for each group of heads. Attention needs no such copy."""
    chain: list[fx.Node] = []
    while nodes.is_view(node) or node.target in (aten.clone.default, aten._to_copy.default):
        chain, node = [*chain, node], node.args[0]
    while chain and chain[-1].target is not aten.expand.default:
        chain.pop()
    return chain


def _making_of(mask: fx.Node | None) -> set[fx.Node]:
    """The steps on truths and integers that lead to it, from which a causal mask is recognized."""
    found, pending = set[fx.Node](), [mask] if mask else []
    while pending:
        node = pending.pop()
        is_exact = not any(
            each.is_floating_point() for each in nodes.tensors_of(node, *node.all_input_nodes)
        )
        if (
            node not in found
            and is_exact
            and rule_of(node)
            and not nodes.look_up(RANDOM_RULES, node)
        ):
            found.add(node)
            pending += node.all_input_nodes
    return found
