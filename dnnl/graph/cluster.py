"""A partition as it grows: the program that it runs at each position, and what that accesses."""

import copy
from collections.abc import Container
from itertools import groupby
from math import prod
from typing import NamedTuple

from dnnl.core.errors import Declined, require
from dnnl.core.instruction import Instruction
from dnnl.graph.layouts import Layouts
from dnnl.graph.nodes import (
    ConstantNode,
    GatherNode,
    IotaNode,
    MapNode,
    Node,
    PrimitiveNode,
    ReduceNode,
    ViewNode,
)
from dnnl.graph.strided import Strided, refined

# The extents of the runs of digits that a reduction keeps or does not, each with which it is.
Pattern = list[tuple[int, bool]]


class Member(NamedTuple):
    """Computes `value` into a region of `tensor`. All but a piece or an update is its own value."""

    tensor: Node
    value: Node
    region: Strided

    @property
    def size(self) -> int:
        """Of the positions that it takes."""
        is_reduction = self.value is self.tensor and isinstance(self.value, ReduceNode)
        return self.value.args[0].size if is_reduction else self.value.size


class Access(NamedTuple):
    """The parameter of a load or a store. Its functions start from the cluster's position."""

    tensor: Node
    element: Strided  # to the number of the tensor's element
    place: Strided


def pattern_of(index: Strided) -> Pattern:
    runs = groupby(zip(index.extents, index.strides, strict=True), lambda digit: bool(digit[1]))
    return [(prod(extent for extent, _ in digits), is_kept) for is_kept, digits in runs]


def _composed(inner: Strided, outer: Strided) -> Strided:
    if (whole := inner.then(outer)) is None:
        raise Declined("no strides describe a reshape between them")
    return whole


class Cluster:
    """With a `primitive`, the positions are its results, and the program is its epilogue."""

    def __init__(self, layouts: Layouts, inlined: Container[Node], size: int) -> None:
        self._layouts, self._inlined, self.size = layouts, inlined, size
        self.extents = Strided.identity(size).extents  # the digits of a position
        self.primitive: PrimitiveNode | None = None
        self.program: list[Instruction] = []
        self.labels: dict[str, None] = {}
        # The instruction that has a node's elements, for each order in which it was asked for.
        self.known: dict[Node, tuple[tuple[Strided, int], ...]] = {}
        self._numbers: dict[Instruction, int] = {}

    @classmethod
    def around(cls, node: PrimitiveNode, layouts: Layouts, inlined: Container[Node]) -> "Cluster":
        first = next(iter(node.results.values()))
        cluster = cls(layouts, inlined, first.size)
        cluster.primitive, cluster.labels = node, dict.fromkeys([*node.replaces, node.label])
        if len(node.results) == 1:
            cluster.program.append(Instruction("result", first.type))
            cluster.known[first] = ((first.index, 0),)
            cluster._store(first, first.index, 0)
        return cluster

    @property
    def patterns(self) -> dict[int, Pattern]:
        """Of each reduction, by its instruction."""
        program = enumerate(self.program)
        return {number: pattern_of(it.parameter) for number, it in program if it.is_reduction}

    @property
    def rows(self) -> Pattern | None:
        """That of its reductions. If they differ, the rows are along the innermost digit."""
        patterns = list(self.patterns.values())
        return next(
            (each for each in patterns if not each[-1][1]), patterns[0] if patterns else None
        )

    def accesses(self, *functions: str) -> list[Access]:
        return [each.parameter for each in self.program if each.function in functions]

    def sources(self) -> list[Node]:
        """The tensors that it reads."""
        given = (each.base for each in self.primitive.args if each.size) if self.primitive else ()
        return [*given, *(each.tensor for each in self.accesses("load", "scalar", "gather"))]

    def joined(self, member: Member, index: Strided) -> "Cluster":
        """A larger cluster. `index` leads from a position of this one to one of the member."""
        new = copy.copy(self)
        new.program, new.labels = [*self.program], self.labels.copy()
        new.known, new._numbers = self.known.copy(), self._numbers.copy()
        tensor, node, region = member
        if node is not tensor:
            value = new._evaluate(node, index)
        else:
            if isinstance(node, ReduceNode):
                require(not index.broadcasts, "it reduces the results of a reduction")
                term, index = new._evaluate(node.args[0], index), _composed(index, node.projection)
                function = f"reduce_{node.function}"
                value = new._emit(Instruction(function, node.type, (term,), new._split(index)))
            else:
                value = new._compute(node, index)
            new.known[node] = ((index, value),)
        new.labels[tensor.label] = None
        new._store(tensor, _composed(index, region), value)
        return new

    def _emit(self, instruction: Instruction) -> int:
        number = len(self.program)
        if instruction.parameter is None:  # a parameter may hold sizes, which must not be hashed
            number = self._numbers.setdefault(instruction, number)
        if number == len(self.program):
            self.program.append(instruction)
        return number

    def _split(self, function: Strided) -> Strided:
        """Cuts the positions into digits that it has a stride for."""
        if (extents := refined(self.extents, function.extents)) is None:
            raise Declined("their dims do not nest")
        self.extents = extents
        return function

    def _access(self, tensor: Node, index: Strided) -> Access:
        return Access(tensor, index, self._split(_composed(index, self._layouts.of[tensor])))

    def _store(self, tensor: Node, index: Strided, value: int) -> None:
        self._emit(Instruction("store", tensor.type, (value,), self._access(tensor, index)))

    def _evaluate(self, node: Node, index: Strided) -> int:
        if isinstance(node, ViewNode):
            return self._evaluate(node.base, _composed(index, node.index))
        for known, value in self.known.get(node, ()):
            if known == index:
                return value
        if isinstance(node, ConstantNode):
            value = self._emit(Instruction("constant", node.type, (), node.value))
        elif isinstance(node, IotaNode):
            value = self._emit(Instruction("index", node.type, (), self._split(index)))
        elif node in self._inlined:
            value = self._compute(node, index)
        else:
            function = "scalar" if node.is_on_host else "load"
            value = self._emit(Instruction(function, node.type, (), self._access(node, index)))
        self.known[node] = *self.known.get(node, ()), (index, value)
        return value

    def _compute(self, node: Node, index: Strided) -> int:
        if isinstance(node, GatherNode):
            table, *indices = node.args
            args = tuple(self._evaluate(each, index) for each in indices)
            desc = self._layouts.desc(table)
            assert desc
            whole = Access(table.base, table.index, Strided(desc.dims, desc.strides, desc.offset))
            instruction = Instruction("gather", node.type, args, whole)
        else:
            assert isinstance(node, MapNode)
            args = tuple(self._evaluate(each, index) for each in node.args)
            instruction = Instruction(node.function, node.type, args)
        self.labels[node.label] = None
        is_same = instruction.function == "copy" and node.type is node.args[0].type
        return args[0] if is_same else self._emit(instruction)
