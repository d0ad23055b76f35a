"""A fused function for one kind of arguments: its graph, and the call at each of their shapes."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import is_dataclass
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import InvalidArgumentsError, mismatch
from dnnl.graph.builder import GraphBuilder
from dnnl.graph.executor import Executable, GraphFunction
from dnnl.graph.recipe import TensorDesc
from dnnl.ops.fusing.structure import ARRAY, Structure, flatten, is_container, rebuild
from dnnl.ops.fusing.traced import TracedArray
from dnnl.ops.fusing.tracer import Tracer, addressable
from dnnl.ops.inputs import Given
from dnnl.ops.libraries import Allocator, Library
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.foreign import LibraryStream, TorchStream, mark_written

Call = Callable[[Sequence[Any]], Any]


class _Outcome(NamedTuple):
    """Of a trace. The inputs are the arguments' arrays, and then the captured ones."""

    captured: tuple[Given, ...]
    written: tuple[int, ...]  # of the inputs
    are_bools: tuple[bool, ...]  # of the outputs
    structure: Structure
    places: tuple[int, ...]  # of the arrays in the result, among the inputs and then the outputs
    numbers: tuple[Any, ...]


class FusedKind:
    """The arrays have fixed libraries, types, ranks and devices. Their dims and strides vary."""

    def __init__(
        self, function: Callable[..., Any], structure: Structure, arrays: Sequence[Any]
    ) -> None:
        self._function, self._structure = function, structure
        given = addressable({f"array {place}": each for place, each in enumerate(arrays)})
        self._arrays = [
            (it.library, len(it.desc.shape), it.desc.md.data_type, it.desc.is_bool) for it in given
        ]
        self._libraries = [each.library for each in given]
        self._engine, producer = given[0].view.engine, given[0].view.await_producer
        stream = producer.current if isinstance(producer, LibraryStream) else None
        self._stream = stream or device_of(self._engine).current_stream
        torch = producer if isinstance(producer, TorchStream) else None
        self._graph = GraphFunction(self._build, self._engine, torch)

    def executable(self, keys: Sequence[Any], numbers: Sequence[Any]) -> Executable:
        """`keys` are the arrays', from their libraries' key functions."""
        sizes: list[Any] = []
        for key in keys:
            sizes += key[1]
            sizes += key[2]
        return self._graph.executable((*sizes, *numbers))

    def _build(self, g: GraphBuilder, sizes: Sequence[Any]) -> _Outcome:
        given, tracer = iter(sizes), Tracer(g, self._libraries[0], self._engine, TracedArray)
        inputs = tracer.inputs
        for own, rank, data_type, is_bool in self._arrays:
            dims, strides = ([next(given) for _ in range(rank)] for _ in range(2))
            tracer.input(dims, _in_elements(own, dims, strides, data_type), data_type, is_bool)
        args, kwargs = rebuild(self._structure, iter(inputs[:]), given)
        try:
            before = _contents((args, kwargs))
            result = self._function(*args, **kwargs)
            if _contents((args, kwargs)) != before:
                raise InvalidArgumentsError(
                    "ops.fuse cannot change a list or a dict that it is given; return the new items"
                )
            arrays: list[Any] = []
            numbers: list[Any] = []
            structure = flatten(result, _is_array_result, arrays, numbers)
            results = [tracer.array(each) for each in arrays]
        finally:
            tracer.is_open = False
        known = {id(each): place for place, each in enumerate(inputs)}
        are_bools = []
        for each in results:
            if id(each) not in known:
                known[id(each)] = len(known)
                g.output(each.node, is_separate=True)
                are_bools.append(each.is_bool)
        written = tuple(place for place, node in enumerate(g.inputs) if node in tracer.written)
        places = tuple(known[id(each)] for each in results)
        found = tuple(tracer.captured)
        return _Outcome(found, written, tuple(are_bools), structure, places, tuple(numbers))

    def call(self, arrays: Sequence[Any], keys: Sequence[Any], numbers: Sequence[Any]) -> Call:
        """For all arrays with the dims and strides of these."""
        executable = self.executable(keys, numbers)
        captured, written, are_bools, structure, places, constants = executable.result
        library, launch, stream = self._libraries[0], executable.launch, self._stream
        allocators = [
            _allocator(library, desc, is_bool, self._engine)
            for (_, desc), is_bool in zip(executable.outputs, are_bools, strict=True)
        ]
        others = [each.array for each in captured]
        libraries = [*self._libraries, *(each.library for each in captured)]
        inputs = list(zip(libraries, [*arrays, *others], strict=True))
        readers = [own.address_reader(array) for own, array in inputs]
        readers += [library.new_address_reader() or library.address] * len(allocators)
        reaches = [_reach(own, array) for own, array in inputs] if written else []

        def call(arrays: Sequence[Any]) -> Any:
            held = [*arrays, *others, *map(operator.call, allocators)]
            addresses = list(map(operator.call, readers, held))
            for place in written:
                _prepare_to_write(place, held[place], addresses, reaches)
            launch(addresses, stream())
            if structure == ARRAY:
                return held[places[0]]
            return rebuild(structure, map(held.__getitem__, places), iter(constants))

        return call


def _contents(arguments: Any) -> object:
    """The leaves count by identity, as their `==` would record an operation or a guard."""
    leaves: list[Any] = []
    structure = flatten(arguments, lambda it: isinstance(it, TracedArray), leaves, leaves)
    return structure, [*map(id, leaves)]


def _is_array_result(value: Any) -> bool:
    """Any other object is returned at every call as it is, and so must hold no traced array."""
    if hasattr(value, "ndim"):
        return True
    may_hold = isinstance(value, Iterable) or is_dataclass(value) or hasattr(value, "__dict__")
    if may_hold and not (is_container(value) or isinstance(value, str | Enum | type)):
        expected = "arrays and plain values, in tuples, lists and dicts"
        raise mismatch("the result of a fused function", expected, type(value).__name__)
    return False


@lru_cache(maxsize=1024)
def _allocator(library: Library, desc: TensorDesc, is_bool: bool, engine: Engine) -> Allocator:
    allocate = library.allocator(desc.dims, desc.memory_desc(), engine)
    truths = library.dtype_of(desc.type, True)
    return (lambda: allocate().view(truths)) if is_bool else allocate


def _in_elements(library: Library, dims: Any, strides: Any, data_type: DataType) -> list[int]:
    size = ITEM_SIZES[data_type] if library.counts_bytes else 1
    if any(step % size and n > 1 for n, step in zip(dims, strides, strict=True)):
        raise mismatch("array strides", f"multiples of the {size}-byte element", tuple(strides))
    return [step // size for step in strides]


def _reach(library: Library, array: Any) -> tuple[int, int]:
    """The bytes that it spans, from its first element."""
    size = array.dtype.itemsize
    strides = array.strides if library.counts_bytes else [each * size for each in array.stride()]
    moves = [(n - 1) * step for n, step in zip(array.shape, strides, strict=True)]
    if 0 in array.shape:
        return 0, 0
    return sum(min(each, 0) for each in moves), sum(max(each, 0) for each in moves) + size


def _prepare_to_write(
    place: int, array: Any, addresses: Sequence[int], reaches: Sequence[tuple[int, int]]
) -> None:
    """The graph orders the reads and writes of each input, but knows of no two that overlap."""
    if not getattr(getattr(array, "flags", None), "writeable", True):
        raise mismatch(f"array {place}", "one that can be written", "a read-only one")
    low, high = (addresses[place] + each for each in reaches[place])
    for other, (address, (start, end)) in enumerate(zip(addresses, reaches, strict=False)):
        if other != place and start < end and address + start < high and low < address + end:
            raise InvalidArgumentsError(
                f"array {place} is written, and may share memory with array {other};"
                " pass one array, and slice it inside the function"
            )
    mark_written(array)
