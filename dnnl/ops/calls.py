"""Runs an operation on arrays. A repeated call is a lookup, an allocation and an `execute`."""

import numbers
import re
from collections.abc import Callable, Hashable, Sequence
from sys import modules
from typing import Any, NamedTuple

import numpy as np

from dnnl import Arg, Engine, InvalidArgumentsError, Memory, MemoryDesc
from dnnl.core.enums import arg_name
from dnnl.core.overlap import overlaps_itself
from dnnl.ops.libraries import Library, Signer, library_of
from dnnl.ops.requests import Operand, Operation, Plan, Request
from dnnl.ops.scalars import is_number, number_operand, number_placer
from dnnl.runtime.call_cache import CallCache, announce, unannounced, verbose_settings
from dnnl.runtime.untraced import untraced

_signers: dict[type, Signer] = {}
_ARG_NAME = re.compile(r"(Arg\.post_op\(\d+\) \| )?Arg\.\w+( \+ \d+)?")


class _Given(NamedTuple):
    """One of the caller's arrays, examined. A number has the library and the engine of the rest."""

    array: Any
    library: Library
    engine: Engine
    operand: Operand


class _Call:
    """All that calls share when their arrays differ only in address and contents."""

    def __init__(self, plan: Plan, inputs: Sequence[_Given], out: _Given | None) -> None:
        library, engine = inputs[0].library, inputs[0].engine
        self.pd = plan.pd
        self.announced_to = announce(plan.pd)
        self.first_input, *self.other_inputs = plan.inputs
        self.current_stream = library.stream_finder(engine)
        self.results: list[tuple[int, Any]] = []  # with an allocator, or None for `out`
        self.views: list[tuple[int, Callable[[Any], Any]]] = []
        self.finishers: list[tuple[int, Callable[[Any], Any]]] = []
        for arg, given in zip(plan.inputs, inputs, strict=True):
            if is_number(given.array):
                how = given.operand.name, self._desc(arg), plan.number_type, library, engine
                self.views.append((arg, number_placer(*how)))
            else:
                self._view_if_needed(arg, given.operand.desc.dims, given.library, engine)
        library = out.library if out else library
        for index, (arg, shape) in enumerate(plan.results.items()):
            desc = self._desc(arg).reshape(shape or (1,))
            self.results.append((arg, None if out else library.allocator(shape, desc, engine)))
            self._view_if_needed(arg, desc.dims, library, engine)
            if finish := library.finisher(shape, out is not None):
                self.finishers.append((index, finish))
        self.primitive = plan.primitive(plan.pd)

    def _desc(self, arg: int) -> MemoryDesc:
        desc = self.pd.arg_desc(arg)
        assert desc is not None
        return desc

    def _view_if_needed(self, arg: int, dims: object, library: Library, engine: Engine) -> None:
        if (desc := self._desc(arg)).dims != dims:
            self.views.append((arg, library.viewer(desc, engine)))


_calls: CallCache[_Call] = CallCache()
_known = _calls.entries


def run(
    operation: Operation, options: tuple[Any, ...], dtype: Any, out: Any, x: Any, *others: Any
) -> Any:
    if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
        return untraced(run, np)(operation, options, dtype, out, x, *others)
    try:
        call = _known[_key(operation, options, dtype, out, x, others)]
    except (KeyError, TypeError, RuntimeError, InvalidArgumentsError):
        call = None  # new, or wrong: the slow way explains which
    if call is None:
        call, arrays = _prepare(operation, options, dtype, out, (x, *others))
        x, others = arrays[0], arrays[1:]
    if call.announced_to is not verbose_settings[-1]:
        call.announced_to = announce(call.pd)
    args = {call.first_input: x}
    if others:
        args.update(zip(call.other_inputs, others))  # noqa: B905 (a keyword doubles its time)
    results = []
    for arg, allocate in call.results:
        args[arg] = result = allocate() if out is None else out
        results.append(result)
    for arg, view in call.views:
        args[arg] = view(args[arg])
    try:
        call.primitive.execute(call.current_stream(), args)
    except InvalidArgumentsError as error:
        raise _in_callers_words(error, operation, call) from None
    for index, finish in call.finishers:
        results[index] = finish(results[index])
    return results[0] if len(results) == 1 else tuple(results)


def _in_callers_words(error: Exception, operation: Operation, call: _Call) -> Exception:
    """The caller gave `x` and `out`, and knows no `Arg.SRC` or `Arg.DST`."""
    inputs = enumerate([call.first_input, *call.other_inputs])
    names = {arg_name(arg): operation.name(index) for index, arg in inputs}
    names[arg_name(Arg.DST)] = "out"
    message = _ARG_NAME.sub(lambda found: names.get(found[0], found[0]), str(error))
    return InvalidArgumentsError(message.replace("descriptor", "layout and type"))


def _key(
    operation: Operation,
    options: tuple[Any, ...],
    dtype: Any,
    out: Any,
    x: Any,
    others: Sequence[Any],
) -> Hashable:
    target = None if out is None else _signers[type(out)](out)
    key = operation, options, dtype, target, _signers[type(x)](x)
    return (*key, *[_signers[type(each)](each) for each in others]) if others else key


def _prepare(
    operation: Operation, options: tuple[Any, ...], dtype: Any, out: Any, arrays: tuple[Any, ...]
) -> tuple[_Call, tuple[Any, ...]]:
    """The call, and its inputs as arrays."""
    first, inputs = _examine_inputs(operation, arrays)
    target = None if out is None else _examine_out(out)
    arrays = tuple(given.array for given in inputs)
    for given in (*inputs, target or first):
        _require_together(first, given)
    try:
        data_type = None if dtype is None else MemoryDesc((1,), dtype).data_type
    except InvalidArgumentsError as error:
        raise InvalidArgumentsError(str(error).replace("data_type", "dtype", 1)) from None
    operands = [given.operand for given in inputs]
    destination = target.operand if target else None
    request = Request(first.engine, operands, destination, data_type, first.library.usual_type)
    with unannounced():
        plan = operation.plan(request, *options)
    key = _key(operation, options, dtype, out, arrays[0], arrays[1:])
    if (call := _known.get(key)) is None:  # a list reaches here every time
        call = _Call(plan, inputs, target)
        _calls.add(key, call)
    return call, arrays


def _examine_inputs(operation: Operation, values: tuple[Any, ...]) -> tuple[_Given, list[_Given]]:
    """The first array, which decides where the call runs, and all the inputs."""
    named = {operation.name(index): value for index, value in enumerate(values)}
    names = [name for name in named if name not in operation.numbers or not is_number(named[name])]
    arrays = {name: _examine(name, named[name]) for name in names}
    first = arrays[names[0]] if names else _examine(operation.name(0), 0)  # numbers alone: NumPy
    return first, [arrays.get(name) or _examine_number(name, named[name], first) for name in named]


def _examine_number(name: str, value: Any, beside: _Given) -> _Given:
    _signers.setdefault(type(value), type)
    return _Given(value, beside.library, beside.engine, number_operand(name, value))


def _examine(name: str, array: Any) -> _Given:
    try:
        if isinstance(array, list | tuple | range | numbers.Number | np.generic):
            array = np.asarray(array)
        library = library_of(array)
        signature = _signers.setdefault(type(array), library.signer())
        if library.traces:
            signature(array)
        memory = Memory.from_array(array)
        signature(array)
    except (ValueError, TypeError, RuntimeError) as error:
        reason = str(error).removeprefix("array: ")
        raise InvalidArgumentsError(f"{name}: {reason}") from error
    operand = Operand(name, tuple(array.shape), memory.desc, str(array.dtype).endswith("bool"))
    return _Given(array, library, memory.engine, operand)


def _examine_out(out: Any) -> _Given:
    given = _examine("out", out)
    if given.array is not out:
        raise InvalidArgumentsError(f"out: expected an array to fill, got a {type(out).__name__}")
    if given.operand.is_bool:
        raise InvalidArgumentsError("out: expected an array of numbers, got one of bool")
    if overlaps_itself(given.operand.desc):
        raise InvalidArgumentsError("out: expected separate elements, got ones that overlap")
    return given


def _require_together(first: _Given, other: _Given) -> None:
    # On a GPU, one library could reuse its array's memory while the other's stream still reads it.
    same_library = first.library is other.library or first.engine.kind == "cpu"
    if first.engine != other.engine or not same_library:
        raise InvalidArgumentsError(
            f"{other.operand.name}: expected a {first.library.name} array on {first.engine}, as"
            f" {first.operand.name} is, got a {other.library.name} array on {other.engine}"
        )
