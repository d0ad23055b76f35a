"""How near a graph's results must be to the reference engine's."""

import math
from collections.abc import Mapping

import numpy as np

from dnnl.core.data_type import INTEGERS, MANTISSA_BITS, SMALLEST_NORMALS, Array, DataType
from dnnl.graph import Graph, Tensor
from dnnl.graph.api.logical_tensor import BOOLEAN, stored_type
from dnnl.runtime.engine import Engine
from dnnl.testing.graph_run import GraphRun

_CHUNK = 1 << 18
_SUM_ERROR = 2.0**-18  # of a long sum in f32, against the size of its results
_F8_SUM_ERROR = 2.0**-12  # tensor cores keep fewer bits of such a sum
_QUANTUM_ERROR = 2.0**-6  # where a value near a tie may be quantized either way
_OUTLIER = 16  # how many times the usual error a single element may have


def fault_of(graph: Graph, data: Mapping[int, Array], outputs: Mapping[int, Tensor]) -> str | None:
    """What is wrong with the outputs, if anything. The graph is for the reference engine."""
    call, expected = GraphRun(graph, Engine("cpu")).bind(data)
    call()
    bound, quantizes = error_bound(graph), any("uantize" in op.kind for op in graph.ops)
    for id, tensor in outputs.items():
        port = tensor.logical_tensor
        data_type = stored_type(port)
        if data_type in INTEGERS and (port.data_type == BOOLEAN or not quantizes):
            data_type = DataType.s32  # a flag or a mask may not lie a step away
        if fault := compared(tensor.numpy(), expected[id].numpy(), data_type, bound):
            return f"tensor {id}: {fault}"
    return None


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
