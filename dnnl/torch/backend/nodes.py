"""What the back end asks of the nodes of an FX graph, and of their fake tensors."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols, is_concrete_int
from torch.utils._pytree import tree_leaves

T = TypeVar("T")

aten = torch.ops.aten
CHECKED_ALREADY = {aten._assert_tensor_metadata.default}  # by tracing
_INDEXING = aten.index.Tensor, aten.index_put.default
NUMBERS = int, float, torch.SymInt, torch.SymFloat, torch.SymBool


def fake(node: Node) -> Any:
    return node.meta.get("val")


def tensors_of(*nodes: Node) -> list[Tensor]:
    values = (fake(each) for each in nodes)
    nested = (tree_leaves(it) if isinstance(it, tuple | list) else [it] for it in values)
    return [each for leaves in nested for each in leaves if isinstance(each, Tensor)]


def name_of(node: Node) -> str:
    """Such as `aten.add`."""
    packet = getattr(node.target, "overloadpacket", None)
    return str(packet) if packet else getattr(node.target, "__name__", str(node.target))


def label_of(node: Node) -> str:
    """The operator that the model called, which PyTorch may have decomposed into this one."""
    original = node.meta.get("original_aten")
    return str(getattr(original, "overloadpacket", None) or name_of(node))


def look_up(table: Mapping[object, T], node: Node) -> T | None:
    """An entry is for one overload, or else for all."""
    return table.get(node.target) or table.get(getattr(node.target, "overloadpacket", None))


def device_of(node: Node) -> Any:
    """None if it has several. Indices, and tensors of no dims, may be on the CPU beside others."""
    indices = node.args[1] if node.target in _INDEXING else ()
    others = tensors_of(*(each for each in node.all_input_nodes if each not in indices))
    arguments = (it for it in others if it.dim() or not it.is_cpu)
    devices = {each.device for each in (*tensors_of(node), *arguments)}
    return devices.pop() if len(devices) == 1 else None


def base_of(node: Node) -> Node:
    return base_of(node.args[0]) if is_view(node) or node.target is aten.copy_.default else node


def readers(node: Node) -> Iterator[Node]:
    """Its users, and those of its views."""
    for user in node.users:
        yield from readers(user) if is_view(user) else [user]


def is_item(node: Node) -> bool:
    return node.target is operator.getitem


def is_view(node: Node) -> bool:
    return is_view(node.args[0]) if is_item(node) else getattr(node.target, "is_view", False)


def is_number(node: Node) -> bool:
    """Whether it is a size, or arithmetic on sizes."""
    if node.op != "call_function" or is_item(node) or not isinstance(fake(node), NUMBERS):
        return False
    if node.target in (aten.sym_size.int, aten.sym_numel.default):
        return not has_free_unbacked_symbols(fake(node.args[0]))
    return not tensors_of(*node.all_input_nodes)


def writes(node: Node) -> bool:
    return bool(getattr(getattr(node.target, "_schema", None), "is_mutable", False))


def hint(number: Any) -> Any:
    """What a symbolic number was when the graph was traced. None if it depends on data."""
    return number if isinstance(number, int | float) else number.node.hint


def is_static(value: Any) -> bool:
    return isinstance(value, Tensor) and all(map(is_concrete_int, (*value.shape, *value.stride())))


def order_of(tensor: Tensor) -> list[int]:
    """Its dims, from the outermost in memory."""
    steps = [(-hint(step), -hint(n)) for step, n in zip(tensor.stride(), tensor.shape, strict=True)]
    return sorted(range(len(steps)), key=steps.__getitem__)
