"""Records a graph. Every front end describes its work through this class.

Sizes may be symbolic, so nothing here or in the passes hashes one.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from dnnl.core.attr import DEFAULT_ATTR, PrimitiveAttr
from dnnl.core.data_type import INTEGERS, SMALL_TYPES, DataType, arithmetic_of
from dnnl.core.errors import UnimplementedError, invalid, mismatch
from dnnl.core.layout import Dims
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.symbolic import example
from dnnl.graph import functions
from dnnl.graph.nodes import (
    GatherNode,
    InputNode,
    MapNode,
    Node,
    PrimitiveNode,
    ReduceNode,
    ResultNode,
    ScalarNode,
    UpdateNode,
)
from dnnl.graph.recipe import Signature
from dnnl.graph.strided import Strided, row_major
from dnnl.graph.views import ViewBuilder, as_axis, broadcast_shapes

Term = Node | float
_EMPTY_TOTALS = {"sum": 0, "prod": 1, "max": -math.inf, "min": math.inf}
_POWERS = {0.5: "sqrt", 1: "copy", 2: "square", -0.5: "rsqrt"}


class GraphOutput(NamedTuple):
    node: Node
    strides: Dims | None
    is_separate: bool


class GraphBuilder(ViewBuilder):
    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[InputNode] = []
        self.outputs: list[GraphOutput] = []
        # A caller that allocates as it goes may take the inner tensors past this size as buffers.
        # A scratchpad past it is allocated for its step alone.
        self.large_bytes = math.inf
        self.softmaxes: dict[Node, Node] = {}  # those along the last axis, and their arguments
        self.known_integers: dict[Node, Strided] = {}  # from an element's number to its value

    def input(
        self,
        dims: Sequence[int],
        data_type: DataType,
        strides: Sequence[int] | None = None,
        *,
        is_constant: bool = False,
    ) -> Node:
        steps = row_major(dims) if strides is None else tuple(strides)
        self.inputs.append(self.record(InputNode((*dims,), data_type, (), steps, is_constant)))
        return self.inputs[-1] if self.inputs[-1].size else self.full(dims, 0, data_type)

    def scalar(self, data_type: DataType) -> Node:
        """An input that each call gives as bytes on the host."""
        self.inputs.append(self.record(ScalarNode((), data_type, (), ())))
        return self.inputs[-1]

    def output(
        self, x: Node, strides: Sequence[int] | None = None, *, is_separate: bool = False
    ) -> None:
        """A view shares memory with its base, unless it is to be separate or has given strides."""
        steps = None if strides is None else tuple(strides)
        self.outputs.append(GraphOutput(self.current(x), steps, is_separate or steps is not None))

    def update(self, target: Node, value: Term) -> None:
        """Writes to an input or a view of one. Later uses of either see the new values."""
        if not target.size:
            return
        target = self.current(target)
        old = target.base
        if not isinstance(old, InputNode | UpdateNode) or target.index.broadcasts:
            raise invalid("update", ": only an input, or a view of one, can be written")
        node = value if isinstance(value, Node) else self.full((), value, target.type)
        args = old, self.expand(self.cast(node, target.type), target.dims)
        self._successors[old] = self.record(UpdateNode(old.dims, old.type, args, target.index))

    def map(self, function: str, *args: Term, dtype: DataType | None = None) -> Node:
        """The arguments broadcast, and may differ in type. The result by default has the widest."""
        if functions.ARITIES.get(function) != len(args):
            raise mismatch("function", "a scalar function", f"{function} of {len(args)} arguments")
        values = args[function == "where" :]
        types = [each.type for each in values if isinstance(each, Node)]
        has_fractions = any(type(example(each)) is float for each in values)
        if has_fractions or function not in functions.INTEGRAL:
            types += [DataType.f32] * (set(types) <= INTEGERS)
        types = types or [DataType.s64]
        is_flag = function in functions.COMPARISONS or function == "is_kept"
        dtype = dtype or (DataType.u8 if is_flag else functions.promoted(types))
        if dtype in SMALL_TYPES:
            raise UnimplementedError(f"a graph reads {dtype}, but does not compute it")
        dims = broadcast_shapes((), *(each.dims for each in args if isinstance(each, Node)))
        if 0 in dims:
            return self.full(dims, 0, dtype)
        wide = arithmetic_of([*types, dtype])
        nodes = (
            self.expand(it, dims) if isinstance(it, Node) else self.full(dims, it, wide)
            for it in args
        )
        return self.record(MapNode(dims, dtype, tuple(nodes), function))

    def add(self, a: Term, b: Term, dtype: DataType | None = None) -> Node:
        return self.map("add", a, b, dtype=dtype)

    def sub(self, a: Term, b: Term, dtype: DataType | None = None) -> Node:
        return self.map("sub", a, b, dtype=dtype)

    def mul(self, a: Term, b: Term, dtype: DataType | None = None) -> Node:
        return self.map("mul", a, b, dtype=dtype)

    def div(self, a: Term, b: Term, dtype: DataType | None = None) -> Node:
        return self.map("div", a, b, dtype=dtype)

    def where(self, condition: Node, a: Term, b: Term, dtype: DataType | None = None) -> Node:
        return self.map("where", condition, a, b, dtype=dtype)

    def power(self, x: Term, exponent: Term, dtype: DataType | None = None) -> Node:
        """The common exponents are products or roots, which take a tenth of the time."""
        if isinstance(x, Node) and type(exponent) in (int, float):
            dtype = dtype or functions.promoted([x.type, *[DataType.f32] * (x.type in INTEGERS)])
            if function := _POWERS.get(exponent):  # type: ignore[arg-type]
                return self.map(function, x, dtype=dtype)
            if exponent in (3, -1, -2):
                wide = arithmetic_of([x.type, dtype])
                part = x if exponent == -1 else self.map("square", x, dtype=wide)
                return self.mul(part, x, dtype) if exponent == 3 else self.div(1.0, part, dtype)
        return self.map("pow", x, 1.0, exponent, dtype=dtype)

    def cast(self, x: Node, data_type: DataType, *, wrap: bool = False) -> Node:
        """An integer is the nearest that fits. With `wrap` it is truncated, and wraps as in C."""
        if x.type is data_type:
            return self.current(x)
        return self.map("wrap" if wrap and data_type in INTEGERS else "cast", x, dtype=data_type)

    def reduce(
        self, function: str, x: Node, axes: Iterable[int], dtype: DataType | None = None
    ) -> Node:
        """It keeps the axes, as dims of 1. `var` divides by the count."""
        if function not in functions.REDUCTIONS:
            raise mismatch("function", "a reduction", function)
        given = {as_axis(each, len(x.dims)) for each in axes}
        dims = tuple(1 if dim in given else extent for dim, extent in enumerate(x.dims))
        is_float = function in ("mean", "var") and x.type in INTEGERS
        dtype = dtype or (DataType.f32 if is_float else x.type)
        if not x.size:
            return self.full(dims, _EMPTY_TOTALS.get(function, math.nan), dtype)
        if along := tuple(dim for dim, n in enumerate(x.dims) if dim in given and n != 1):
            return self.record(ReduceNode(dims, dtype, (self.current(x),), function, along))
        if function == "var":
            return self.sub(x, x, dtype)
        return self.copy(x) if dtype is x.type else self.cast(x, dtype, wrap=True)

    def gather(self, x: Node, indices: Sequence[Node]) -> Node:
        """`x[i, j, ...]`. A negative index counts from the end. One outside gives NaN, or 0."""
        if len(indices) != len(x.dims) or any(each.type not in INTEGERS for each in indices):
            raise mismatch("indices", f"integers for each axis of {x.dims}", len(indices))
        if x.type in SMALL_TYPES:
            raise UnimplementedError(f"a graph gathers no {x.type}")
        dims = broadcast_shapes((), *(each.dims for each in indices))
        if 0 in dims or not x.size:
            return self.full(dims, 0 if x.type in INTEGERS else math.nan, x.type)
        args = self.current(x), *(self.expand(each, dims) for each in indices)
        return self.record(GatherNode(dims, x.type, args))

    def take(self, x: Node, index: Node, axis: int) -> Node:
        """As NumPy's."""
        axis, rank = as_axis(axis, len(x.dims)), len(index.dims)
        before, after = x.dims[:axis], x.dims[axis + 1 :]
        dims = *before, *index.dims, *after
        indices = [self.iota(dims, it) for it in range(len(dims)) if not axis <= it < axis + rank]
        indices.insert(axis, self.reshape(index, (*index.dims, *[1] * len(after))))
        return self.gather(x, indices)

    def call(
        self,
        op: type[Op],
        inputs: Mapping[Any, Node | None],
        outputs: Mapping[Any, tuple[Sequence[int], DataType]],
        attr: PrimitiveAttr = DEFAULT_ATTR,
        **params: Any,
    ) -> dict[int, Node]:
        """A primitive, given its descriptor's parameters but for the memory descriptors."""
        given = {arg: each for arg, each in inputs.items() if each is not None}
        shapes = {arg: (each.dims, each.type) for arg, each in given.items()} | dict(outputs)
        descs = {arg: MemoryDesc(dims or (1,), it) for arg, (dims, it) in shapes.items()}
        return self.primitive(Signature(op, attr, (*params.items(),)).problem(descs), given)

    def primitive(self, problem: Op, inputs: Mapping[int, Node]) -> dict[int, Node]:
        """The outputs of a problem that has no post-ops. Its layouts are chosen anew."""
        if problem.attr.post_ops:
            raise invalid("problem", ": in a graph, post-ops are nodes of their own")
        descs = problem.arguments
        if not any(descs[arg].size for arg in problem.outputs):
            return {it: self.full(descs[it].dims, 0, descs[it].data_type) for it in problem.outputs}
        tensors = {each.parameter for each in problem.tensor_fields if each.arg is not None}
        params = tuple(each for each in problem.given.items() if each[0] not in tensors)
        args = tuple(self.reshape(inputs[arg], descs[arg].dims) for arg in problem.inputs)
        signature = Signature(type(problem), problem.attr, params)
        node = self.record(PrimitiveNode((), DataType.u8, args, signature, problem.inputs))
        for arg in problem.outputs:
            result = ResultNode(descs[arg].dims, descs[arg].data_type, (node,))
            node.results[arg] = self.record(result)
        return {
            arg: each if each.size else self.full(each.dims, 0, each.type)
            for arg, each in node.results.items()
        }

    def prune(self) -> None:
        """Ends the building: drops the nodes that no output or update needs."""
        self.outputs = [each._replace(node=self.current(each.node)) for each in self.outputs]
        self._successors.clear()
        needed = {*self.inputs, *(each.node for each in self.outputs)}
        for node in reversed(self.nodes):
            if node in needed or isinstance(node, UpdateNode):
                needed.update([node], node.args)
                needed.update(node.results.values() if isinstance(node, PrimitiveNode) else ())
        self.nodes = [each for each in self.nodes if each in needed]
