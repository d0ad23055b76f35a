"""Data on which a graph is well conditioned."""

import math
from collections.abc import Sequence

import numpy as np

from dnnl.core.data_type import INTEGERS, NUMPY_TYPES, Array, DataType, integer_range
from dnnl.graph import Graph, LogicalTensor, Op
from dnnl.graph.api.logical_tensor import BOOLEAN, stored_type

_PERIOD = 1_000_003  # a larger tensor repeats its numbers, with a period that divides no dim
_OF_POSITIVES = "Log", "Pow", "Reciprocal", "Sqrt", "SqrtBackward"
_VARIANCES = {"BatchNormInference": 4, "BatchNormTrainingBackward": 3, "LayerNormBackward": 3}
_SCALARS = {"Multiply": 0.125, "Divide": 8}


def graph_data(graph: Graph, ports: Sequence[LogicalTensor]) -> dict[int, Array]:
    """The same on every run. What reads a tensor decides its range."""
    readers = {it.id: (op, place) for op in graph.ops[::-1] for place, it in enumerate(op.inputs)}
    data = {}
    for port in ports:
        count, data_type = math.prod(port.dims or ()), stored_type(port)
        uniform = np.random.default_rng(port.id).uniform(-1, 1, min(count, _PERIOD))
        values = _values(port, *readers[port.id], uniform)
        if data_type in INTEGERS:
            values = np.clip(np.rint(values), *integer_range(data_type))
        data[port.id] = np.resize(values.astype(NUMPY_TYPES[data_type]), port.dims or ())
    return data


def _values(port: LogicalTensor, op: Op, place: int, uniform: Array) -> Array:
    near_one, data_type, dims = 1 + uniform / 4, stored_type(port), port.dims or ()
    if port.data_type == BOOLEAN:
        return np.asarray(uniform > -0.5, float)
    if op.kind == "Dropout" and place:
        return np.full_like(uniform, (1234, 8, 0.25)[place - 1])
    if "uantize" in op.kind:
        if place == 1:  # a scale, which brings the integers' range to about 1
            source = stored_type(op.inputs[0])
            return near_one / (integer_range(source)[1] if source in INTEGERS else 32)
        if data_type in INTEGERS:
            source = stored_type(op.inputs[0]) if op.kind.endswith("Dequantize") else DataType.s8
            low, high = integer_range(source)
            middle = op.attrs["zps"][0] if op.attrs.get("zps") else (low + high) / 2
            reach = min(1 / abs(op.attrs.get("scales", [0])[0] or 1e-3), (high - low) / 2)
            return np.asarray(middle + uniform * (2 if place else max(reach, 2)))
    if uniform.size == 1:
        is_hidden = op.kind == "Select" and data_type not in INTEGERS
        return np.full_like(uniform, -math.inf if is_hidden else _SCALARS.get(op.kind, 2))
    if (op.kind in _OF_POSITIVES and not place) or _VARIANCES.get(op.kind) == place:
        return near_one * near_one
    if op.kind in ("Multiply", "Divide", "ReduceProd"):
        return np.asarray(np.copysign(near_one, np.sin(uniform * 1000)))
    if place == 1 and op.kind.startswith(("MatMul", "Conv")) and dims:
        terms = dims[-1 if op.attrs.get("transpose_b") else max(-2, -len(dims))]
        return np.asarray(uniform * 2 / math.sqrt(max(terms, 1)))
    return (uniform + 0.25) * (8 if data_type in INTEGERS else 2)  # so that a sum does not cancel
