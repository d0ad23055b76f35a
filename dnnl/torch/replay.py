"""Repeats a function's launches, forward and backward, with none of its Python in between.

That Python costs the host more than PyTorch's C++ does. But all that it decides follows from the
tensors' metadata, the other arguments and a few settings, so a later call needs only guards.
"""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, wraps
from types import NoneType, SimpleNamespace
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch._C._dynamo.guards import TensorGuards
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from dnnl.core.symbolic import Trace
from dnnl.ops.calls import observers
from dnnl.runtime.call_cache import CallCache
from dnnl.runtime.checked_call import guard_verbose_setting
from dnnl.torch.operator import are_plain
from dnnl.torch.recording import AutogradNode, Finder, RecordedPass, Unrepeatable

Function = TypeVar("Function", bound=Callable[..., Any])
# Takes a call's arguments, and gives its result, or None if they are not like those recorded.
Replay = Callable[..., Any]

_MIN_MISSES = 8  # a power of two: about so many calls repay the making of a replay
_MAX_REPLAYS = 16  # for one shape of the first tensor, as they are tried in turn
_CONSTANTS = NoneType, bool, int, float, str, torch.dtype


class _Replays:
    def __init__(self) -> None:
        self.all: tuple[Replay, ...] = ()  # threads replace it, and so need no lock
        self._misses = 0

    def miss(
        self, run: Callable[[], Any], arguments: Sequence[Any], finish: Callable[..., Any]
    ) -> Any:
        """Runs a call that no replay took. It tries to make one less often as it fails to.

        `finish` takes the trace, the recording, the result and what finds a tensor in the trace.
        """
        self._misses = misses = self._misses + 1
        if misses < _MIN_MISSES or misses & (misses - 1) or observers or not are_plain(arguments):
            return run()
        with (recording := RecordedPass()).running():
            result = run()
        with suppress(Unrepeatable), Trace() as trace:
            names = [f"a{place}" for place in range(len(arguments))]
            given = _guard(trace, dict(zip(names, arguments, strict=True)), recording)
            found = recording.launch_in(trace, given, partial(finish, trace, recording, result))
            self.all = trace.compile(", ".join(names), found), *self.all[: _MAX_REPLAYS - 1]
            # An argument that changes at every call fills the list, and must not keep it tracing.
            if len(self.all) < _MAX_REPLAYS:
                self._misses = 0
        return result


def _guard(trace: Trace, arguments: dict[str, Any], recording: RecordedPass) -> dict[str, Tensor]:
    """On everything but addresses and contents. It gives the tensors."""
    tensors = {name: it for name, it in arguments.items() if isinstance(it, Tensor)}
    # Dynamo's own: the classes, dispatch keys, types, devices, shapes, strides and requires_grad.
    guards = TensorGuards(*tensors.values(), dynamic_dims_sizes=None, dynamic_dims_strides=None)
    trace.guard(f"{trace.constant(guards.check)}({', '.join(tensors)})")
    for name, value in arguments.items():
        if name not in tensors:
            if not _is_constant(value):
                raise Unrepeatable
            kind, same = trace.constant(type(value)), trace.constant(copy.deepcopy(value))
            trace.guard(f"(type({name}) is {kind} and {name} == {same})")
    reads: list[Any] = [torch.is_grad_enabled, torch._C._len_torch_dispatch_stack]
    if torch._C._is_any_autocast_enabled():  # which the dispatch keys show
        reads += [partial(torch.get_autocast_dtype, each) for each in ("cpu", "cuda")]
    for read in (*reads, *recording.settings):
        trace.guard(f"{trace.constant(read)}() == {trace.constant(read())}")
    trace.guard(f"{trace.constant(forward_ad)}._current_level < 0")
    guard_verbose_setting(trace)
    return tensors


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_constant, value))
    return type(value) in _CONSTANTS


class _BackwardReplays(_Replays):
    """Of one forward replay. It keeps no tensor."""

    def __init__(self, node: AutogradNode) -> None:
        super().__init__()
        self._state = vars(node.ctx) | {"needs_input_grad": node.ctx.needs_input_grad}
        self._backward = node.backward
        self._others = [None] * (len(node.output) - 1 if type(node.output) is tuple else 0)
        self._places = [1 + i for i, it in enumerate(node.inputs) if isinstance(it, Tensor)]

    def gradients(self, grad: Tensor, *saved: Tensor | None) -> tuple[Tensor | None, ...]:
        ctx = SimpleNamespace(**self._state, saved_tensors=saved)
        found = self._backward(ctx, grad, *self._others)
        return None, *(found[place] for place in self._places)


class DnnlReplay(torch.autograd.Function):
    """Gives a result its node, once the kernels have been launched."""

    @staticmethod
    def forward(ctx: Any, found: tuple[Tensor, Any, _BackwardReplays], *inputs: Tensor) -> Tensor:
        result, ctx.to_save, ctx.replays = found
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        """For compiled autograd to trace. The engine calls `_replay_backward`."""
        return ctx.replays.gradients(grad, *ctx.saved_tensors)


def _replay_backward(ctx: Any, grad: Tensor) -> Any:
    arguments, replays = (grad, *ctx.saved_tensors), ctx.replays
    for replay in replays.all:
        if found := replay(*arguments):
            return found
    return replays.miss(partial(replays.gradients, *arguments), arguments, _gradients)


DnnlReplay._backward_cls.apply = _replay_backward
_with_node = super(torch.autograd.Function, DnnlReplay).apply


def _gradients(trace: Trace, recording: RecordedPass, found: tuple[Any, ...], find: Finder) -> Any:
    if recording.nodes:  # for a second derivative
        raise Unrepeatable
    return tuple(map(find, found))


def _result(trace: Trace, recording: RecordedPass, result: Any, find: Finder) -> Any:
    if type(result) is tuple:
        first, *others = result
        if any(each.requires_grad for each in others):
            raise Unrepeatable
        return _result(trace, recording, first, find), *map(find, others)
    found = find(result)
    if not (recording.nodes or result.requires_grad):
        return found
    if [each.ctx for each in recording.nodes] != [result.grad_fn] or result.output_nr:
        raise Unrepeatable
    [own] = recording.nodes
    inputs = [find(each) for each in own.inputs if isinstance(each, Tensor)]
    saved = tuple(map(find, own.saved))
    return trace.run(_with_node, (found, saved, _BackwardReplays(own)), *inputs)


def replayed(function: Function) -> Function:
    """For a function of a tensor and more, that has no effect but its results and its `out`s.

    A call is replayed only if it ran one operator, on the tensors as they were given, and returned
    that operator's results, of which only the first needs a gradient. Settings other than autocast
    must be read through `recording.setting`, and any other effect needs `note_other_effect`.
    """
    cache: CallCache[_Replays] = CallCache()
    known = cache.entries

    def call(*given: Any, **keywords: Any) -> Any:
        if is_dynamo_compiling() or observers or not given or type(given[0]) is not Tensor:
            return function(*given, **keywords)
        try:
            key: tuple[Any, ...] = given[0].shape, len(given)
        except RuntimeError:  # a nested tensor has none
            key = ()
        arguments = given
        if keywords:
            key, arguments = (*key, *keywords), (*given, *keywords.values())
        if (replays := known.get(key)) is None:
            cache.add(key, replays := _Replays())
        for replay in replays.all:
            if (result := replay(*arguments)) is not None:
                return result
        return replays.miss(partial(function, *given, **keywords), arguments, _result)

    # Dynamo counts recompiles by code object, so each function needs its own.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    return cast(Function, wraps(function)(call))
