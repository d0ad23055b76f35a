"""The arrays and numbers that a caller gave, examined."""

import numbers
from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from dnnl.core.data_type import PACKED, DataType, as_data_type
from dnnl.core.errors import about, invalid, mismatch
from dnnl.core.overlap import overlaps_itself
from dnnl.ops.binding import ArrayDesc, Binder, Binding, CallDesc
from dnnl.ops.libraries import Library, library_of
from dnnl.ops.scalars import describe_number, is_number
from dnnl.runtime.call_cache import unannounced
from dnnl.runtime.checked_call import KeyFunction
from dnnl.runtime.memory import view_of
from dnnl.runtime.view import View

key_functions: dict[type, KeyFunction] = {NoneType: type}


class Given(NamedTuple):
    """One of the caller's arrays, examined. A number has the library and the view of the first."""

    array: Any
    library: Library
    view: View
    desc: ArrayDesc


class Inputs(NamedTuple):
    first: Given  # the first array, which decides where the call runs
    all: Sequence[Given | None]
    out: Given | None
    data_type: DataType | None

    def bind(self, binder: Binder, options: tuple[Any, ...]) -> Binding:
        library, out = self.first.library, self.out and self.out.desc
        if out and overlaps_itself(out.md):
            raise mismatch("out", "separate elements", "ones that overlap")
        engine, descs = self.first.view.engine, [each.desc for each in self.all if each]
        call = CallDesc(
            engine, descs, out, self.data_type, library.usual_type, library.is_row_major
        )
        with unannounced():
            return binder.bind(call, *options)


def examine(binder: Binder, dtype: Any, out: Any, arrays: tuple[Any, ...]) -> Inputs:
    first, inputs = _examine_arrays(binder, arrays)
    target = None if out is None else _examine_out(out)
    for given in filter(None, (*inputs, target)):
        _require_together(first, given)
    data_type = None if dtype is None else as_data_type("dtype", dtype)
    if data_type in PACKED:
        raise invalid("dtype", f": no array holds {data_type} two to a byte; use ops.quantize")
    return Inputs(first, inputs, target, data_type)


def examined(named: Mapping[str, Any]) -> list[Given]:
    """For a function that makes several calls, and must know its arrays first."""
    found = [_examine(name, array) for name, array in named.items()]
    for given in found[1:]:
        _require_together(found[0], given)
    return found


def _examine_arrays(binder: Binder, values: tuple[Any, ...]) -> tuple[Given, list[Given | None]]:
    named = {binder.name(index): value for index, value in enumerate(values)}
    present = {
        name: it for name, it in named.items() if not (it is None and name in binder.optional)
    }
    scalars = [name for name, it in present.items() if name in binder.numbers and is_number(it)]
    found = {name: _examine(name, it) for name, it in present.items() if name not in scalars}
    first = next(iter(found.values()), None) or _examine(binder.name(0), 0)  # numbers alone: NumPy
    for name in scalars:
        key_functions.setdefault(type(named[name]), type)
        found[name] = first._replace(array=named[name], desc=describe_number(name, named[name]))
    return first, list(map(found.get, named))


def _examine(name: str, array: Any) -> Given:
    try:
        if isinstance(array, list | tuple | range | numbers.Number | np.generic):
            array = np.asarray(array)
        library = library_of(array)
        key = key_functions.setdefault(type(array), library.key_function())
        if library.traces:
            key(array)
        view = view_of(array)
        key(array)
    except (ValueError, TypeError, RuntimeError) as error:
        raise about(name, error) from error
    desc = ArrayDesc(name, tuple(array.shape), view.desc, str(array.dtype).endswith("bool"))
    return Given(array, library, view, desc)


def viewed(name: str, array: Any) -> View:
    try:
        return view_of(array)
    except (ValueError, TypeError, RuntimeError) as error:
        raise about(name, error) from error


def _examine_out(out: Any) -> Given:
    given = _examine("out", out)
    if given.array is not out:
        raise mismatch("out", "an array to fill", f"a {type(out).__name__}")
    if given.desc.is_bool:
        raise mismatch("out", "an array of numbers", "one of bool")
    return given


def _require_together(first: Given, other: Given) -> None:
    # On a GPU, one library could reuse its array's memory while the other's stream still reads it.
    same_library = first.library is other.library or first.view.engine.kind == "cpu"
    if first.view.engine != other.view.engine or not same_library:
        expected = f"a {first.library.name} array on {first.view.engine}, as {first.desc.name} is"
        raise mismatch(
            other.desc.name, expected, f"a {other.library.name} array on {other.view.engine}"
        )
