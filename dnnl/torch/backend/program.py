"""Cuts an ATen graph into segments, and writes the code that calls them and PyTorch in turn."""

import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from torch import Tensor, fx

from dnnl.graph.explaining import PartitionInfo
from dnnl.torch.backend import nodes
from dnnl.torch.backend.in_place import write_in_place
from dnnl.torch.backend.nodes import aten, fake, hint, tensors_of
from dnnl.torch.backend.options import CompileOptions
from dnnl.torch.backend.rules.pointwise import CONSTANT_RULES
from dnnl.torch.backend.segment import Segment
from dnnl.torch.backend.translation import reason_against

# One operator for PyTorch, or several for a segment.
_Step: TypeAlias = fx.Node | list[fx.Node]


class Fallback(NamedTuple):
    """An operator that runs in PyTorch."""

    operator: str
    reason: str

    def __str__(self) -> str:
        return f"{self.operator}: {self.reason}"


class AtenProgram:
    """Views and arithmetic on sizes belong to no step. Whoever needs one repeats it.

    So a segment's outputs are whole tensors, and their views alias as they do in PyTorch. But the
    graph's outputs in `free` are only saved, and may have any memory and layout. With `has_guards`,
    its inputs have the strides that were traced.
    """

    def __init__(
        self,
        module: fx.GraphModule,
        options: CompileOptions,
        *,
        free: Collection[fx.Node] = (),
        has_guards: bool = True,
    ) -> None:
        self.segments: list[Segment] = []
        self.fallbacks: list[Fallback] = []
        self._module, self._options, self._free = module, options, free
        write_in_place(module.graph, options.fallback)
        self._nodes = [it for it in module.graph.nodes if it.target not in nodes.CHECKED_ALREADY]
        self._foreign = self._foreign_nodes()
        self._given = [each for each in self._nodes if each.op in ("placeholder", "get_attr")]
        self._guarded = set(self._given if has_guards else ())
        self._graph = fx.Graph()
        self._copies: dict[fx.Node, fx.Node] = {}
        self._write()

    def function(self) -> Callable[[list[Any]], Any]:
        """It takes its arguments out of the list, as AOTAutograd's boxed functions do."""
        forward = fx.GraphModule(self._module, self._graph).forward

        def boxed(arguments: list[Any]) -> Any:
            return forward(arguments)

        boxed._boxed_call = True  # type: ignore[attr-defined]
        return boxed

    def partitions(self, strides: dict[str, Sequence[int]]) -> list[PartitionInfo]:
        """`strides` are those of the saved tensors, by name. A forward pass adds its own."""
        alone = "dnnl.torch", 0, "a function of dnnl.torch runs by itself", ""
        found: list[PartitionInfo] = []
        for segment in self.segments:
            executable = segment.as_traced(strides)
            found += executable.partitions()
            pairs = zip(segment.outputs, executable.outputs, strict=True)
            strides |= {node.name: desc.strides for node, (_, desc) in pairs if node in self._free}
        own = (each for each in self._nodes if each in self._foreign and _is_ours(each))
        return found + [PartitionInfo((nodes.name_of(each),), *alone) for each in own]

    def _foreign_nodes(self) -> set[fx.Node]:
        has_gpu = any(each.is_cuda for each in tensors_of(*self._nodes))
        foreign: set[fx.Node] = set()
        for node in (each for each in self._nodes if each.op == "call_function"):
            if nodes.is_item(node):
                foreign.update([node] if node.args[0] in foreign else ())
            elif nodes.is_number(node):
                continue
            elif has_gpu and _has_only_host_scalars(node):
                foreign.add(node)
            elif reason := reason_against(node, self._options.fallback):
                foreign.add(node)
                self.fallbacks += [Fallback(nodes.name_of(node), reason)] * _computes(node)
        return foreign

    def _is_repeated(self, node: fx.Node) -> bool:
        is_ours = node.op == "call_function" and node not in self._foreign
        return is_ours and (nodes.is_view(node) or nodes.is_number(node))

    def _steps(self) -> Iterator[_Step]:
        """What needs nothing of the open segment goes before it, and so does not cut it."""
        members: list[fx.Node] = []
        inside: set[fx.Node] = set()
        # A segment takes such a view for a tensor of its own, and so may write before it reads.
        aliased = {nodes.base_of(each) for each in self._foreign if nodes.is_view(each)}
        for node in (each for each in self._nodes if each.op == "call_function"):
            depends = not inside.isdisjoint(node.all_input_nodes)
            if self._is_repeated(node):
                inside.update([node] * depends)
                continue
            if node in self._foreign:
                cuts = depends or nodes.writes(node) or any(map(nodes.writes, members))
            elif nodes.is_item(node):
                continue
            else:
                cuts = bool(members) and nodes.device_of(node) != nodes.device_of(members[0])
                cuts |= nodes.writes(node) and nodes.base_of(node) in aliased
            if cuts and members:
                yield members
                members, inside = [], set()
            if node in self._foreign:
                yield node
            else:
                with_results = [node, *filter(nodes.is_item, node.users)]
                members += with_results
                inside.update(with_results)
        yield from filter(None, [members])

    def _write(self) -> None:
        graph, arguments = self._graph, self._graph.placeholder("arguments")
        for node in self._given:
            if node.op == "get_attr":
                self._copies[node] = graph.node_copy(node)
        for place, node in enumerate(it for it in self._given if it.op == "placeholder"):
            if node.users:
                self._copies[node] = graph.call_function(operator.getitem, (arguments, place))
        graph.call_method("clear", (arguments,))
        for step in self._steps():
            if isinstance(step, list):
                self._write_segment(step)
            else:
                self._outside(step)
        graph.output(fx.node.map_arg(self._nodes[-1].args[0], self._outside))

    def _outside(self, node: fx.Node) -> fx.Node:
        if node not in self._copies:
            self._copies[node] = copy = self._graph.node_copy(node, self._outside)
            if node.target in (aten.view.default, aten._unsafe_view.default):
                copy.target = aten.reshape.default  # a kernel's strides may not be the traced ones
        return self._copies[node]

    def _write_segment(self, members: list[fx.Node]) -> None:
        graph, inside = self._graph, set(members)
        updates = [each for each in members if nodes.writes(each)]
        results = [it for it in members if not nodes.writes(it) and self._leaves(it, inside)]
        saved = {each: self._only_saved(each, inside) for each in results}
        outputs, free = [saved[each] or each for each in results], set(filter(None, saved.values()))
        inputs = list(dict.fromkeys(self._sources([*members, *outputs], inside, set())))
        has_graphs = self._options.cuda_graphs
        segment = Segment(members, inputs, outputs, self._guarded, free, has_graphs)
        self.segments.append(segment)

        def on_device(node: fx.Node) -> fx.Node:
            if fake(node).device == segment.device:
                return self._outside(node)
            return graph.call_method("to", (self._outside(node), segment.device, None, True))

        tensors = graph.call_function(_as_list, tuple(map(on_device, segment.tensors)))
        numbers = map(self._outside, segment.numbers)
        returned = graph.call_function(_named(segment), (tensors, *numbers))
        for place, node in enumerate(outputs):
            self._copies[node] = graph.call_function(operator.getitem, (returned, place))
        for node in (each for each in updates if each.users):
            self._copies[node] = self._outside(node.args[0])

    def _sources(
        self, users: Sequence[fx.Node], inside: set[fx.Node], seen: set[fx.Node]
    ) -> Iterator[fx.Node]:
        for node in (it for user in users for it in user.all_input_nodes if it not in inside):
            if not self._is_repeated(node):
                yield node
            elif node not in seen:
                seen.add(node)
                yield from self._sources([node], inside, seen)

    def _outer_users(
        self, node: fx.Node, inside: set[fx.Node]
    ) -> Iterator[tuple[fx.Node, fx.Node]]:
        """Each with what it uses: the node itself, or a view of it."""
        for user in node.users:
            if self._is_repeated(user):
                yield from self._outer_users(user, inside)
            elif user not in inside and user.target not in nodes.CHECKED_ALREADY:
                yield user, node

    def _leaves(self, node: fx.Node, inside: set[fx.Node]) -> bool:
        return any(self._outer_users(node, inside))

    def _only_saved(self, node: fx.Node, inside: set[fx.Node]) -> fx.Node | None:
        """The node, or one view of all of it, if that is free and nothing else needs it."""
        (user, used), *others = self._outer_users(node, inside)
        if others or user.op != "output" or used not in self._free or nodes.is_number(used):
            return None
        is_whole = hint(fake(used).numel()) == hint(fake(node).numel())
        has_sizes = all(each in self._copies for each in self._sources([used], inside, set()))
        return used if is_whole and has_sizes else None


def _as_list(*tensors: Tensor) -> list[Tensor]:
    """A step of its own, so that the caller's names are gone before the segment runs."""
    return list(tensors)


def _named(segment: Segment) -> Callable[..., Any]:
    def dnnl_segment(*arguments: Any) -> Any:
        return segment(*arguments)

    return dnnl_segment


def _has_only_host_scalars(node: fx.Node) -> bool:
    tensors = tensors_of(node, *node.all_input_nodes)
    return all(each.is_cpu and not each.dim() for each in tensors)


def _is_ours(node: fx.Node) -> bool:
    return getattr(node.target, "namespace", None) == "dnnl"


def _computes(node: fx.Node) -> bool:
    """Views, allocations, constants, transfers and dnnl's own operators are no fallbacks."""
    moves = node.target in (aten._to_copy.default, aten.copy_.default) and not nodes.device_of(node)
    is_constant = nodes.look_up(CONSTANT_RULES, node) is not None
    is_free = nodes.is_view(node) or is_constant or moves or _is_ours(node)
    return bool(tensors_of(node) or nodes.writes(node)) and not is_free
