"""The data types that each kind of op takes."""

from collections.abc import Collection, Sequence

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.errors import mismatch
from dnnl.graph.api.kinds.pointwise import BINARY
from dnnl.graph.api.logical_tensor import BOOLEAN, LogicalTensor

_FLOATS = {each for each in DataType if each.startswith(("f", "bf"))}
_QUANTIZED = {*INTEGERS, DataType.f8_e4m3, DataType.f8_e5m2, DataType.f4_e2m1}
_FACTORS = {*_FLOATS, *INTEGERS} - {DataType.s32, DataType.s64}
_PRODUCTS = "Convolution", "ConvTranspose", "MatMul"
_MOVING = "Concat", "Reorder", "Select", "StaticReshape", "StaticTranspose"
_OF_ANY_TYPE = {*BINARY, *_MOVING, "GenIndex", "MaxPool", "TypeCast"}


def check_types(
    kind: str, inputs: Sequence[LogicalTensor], outputs: Sequence[LogicalTensor]
) -> None:
    for each in outputs:
        if each.property_type == "host_scalar":
            raise mismatch(f"tensor {each.id}", "memory, as it is an output", "a host scalar")
    if kind in ("End", "Wildcard"):
        return
    if kind == "Select":
        _require(inputs[:1], (BOOLEAN, DataType.u8, DataType.s8), BOOLEAN)
        inputs = inputs[1:]
    if kind in _PRODUCTS:
        _require(inputs[:2], _FACTORS, "floats, or integers of up to 8 bits")
        if inputs[0].data_type in INTEGERS:
            _require(inputs[1:2], INTEGERS, f"integers, as tensor {inputs[0].id} has")
    elif kind not in _OF_ANY_TYPE:
        _require(outputs if kind.endswith("Dequantize") else inputs[:1], _FLOATS, "a float type")
    if kind.endswith("Quantize"):
        _require(outputs, _QUANTIZED, "integers, or floats of up to 8 bits")
    # Anything else could store another byte than 0 or 1.
    if kind in _MOVING and outputs[0].data_type == BOOLEAN:
        _require(inputs, [BOOLEAN], f"boolean, as tensor {outputs[0].id} is")
    elif kind not in ("GreaterEqual", "TypeCast"):
        _require(outputs[:1] if kind == "Dropout" else outputs, set(DataType), "numbers")


def _require(tensors: Sequence[LogicalTensor], types: Collection[str], expected: str) -> None:
    for each in tensors:
        if each.data_type not in types:
            raise mismatch(f"tensor {each.id}", expected, each.data_type)
