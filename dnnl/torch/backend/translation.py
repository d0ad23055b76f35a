"""Applies the rules to FX nodes, and says which nodes they cannot take."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import free_symbols, has_free_unbacked_symbols

from dnnl.core.data_type import DataType
from dnnl.core.errors import Declined, Error, require
from dnnl.core.tags import MAX_DIMS
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.nodes import Node
from dnnl.torch.backend import nodes
from dnnl.torch.backend.in_place import BY_INDEX
from dnnl.torch.backend.lowering import DATA_TYPES, Lowering
from dnnl.torch.backend.nodes import aten, fake, hint, tensors_of
from dnnl.torch.backend.rules import rule_of
from dnnl.torch.backend.rules.indexing import QUADRATIC

# About 30 microseconds of a GPU. Past it PyTorch's scatter or scan is faster than our rule.
_MAX_QUADRATIC_WORK = 1 << 28
# On sizes, which may be dnnl's symbolic ones. Python's operators take those as they are.
_SIZE_FUNCTIONS: dict[object, Callable[..., Any]] = {
    aten.sym_size.int: lambda x, dim: x.dims[dim],
    aten.sym_numel.default: lambda x: x.size,
    torch.sym_max: max,
    torch.sym_min: min,
    torch.sym_sum: lambda *terms: sum(terms[0] if isinstance(terms[0], tuple | list) else terms),
    torch.sym_float: lambda number: number * 1.0,
    torch.sym_not: operator.not_,
    torch.sym_int: int,
    torch._sym_sqrt: lambda number: number**0.5,
    math.trunc: int,
}


class Translation:
    """`values` starts with the graph's inputs, and gains each node that is asked for."""

    def __init__(self, g: GraphBuilder, values: dict[fx.Node, Any], seed: Node | None) -> None:
        self.g, self.values, self._seed, self._draws = g, values, seed, 0

    def __getitem__(self, node: fx.Node) -> Any:
        if node not in self.values:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), self.__getitem__)
            self.values[node] = self._translated(node, args, kwargs)
        return self.values[node]

    def _translated(self, node: fx.Node, args: Any, kwargs: Any) -> Any:
        if nodes.is_item(node):
            return args[0][args[1]]
        if nodes.is_number(node):
            return _size_function(node.target, *args)
        self.g.label = nodes.label_of(node)
        if node.target is aten.copy_.default:
            self.g.update(
                args[0], Lowering(self.g, [fake(node)], [0], self._new_seed).cast(args[1])
            )
            return args[0]
        rule, results = rule_of(node), fake(node)
        assert rule
        if isinstance(results, Tensor):
            found = rule(Lowering(self.g, [results], [0], self._new_seed), *args, **kwargs)
            return self._converted(found, results)
        used = [each.args[1] for each in node.users]
        found = rule(Lowering(self.g, results, used, self._new_seed), *args, **kwargs)
        return {it: self._converted(found[it], results[it]) for it in used}

    def _converted(self, x: Node, like: Tensor | None) -> Node | None:
        return None if like is None else self.g.cast(x, DATA_TYPES[like.dtype], wrap=True)

    def _new_seed(self) -> Node:
        assert self._seed
        self._draws += 1
        return self.g.add(self._seed, self._draws)


def _size_function(function: Any, *args: Any) -> Any:
    if function in _SIZE_FUNCTIONS or getattr(function, "__module__", "") == "_operator":
        return _SIZE_FUNCTIONS.get(function, function)(*args)
    return function(*(each if isinstance(each, int) else float(each) for each in args))


def reason_against(node: fx.Node, has_fallback: bool) -> str | None:
    """Why an operator must run in PyTorch. It is tried alone, at the sizes of the trace."""
    try:
        require(node.target not in BY_INDEX.values(), "PyTorch's kernel writes only what changes")
        require(rule_of(node) or node.target is aten.copy_.default, "dnnl has no such operator")
        _check_arguments(node)
        if has_fallback and node.target in QUADRATIC:
            work = QUADRATIC[node.target](*fx.node.map_arg(node.args, fake))
            is_small = not free_symbols(work) and work <= _MAX_QUADRATIC_WORK
            require(is_small, "PyTorch's kernel is faster at this size")
        _try(node)
    except (Declined, Error) as error:
        return str(error)
    except Exception as error:  # such as an overload with other parameters
        return f"its rule cannot take these arguments ({error!r})"
    return None


def _check_arguments(node: fx.Node) -> None:
    for each in (node, *node.all_input_nodes):
        value = fake(each)
        require(isinstance(value, (Tensor, tuple, list, *nodes.NUMBERS)), "an unknown argument")
        require(not has_free_unbacked_symbols(value), "a size or a number that depends on data")
        is_integer = isinstance(value, int | torch.SymInt)
        require(
            is_integer or not isinstance(value, nodes.NUMBERS) or nodes.is_number(each),
            "a number from a tensor",
        )
    for tensor in tensors_of(node, *node.all_input_nodes):
        require(tensor.dtype in DATA_TYPES, f"a tensor of {tensor.dtype}")
        require(tensor.device.type in ("cpu", "cuda"), f"a tensor on {tensor.device}")
        require(tensor.layout is torch.strided and not tensor.is_neg(), "no plain strided tensor")
        require(tensor.dim() < MAX_DIMS, f"a tensor of {MAX_DIMS} dims or more")
    require(tensors_of(node), "it has no result")
    require(nodes.device_of(node), "tensors on several devices")


def _try(node: fx.Node) -> None:
    g = GraphBuilder()

    def example(value: Any) -> Any:
        if isinstance(value, Tensor):
            return g.input([*map(hint, value.shape)], DATA_TYPES[value.dtype])
        return hint(value)

    given = {each: example(fake(each)) for each in node.all_input_nodes}
    found = Translation(g, given, g.input((), DataType.s64))[node]
    pairs = found.items() if isinstance(found, dict) else [(None, found)]
    for place, ours in pairs:
        theirs = fake(node) if place is None else fake(node)[place]
        if theirs is not None:
            shape = tuple(map(hint, theirs.shape))
            require(ours.dims == shape, f"its rule gives shape {ours.dims}, and PyTorch {shape}")
