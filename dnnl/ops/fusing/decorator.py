"""The decorator, and its lookup of a call. The graph's modules are imported at the first one."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, update_wrapper
from sys import modules
from types import MethodType
from typing import Any

import numpy as np

from dnnl.core.errors import InvalidArgumentsError, mismatch
from dnnl.core.forking import import_lazily
from dnnl.core.values import shown
from dnnl.ops.binding import Placeholder
from dnnl.ops.fusing.structure import Structure, flatten
from dnnl.ops.libraries import is_array, library_of
from dnnl.runtime.checked_call import KeyFunction
from dnnl.runtime.untraced import untraced

_MAX_KEPT = 512  # calls of a function, and kinds of arguments

_key_functions: dict[type, KeyFunction] = {}


def fuse(function: Callable[..., Any]) -> "FusedFunction":
    """Traces a function of arrays into a graph, and runs that as few kernels.

    It may use `dnnl.ops`, Python's arithmetic and comparisons, slices, `reshape` and `transpose`,
    and may write to its arguments. It cannot branch on an array's values. Dims and numbers may
    change from call to call.
    """
    if not callable(function):
        raise mismatch("function", "a function", shown(function))
    return FusedFunction(function)


class FusedFunction:
    """What `fuse` returns."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        self._calls: dict[Hashable, Any] = {}
        self._kinds: dict[Hashable, Any] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        is_named = getattr(modules.get(self.__module__), name, None) is self
        return name if is_named else (fuse, (self._function,))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
            return untraced(self.__call__, np)(*args, **kwargs)
        try:
            keys = () if kwargs else tuple([_key_functions[type(each)](each) for each in args])
        except KeyError:  # not arrays alone
            keys = ()
        if keys:
            if call := self._calls.get(keys):
                return call(args)
            structure, arrays, numbers, key = _in_order(len(args)), args, (), keys
        else:
            structure, arrays, numbers, keys = _examined(args, kwargs)
            if len(keys) < len(arrays):  # within another fused function, it is inlined
                return self._function(*args, **kwargs)
            key = structure, keys, *numbers
        if (call := _look_up(self._calls, key)) is None:
            call = self._kind(structure, arrays, keys).call(arrays, keys, numbers)
            _keep(self._calls, key, call)
        return call(arrays)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What a call with these arguments would run, and why it is cut so. Nothing is run."""
        structure, arrays, numbers, keys = _examined(args, kwargs)
        return str(self._kind(structure, arrays, keys).executable(keys, numbers).explain())

    def _kind(self, structure: Any, arrays: Sequence[Any], keys: tuple[Any, ...]) -> Any:
        key = structure, *[(each[0], len(each[1]), each[3:]) for each in keys]
        if (kind := _look_up(self._kinds, key)) is None:
            calling = import_lazily("dnnl.ops.fusing.calling")
            _keep(self._kinds, key, kind := calling.FusedKind(self._function, structure, arrays))
        return kind


def _is_leaf(value: Any) -> bool:
    if type(value) in _key_functions or isinstance(value, Placeholder):
        return True
    if found := is_array(value):
        _key_functions[type(value)] = library_of(value).key_function()
    return found


def _examined(args: Any, kwargs: Any) -> tuple[Any, Any, Any, tuple[Any, ...]]:
    arrays: list[Any] = []
    numbers: list[Any] = []
    structure = flatten((args, kwargs), _is_leaf, arrays, numbers)
    if not arrays:
        raise mismatch(
            "arguments", "at least one array, alone or in tuples, lists or dicts", "none"
        )
    real = (each for each in arrays if not isinstance(each, Placeholder))
    return structure, arrays, numbers, tuple([_key_functions[type(each)](each) for each in real])


@cache
def _in_order(count: int) -> Structure:
    """Of a call with so many arrays and nothing else."""
    return flatten(((...,) * count, {}), lambda each: each is ..., [], [])


def _look_up(table: dict[Hashable, Any], key: Hashable) -> Any:
    try:
        return table.get(key)
    except TypeError as error:
        message = f"ops.fuse takes arrays, lists, tuples, dicts and hashable values: {error}"
        raise InvalidArgumentsError(message) from None


def _keep(table: dict[Hashable, Any], key: Hashable, value: Any) -> None:
    if len(table) >= _MAX_KEPT:
        table.clear()
    table[key] = value
