"""A graph, a node at a time. Each is computed in f64 or int64, and rounded to its type."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dnnl.core.data_type import INTEGERS, NUMPY_TYPES, Array, DataType
from dnnl.core.memory_desc import MemoryDesc
from dnnl.engines.reference.functions import BINARY, ELTWISE, GRADIENTS, prelu
from dnnl.engines.reference.philox import draws
from dnnl.engines.reference.rounding import narrow, widen
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensor, Tensors, chunks, whole
from dnnl.graph import nodes
from dnnl.graph.strided import Strided
from dnnl.graph.unfused import UnfusedOp
from dnnl.runtime.dispatch import nesting
from dnnl.runtime.engine import engine_at
from dnnl.runtime.memory import allocate
from dnnl.runtime.primitive import primitive_of
from dnnl.runtime.primitive_desc import descriptor_of


def _divide(a: Array, b: Array) -> Array:
    return np.asarray(a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)


_FROM_DST = [name for name in GRADIENTS if name.endswith("use_dst_for_bwd")]
_AS_IN_NUMPY = "ceil", "cos", "expm1", "floor", "fmod", "log1p", "sin", "trunc"
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **ELTWISE,
    **BINARY,
    **{f"{name}_diff": each for name, each in GRADIENTS.items()},
    **{name.replace("use_dst_for_bwd", "from_dst"): GRADIENTS[name] for name in _FROM_DST},
    **{name: getattr(np, name) for name in _AS_IN_NUMPY},
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "neg": np.negative,
    "div": _divide,
    "floor_div": np.floor_divide,
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "quick_exp": np.exp,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "pow": lambda x, alpha, beta: alpha * np.float_power(x, np.broadcast_to(beta, x.shape).copy()),
    "prelu": prelu,
    "philox": lambda index, seed, offset: draws(index, int(seed.flat[0]), int(offset.flat[0])),
    "is_kept": lambda draw, p: draw > p * (2**32 - 1),
}
_REDUCTIONS: dict[str, Callable[..., Array]] = {
    name: getattr(np, name) for name in ("max", "mean", "min", "prod", "sum", "var")
}


@routines.of(UnfusedOp)
def unfused(problem: UnfusedOp, tensors: Tensors) -> None:
    last_users = {arg: node for node in problem.nodes for arg in node.args}
    values: dict[nodes.Node, Array] = {}
    for node in problem.nodes:
        if isinstance(node, nodes.InputNode):
            if tensor := tensors.get(problem.loaded.get(node, 0)):
                values[node] = np.array(tensor.stored(whole(tensor.dims))).reshape(node.dims)
        elif isinstance(node, nodes.PrimitiveNode):
            values.update(_call(node, [values[each] for each in node.args]))
        elif not isinstance(node, nodes.ResultNode) and all(each in values for each in node.args):
            values[node] = _evaluate(node, [values[each] for each in node.args])
        for arg in node.args:
            if last_users[arg] is node and arg not in problem.stored:
                values.pop(arg, None)
    for node, number in problem.stored.items():
        tensor = tensors[number]
        tensor.write(whole(tensor.dims), values[node].reshape(tensor.dims))


def _selected(flat: Array, index: Strided) -> Array:
    strides = [stride * flat.itemsize for stride in index.strides]
    raw = flat.view(f"u{flat.itemsize}")[index.offset :]
    return as_strided(raw, index.extents, strides).view(flat.dtype)


def _evaluate(node: nodes.Node, args: list[Array]) -> Array:
    match node:
        case nodes.ConstantNode():
            is_whole = node.type in INTEGERS and type(node.value) is not float
            number = np.array([node.value], np.int64 if is_whole else np.float64)
            return np.broadcast_to(narrow(number, node.type).reshape(()), node.dims)
        case nodes.IotaNode():
            return np.arange(node.size)
        case nodes.ViewNode():
            return _selected(np.ravel(args[0]), node.selection).reshape(node.dims)
        case nodes.ConcatNode():
            return np.concatenate(args, node.axis)
        case nodes.UpdateNode():
            flat = args[0].flatten()
            _selected(flat, node.region)[...] = args[1].reshape(node.region.extents)
            return flat.reshape(node.dims)
        case nodes.GatherNode():
            return _gathered(args[0], [widen(each) for each in args[1:]], node.type)
        case nodes.ReduceNode():
            x = _wide(args, node.type)[0]
            return _wrapped(_REDUCTIONS[node.function](x, node.axes, keepdims=True), node.type)
    assert isinstance(node, nodes.MapNode)
    result = np.empty(node.dims or (1,), NUMPY_TYPES[node.type])
    for chunk in chunks(whole(result.shape)):
        at = tuple(slice(each.start, each.stop) for each in chunk)
        result[at] = _mapped(node.function, [np.atleast_1d(it)[at] for it in args], node.type)
    return result.reshape(node.dims)


def _wide(args: list[Array], data_type: DataType) -> list[Array]:
    """As int64 if they and the result are all integers."""
    exact = [widen(each) for each in args]
    is_whole = data_type in INTEGERS and all(each.dtype.kind == "i" for each in exact)
    return exact if is_whole else [each.astype(np.float64, copy=False) for each in exact]


def _wrapped(x: Array, data_type: DataType) -> Array:
    if x.dtype.kind != "f" and data_type in INTEGERS:
        return x.astype(NUMPY_TYPES[data_type])
    return narrow(widen(x), data_type)


def _mapped(function: str, args: list[Array], data_type: DataType) -> Array:
    x = args[0]
    if function in ("cast", "copy"):
        return x if x.dtype == NUMPY_TYPES[data_type] else narrow(widen(x), data_type)
    if function == "wrap":
        x = widen(x)
        return _wrapped(narrow(np.trunc(x) if x.dtype.kind == "f" else x, DataType.s64), data_type)
    if function == "where":
        return _wrapped(np.where(widen(x) != 0, *_wide(args[1:], data_type)), data_type)
    wide, compute = _wide(args, data_type), _FUNCTIONS[function]
    name = function.removesuffix("_diff").removesuffix("_from_dst")
    if name == "relu":  # whose slope decides what it does with infinities
        compute, wide = partial(compute, alpha=float(wide[-1].flat[0])), wide[:-1]
    return _wrapped(np.asarray(compute(*wide)), data_type)


def _gathered(table: Array, indices: list[Array], data_type: DataType) -> Array:
    inside = [(-n <= index) & (index < n) for index, n in zip(indices, table.shape, strict=True)]
    found = np.array(table[tuple(map(np.multiply, indices, inside))])
    found[~np.logical_and.reduce(inside)] = 0 if data_type in INTEGERS else np.nan
    return found


def _call(node: nodes.PrimitiveNode, args: list[Array]) -> dict[nodes.Node, Array]:
    engine, own = engine_at("cpu"), dict(zip(node.sources, node.args, strict=True)) | node.results
    descs = {arg: MemoryDesc(each.dims, each.type) for arg, each in own.items()}
    views = {arg: allocate(desc, engine) for arg, desc in descs.items()}
    for arg, values in zip(node.sources, args, strict=True):
        Tensor(views[arg]).write(whole(values.shape), values)
    with nesting():
        primitive_of(descriptor_of(node.signature.problem(descs), engine))._run(views, 0)
    return {it: Tensor(views[arg]).stored(whole(it.dims)) for arg, it in node.results.items()}
