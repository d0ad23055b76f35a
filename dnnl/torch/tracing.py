"""What a module's `forward` computes, as an expression that can be compared with another."""

import copy
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx


class Untraceable(Exception):
    """Completes "its forward ..."."""


def expression_of(forward: Callable[..., Any], module: torch.nn.Module, training: bool) -> str:
    """Runs `forward` on symbols, in a copy of the module. Equal texts compute the same."""
    graph = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    twin = object.__new__(type(module))
    state = vars(twin)
    state.update(vars(module), training=training)
    state.update({name: copy.copy(it) for name, it in state.items() if _is_container(it)})
    for name, parameter in module._parameters.items():
        if parameter is not None:
            twin._parameters[name] = fx.Proxy(graph.placeholder(name), tracer)
    before = _fingerprint(state)
    try:
        result = forward(twin, fx.Proxy(graph.placeholder("<input>"), tracer)).node
    except Exception as error:  # anyone's code, on what is no tensor
        reason = str(error).partition("\n")[0]
        raise Untraceable(f"cannot be traced ({type(error).__name__}: {reason})") from None
    is_unused = (not it.users and it.op != "placeholder" for it in graph.nodes if it is not result)
    if _fingerprint(state) != before or any(is_unused):
        raise Untraceable("has side effects")
    return _text(result)


def _is_container(value: object) -> bool:
    return isinstance(value, list | dict | set)


def _fingerprint(state: dict[str, Any]) -> object:
    return {
        name: (id(it), *map(id, it.values() if isinstance(it, dict) else it))
        if _is_container(it)
        else id(it)
        for name, it in state.items()
    }


def _text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_text, value))})"
    if not isinstance(value, fx.Node):
        return repr(value)
    if value.op == "placeholder":
        return str(value.target)
    arguments = list(map(_text, value.args))
    if value.target in (operator.add, operator.mul):
        arguments.sort()
    arguments += [f"{name}={_text(each)}" for name, each in sorted(value.kwargs.items())]
    return f"{value.target!r}({', '.join(arguments)})"
