"""Operators on each element, constants and random numbers."""

import math
from typing import Any

import torch
from torch._inductor import inductor_prims

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.errors import require
from dnnl.graph import layers
from dnnl.graph.functions import promoted
from dnnl.graph.nodes import Node
from dnnl.ops.functions.eltwise import gelu_algorithm
from dnnl.ops.scalars import rounded
from dnnl.torch.backend.lowering import Lowering, Rule, Rules

aten, prims = torch.ops.aten, torch.ops.prims

# The operator's arguments are the function's.
_FUNCTIONS = {
    **{getattr(aten, name): name for name in ("abs", "cos", "erf", "exp", "expm1", "fmod")},
    **{getattr(aten, name): name for name in ("log", "log1p", "mish", "mul", "neg", "rsqrt")},
    **{getattr(aten, name): name for name in ("sin", "sqrt", "tanh")},
    aten.sigmoid: "logistic",
    aten.maximum: "max",
    aten.minimum: "min",
    aten.clamp_min: "max",
    aten.clamp_max: "min",
    aten.bitwise_and: "and",
    aten.bitwise_or: "or",
    aten.bitwise_xor: "xor",
    aten.where.self: "where",
    aten._prelu_kernel: "prelu",
    aten.mish_backward: "mish_diff",
    aten.sigmoid_backward: "logistic_from_dst",
    aten.tanh_backward: "tanh_from_dst",
}


def _function(name: str) -> Rule:
    return lambda c, *args: c.map(name, *args)


def _rounding(name: str) -> Rule:
    return lambda c, x: x if c.is_integer else c.map(name, x)


def _logical(name: str) -> Rule:
    return lambda c, a, b: c.map(name, c.cast(a), c.cast(b))


def _comparison(name: str) -> Rule:
    def compare(c: Lowering, *pair: Any) -> Node:
        """In the type of the tensors that have dims, so that one made from 0.1 equals 0.1."""
        floats = [it for it in pair if isinstance(it, Node) and it.type not in INTEGERS]
        if not floats:
            return c.g.map(name, *(it if isinstance(it, Node) else it * 1 for it in pair))
        common = promoted(it.type for it in [each for each in floats if each.dims] or floats)

        def converted(x: Any) -> Any:
            if isinstance(x, Node):
                return c.g.cast(x, common)
            return rounded(x, common) if isinstance(x, int | float) else x

        return c.g.map(name, *map(converted, pair))

    return compare


def _scaled(c: Lowering, x: Any, alpha: Any) -> Any:
    if isinstance(alpha, int | float) and alpha == 1:
        return x
    if not isinstance(x, Node):
        return _scaled(c, alpha, x) if isinstance(alpha, Node) else x * alpha
    return c.g.mul(c.term(x) if c.is_integer else layers.widened(c.g, c.term(x)), c.term(alpha))


def _add(c: Lowering, a: Any, b: Any, alpha: Any = 1) -> Node:
    return c.map("or" if c.is_bool else "add", a, _scaled(c, b, alpha))


def _divide(c: Lowering, a: Any, b: Any, rounding_mode: str | None = None) -> Node:
    if rounding_mode == "floor":
        return c.map("floor_div", a, b)
    quotient = c.map("div", a, b)
    return c.map("trunc", quotient) if rounding_mode and not c.is_integer else quotient


def _remainder(c: Lowering, a: Any, b: Any) -> Node:
    g, rest, b = c.g, c.map("fmod", a, b), c.cast(b)
    differs = g.map("ne", g.map("lt", rest, 0), g.map("lt", b, 0))
    return g.where(g.map("and", differs, g.map("ne", rest, 0)), g.add(rest, b), rest)


def _power(c: Lowering, x: Any, exponent: Any) -> Node:
    if c.is_integer:
        require(type(exponent) is int and exponent in (2, 3), "a power of integers past the third")
        return c.map("square", x) if exponent == 2 else c.map("mul", c.map("square", x), x)
    return c.g.power(c.term(x), c.term(exponent), c.type)


def _clamp(c: Lowering, x: Node, min: Any = None, max: Any = None) -> Node:
    x = x if min is None else c.map("max", x, min)
    return x if max is None else c.map("min", x, max)


def _convert(c: Lowering, x: Node, *_: Any, **__: Any) -> Node:
    """A change of device never gets here, and the layout is the graph's to choose."""
    return c.cast(x)


def _arange(c: Lowering, *bounds: Any, **_: Any) -> Node:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    require(not c.is_integer or float not in map(type, bounds), "fractions in a range of integers")
    has_fractions = float in map(type, bounds)
    count = math.ceil((stop - start) / step) if has_fractions else -((start - stop) // step)
    if count <= 0:
        return c.full((0,), 0)
    line = c.g.iota((count,), 0)
    if len(bounds) > 1:
        line = c.g.add(c.g.mul(line, step, DataType.f64 if has_fractions else None), start)
    return c.cast(line)


def _uniform(c: Lowering, dims: Any) -> Node:
    require(c.type is DataType.f32, "random fractions of another type than float32")
    return layers.uniform(c.g, dims, c.new_seed())


def _bernoulli(c: Lowering, x: Node, p: Any = None) -> Node:
    return c.cast(c.g.map("lt", layers.uniform(c.g, x.dims, c.new_seed()), x if p is None else p))


def _dropout(c: Lowering, x: Node, p: float, train: bool | None) -> tuple[Node, Node]:
    if train is False or not p:
        return x, c.g.full(x.dims, 1, DataType.u8)
    return layers.dropout(c.g, x, p, c.new_seed())


RANDOM_RULES: Rules = {
    aten.native_dropout: _dropout,
    aten.rand.default: lambda c, size, **_: _uniform(c, size),
    aten.rand_like.default: lambda c, x, **_: _uniform(c, x.dims),
    aten.bernoulli.p: _bernoulli,
    aten.bernoulli.default: _bernoulli,
}
CONSTANT_RULES: Rules = {
    aten.arange: _arange,
    prims.iota: lambda c, n, start, step, **_: _arange(c, start, start + n * step, step),
    aten.scalar_tensor: lambda c, value, **_: c.full((), value),
    aten.full: lambda c, size, value, **_: c.full(size, value),
    aten.full_like: lambda c, x, value, **_: c.full(x.dims, value),
    aten.new_full: lambda c, x, size, value, **_: c.full(size, value),
    aten.fill.Scalar: lambda c, x, value: c.full(x.dims, value),
    aten.zero: lambda c, x: c.full(x.dims, 0),
    aten.empty_strided: lambda c, size, strides, **_: c.full(size, 0),
    aten.empty_permuted: lambda c, size, order, **_: c.full(size, 0),
    aten.new_empty_strided: lambda c, x, size, strides, **_: c.full(size, 0),
}
for _name, _value in {"empty": 0, "zeros": 0, "ones": 1}.items():
    CONSTANT_RULES |= {
        getattr(aten, _name): lambda c, size, *, n=_value, **_: c.full(size, n),
        getattr(aten, f"new_{_name}"): lambda c, x, size, *, n=_value, **_: c.full(size, n),
        getattr(aten, f"{_name}_like"): lambda c, x, *, n=_value, **_: c.full(x.dims, n),
    }
RULES: Rules = {
    **RANDOM_RULES,
    **CONSTANT_RULES,
    **{operator: _function(name) for operator, name in _FUNCTIONS.items()},
    **{getattr(aten, name): _comparison(name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{
        getattr(aten, name).default: _rounding(name) for name in ("ceil", "floor", "round", "trunc")
    },
    **{getattr(aten, f"logical_{name}"): _logical(name) for name in ("and", "or", "xor")},
    aten.add: _add,
    aten.sub: lambda c, a, b, alpha=1: c.map("sub", a, _scaled(c, b, alpha)),
    aten.rsub: lambda c, a, b, alpha=1: c.map("sub", b, _scaled(c, a, alpha)),
    inductor_prims.fma: lambda c, a, b, addend: _add(c, addend, a, b),
    aten.div: _divide,
    aten.true_divide: _divide,  # of a float that Dynamo has made a tensor
    aten.floor_divide: lambda c, a, b: c.map("floor_div", a, b),
    aten.remainder: _remainder,
    aten.reciprocal: lambda c, x: c.map("div", 1.0, x),
    aten.pow: _power,
    aten.exp2: lambda c, x: c.g.power(2.0, x, c.type),
    aten.log2: lambda c, x: c.map("mul", c.map("log", x), 1 / math.log(2)),
    aten.log10: lambda c, x: c.map("mul", c.map("log", x), 1 / math.log(10)),
    aten.clamp: _clamp,
    aten.hardtanh: lambda c, x, min_val=-1, max_val=1: _clamp(c, x, min_val, max_val),
    aten.relu: lambda c, x: c.map("max", x, 0) if c.is_integer else c.map("relu", x, 0.0),
    aten.silu: lambda c, x: c.map("swish", x, 1.0),
    aten.gelu: lambda c, x, approximate="none": c.map(gelu_algorithm(approximate), x),
    aten.threshold_backward: lambda c, dy, x, at: c.map("where", c.g.map("le", x, at), 0, dy),
    aten.silu_backward: lambda c, dy, x: c.map("swish_diff", dy, x, 1.0),
    aten.gelu_backward: lambda c, dy, x, approximate="none": c.map(
        f"{gelu_algorithm(approximate)}_diff", dy, x
    ),
    aten.sign: lambda c, x: c.map("sub", c.g.map("gt", x, 0), c.g.map("lt", x, 0)),
    aten.isnan: lambda c, x: c.g.map("ne", x, x),
    aten.isinf: lambda c, x: c.g.map("eq", c.g.map("abs", x), math.inf),
    aten.isposinf: lambda c, x: c.g.map("eq", x, math.inf),
    aten.isneginf: lambda c, x: c.g.map("eq", x, -math.inf),
    aten.logical_not: lambda c, x: c.g.map("eq", x, 0),
    aten.bitwise_not: lambda c, x: c.map("xor", x, 1 if c.is_bool else -1),
    aten.masked_fill: lambda c, x, mask, value: c.map("where", mask, c.cast(value), x),
    aten._to_copy: _convert,
    prims.convert_element_type: _convert,
    aten.clone: lambda c, x, **_: x,
    aten.lift_fresh_copy: lambda c, x: x,
    aten.copy: lambda c, x, source, non_blocking=False: c.g.expand(c.cast(source), x.dims),
    aten.fill.Tensor: lambda c, x, value: c.g.expand(c.cast(value), x.dims),
}
RULES[aten.sgn] = RULES[aten.sign]
