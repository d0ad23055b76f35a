"""The problem of running a whole graph a node at a time, which defines its results."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dnnl.core.attr import DEFAULT_ATTR
from dnnl.core.op import Op
from dnnl.graph.nodes import Node
from dnnl.graph.recipe import TensorDesc
from dnnl.runtime import primitive_desc
from dnnl.runtime.primitive import Primitive


class UnfusedOp(Op):
    """It reads the nodes in `loaded` from those arguments, and in the end writes `stored`.

    An argument has its node's elements in row-major order, under any dims.
    """

    kind = "graph"

    def __init__(
        self,
        nodes: Sequence[Node],
        tensors: Sequence[tuple[int, TensorDesc]],
        loaded: Mapping[Node, int],
        stored: Mapping[Node, int],
    ) -> None:
        self.nodes, self.loaded, self.stored = nodes, loaded, stored
        self.attr, self.has_runtime_dims = DEFAULT_ATTR, False
        descs = {arg: desc.memory_desc() for arg, desc in tensors}
        vars(self).update(tensors=descs, arguments=descs, outputs=tuple(stored.values()))
        self._key = type(self), id(self)


class UnfusedRecipe(NamedTuple):
    tensors: tuple[tuple[int, TensorDesc], ...]
    op: UnfusedOp

    def problem(self) -> Op:
        return self.op


class UnfusedPrimitive(Primitive):
    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        _op = UnfusedOp

        def _fields(self, implementation: str, declared: Op | None = None) -> str:
            assert isinstance(self._problem, UnfusedOp)
            nodes = len(self._problem.nodes)
            return f"{self.engine.kind},{self.kind},{implementation},undef,,,nodes:{nodes},"
