"""Gives attention its keys and values as they were before their heads were repeated."""

from collections.abc import Iterator
from math import prod

from dnnl.core.enums import Arg
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.cluster import pattern_of
from dnnl.graph.inlining import widens
from dnnl.graph.nodes import MapNode, Node, PrimitiveNode, ReduceNode, Users, users_of
from dnnl.primitives.sdpa import SdpaBackwardOp, SdpaForwardOp

_GRADIENTS = Arg.DIFF_KEYS, Arg.DIFF_VALUES


def _repeats(node: Node) -> int:
    """How many neighbouring heads are the same."""
    digits = list(zip(node.index.extents, node.index.strides, strict=True))
    head = prod(node.dims[2:])
    while digits and head > 1 and head % digits[-1][0] == 0:
        head //= digits.pop()[0]
    return digits[-1][0] if head == 1 and digits and not digits[-1][1] else 1


def _uncast(g: GraphBuilder, node: Node, users: Users) -> Node:
    """Autocast converts the heads after they are repeated."""
    base = node.base
    is_cast = isinstance(base, MapNode) and base.function == "cast" and base in users
    return g.view(base.args[0], node.dims, node.index) if is_cast and _repeats(node) == 1 else node


class GroupedHeads:
    """A rule. A backward pass qualifies if its gradients are only ever summed over the repeats."""

    def __init__(self, g: GraphBuilder) -> None:
        self._users, self._outputs = users_of(g.nodes), {each.node.base for each in g.outputs}
        self._replacements: dict[Node, Node] = {}

    def __call__(self, g: GraphBuilder, node: Node, users: Users) -> Node | None:
        if isinstance(node, PrimitiveNode) and node.signature.op in (SdpaForwardOp, SdpaBackwardOp):
            self._group(g, node, users)
        found = self._replacements.get(node)
        return found and g.cast(g.reshape(found, node.dims), node.type)

    def _group(self, g: GraphBuilder, node: PrimitiveNode, users: Users) -> None:
        inputs = dict(zip(node.sources, node.args, strict=True))
        key, value = (_uncast(g, inputs[arg], users) for arg in (Arg.KEYS, Arg.VALUES))
        repeats, heads = _repeats(key), key.dims[1]
        if repeats == 1 or repeats != _repeats(value) or heads % repeats:
            return
        gradients = [node.results[arg] for arg in _GRADIENTS if arg in node.results]
        if not all(self._is_summed(each, repeats) for each in gradients):
            return
        for arg, each in ((Arg.KEYS, key), (Arg.VALUES, value)):
            inputs[arg] = g.cast(g.slice(each, 1, 0, heads, repeats), inputs[arg].type)
        outputs = {arg: (each.dims, each.type) for arg, each in node.results.items()}
        for arg, own in zip(_GRADIENTS, (Arg.KEYS, Arg.VALUES), strict=True):
            outputs |= {arg: (inputs[own].dims, outputs[arg][1])} if gradients else {}
        op, attr, params = node.signature
        for number, result in g.call(op, inputs, outputs, attr, **dict(params)).items():
            old = node.results[number]
            replaced = [user for user, _ in self._last_users(old)] if old in gradients else [old]
            self._replacements |= dict.fromkeys(replaced, result)
            if isinstance(call := result.args[0], PrimitiveNode):
                call.replaces = node.replaces

    def _last_users(self, node: Node) -> Iterator[tuple[Node, Node]]:
        """Past a cast that only widens it."""
        for user, arg in self._users[node]:
            is_passed = widens(user) and arg.index == node.index and user not in self._outputs
            yield from self._last_users(user) if is_passed else [(user, arg)]

    def _is_summed(self, gradient: Node, repeats: int) -> bool:
        head = prod(gradient.dims[2:])
        return gradient not in self._outputs and all(
            isinstance(user, ReduceNode)
            and (user.function, arg.index) == ("sum", gradient.index)
            and pattern_of(user.projection)[-2:] == [(repeats, False), (head, True)]
            and user.size * repeats == gradient.size
            for user, arg in self._last_users(gradient)
        )
