"""Adds a call of `dnnl.ops` to a graph.

The call's own binder checks it and states its problem, so a traced function has the types, shapes
and errors of an untraced one. What can fuse then becomes plain nodes, and the rest a primitive.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import chain, repeat
from typing import Any

import attrs

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import INTEGERS, DataType, as_data_type
from dnnl.core.enums import Arg, forward_function
from dnnl.core.errors import UnimplementedError, mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.symbolic import example
from dnnl.graph import layers
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import Node
from dnnl.ops.binding import ArrayDesc, Binder, Binding, CallDesc
from dnnl.ops.prepared_call import as_array
from dnnl.ops.scalars import describe_number, rounded
from dnnl.runtime.call_cache import unannounced
from dnnl.runtime.engine import Engine

Nodes = Mapping[int, Node]


def record(
    g: GraphBuilder,
    binder: Binder,
    options: Sequence[Any],
    dtype: Any,
    inputs: Sequence[Any],
    bools: Sequence[Node] = (),
    reinterpreted: Callable[[Node, MemoryDesc], Node] | None = None,
) -> list[Node]:
    """The results. An input is a node, a number or None, and `bools` are those that hold truths.

    `reinterpreted` gives the tensor that lies in an input's bytes, which a `Quantized` needs.
    """
    named = {binder.name(place): each for place, each in enumerate(inputs)}
    given = {name: it for name, it in named.items() if not (it is None and name in binder.optional)}
    descs = [_described(name, it, binder, it in bools) for name, it in given.items()]
    data_type = None if dtype is None else as_data_type("dtype", dtype)
    with unannounced():  # the reference engine plans nothing, and so guards on no size
        call = CallDesc(Engine("cpu"), descs, None, data_type, lambda usual: usual, True)
        binding = binder.bind(call, *options)
    problem = binding.pd._problem
    if any(arg in binding.buffers for arg in problem.outputs):
        raise UnimplementedError("ops.fuse makes no Quantized; call ops.quantize outside of it")
    g.label = g.label or _label(problem)
    args = dict.fromkeys([*binding.args, *problem.inputs])
    pairs = zip(args, given.values(), strict=False)
    operands = {
        arg: reinterpreted(each, problem.arguments[arg])
        if reinterpreted and arg in binding.buffers
        else _operand(g, binding, arg, each)
        for arg, each in pairs
    }
    results = _results(g, problem, operands)
    shapes = chain([binding.shape], binding.other_shapes, repeat(binding.other_shape))
    return [g.reshape(_as_array(g, binding, *each), next(shapes)) for each in results.items()]


def _label(problem: Op) -> str:
    """Such as "gelu_erf", "sum" or "matmul"."""
    is_named = problem.kind in ("eltwise", "binary", "reduction")
    return str(problem.given["algorithm"]).partition("_")[2] if is_named else problem.kind


def _described(name: str, value: Any, binder: Binder, is_bool: bool) -> ArrayDesc:
    if isinstance(value, Node):
        return ArrayDesc(name, value.dims, MemoryDesc(value.dims or (1,), value.type), is_bool)
    if name not in binder.numbers or value is None:
        raise mismatch(name, "an array", repr(value))
    return describe_number(name, example(value))


def _operand(g: GraphBuilder, binding: Binding, arg: int, value: Any) -> Node:
    """Its descriptor says how the problem sees the row-major array."""
    problem = binding.pd._problem
    desc = problem.arguments[arg]
    if isinstance(value, Node):
        return g.strided(value, desc.dims, desc.strides or ())
    if binding.number_type and arg in problem.own_tensors:
        value = rounded(value, binding.number_type)
    return g.full(desc.dims, value.item() if hasattr(value, "item") else value * 1, desc.data_type)


def _as_array(g: GraphBuilder, binding: Binding, arg: int, result: Node) -> Node:
    desc, array = binding.pd._arguments[arg], as_array(binding, arg)
    if array is desc:
        return result
    strides = desc.strides or ()
    stored = g.permute(
        g.reshape(result, desc.dims), sorted(range(len(strides)), key=lambda it: -strides[it])
    )
    return g.strided(stored, array.dims, array.strides or ())


def _results(g: GraphBuilder, problem: Op, inputs: Nodes) -> Nodes:
    first, steps = problem.outputs[0], problem.attr.post_ops
    dst = problem.own_tensors[first]
    is_fusible = problem.kind in _FUSIBLE and problem.outputs == (Arg.DST,)
    if not (is_fusible or steps):
        return g.primitive(problem, inputs)
    # There is one rounding, at the end, and an integer result saturates.
    wide = dst.data_type
    if steps or wide in INTEGERS:
        wide = DataType.s64 if _is_exact(problem) and not steps else problem.float_arithmetic
    if is_fusible:
        y = _FUSIBLE[problem.kind](g, problem, inputs, wide)
    else:
        fields = {it.name: getattr(problem.attr, it.name) for it in attrs.fields(PrimitiveAttr)}
        fields["post_ops"] = ()
        alone = problem.specialized(PrimitiveAttr(**fields), {first: MemoryDesc(dst.dims, wide)})
        y = g.primitive(alone, inputs)[first]
    for index, step in enumerate(steps):
        prefix = Arg.post_op(index)
        if isinstance(step, post_ops.Binary):
            other, condition = inputs[prefix | Arg.SRC_1], inputs.get(prefix | Arg.SRC_2)
            y = _combined(g, step.algorithm, y, other, condition, wide)
        else:
            y = _applied(g, step, y, wide)
    return {first: g.cast(y, dst.data_type)}


def _is_exact(problem: Any) -> bool:
    """Whether it computes on integers alone."""
    if problem.kind in ("binary", "reduction"):
        return bool(problem.is_exact)
    moves = problem.kind == "reorder" or (problem.kind == "sum" and not problem.is_scaled)
    return moves and all(problem.tensors[arg].data_type in INTEGERS for arg in problem.inputs)


def _applied(g: GraphBuilder, step: Any, x: Node, dtype: DataType) -> Node:
    return g.map(forward_function(step.algorithm), x, *post_ops.parameters_of(step), dtype=dtype)


def _combined(
    g: GraphBuilder, algorithm: Any, a: Node, b: Node, condition: Node | None, dtype: DataType
) -> Node:
    if condition is None:
        return g.map(forward_function(algorithm), a, b, dtype=dtype)
    return g.where(condition, a, b, dtype)


def _reduction(g: GraphBuilder, problem: Any, inputs: Nodes, dtype: DataType) -> Node:
    x, function = inputs[Arg.SRC], problem.algorithm.removeprefix("reduction_")
    if problem.is_norm:
        terms = g.power(g.map("abs", g.cast(x, problem.float_arithmetic)), problem.p)
        return g.power(g.reduce("sum", terms, problem.axes), 1 / problem.p, dtype)
    if function == "mean" and x.type in INTEGERS:
        return g.cast(g.reduce("mean", x, problem.axes, DataType.f64), dtype)
    return g.reduce("prod" if function == "mul" else function, x, problem.axes, dtype)


def _softmax(g: GraphBuilder, problem: Any, inputs: Nodes, dtype: DataType) -> Node:
    function = layers.log_softmax if problem.is_log else layers.softmax
    return function(g, inputs[Arg.SRC], problem.axis, dtype)


def _sum(g: GraphBuilder, problem: Any, inputs: Nodes, dtype: DataType) -> Node:
    terms = [g.cast(each, problem.arithmetic) for each in inputs.values()]
    if problem.is_scaled:
        terms = [*map(g.mul, terms, problem.scales)]
    return g.map("copy", reduce(g.add, terms), dtype=dtype)


def _normalization(g: GraphBuilder, problem: Any, inputs: Nodes, dtype: DataType) -> Node:
    def shaped(arg: Arg, dims: Sequence[int]) -> Any:
        return g.reshape(inputs[arg], dims) if arg in inputs else None

    x, along = shaped(Arg.SRC, problem.dims), problem.vector_axes
    if problem.has_global_stats:
        mean, variance = (shaped(each, problem.row_dims) for each in (Arg.MEAN, Arg.VARIANCE))
        factor = layers.inverse_deviation(g, variance, problem.epsilon)
    else:
        given = g, x, problem.axes, problem.epsilon
        mean, _, factor = layers.statistics(*given, is_centred=problem.is_centred)
    vector = [n if dim in along else 1 for dim, n in enumerate(problem.dims)]
    affine = shaped(Arg.SCALE, vector), shaped(Arg.SHIFT, vector)
    return g.reshape(layers.normalize(g, x, mean, factor, *affine, dtype), problem.src.dims)


# By kind: the result in a type, from the problem and its inputs.
_FUSIBLE: dict[str, Callable[[GraphBuilder, Any, Nodes, DataType], Node]] = {
    "eltwise": lambda g, op, x, dtype: _applied(g, op.function, x[Arg.SRC], dtype),
    "binary": lambda g, op, x, dtype: _combined(
        g, op.algorithm, x[Arg.SRC_0], x[Arg.SRC_1], x.get(Arg.SRC_2), dtype
    ),
    "prelu": lambda g, op, x, dtype: g.map("prelu", *x.values(), dtype=dtype),
    "reorder": lambda g, op, x, dtype: g.map("copy", *x.values(), dtype=dtype),
    "concat": lambda g, op, x, _: g.concat(
        [g.cast(it, op.dst.data_type) for it in x.values()], op.axis
    ),
    "reduction": _reduction,
    "softmax": _softmax,
    "sum": _sum,
    **{f"{kind}_normalization": _normalization for kind in ("layer", "batch", "group")},
}
