"""A partition as it grows: the program that it runs at each position, and what that accesses."""

import copy
from collections.abc import Container
from itertools import groupby
from math import prod
from typing import NamedTuple

from dnnl.core.data_type import INTEGERS, ITEM_SIZES, SMALL_TYPES, DataType
from dnnl.core.enums import Arg
from dnnl.core.errors import Declined, require
from dnnl.core.instruction import Instruction
from dnnl.graph import tuning
from dnnl.graph.layouts import Layouts
from dnnl.graph.nodes import (
    ConstantNode,
    GatherNode,
    InputNode,
    IotaNode,
    MapNode,
    Node,
    PrimitiveNode,
    ReduceNode,
    UpdateNode,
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
        self.rows: Pattern | None = None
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
        new._check_update(tensor)
        new._check_reductions(is_alone=not self.program)
        if self.program:
            new._check_limits()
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
            function = "scalar" if isinstance(node, InputNode) and node.is_on_host else "load"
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

    def _check_update(self, tensor: Node) -> None:
        """A thread may overwrite only the element that it alone reads."""
        if not isinstance(tensor, UpdateNode):
            return
        old, written = tensor.args[0], self.program[-1].parameter.element
        is_factor = self.primitive and any(each.base is old for each in self.primitive.args)
        require(not is_factor, "it overwrites an input of the primitive")
        stale: set[int] = set()  # what is computed from the old contents
        for number, (function, _, args, access) in enumerate(self.program):
            is_old = function in ("load", "gather") and access.tensor is old
            if is_old:
                is_own = function == "load" and access.element == written
                require(is_own, "it overwrites what other threads read")
            stale.update([number] if is_old or not stale.isdisjoint(args) else ())
        # Reductions may take several kernels, and a later one would read the new contents.
        if any(each.is_reduction for each in self.program):
            ends = (self.program[each] for each in stale)
            others = (it for it in ends if it.function == "store" or it.is_reduction)
            is_last = all(
                it.function == "store" and it.args == self.program[-1].args for it in others
            )
            require(is_last, "it overwrites what a reduction's kernels read")

    def _streamed(self) -> list[Access]:
        """The stores and then the loads that have an element for each position."""
        accesses = [*self.accesses("store"), *self.accesses("load")]
        return [each for each in accesses if not each.place.broadcasts]

    def _check_reductions(self, is_alone: bool) -> None:
        """They run along the rows. Some sums may run down the columns, but nothing follows them."""
        patterns = {
            i: pattern_of(it.parameter) for i, it in enumerate(self.program) if it.is_reduction
        }
        if not patterns:
            return
        require(self.primitive is None, "a primitive's epilogue takes no reduction")
        rows = next(iter(patterns.values()))
        if any(each != rows for each in patterns.values()):
            across = [(extent, not is_kept) for extent, is_kept in rows]
            rows, across = (across, rows) if rows[-1][1] else (rows, across)
            is_inner = len(rows) == 2 and all(it.place.innermost == 1 for it in self._streamed())
            are_two = all(each in (rows, across) for each in patterns.values())
            require(is_inner and are_two, "it reduces along other axes")
            sums = {number for number, each in patterns.items() if each == across}
            is_plain = all(self.program[each].function == "reduce_sum" for each in sums)
            require(is_plain and len(sums) <= tuning.MAX_COLUMN_SUMS, "it reduces along other axes")
            for number, each in enumerate(self.program):
                if each.function != "store" and not sums.isdisjoint(each.args):
                    require(each.function in ("cast", "copy"), "it needs sums down the columns")
                    sums.add(number)
        self.rows = rows
        if is_alone:
            return
        require(len(self._streamed()) <= tuning.MAX_ROW_OPERANDS, "a row has too many tensors")
        later: set[int] = set()
        for number, each in enumerate(self.program):
            if follows := not later.isdisjoint(each.args):
                length = prod(extent for extent, is_kept in rows if not is_kept)
                is_short = not each.is_reduction or length <= tuning.MAX_ROW
                require(is_short, "its rows are too long to stay on chip")
            later.update([number] if follows or each.is_reduction else ())

    def _check_limits(self) -> None:
        stores, operands = self.accesses("store"), len(self.accesses("load", "gather", "store"))
        is_small = self.size <= tuning.MAX_SMALL_SIZE and len(self.extents) <= 1 and not self.rows
        most = tuning.MAX_SMALL_OPERANDS if is_small else tuning.MAX_OPERANDS
        require(operands <= most, "the kernel would have too many tensors")
        require(len(self.program) <= tuning.MAX_INSTRUCTIONS, "the kernel would be too long")
        # A map can transpose what it loads, but nothing else can.
        ordered = self._streamed() if self.rows or self.primitive else stores
        first, *others = [each.place.innermost for each in ordered] or [1]
        require(all(each == first for each in others), "their layouts differ")
        if self.primitive:
            require(operands <= tuning.MAX_EPILOGUE_OPERANDS, "the epilogue has too many tensors")
            self._check_epilogue(self.primitive)

    def _check_epilogue(self, node: PrimitiveNode) -> None:
        (result,), (op, attr, _) = node.results.values(), node.signature
        is_last = not (Arg.DST in attr.scales or Arg.DST in attr.zero_points or attr.dropout)
        takes = op.kind in ("matmul", "convolution", "deconvolution") and Arg.DST in node.results
        require(
            takes and is_last and result.type not in INTEGERS, f"this {op.kind} has no epilogue"
        )
        for function, data_type, _, access in self.program:
            require(function not in ("gather", "index", "scalar"), f"an epilogue has no {function}")
            if function in ("load", "store"):
                is_wide = ITEM_SIZES[data_type] >= 4 and data_type is not DataType.f32
                fits = data_type not in SMALL_TYPES and (not is_wide or result.type is DataType.f64)
                require(fits, f"this epilogue takes no {data_type}")
                require(access.place.over(result.dims), f"it splits a dim of the {op.kind}")
