"""One run of a fused function: its inputs, its calls of `dnnl.ops`, and its writes."""

from collections.abc import Mapping, Sequence
from typing import Any

from dnnl.core.data_type import DataType
from dnnl.core.errors import InvalidArgumentsError, UnimplementedError, mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.symbolic import SymInt
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import InputNode, Node, UpdateNode
from dnnl.graph.strided import Strided
from dnnl.ops.binding import Binder, Placeholder
from dnnl.ops.fusing.recording import record
from dnnl.ops.inputs import Given, examined
from dnnl.ops.libraries import Library
from dnnl.ops.scalars import is_number
from dnnl.runtime.engine import Engine


class Tracer:
    """Its inputs are the arguments' arrays, and then those that the function finds elsewhere."""

    def __init__(
        self, g: GraphBuilder, library: Library, engine: Engine, kind: type["TracedValue"]
    ) -> None:
        self.g, self.library, self._engine, self._kind = g, library, engine, kind
        self.inputs: list[TracedValue] = []
        self.captured: list[Given] = []
        self.written: set[Node] = set()  # the inputs
        self.is_open = True
        # By id, each with what keeps that id in use.
        self._found: dict[int, tuple[TracedValue, Given, Any]] = {}

    def input(self, dims: Any, strides: Any, data_type: DataType, is_bool: bool) -> "TracedValue":
        node = self.g.input(dims, data_type, strides)
        self.inputs.append(self._kind(self, node, is_bool, is_argument=True))
        return self.inputs[-1]

    def _capture(self, array: Any) -> "TracedValue":
        if id(array) not in self._found:
            first = self.library.allocator((), MemoryDesc((1,), DataType.u8), self._engine)()
            given = addressable({"the first argument": first, "a captured array": array})[1]
            self.captured.append(given)
            _, dims, md, is_bool, *_ = given.desc
            traced = self.input(dims, (md.strides or ())[: len(dims)], md.data_type, is_bool)
            self._found[id(array)] = traced, given, array
        return self._found[id(array)][0]

    def reinterpreted(self, node: Node, desc: MemoryDesc) -> Node:
        """What lies in the memory of a captured array, as a `Quantized` keeps its values."""
        self.captured.append(next(it for own, it, _ in self._found.values() if own.node is node))
        return self.input(desc.dims, desc.strides, desc.data_type, False).node

    def array(self, value: Any) -> "TracedValue":
        found = value if isinstance(value, TracedValue) else self._capture(value)
        if found.tracer is not self or not self.is_open:
            raise InvalidArgumentsError("a traced array was kept from another call of ops.fuse")
        return found

    def term(self, value: Any) -> Any:
        """A node, but for a number or None."""
        is_plain = value is None or is_number(value) or type(value) is SymInt
        return value if is_plain else self.array(value).node

    def write(self, target: "TracedValue", value: Any) -> None:
        base, term = _input_of(target.node), self.term(value)
        if base and target.is_argument:
            if Strided.of(base.dims, base.strides).broadcasts:
                raise mismatch("an array that is written", "distinct elements", "a broadcast one")
            self.g.label = "assignment"
            self.written.add(base)
            self.g.update(target.node, _converted(self.g, term, target))
        elif target.has_views:
            message = "ops.fuse writes only to arguments, and to whole results that have no view"
            raise UnimplementedError(message)
        else:
            target.node = self.g.expand(_converted(self.g, term, target), target.shape)


def _input_of(node: Node) -> InputNode | None:
    """The one whose memory it is a view of."""
    base = node.base
    while isinstance(base, UpdateNode):
        base = base.args[0]
    return base if isinstance(base, InputNode) else None


def has_strides(view: Node) -> bool:
    """Whether it is a view in an input's own layout too."""
    base = _input_of(view)
    place = view.index.then(Strided.of(base.dims, base.strides)) if base else None
    return place is not None and place.over(view.dims) is not None


def addressable(named: Mapping[str, Any]) -> list[Given]:
    found = examined(named)
    for each in found:
        if each.library.traces:
            raise mismatch(each.desc.name, "a NumPy, CuPy or PyTorch array", "one of JAX")
    return found


def _converted(g: GraphBuilder, term: Any, like: "TracedValue") -> Node:
    node = (
        term
        if isinstance(term, Node)
        else g.full((), term * 1, DataType.f64 if isinstance(term, float) else like.node.type)
    )
    return g.map("ne", node, 0) if like.is_bool else g.cast(node, like.node.type, wrap=True)


class TracedValue(Placeholder):
    """It has a shape and a type, but no values."""

    def __init__(
        self, tracer: Tracer, node: Node, is_bool: bool = False, is_argument: bool = False
    ) -> None:
        self.tracer, self.node, self.is_bool = tracer, node, is_bool
        self.is_argument = is_argument  # or a view of one
        self.has_views = False

    def record(
        self, binder: Binder, options: Sequence[Any], dtype: Any, out: Any, arrays: Sequence[Any]
    ) -> Any:
        tracer, target = self.tracer, None if out is None else self.tracer.array(out)
        terms = [tracer.term(each) for each in arrays]
        bools = [
            tracer.array(it).node for it in arrays if str(getattr(it, "dtype", "")).endswith("bool")
        ]
        if target is not None and dtype is None:
            dtype = target.node.type
        tracer.g.label = ""
        found = record(tracer.g, binder, options, dtype, terms, bools, tracer.reinterpreted)
        results = [type(self)(tracer, each) for each in found]
        if target is None:
            return results[0] if len(results) == 1 else tuple(results)
        if (found[0].dims, found[0].type) != (target.shape, target.node.type):
            expected = f"shape {found[0].dims} and dtype {found[0].type}"
            raise mismatch("out", expected, f"{target.shape} and {target.node.type}")
        tracer.write(target, results[0])
        return out

    @property
    def shape(self) -> tuple[int, ...]:
        return self.node.dims
