"""Records the launches of one pass, forward or backward, and states them in a trace."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from threading import get_ident
from typing import Any, NamedTuple

from torch import Tensor
from torch.autograd.graph import increment_version

from dnnl.core.symbolic import Trace
from dnnl.ops.calls import observers
from dnnl.ops.prepared_call import RepeatedCall
from dnnl.runtime.checked_call import CheckedCall

Finder = Callable[[Tensor | None], Any]  # gives what stands for a tensor in a trace

_MAX_OFFSET_BYTES = 1 << 42  # more than any storage has, and less than most addresses


class Unrepeatable(Exception):
    """The pass did more than launch our kernels on the tensors that it was given."""


class AutogradNode(NamedTuple):
    """What an operator left for autograd. `backward` gives None, and a gradient for each input."""

    ctx: Any
    inputs: Sequence[Any]
    output: Any
    saved: Sequence[Tensor | None]
    backward: Callable[..., tuple[Any, ...]]


class RecordedPass:
    def __init__(self) -> None:
        self.nodes: list[AutogradNode] = []
        self.settings: list[Callable[[], object]] = []
        self.has_other_effects = False
        self._calls: list[tuple[RepeatedCall, Sequence[Any], Sequence[Tensor]]] = []

    def __call__(self, call: RepeatedCall, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        self._calls.append((call, inputs, results))

    @contextmanager
    def running(self) -> Iterator[None]:
        observers[get_ident()] = self
        try:
            yield
        finally:
            del observers[get_ident()]

    def launch_in(
        self, trace: Trace, given: dict[str, Tensor], finish: Callable[[Finder], Any]
    ) -> Any:
        """`given` names the tensors as the trace does. `finish` gives the pass's result.

        Calls that write into given tensors come after that, as they did: a checkpoint may stop a
        pass once it has saved its tensors. No guard follows the first, or it might run twice.
        """
        is_empty = not self._calls or not all(each.numel() for each in given.values())
        if is_empty or self.has_other_effects:
            raise Unrepeatable
        tensors: dict[int, Any] = {id(None): None}
        # A view that starts where a tensor does needs only its address. A copy has another.
        addresses: dict[int, Any] = {}

        def add(name: str, tensor: Tensor) -> Any:
            if (address := tensor.data_ptr()) in addresses:
                raise Unrepeatable
            tensors[id(tensor)] = trace.placeholder(name)
            return addresses.setdefault(address, trace.define(f"{name}.data_ptr()", address))

        def value_of(call: CheckedCall, place: int, argument: object) -> Any:
            if not isinstance(argument, Tensor):  # a number follows from what the trace guards
                return None if argument is None else call.readers[place](argument)
            if argument.data_ptr() not in addresses:
                raise Unrepeatable
            return addresses[argument.data_ptr()]

        def find(tensor: Tensor | None) -> Any:
            if id(tensor) not in tensors:
                raise Unrepeatable
            return tensors[id(tensor)]

        for name, tensor in given.items():
            # Sharded training frees storage, which leaves a tensor's offset as its address.
            # Asking each storage for its size would add a tenth to a training step.
            address, offset = add(name, tensor).name, f"{name}.storage_offset()"
            is_high = f"{address} >= {_MAX_OFFSET_BYTES}"
            trace.guard(f"({is_high} or {address} != {offset} * {tensor.element_size()})")
        stream = trace.run(self._calls[0][0].current_stream)

        def launch(call: RepeatedCall, inputs: Sequence[Any], results: Sequence[Tensor]) -> None:
            if not call.checked or call.finishers:
                raise Unrepeatable
            values = (value_of(call.checked, *each) for each in enumerate((*inputs, *results)))
            call.checked.launch_traced(tuple(values), stream)

        making = list(takewhile(lambda each: each[0].allocators, self._calls))
        for call, inputs, results in making:
            for allocate, result in zip(call.allocators, results, strict=True):
                add(trace.run(allocate).name, result)
            launch(call, inputs, results)
        writing = self._calls[len(making) :]
        with trace.only_guards():
            for call, inputs, results in writing:
                if call.allocators or _reads_another(inputs, results[0], given.values()):
                    raise Unrepeatable
                launch(call, inputs, results)
        found = finish(find)
        for each in writing:
            launch(*each)
        if writing:
            trace.run(increment_version, [find(results[0]) for _, _, results in writing])
        return found


def _reads_another(inputs: Sequence[Any], out: Tensor, given: Collection[Tensor]) -> bool:
    """Of the given tensors, which might overlap `out` in a later call. The pass's own are new."""
    starts = {each.data_ptr() for each in given}
    others = (each for each in inputs if isinstance(each, Tensor) and each is not out)
    return any(each.data_ptr() in starts for each in others)


def current() -> RecordedPass | None:
    found = observers.get(get_ident())
    return found if isinstance(found, RecordedPass) else None


def setting(holder: object, name: str) -> Any:
    """Reads a global setting. A pass that does so is repeated only while that stays the same."""
    if observers and (recording := current()):
        recording.settings.append(partial(getattr, holder, name))
    return getattr(holder, name)


def note_other_effect() -> None:
    """The pass does something that a replay of its launches would leave out."""
    if observers and (recording := current()):
        recording.has_other_effects = True
