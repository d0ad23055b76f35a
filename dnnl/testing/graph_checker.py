"""Data on which a graph is well conditioned, and how near its results must be to the reference."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dnnl.core.data_type import (
    INTEGERS,
    MANTISSA_BITS,
    NUMPY_TYPES,
    SMALLEST_NORMALS,
    Array,
    DataType,
    integer_range,
)
from dnnl.graph import CompiledPartition, Graph, LogicalTensor, Op, Tensor
from dnnl.graph.api.logical_tensor import BOOLEAN, stored_type
from dnnl.runtime.engine import Engine
from dnnl.runtime.stream import Stream
from dnnl.testing.errors import Skipped

_PERIOD = 1_000_003  # a larger tensor repeats its numbers, with a period that divides no dim
_CHUNK = 1 << 18
_OF_POSITIVES = "Log", "Pow", "Reciprocal", "Sqrt", "SqrtBackward"
_VARIANCES = {"BatchNormInference": 4, "BatchNormTrainingBackward": 3, "LayerNormBackward": 3}
_SCALARS = {"Multiply": 0.125, "Divide": 8}
_SUM_ERROR = 2.0**-18  # of a long sum in f32, against the size of its results
_F8_SUM_ERROR = 2.0**-12  # tensor cores keep fewer bits of such a sum
_QUANTUM_ERROR = 2.0**-6  # where a value near a tie may be quantized either way
_OUTLIER = 16  # how many times the usual error a single element may have


class GraphRun:
    """A graph's partitions compiled for an engine, with a tensor for each of their ports."""

    def __init__(self, graph: Graph, engine: Engine, policy: str = "fusion") -> None:
        self.engine, self.ports = engine, dict[int, LogicalTensor]()
        self.inputs: list[int] = []
        self.steps: list[tuple[CompiledPartition, list[int], list[int]]] = []
        ends = {op.id for op in graph.ops if op.kind == "End"}
        for each in (it for it in graph.get_partitions(policy) if it.ops[0] not in ends):
            if not each.is_supported:
                raise Skipped(f"not offered: {each.reason}")
            self.inputs += (it.id for it in each.input_ports if it.id not in self.ports)
            inputs = [self.ports.setdefault(it.id, it) for it in each.input_ports]
            compiled = each.compile(inputs, each.output_ports, engine)
            self.ports |= {it.id: compiled.query_logical_tensor(it.id) for it in each.output_ports}
            self.steps.append(
                (compiled, [it.id for it in inputs], [it.id for it in each.output_ports])
            )

    def bind(self, data: Mapping[int, Array]) -> tuple[Callable[[], None], dict[int, Tensor]]:
        """A call that runs it all on these inputs, and the outputs, which start as poison."""
        tensors, stream = {}, Stream(self.engine)
        for id, port in self.ports.items():
            if port.property_type == "host_scalar":
                tensors[id] = Tensor(port, self.engine, data[id].item())
                continue
            tensors[id] = tensor = Tensor(port, self.engine)
            poison = np.broadcast_to(np.float32(np.nan), tensor.memory.desc.dims)
            if id in data or self.engine.kind != "cpu":
                tensor.copy_from(data[id].reshape(poison.shape) if id in data else poison)
        calls = [
            compiled.bind(stream, *([tensors[id] for id in each] for each in ids))
            for compiled, *ids in self.steps
        ]

        def call() -> None:
            for each in calls:
                each()

        return call, {id: each for id, each in tensors.items() if id not in data}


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
            low, high = integer_range(
                stored_type(op.inputs[0]) if op.kind.endswith("Dequantize") else DataType.s8
            )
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


def error_bound(graph: Graph) -> float:
    """Of the results' norm. The reference rounds after each op, and a kernel at its stores."""
    types = {stored_type(each) for op in graph.ops for each in op.outputs}
    if graph.fpmath_mode != "strict":
        types.add(DataType.f16 if graph.fpmath_mode in ("f16", "tf32") else DataType.bf16)
    errors = [2.0 ** -MANTISSA_BITS[it] for it in types if it in (DataType.f16, DataType.bf16)]
    if any(str(each.data_type).startswith("f8") for op in graph.ops for each in op.inputs):
        errors.append(_F8_SUM_ERROR)
    rounding = max(errors, default=0) * math.sqrt(len(graph.ops)) + _SUM_ERROR
    inner = {each.id for op in graph.ops for each in op.inputs}
    has_ties = any(op.kind.endswith("Quantize") and op.outputs[0].id in inner for op in graph.ops)
    return rounding + _QUANTUM_ERROR * has_ties


def compared(actual: Array, expected: Array, data_type: DataType, bound: float) -> str | None:
    """What is wrong, if the results differ by more than the bound, as a whole or anywhere.

    A quantized result may also lie one step away.
    """
    actual, expected = actual.reshape(-1), expected.reshape(-1)
    parts = [slice(start, start + _CHUNK) for start in range(0, expected.size, _CHUNK)]
    finite = (np.nan_to_num(expected[it].astype(float), nan=0, posinf=0, neginf=0) for it in parts)
    total = sum(float(each @ each) for each in finite)
    typical, squares = math.sqrt(total / max(expected.size, 1)), 0.0
    for part in parts:
        a, b = actual[part].astype(float), expected[part].astype(float)
        with np.errstate(invalid="ignore"):
            error = np.where((a == b) | ((a != a) & (b != b)), 0, np.abs(a - b))
            error = np.maximum(error - _step(b, data_type), 0)
            is_wrong = ~(error <= _OUTLIER * bound * (np.nan_to_num(np.abs(b), posinf=0) + typical))
        if is_wrong.any():
            at = int(is_wrong.argmax())
            return f"element {part.start + at} is {a[at]:g}, and should be {b[at]:g}"
        squares += float(error @ error)
    if squares > bound**2 * total:
        return f"its error is {math.sqrt(squares / total):.2g} of its norm, over {bound:.2g}"
    return None


def _step(values: Array, data_type: DataType) -> Array | float:
    """Between neighbours of a quantized type, or the subnormals of another."""
    if data_type in (DataType.s8, DataType.u8):
        return 1
    if data_type not in MANTISSA_BITS:
        return 0
    size = np.nan_to_num(np.abs(values), posinf=0) if data_type.startswith("f8") else 0
    return np.asarray(
        np.maximum(size, SMALLEST_NORMALS[data_type]) * 2.0 ** -MANTISSA_BITS[data_type]
    )
