"""The elementwise kinds."""

from functools import partial
from typing import Any

from dnnl.core.errors import mismatch
from dnnl.graph import layers
from dnnl.graph.api.schema import REQUIRED, OpCall, kind
from dnnl.graph.nodes import Node

_ALPHA, _BOUNDS = {"alpha": REQUIRED}, {"min": REQUIRED, "max": REQUIRED}
# The function, its further arguments as numbers or as attributes, and those attributes' defaults.
UNARY: dict[str, tuple[str, tuple[float | str, ...], dict[str, Any]]] = {
    "Abs": ("abs", (), {}),
    "Clamp": ("clip_v2", ("min", "max"), _BOUNDS),
    "Elu": ("elu", ("alpha",), _ALPHA),
    "Exp": ("exp", (), {}),
    "GELU": ("gelu_erf", (), {"mode": "gelu_erf", "choices": {"mode": "gelu_erf gelu_tanh"}}),
    "HardSigmoid": ("hardsigmoid", ("alpha", "beta"), _ALPHA | {"beta": REQUIRED}),
    "HardSwish": ("hardswish", (1 / 6, 0.5), {}),
    "LeakyReLU": ("relu", ("alpha",), _ALPHA),
    "Log": ("log", (), {}),
    "Mish": ("mish", (), {}),
    "Pow": ("pow", (1.0, "beta"), {"beta": REQUIRED}),
    "Reciprocal": ("pow", (1.0, -1.0), {}),
    "ReLU": ("relu", (0.0,), {}),
    "Round": ("round", (), {}),
    "Sigmoid": ("logistic", (), {}),
    "SoftPlus": ("soft_relu", ("beta",), {"beta": 1.0}),
    "Sqrt": ("sqrt", (), {}),
    "Square": ("square", (), {}),
    "Tanh": ("tanh", (), {}),
}
_FROM_SRC = "Abs", "GELU", "HardSigmoid", "HardSwish", "Mish", "SoftPlus"
_FROM_EITHER = "Clamp", "Elu", "ReLU", "Sigmoid", "Sqrt", "Tanh"
BINARY = {
    "Add": "add",
    "Divide": "div",
    "GreaterEqual": "ge",
    "Maximum": "max",
    "Minimum": "min",
    "Multiply": "mul",
    "Subtract": "sub",
}


def _unary(name: str, call: OpCall) -> Node:
    function, given, _ = UNARY[name]
    parameters = [call[each] if isinstance(each, str) else each for each in given]
    function = call["mode"] or function
    if len(call.inputs) == 2:
        x, dy = call.alike()
        function += "_from_dst" if call["use_dst"] else "_diff"
        return call.g.map(function, dy, x, *parameters, dtype=call.dtype)
    if function == "pow":
        return call.g.power(call.inputs[0], parameters[1], call.dtype)
    return call.g.map(function, call.inputs[0], *parameters, dtype=call.dtype)


def _broadcasting(function: str, call: OpCall) -> Node:
    dims = [each.dims for each in call.inputs]
    if call["auto_broadcast"] == "none" and any(each != dims[0] for each in dims):
        raise mismatch("inputs", "equal dims, as auto_broadcast is none", dims)
    return call.g.map(function, *call.inputs, dtype=call.dtype)


for _name in UNARY:
    _defaults = UNARY[_name][2]
    kind(_name, **_defaults)(partial(_unary, _name))
    if _name in (*_FROM_SRC, *_FROM_EITHER):
        _more: dict[str, Any] = {"use_dst": True} if _name in _FROM_EITHER else {}
        kind(f"{_name}Backward", 2, **_defaults, **_more)(partial(_unary, _name))
for _name, _function in BINARY.items():
    kind(_name, 2, auto_broadcast="numpy")(partial(_broadcasting, _function))
kind("Select", 3, auto_broadcast="numpy")(partial(_broadcasting, "where"))


@kind("SquaredDifference", 2, auto_broadcast="numpy")
def _squared_difference(call: OpCall) -> Node:
    return call.g.map("square", _broadcasting("sub", call))


@kind("BiasAdd", 2, data_format="NXC")
def _bias_add(call: OpCall) -> Node:
    x, bias = call.inputs
    return call.g.add(x, call.per_channel(bias, x), call.dtype)


@kind("BiasAddBackward", data_format="NXC")
def _bias_add_backward(call: OpCall) -> Node:
    (dy,), g = call.inputs, call.g
    axes = (axis for axis in range(len(dy.dims)) if axis != call.channel_axis(dy))
    total = g.reduce("sum", dy, axes, call.dtype)
    return g.reshape(total, [total.size])


def _slope(call: OpCall, is_per_channel: bool) -> Node:
    x, slope = call.inputs[:2]
    if len(slope.dims) == 1 < len(x.dims) and is_per_channel:
        slope = call.per_channel(slope, x)
    call.g.expand(slope, x.dims)  # which refuses one that would make x larger
    return layers.with_rank(call.g, slope, len(x.dims))


@kind("PReLU", 2, data_format="NXC", per_channel_broadcast=True)
def _prelu(call: OpCall) -> Node:
    slope = _slope(call, call["per_channel_broadcast"])
    return call.g.map("prelu", call.inputs[0], slope, dtype=call.dtype)


@kind("PReLUBackward", 3, 2, data_format="NXC")
def _prelu_backward(call: OpCall) -> list[Node]:
    (x, given, dy), slope, g = call.inputs, _slope(call, True), call.g
    if dy.dims != x.dims:
        raise mismatch("diff_dst", f"the dims of src, {x.dims}", dy.dims)
    is_positive, wide = g.map("gt", x, 0), layers.widened(g, dy)
    axes = (axis for axis, extent in enumerate(slope.dims) if extent == 1)
    total = g.reduce("sum", g.where(is_positive, 0.0, g.mul(wide, x)), axes)
    return [g.where(is_positive, dy, g.mul(wide, slope), call.dtype), g.reshape(total, given.dims)]


@kind("Dropout", 4, (1, 2))
def _dropout(call: OpCall) -> tuple[Node, Node]:
    x, *numbers = call.inputs
    seed, offset, probability = (call.g.reshape(each, ()) for each in numbers)
    return layers.dropout(call.g, x, probability, seed, offset)
