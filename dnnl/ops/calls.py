"""Runs a primitive on arrays. A repeated call is a lookup, an allocation and a launch."""

import numbers
import operator
from collections.abc import Callable, Hashable, Sequence
from sys import modules
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from dnnl.core.data_type import INTEGERS, as_data_type
from dnnl.core.enums import arg_name
from dnnl.core.errors import InvalidArgumentsError, about, mismatch, renamed, warn
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.overlap import overlaps_itself
from dnnl.ops.binding import ArrayDesc, Binder, Binding, CallDesc
from dnnl.ops.libraries import Library, library_of
from dnnl.ops.post_ops import PostOps, fused
from dnnl.ops.scalars import describe_number, is_number, number_packer
from dnnl.runtime import verbose
from dnnl.runtime.arguments import check_outputs
from dnnl.runtime.call_cache import CallCache, announce, unannounced, verbose_settings
from dnnl.runtime.checked_call import CheckedCall, KeyFunction, Reader, address_reader, hazards
from dnnl.runtime.engine import device_of
from dnnl.runtime.foreign import LibraryStream, TorchStream, is_tensor, mark_written
from dnnl.runtime.implementation import Launcher
from dnnl.runtime.memory import view_of
from dnnl.runtime.primitive import primitive_of
from dnnl.runtime.untraced import untraced
from dnnl.runtime.view import View

_key_functions: dict[type, KeyFunction] = {NoneType: type}


class _Given(NamedTuple):
    """One of the caller's arrays, examined. A number has the library and the view of the first."""

    array: Any
    library: Library
    view: View
    desc: ArrayDesc


class _PreparedCall:
    """All that calls share when their arrays differ only in address and contents.

    Its arguments are the caller's inputs, and then the results.
    """

    def __init__(
        self, binding: Binding, inputs: Sequence[_Given | None], first: _Given, out: _Given | None
    ) -> None:
        library, engine, problem = first.library, first.view.engine, binding.pd._problem
        self.pd = pd = binding.pd
        self.announced_to = announce(pd)
        args = iter(problem.inputs)
        self._order = [*(next(args) if it else None for it in inputs), *problem.outputs]
        self._names = [*(it and it.desc.name for it in inputs), *["out"] * len(problem.outputs)]
        self._packers: dict[int, Reader] = {}
        self._has_out = out is not None
        readers = [
            self._reader(binding, arg, it) if it and arg else id  # None is not looked at
            for arg, it in zip(self._order, [*inputs, *filter(None, [out])], strict=False)
        ]
        self.allocators: list[Callable[[], Any]] = []
        self.finishers: list[tuple[int, Callable[[Any], Any]]] = []
        for index, arg in enumerate(() if out else problem.outputs):
            shape = binding.other_shape if index else binding.shape
            desc = _as_array(binding, arg).reshape(shape or (1,))
            self.allocators.append(library.allocator(shape, desc, engine))
            readers.append(library.new_address_reader())
            if finish := library.finisher(shape, first.array):
                self.finishers.append((index, finish))
        self._primitive = primitive_of(pd)
        producer = first.view.await_producer
        self.current_stream: Callable[[], int] = (
            producer.current
            if isinstance(producer, LibraryStream)
            else device_of(engine).current_stream
        )
        self.repeat: Callable[[Sequence[Any], int], bool] = lambda arguments, stream: False
        if None not in readers:
            torch = producer if isinstance(producer, TorchStream) else None
            launcher = self._primitive._launcher(self._order, [engine] * len(readers), torch)
            self.repeat = self._checked_call(launcher, list(filter(None, readers)), out).repeat

    def _reader(self, binding: Binding, arg: int, given: _Given) -> Reader | None:
        desc = self.pd._arguments[arg]
        if given.desc.is_number:
            # A post-op's number does not take part in the primitive's comparison.
            rounded_to = binding.number_type if arg in self.pd._problem.own_tensors else None
            packer = number_packer(given.desc.name, desc.data_type, rounded_to or desc.data_type)
            return self._packers.setdefault(arg, packer)
        # Only the address is passed on, so the primitive must describe the array as it is.
        expected, actual = _as_array(binding, arg), given.desc.md
        if desc.size and _but_for_ones(actual) != _but_for_ones(expected):
            raise mismatch(given.desc.name, f"the layout of {expected}", actual)
        return address_reader(given.array, desc)

    def _checked_call(
        self, launcher: Launcher, readers: Sequence[Reader], out: _Given | None
    ) -> CheckedCall:
        if out is None:  # new arrays overlap nothing, and autograd cannot have saved them
            return CheckedCall(launcher, readers)
        descs = {arg: it for arg, it in self.pd._arguments.items() if arg not in self._packers}
        written = [len(readers) - 1] if is_tensor(out.array) else []
        return CheckedCall(
            launcher, readers, hazards(self.pd._problem, self._order, descs), written
        )

    def check_and_run(self, arguments: Sequence[Any]) -> None:
        """For the arrays whose addresses do not tell enough. It explains what is wrong."""
        views = {}
        try:
            for arg, name, given in zip(self._order, self._names, arguments, strict=True):
                if arg in self._packers:
                    views[arg] = view_of(self._packers[arg](given))
                elif arg is not None:
                    views[arg] = _viewed(str(name), given)
            views = {arg: it._replace(desc=self.pd._arguments[arg]) for arg, it in views.items()}
            if self._has_out:
                check_outputs(views, self.pd._problem)
                mark_written(arguments[-1])
        except InvalidArgumentsError as error:
            verbose.log_error("check", "exec:check", self.pd.kind, error)
            raise self.in_callers_words(error) from None
        self._primitive._run(views, self.current_stream())

    def in_callers_words(self, error: InvalidArgumentsError) -> Exception:
        """The caller gave `x` and `out`, and knows no `Arg.SRC` or `Arg.DST`."""
        pairs = zip(self._order, self._names, strict=True)
        return renamed(error, {arg_name(arg): name for arg, name in pairs if arg and name})

    def warn_if_rounded(self) -> None:
        data_type = self.pd.arg_desc(self.pd._problem.outputs[0]).data_type

        def warned(result: Any) -> Any:
            warn(
                f"the result is rounded to {data_type}, the type of the input; pass dtype='f32' to"
                f" keep its fractions, or dtype='{data_type}' to round without this warning"
            )
            return result

        if data_type in INTEGERS:
            self.finishers.append((0, warned))


def _as_array(binding: Binding, arg: int) -> MemoryDesc:
    """An argument's descriptor, with its dims in the order of the caller's axes."""
    desc = binding.pd._arguments[arg]
    return desc.permute_axes(binding.order) if len(desc.dims) == len(binding.order) else desc


def _but_for_ones(desc: MemoryDesc) -> object:
    steps = [step for step in zip(desc.dims, desc.strides or (), strict=True) if step[0] != 1]
    return desc.data_type, desc.offset, steps


_calls: CallCache[_PreparedCall] = CallCache()
_known = _calls.entries


def run(
    binder: Binder,
    options: tuple[Any, ...],
    dtype: Any,
    out: Any,
    *arrays: Any,
    post_ops: PostOps = None,
) -> Any:
    if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
        return untraced(run, np)(binder, options, dtype, out, *arrays, post_ops=post_ops)
    if post_ops is not None:
        binder, operands = fused(binder, len(arrays), post_ops)
        arrays = (*arrays, *operands)
    try:
        call = _known[_key(binder, options, dtype, out, arrays)]
    except (KeyError, TypeError, RuntimeError, InvalidArgumentsError):
        call = None  # new, or wrong: the slow way explains which
    if call is None:
        call, arrays = _prepare(binder, options, dtype, out, arrays)
    if call.announced_to is not verbose_settings[-1]:
        call.announced_to = announce(call.pd)
    if out is not None:
        results: tuple[Any, ...] = (out,)
    elif len(call.allocators) == 1:
        results = (call.allocators[0](),)
    else:
        results = tuple(map(operator.call, call.allocators))
    try:
        is_done = call.repeat(arrays + results, call.current_stream())
    except InvalidArgumentsError as error:
        raise call.in_callers_words(error) from None
    if not is_done:
        call.check_and_run(arrays + results)
    if call.finishers:
        for index, finish in call.finishers:
            results = *results[:index], finish(results[index]), *results[index + 1 :]
    return results[0] if len(results) == 1 else results


def _key(
    binder: Binder, options: tuple[Any, ...], dtype: Any, out: Any, arrays: Sequence[Any]
) -> Hashable:
    key = [binder, options, dtype, None if out is None else _key_functions[type(out)](out)]
    for each in arrays:  # a comprehension would be a call
        key.append(_key_functions[type(each)](each))
    return tuple(key)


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
        first.view.engine, descs, destination, data_type, library.usual_type, library.is_row_major
    )
    with unannounced():
        binding = binder.bind(described, *options)
    key = _key(binder, options, dtype, out, arrays)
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
    return _Given(array, library, view, desc)


def _viewed(name: str, array: Any) -> View:
    try:
        return view_of(array)
    except (ValueError, TypeError, RuntimeError) as error:
        raise about(name, error) from error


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
    same_library = first.library is other.library or first.view.engine.kind == "cpu"
    if first.view.engine != other.view.engine or not same_library:
        expected = f"a {first.library.name} array on {first.view.engine}, as {first.desc.name} is"
        raise mismatch(
            other.desc.name, expected, f"a {other.library.name} array on {other.view.engine}"
        )
