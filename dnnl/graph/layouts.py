"""Chooses where each tensor's elements would lie, if it were stored.

A primitive gives its results the layout that it prefers, and a map follows its largest argument.
So what a convolution leaves channels-last stays so.
"""

from math import prod

from dnnl.core.errors import invalid
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import MemoryDesc
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import (
    ConcatNode,
    GatherNode,
    InputNode,
    MapNode,
    Node,
    PrimitiveNode,
    ReduceNode,
    UpdateNode,
)
from dnnl.graph.recipe import TensorDesc
from dnnl.graph.strided import Strided, refined, row_major
from dnnl.primitives.convolving import ConvolutionOp


class Layouts:
    """It adds a copy to the graph wherever a tensor is needed in strides that it cannot have."""

    def __init__(self, g: GraphBuilder) -> None:
        self.of: dict[Node, Strided] = {}
        self.stored: set[Node] = set()  # what is read by address, and so cannot be fused away
        self.constants: set[Node] = set()  # what follows from constant inputs alone
        self.homes: dict[Node, Node] = {}  # the concatenation that a piece lies in
        self._g, self._wanted = g, _wanted_layouts(g)
        self._weights: dict[Node, int] = {}  # the size of the tensor that a layout came from
        self._copies: dict[Node, list[tuple[Strided, Node]]] = {}  # of views, by their base
        self._given_out: set[Node] = set()
        nodes, g.nodes = g.nodes, []
        for node in nodes:
            g.label = node.label
            self._lay_out(node)
            g.nodes.append(node)
        self.outputs = [self._output(*each) for each in g.outputs]

    def place(self, node: Node) -> Strided | None:
        """From the number of an element to its offset in its base's memory."""
        layout = self.of.get(node.base)
        return layout and node.index.then(layout)

    def owner(self, tensor: Node) -> Node:
        """The node whose memory it lies in."""
        while isinstance(tensor, UpdateNode) or tensor in self.homes:
            tensor = self.homes.get(tensor) or tensor.args[0]
        return tensor

    def desc(self, node: Node) -> TensorDesc | None:
        if not node.size:
            return TensorDesc(node.dims, row_major(node.dims), 0, node.type)
        if (place := self.place(node)) is None or (strides := place.over(node.dims)) is None:
            return None
        return TensorDesc(node.dims, strides, place.offset, node.type)

    def stored_copy(self, node: Node, layout: Strided | None = None) -> Node:
        copy = self._g.copy(node)
        self._wanted[copy] = layout or self._nearest(node)
        self._lay_out(copy)
        self.stored.add(copy)
        return copy

    def _nearest(self, node: Node) -> Strided:
        """The dense layout of its own dims in which they lie most as they do now."""
        place, dims = self.place(node), tuple(extent for extent in node.dims if extent != 1)
        if place is None or (digits := refined(place.extents, dims)) is None:
            return Strided.identity(node.size)
        pending, closest = list(zip(digits, place.over(digits) or (), strict=True)), list[int]()
        for extent in reversed(dims):
            own = [pending.pop()]
            while prod(size for size, _ in own) != extent:
                own.append(pending.pop())
            closest.insert(0, min((abs(stride) for _, stride in own if stride), default=0))
        return Strided.ordered(dims, Strided(dims, tuple(closest)).order())

    def _addressable(self, node: Node) -> Node:
        """The node, or a view of a copy if strides do not describe it."""
        if node.base.is_on_host or not (self.desc(node) or self._rearranged(node)):
            return self._copied(node)
        self.stored.update([node.base] if node.size else ())
        return node

    def _rearranged(self, node: Node) -> bool:
        """Gives its base a layout that suits this view, if nothing depends on the present one."""
        base, inverse = node.base, node.size == node.base.size and node.index.inverse()
        is_open = base not in self.stored and base not in self._wanted
        if not (is_open and inverse and isinstance(base, MapNode | ReduceNode | ConcatNode)):
            return False
        if (layout := inverse.then(self._nearest(node))) and layout.over(base.dims) is not None:
            self.of[base] = layout
        return self.desc(node) is not None

    def _way(self, node: Node, index: Strided, copy: Node) -> Strided | None:
        """From its elements to those of a copy of a view of its base, if strides can follow it."""
        way = copy.index if index == node.index and copy.size == node.size else None
        if not way and copy.size == node.base.size and (inverse := index.inverse()):
            way = node.index.then(inverse)
        elif not way and copy.size == node.size:
            way = node.index.reordering(index)
        place = way and way.then(self.of[copy])
        return way if place and place.over(node.dims) is not None else None

    def _copied(self, node: Node) -> Node:
        """An earlier copy serves, if it has the same elements."""
        for index, copy in (copies := self._copies.setdefault(node.base, [])):
            if way := self._way(node, index, copy):
                return self._g.view(copy, node.dims, way)
        copies.append((node.index, self.stored_copy(node)))
        return copies[-1][1]

    def _lay_out(self, node: Node) -> None:
        self._weights[node] = node.size
        match node:
            case InputNode():
                self.of[node] = Strided.of(node.dims, node.strides)
                self.constants.update([node] if node.is_constant else ())
            case UpdateNode():
                self.of[node] = self.of[node.args[0]]
                if node.region.then(self.of[node]) is None:
                    raise invalid("update", ": no strides describe this view of the input")
            case PrimitiveNode():
                self._lay_out_primitive(node)
            case GatherNode():
                node.args = self._addressable(node.args[0]), *node.args[1:]
                self._follow(node, ())
            case ReduceNode():
                self._follow(node, ())
            case MapNode() | ConcatNode():
                self._follow(node, node.args)
        sources = [each.base for each in node.args if each.base in self.of or each.base.args]
        if sources and self.constants.issuperset(sources) and not isinstance(node, UpdateNode):
            self.constants.add(node)

    def _follow(self, node: Node, args: tuple[Node, ...]) -> None:
        """Gives it the order of the argument whose own order has the most elements behind it."""
        layout, weight = Strided.identity(node.size), 0
        for arg in args:
            place = self.place(arg)
            if place is None or (own := min(place.footprint, self._weights[arg.base])) <= weight:
                continue
            if not isinstance(node, ConcatNode):
                layout, weight = place.densified(), own
            elif strides := place.over(arg.dims):
                layout, weight = Strided.ordered(node.dims, Strided(arg.dims, strides).order()), own
        wanted = self._wanted.get(node)
        # The pieces of a concatenation, and a reduction's results, are found along their dims.
        if wanted and (isinstance(node, MapNode) or wanted.over(node.dims) is not None):
            layout, weight = wanted, node.size
        self.of[node], self._weights[node] = layout, weight

    def _lay_out_primitive(self, node: PrimitiveNode) -> None:
        """The problem itself says which layouts it chooses, and which it demands."""
        args = [self._addressable(each) for each in node.args]
        fields = node.signature.op.tensor_fields
        free = {each.arg for each in fields if each.any_like and each.parameter}
        descs = {}
        for source, arg in zip(node.sources, args, strict=True):
            is_free = arg.base in self.constants and source in free and arg.size > 1
            desc = self.desc(arg)
            assert desc
            descs[source] = _any(arg) if is_free and _packs(node) else desc.memory_desc()
        for source, result in node.results.items():
            wanted = self._wanted.get(result)
            if strides := wanted and wanted.over(result.dims):
                descs[source] = MemoryDesc(result.dims, result.type, strides=strides)
            else:
                descs[source] = _any(result) if source in free else _row_major(result)
        chosen = node.signature.problem(descs).arguments

        def layout_of(source: int) -> Strided:
            return Strided.of(chosen[source].dims, chosen[source].strides or ())

        for number, (source, arg) in enumerate(zip(node.sources, args, strict=True)):
            if arg.size and chosen[source] is not descs[source]:
                place = self.place(arg)
                if place != layout_of(source):
                    args[number] = self.stored_copy(arg, layout_of(source))
        node.args = tuple(args)
        self.of.update({result: layout_of(source) for source, result in node.results.items()})

    def _spare_copy(self, node: Node, wanted: Strided | None) -> Node | None:
        """One that a primitive needed, and that can be the output too."""
        for index, copy in self._copies.get(node.base, ()):
            way = self._way(node, index, copy) if copy.size == node.size else None
            is_spare = way and way.inverse() and copy not in self._given_out
            if way and is_spare and wanted in (None, way.then(self.of[copy])):
                return self._g.view(copy, node.dims, way)
        return None

    def _output(self, node: Node, strides: Dims | None, is_separate: bool) -> Node:
        if not node.size:
            return self._g.full(node.dims, 0, node.type)
        self._g.label, place, base = node.label, self.place(node), node.base
        wanted = None if strides is None else Strided.of(node.dims, strides)
        wanted = None if wanted and wanted.broadcasts else wanted  # which no store could fill
        is_shared = base in self._given_out or isinstance(base, InputNode | UpdateNode)
        is_whole = node.size == base.size and node.index.inverse() is not None
        if (is_separate and (is_shared or not is_whole)) or (wanted and wanted != place):
            node = self._spare_copy(node, wanted) or self.stored_copy(node, wanted)
        elif not (desc := self.desc(node)) or min(desc.strides, default=0) < 0 or base.is_on_host:
            node = self._spare_copy(node, None) or self.stored_copy(node)
        self.stored.add(node.base)
        self._given_out.add(node.base)
        return node


def _any(node: Node) -> MemoryDesc:
    return MemoryDesc(node.dims, node.type, "any")


def _row_major(node: Node) -> MemoryDesc:
    return MemoryDesc(node.dims, node.type)


def _packs(node: PrimitiveNode) -> bool:
    """Whether it runs faster on the layouts that it chooses."""
    return issubclass(node.signature.op, ConvolutionOp)


def _wanted_layouts(g: GraphBuilder) -> dict[Node, Strided]:
    """Those that would spare a copy later: for an output, or else for a convolution."""
    wanted: dict[Node, Strided] = {}
    for node, strides, _ in g.outputs:
        if strides is not None and node.size and node.size == node.base.size:
            layout, inverse = Strided.of(node.dims, strides), node.index.inverse()
            if inverse and layout.inverse() and (induced := inverse.then(layout)):
                wanted.setdefault(node.base, induced)
    for node in g.nodes:
        if isinstance(node, PrimitiveNode) and _packs(node):
            tensors = [it for it in (*node.args, *node.results.values()) if len(it.dims) > 2]
            # Weights in groups have a dim more, and their data may be better off as it is.
            if len({len(each.dims) for each in tensors}) == 1:
                for each in (it for it in tensors if isinstance(it, MapNode | ConcatNode)):
                    order = 0, *range(2, len(each.dims)), 1
                    wanted.setdefault(each, Strided.ordered(each.dims, order))
    return wanted
