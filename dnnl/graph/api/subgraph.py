"""Records a partition's ops with the builder, which also infers their dims."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import prod

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import Array
from dnnl.core.errors import mismatch
from dnnl.core.fields import require_disjoint
from dnnl.core.layout import dims_text
from dnnl.core.memory_desc import MemoryDesc
from dnnl.graph.api.logical_tensor import LogicalTensor, dims_agree, stored_type
from dnnl.graph.api.op import Op, checked_attributes, naming
from dnnl.graph.api.schema import KINDS, OpCall, Recording
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import Node
from dnnl.graph.strided import row_major


class Subgraph:
    """The ops of a partition, with the tensors that it is compiled for."""

    def __init__(
        self,
        ops: Sequence[Op],
        attr: PrimitiveAttr,
        inputs: Sequence[LogicalTensor],
        outputs: Sequence[LogicalTensor],
    ) -> None:
        self.ops, self._attr, self.inputs, self.outputs = ops, attr, inputs, outputs
        self.distinct_inputs = list({each.id: each for each in inputs}.values())

    @cached_property
    def settings(self) -> list[int]:
        """The places of the inputs that scale or mask attention, and are known on the host.

        With their values it can be seen that a mask is causal, and a scale costs no kernel.
        """
        scores: set[int] = set()
        for op in reversed(self.ops):
            is_between = op.kind != "MatMul" and any(each.id in scores for each in op.outputs)
            if op.kind == "SoftMax" or is_between:
                scores.update(each.id for each in op.inputs)
        if sum(op.kind == "MatMul" for op in self.ops) < 2:
            return []
        return [
            place
            for place, each in enumerate(self.distinct_inputs)
            if each.id in scores and prod(each.dims or ()) == 1
            if each.property_type in ("constant", "host_scalar")
        ]

    def record(self, g: GraphBuilder, values: Sequence[float | None]) -> list[Array]:
        """`values` are those of the settings, or None. Gives the inputs that it has added."""
        recording, known = Recording(g, self._attr), dict(zip(self.settings, values, strict=True))
        nodes: dict[int, Node] = {}
        for place, each in enumerate(self.distinct_inputs):
            dims, data_type = each.dims or (), stored_type(each)
            if each.property_type == "host_scalar":
                nodes[each.id] = g.reshape(g.scalar(data_type), dims)
            else:
                is_constant = each.property_type == "constant"
                nodes[each.id] = g.input(dims, data_type, each.strides, is_constant=is_constant)
            if (value := known.get(place)) is not None:
                nodes[each.id] = g.full(dims, value, data_type)
        ports = {each.id: each for each in self.outputs}
        for op in self.ops:
            g.label, attributes = f"{op.kind} {op.id}", checked_attributes(op)
            # A primitive's message has the dims in its own order.
            given = ", ".join(dims_text(nodes[each.id].dims) or "()" for each in op.inputs[:6])
            with naming(f"{op} of {given}"):
                nodes |= _lowered(op, recording, attributes, nodes, ports)
        for each in self.outputs:
            node, strides = nodes[each.id], each.strides
            if strides:
                desc = MemoryDesc(node.dims, node.type, strides=strides)
                require_disjoint(f"tensor {each.id}", desc)
            is_free = each.layout_type in ("any", "opaque")
            g.output(node, strides or (None if is_free else row_major(node.dims)), is_separate=True)
        return recording.tables


def _lowered(
    op: Op,
    recording: Recording,
    attributes: Mapping[str, object],
    nodes: Mapping[int, Node],
    ports: Mapping[int, LogicalTensor],
) -> dict[int, Node]:
    """The dims that an op was declared with are only a default: those of the ports decide."""
    lower, outputs = KINDS[op.kind].lower, [ports.get(each.id, each) for each in op.outputs]
    assert lower
    results = lower(OpCall(recording, attributes, [nodes[each.id] for each in op.inputs], outputs))
    results = [results] if isinstance(results, Node) else results
    found = {}
    for tensor, node in zip(outputs, results, strict=False):
        if tensor.id in ports and not dims_agree(tensor.dims, node.dims):
            # oneDNN writes a scalar either way.
            if (node.size, prod(tensor.dims or ())) != (1, 1):
                expected = f"dims {dims_text(node.dims) or '()'}, as the op computes"
                raise mismatch(
                    f"tensor {tensor.id}", expected, dims_text(tensor.dims or ()) or "()"
                )
            node = recording.g.reshape(node, tensor.dims or ())
        found[tensor.id] = recording.g.cast(node, stored_type(tensor))
    return found
