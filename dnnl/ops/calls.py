"""Runs a primitive on arrays. A repeated call is a lookup, an allocation and an `execute`."""

import numbers
from collections.abc import Callable, Hashable, Sequence
from sys import modules
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from dnnl.core.data_type import INTEGERS, as_data_type
from dnnl.core.enums import Arg, arg_name
from dnnl.core.errors import InvalidArgumentsError, about, mismatch, renamed, warn
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.overlap import overlaps_itself
from dnnl.ops.binding import ArrayDesc, Binder, Binding, CallDesc
from dnnl.ops.libraries import KeyFunction, Library, library_of
from dnnl.ops.post_ops import PostOps, fused
from dnnl.ops.scalars import describe_number, is_number, number_placer
from dnnl.runtime.call_cache import CallCache, announce, unannounced, verbose_settings
from dnnl.runtime.engine import Engine
from dnnl.runtime.memory import view_of
from dnnl.runtime.primitive import Primitive, primitive_of
from dnnl.runtime.untraced import untraced

_key_functions: dict[type, KeyFunction] = {NoneType: type}
_LEFT_OUT = -1  # in place of the argument of an optional input that is None


class _Given(NamedTuple):
    """One of the caller's arrays, examined. A number has the library and the engine of the rest."""

    array: Any
    library: Library
    engine: Engine
    desc: ArrayDesc


class _PreparedCall:
    """All that calls share when their arrays differ only in address and contents."""

    def __init__(
        self, binding: Binding, inputs: Sequence[_Given | None], first: _Given, out: _Given | None
    ) -> None:
        library, engine = first.library, first.engine
        self.pd = pd = binding.pd
        self._order = binding.order
        self.announced_to = announce(pd)
        args = iter(pd._problem.inputs)
        self.first_input, *self.other_inputs = (next(args) if it else _LEFT_OUT for it in inputs)
        self.leaves_out = _LEFT_OUT in self.other_inputs
        self.current_stream = library.stream_finder(engine)
        self.results: list[tuple[int, Any]] = []  # with an allocator, or None for `out`
        self.views: list[tuple[int, Callable[[Any], Any]]] = []
        self.finishers: list[tuple[int, Callable[[Any], Any]]] = []
        for arg, given in zip(pd._problem.inputs, filter(None, inputs), strict=True):
            if is_number(given.array):
                # A post-op's number does not take part in the primitive's comparison.
                rounded_to = binding.number_type if arg in pd._problem.own_tensors else None
                how = given.desc.name, pd.arg_desc(arg), rounded_to, library, engine
                self.views.append((arg, number_placer(*how)))
            else:
                self._view_if_needed(arg, given.desc.md.dims, given.library, engine)
        library = out.library if out else library
        for index, arg in enumerate(pd._problem.outputs):
            shape = binding.other_shape if index else binding.shape
            desc = self._as_array(arg).reshape(shape or (1,))
            self.results.append((arg, None if out else library.allocator(shape, desc, engine)))
            self._view_if_needed(arg, desc.dims, library, engine)
            if not out and (finish := library.finisher(shape, first.array)):
                self.finishers.append((index, finish))
        self.primitive = primitive_of(pd)
        self.primitive._outputs_are_new = out is None

    def warn_if_rounded(self) -> None:
        data_type = self.pd.arg_desc(self.results[0][0]).data_type

        def warned(result: Any) -> Any:
            warn(
                f"the result is rounded to {data_type}, the type of the input; pass dtype='f32' to"
                f" keep its fractions, or dtype='{data_type}' to round without this warning"
            )
            return result

        if data_type in INTEGERS:
            self.finishers.append((0, warned))

    def _as_array(self, arg: int) -> MemoryDesc:
        """An argument's descriptor, with its dims in the order of the caller's axes."""
        desc: MemoryDesc = self.pd.arg_desc(arg)
        return desc.permute_axes(self._order) if len(desc.dims) == len(self._order) else desc

    def _view_if_needed(self, arg: int, dims: object, library: Library, engine: Engine) -> None:
        if (desc := self._as_array(arg)).dims != dims:
            self.views.append((arg, library.viewer(desc, engine)))
        if len(desc.dims) == len(self._order):
            self.views.append((arg, library.transposer(self._order, self.pd.arg_desc(arg), engine)))


_calls: CallCache[_PreparedCall] = CallCache()
_known = _calls.entries


def run(
    binder: Binder,
    options: tuple[Any, ...],
    dtype: Any,
    out: Any,
    x: Any,
    *others: Any,
    post_ops: PostOps = None,
) -> Any:
    if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
        return untraced(run, np)(binder, options, dtype, out, x, *others, post_ops=post_ops)
    if post_ops is not None:
        binder, operands = fused(binder, 1 + len(others), post_ops)
        others = (*others, *operands)
    try:
        call = _known[_key(binder, options, dtype, out, x, others)]
    except (KeyError, TypeError, RuntimeError, InvalidArgumentsError):
        call = None  # new, or wrong: the slow way explains which
    if call is None:
        call, arrays = _prepare(binder, options, dtype, out, (x, *others))
        x, others = arrays[0], arrays[1:]
    if call.announced_to is not verbose_settings[-1]:
        call.announced_to = announce(call.pd)
    args = {call.first_input: x}
    if others:
        args.update(zip(call.other_inputs, others))  # noqa: B905 (a keyword doubles its time)
        if call.leaves_out:
            del args[_LEFT_OUT]
    results = []
    for arg, allocate in call.results:
        args[arg] = result = allocate() if out is None else out
        results.append(result)
    for arg, view in call.views:
        args[arg] = view(args[arg])
    try:
        Primitive.execute(call.primitive, call.current_stream(), args)
    except InvalidArgumentsError as error:
        raise _in_callers_words(error, binder, call) from None
    for index, finish in call.finishers:
        results[index] = finish(results[index])
    return results[0] if len(results) == 1 else tuple(results)


def _in_callers_words(
    error: InvalidArgumentsError, binder: Binder, call: _PreparedCall
) -> Exception:
    """The caller gave `x` and `out`, and knows no `Arg.SRC` or `Arg.DST`."""
    inputs = enumerate([call.first_input, *call.other_inputs])
    names = {arg_name(arg): binder.name(index) for index, arg in inputs if arg != _LEFT_OUT}
    names[arg_name(Arg.DST)] = "out"
    return renamed(error, names)


def _key(
    binder: Binder, options: tuple[Any, ...], dtype: Any, out: Any, x: Any, others: Sequence[Any]
) -> Hashable:
    target = None if out is None else _key_functions[type(out)](out)
    key = binder, options, dtype, target, _key_functions[type(x)](x)
    return (*key, *[_key_functions[type(each)](each) for each in others]) if others else key


def _prepare(
    binder: Binder, options: tuple[Any, ...], dtype: Any, out: Any, arrays: tuple[Any, ...]
) -> tuple[_PreparedCall, tuple[Any, ...]]:
    """The call, and its inputs as arrays."""
    first, inputs = _examine_inputs(binder, arrays)
    target = None if out is None else _examine_out(out)
    arrays = tuple(given and given.array for given in inputs)
    for given in filter(None, (*inputs, target)):
        _require_together(first, given)
    data_type = None if dtype is None else as_data_type("dtype", dtype)
    descs = [given.desc for given in inputs if given]
    destination = target.desc if target else None
    library = first.library
    described = CallDesc(
        first.engine, descs, destination, data_type, library.usual_type, library.is_row_major
    )
    with unannounced():
        binding = binder.bind(described, *options)
    key = _key(binder, options, dtype, out, arrays[0], arrays[1:])
    if (call := _known.get(key)) is None:  # a list reaches here every time
        call = _PreparedCall(binding, inputs, first, target)
        if binding.has_fractions and out is None and dtype is None:
            call.warn_if_rounded()
        _calls.add(key, call)
    return call, arrays


def _examine_inputs(binder: Binder, values: tuple[Any, ...]) -> tuple[_Given, list[_Given | None]]:
    """The first array, which decides where the call runs, and all the inputs."""
    named = {binder.name(index): value for index, value in enumerate(values)}
    present = {
        name: it for name, it in named.items() if not (it is None and name in binder.optional)
    }
    scalars = [name for name, it in present.items() if name in binder.numbers and is_number(it)]
    found = {name: _examine(name, it) for name, it in present.items() if name not in scalars}
    first = next(iter(found.values()), None) or _examine(binder.name(0), 0)  # numbers alone: NumPy
    for name in scalars:
        _key_functions.setdefault(type(named[name]), type)
        found[name] = first._replace(array=named[name], desc=describe_number(name, named[name]))
    return first, list(map(found.get, named))


def _examine(name: str, array: Any) -> _Given:
    try:
        if isinstance(array, list | tuple | range | numbers.Number | np.generic):
            array = np.asarray(array)
        library = library_of(array)
        key = _key_functions.setdefault(type(array), library.key_function())
        if library.traces:
            key(array)
        view = view_of(array)
        key(array)
    except (ValueError, TypeError, RuntimeError) as error:
        raise about(name, error) from error
    desc = ArrayDesc(name, tuple(array.shape), view.desc, str(array.dtype).endswith("bool"))
    return _Given(array, library, view.engine, desc)


def _examine_out(out: Any) -> _Given:
    given = _examine("out", out)
    if given.array is not out:
        raise mismatch("out", "an array to fill", f"a {type(out).__name__}")
    if given.desc.is_bool:
        raise mismatch("out", "an array of numbers", "one of bool")
    if overlaps_itself(given.desc.md):
        raise mismatch("out", "separate elements", "ones that overlap")
    return given


def _require_together(first: _Given, other: _Given) -> None:
    # On a GPU, one library could reuse its array's memory while the other's stream still reads it.
    same_library = first.library is other.library or first.engine.kind == "cpu"
    if first.engine != other.engine or not same_library:
        expected = f"a {first.library.name} array on {first.engine}, as {first.desc.name} is"
        raise mismatch(other.desc.name, expected, f"a {other.library.name} array on {other.engine}")
