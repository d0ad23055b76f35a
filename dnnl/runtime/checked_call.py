"""Repeats a call whose arguments were checked before, on arguments that differ only in address."""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from types import FunctionType
from typing import Any

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.enums import Arg
from dnnl.core.errors import InvalidArgumentsError
from dnnl.core.inlining import SymObject, inlined
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.symbolic import Trace, deferred
from dnnl.runtime.arguments import may_coincide
from dnnl.runtime.foreign import class_of, is_tensor, mark_written
from dnnl.runtime.implementation import Addresses, Launcher
from dnnl.runtime.memory import Memory
from dnnl.runtime.numbers import NUMBER_TYPES, number_reader
from dnnl.runtime.verbose import logs

KeyFunction = Callable[[Any], Any]
# Gives an argument's address, or a host scalar's bytes. It raises if they are of no use.
Reader = Callable[[Any], Any]
# The places of an output and of another argument; the distances from the other to the output
# between which their buffers intersect; and whether the two may be the same memory.
Hazard = tuple[int, int, int, int, bool]

_CALLS_TO_TRACE = 200  # about so many calls repay the making of a flat function

# Keys are equal only for arrays of one class, shape, layout, type and device.
cupy_key: KeyFunction = attrgetter("__class__", "shape", "strides", "dtype", "data.device_id")


def torch_key(tensor: Any) -> tuple[Any, ...]:
    return type(tensor), tensor.shape, tensor.stride(), tensor.dtype, tensor.device, tensor.is_neg()


class _KeyFunctions(dict[type, KeyFunction]):
    def __missing__(self, kind: type) -> KeyFunction:
        if issubclass(kind, Memory):
            return self.setdefault(kind, attrgetter("_key"))
        if issubclass(kind, class_of("cupy", "ndarray")):
            return self.setdefault(kind, cupy_key)
        if kind in (class_of("torch", "Tensor"), class_of("torch.nn", "Parameter")):
            return self.setdefault(kind, torch_key)
        if issubclass(kind, NUMBER_TYPES):
            return self.setdefault(kind, type)
        raise KeyError(kind)


_key_functions = _KeyFunctions()


def call_key(args: Any) -> Hashable | None:
    """Equal for arguments that differ only in address. None if they must be checked each time."""
    try:
        key = [*args]
        for each in args.values():
            key.append(_key_functions[type(each)](each))
    except (AttributeError, KeyError, RuntimeError, TypeError):  # the checks will say why
        return None
    return tuple(key)


def address_reader(arg: int, tensor: Any, desc: MemoryDesc) -> Reader | None:
    """For the arguments that have the key of this one, if their addresses can simply be read."""
    item_size = ITEM_SIZES[desc.data_type]
    if isinstance(tensor, Memory):
        return attrgetter("_view.address")
    if isinstance(tensor, NUMBER_TYPES):
        return number_reader(arg, desc.data_type)
    if isinstance(tensor, class_of("cupy", "ndarray")):
        return _cupy_reader(desc.offset * item_size)
    return torch_reader(desc.size, item_size) if is_tensor(tensor) else None


@deferred
def _cupy_reader(offset: int) -> Reader:
    return (lambda array: array.data.ptr - offset) if offset else attrgetter("data.ptr")


@deferred
def torch_reader(size: int, item_size: int) -> Reader:
    def read(tensor: Any) -> Any:
        address = tensor.data_ptr()
        held = tensor.untyped_storage().nbytes() - tensor.storage_offset() * item_size
        if size and (held < size or not address):
            raise InvalidArgumentsError("the tensor's storage was freed")
        return address

    return read


class CheckedCall:
    """`readers` has an item for each argument, in the order that `launcher` takes them."""

    __slots__ = (
        "_countdown",
        "_hazards",
        "_launcher",
        "_producers",
        "_tensors_written",
        "flat",
        "readers",
    )

    def __init__(
        self,
        launcher: Launcher,
        readers: Sequence[Reader],
        hazards: Sequence[Hazard] = (),
        tensors_written: Sequence[int] = (),
        producers: Iterable[Callable[[int], None]] = (),
    ) -> None:
        self._launcher, self.readers, self._hazards = launcher, readers, hazards
        self._tensors_written, self._producers = tensors_written, tuple(producers)
        # A call that proves frequent gets a flat twin of `repeat`, which leaves it what is unusual.
        self.flat: Callable[[Sequence[Any], int], bool | None] | None = None
        self._countdown = 0 if hazards or tensors_written or self._producers else _CALLS_TO_TRACE

    def repeat(self, arguments: Sequence[Any], stream: int) -> bool:
        """Queues the work, unless it takes the full checks to accept or refuse these arguments."""
        try:
            addresses = tuple(map(operator.call, self.readers, arguments))
        except (InvalidArgumentsError, RuntimeError):
            return False
        if self._hazards:
            for output, other, low, high, in_place in self._hazards:
                distance = addresses[output] - addresses[other]
                if low < distance < high and (distance or not in_place):
                    return False
        if self._producers:
            for await_producer in self._producers:
                await_producer(stream)
        if self._tensors_written:
            for index in self._tensors_written:
                given = arguments[index]
                mark_written(given._view.owner if isinstance(given, Memory) else given)
        self._launcher(addresses, stream)
        if self._countdown > 0:
            self._countdown -= 1
            if not self._countdown:
                self.flat = self._traced(arguments)
        return True

    def launch_traced(self, addresses: Addresses, stream: Any) -> None:
        """Within a trace, after `guard_verbose_setting`."""
        inlined(self._launcher)(addresses, stream)

    def _traced(self, arguments: Sequence[Any]) -> Callable[[Sequence[Any], int], bool | None]:
        with Trace() as trace:
            guard_verbose_setting(trace)
            addresses = [
                _traced_address(trace, reader, f"arguments[{place}]", each)
                for place, (reader, each) in enumerate(zip(self.readers, arguments, strict=True))
            ]
            self.launch_traced(tuple(addresses), trace.placeholder("stream"))
            return trace.compile("arguments, stream", True)


def guard_verbose_setting(trace: Trace) -> None:
    trace.guard(f"{trace.constant(logs)}[-1] is {trace.constant(logs[-1])}")


def _traced_address(trace: Trace, reader: Reader, name: str, argument: Any) -> Any:
    """What the reader gives, for the argument that has this name in the trace."""
    if argument is None:
        return None
    found = reader(argument)
    if type(found) is int and isinstance(reader, FunctionType):
        return reader(SymObject(trace, name, argument))
    return trace.define(f"{trace.constant(reader)}({name})", found)


def hazards(
    problem: Op, order: Sequence[int | None], descs: Mapping[int, MemoryDesc]
) -> list[Hazard]:
    """Each way in which an output could overlap another of the arguments that `descs` has."""
    written = {*problem.outputs, Arg.SCRATCHPAD}
    given = [(place, arg) for place, arg in enumerate(order) if arg is not None and arg in descs]
    places = [(place, arg) for place, arg in given if descs[arg].size]
    return [
        (
            place,
            other_place,
            -descs[arg].size,
            descs[other].size,
            may_coincide(problem, arg, other) and descs[arg] == descs[other],
        )
        for place, arg in places
        if arg in written
        for other_place, other in places
        if other not in written or other_place < place
    ]
