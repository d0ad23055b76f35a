"""Primitives: compiled, immutable and safe to run from several threads and streams at once."""

import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from sys import modules
from typing import Any, ClassVar

import numpy as np

from dnnl.core.attr import host_scalars
from dnnl.core.data_type import DataType
from dnnl.core.enums import Arg, arg_name
from dnnl.core.errors import DeviceError, InvalidArgumentsError, OutOfMemoryError, about, mismatch
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.op import Op
from dnnl.core.values import as_instance, shown
from dnnl.runtime import cache, dispatch, primitive_desc, runtime_dims, verbose
from dnnl.runtime.arguments import checked_views, own_engines
from dnnl.runtime.arrays import view_of_array
from dnnl.runtime.checked_call import CheckedCall, address_reader, call_key, hazards
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.foreign import LibraryStream, TorchStream, is_tensor, mark_written
from dnnl.runtime.implementation import (
    Addresses,
    KernelProgram,
    Launch,
    Launcher,
    Program,
    StandIn,
    Views,
)
from dnnl.runtime.launcher import kernel_launcher
from dnnl.runtime.memory import aligned
from dnnl.runtime.numbers import NUMBER_TYPES, numbers_among
from dnnl.runtime.stream import Stream
from dnnl.runtime.untraced import untraced
from dnnl.runtime.view import View
from dnnl.runtime.workspace import SCRATCH_ALIGNMENT, Workspace

_MAX_CHECKED_CALLS = 64  # of a primitive: the ways to name, order and hold its arguments
_MAX_SPECIALIZATIONS = 256
_CLASSES: dict[type, type["Primitive"]] = {}  # by op


@lru_cache(maxsize=256)
def _bytes(size: int) -> MemoryDesc:
    return MemoryDesc((size,), DataType.u8)


def _mark_and_launch(tensors: tuple[object, ...], launch: Launch, stream: int) -> None:
    for tensor in tensors:
        mark_written(tensor)
    launch(stream)


class Primitive:
    """The base of every primitive. Making one compiles its kernels, through the cache."""

    PrimitiveDesc: ClassVar[type[primitive_desc.PrimitiveDesc]]
    _declared: Op | None = None  # the problem with run-time dims that this one specializes

    def __init_subclass__(cls) -> None:
        if "PrimitiveDesc" in vars(cls):
            _CLASSES.setdefault(cls.PrimitiveDesc._op, cls)

    def __init__(self, pd: primitive_desc.PrimitiveDesc) -> None:
        if not isinstance(pd, self.PrimitiveDesc):
            raise mismatch("pd", f"a dnnl.{self.PrimitiveDesc.__qualname__}", shown(pd))
        start = time.perf_counter()
        self._pd = pd
        self._engine, self._problem = pd._engine, pd._problem
        self._device = device_of(self._engine)
        self._checked_calls: dict[Hashable, CheckedCall] = {}
        self._specializations: dict[Hashable, Primitive] = {}
        key = self._device, self._problem, pd.impl_info_str()
        self._program, cached = cache.programs.get(key, self._build)
        if verbose.wants("profile_create", pd._op.kind):
            operation = "create_nested" if dispatch.is_nested() else "create"
            self._log(f"{operation}:{'cache_hit' if cached else 'cache_miss'}", start)

    def execute(self, stream: Stream, args: Mapping[Any, Any]) -> None:
        """Checks `args`, which map each Arg to a Memory or an array, and queues the work."""
        if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
            untraced(self.execute, np)(stream, args)
            return
        key = call_key(args)
        call = self._checked_calls.get(key)
        is_own = type(stream) is Stream and stream._device is self._device
        if call and is_own and call.repeat([*args.values()], stream._current()):
            return
        if self._problem.has_runtime_dims:
            primitive, args = self._specialized(args)
            Primitive.execute(primitive, stream, args)
            return
        if (primitive := self._for_numbers(args)) is not self:
            Primitive.execute(primitive, stream, args)
            if call := primitive._checked_calls.get(key):  # so that a repeat is looked up once
                self._keep(key, call)
            return
        views, own = self._checked_views(stream, args), self._own(stream)
        for tensor in self._written_tensors(views).values():
            mark_written(tensor)
        self._run(views, own._current())
        if own is not stream:  # waiting on the given stream would not cover this work
            own.wait()
        if key is not None and call is None:
            self._remember(key, args.values(), views)

    def bind(self, stream: Stream, args: Mapping[Any, Any]) -> Callable[[], None]:
        """Checks `args` once, and returns a callable that only launches.

        It can be captured in a CUDA graph, and keeps the primitive, the arguments and its
        scratchpad alive. Addresses are fixed; contents are read at each launch.
        """
        if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
            return untraced(self.bind, np)(stream, args)
        if self._problem.has_runtime_dims:
            primitive, args = self._specialized(args)
            return primitive.bind(stream, args)
        if (primitive := self._for_numbers(args)) is not self:
            return primitive.bind(stream, args)
        views, pointer = self._checked_views(stream, args), self._own(stream)._current()
        for arg, view in views.items():
            view.require_shared(arg_name(arg))
        torch = self._await_producers(views, pointer)
        workspace = Workspace(self._device, pointer, private=True, torch=torch)
        launch = self._program(self._with_scratchpad(views, workspace), workspace)
        return self._caller(launch, stream, self._written_tensors(views), views, workspace)

    def _specialized(self, args: Mapping[Any, Any]) -> tuple["Primitive", Mapping[Any, Any]]:
        """The primitive for the dims and strides of these arguments, and its own arguments."""
        try:
            args = runtime_dims.without_scratchpad(args)
            key = call_key(args) or runtime_dims.specialized(self._problem, args)
            if primitive := self._specializations.get(key):
                return primitive, args
            problem = runtime_dims.specialized(self._problem, args)
        except InvalidArgumentsError as error:
            verbose.log_error("check", "exec:check", self._pd._op.kind, error)
            raise
        with dispatch.nesting():
            primitive = primitive_of(primitive_desc.descriptor_of(problem, self._engine))
        primitive._declared = self._problem
        if len(self._specializations) >= _MAX_SPECIALIZATIONS:
            self._specializations.clear()
        self._specializations[key] = primitive
        return primitive, args

    def _for_numbers(self, args: Mapping[Any, Any]) -> "Primitive":
        """The primitive whose kernels take the numbers among these arguments by value."""
        numbers = frozenset(numbers_among(args, self._problem))
        if self._engine.kind == "cpu" or numbers <= host_scalars(self._problem.attr):
            return self
        if not (primitive := self._specializations.get(numbers)):
            with dispatch.nesting():
                primitive = primitive_of(self._pd._with_host_scalars(*numbers))
            primitive._declared = self._declared
            self._specializations[numbers] = primitive
        return primitive

    def _written_tensors(self, views: Views) -> dict[int, object]:
        written = *self._problem.outputs, Arg.SCRATCHPAD
        return {it: views[it].owner for it in written if it in views and is_tensor(views[it].owner)}

    def _build(self) -> Program:
        try:
            if self._pd._plan.children:
                self._device.preload(self._pd._specs())
            with dispatch.nesting():
                children = [primitive_of(child)._program for child in self._pd.children()]
            return self._pd._plan.build(children)
        except (DeviceError, OutOfMemoryError) as error:
            verbose.log_error("error", "error", self._pd._op.kind, error)
            raise

    def _checked_views(self, stream: Stream, args: Mapping[Any, Any]) -> dict[int, View]:
        try:
            self._check_stream(stream)
            return checked_views(args, self._pd._arguments, self._problem, self._engine)
        except InvalidArgumentsError as error:
            verbose.log_error("check", "exec:check", self._pd._op.kind, error)
            raise

    def _await_producers(self, views: Views, pointer: int) -> TorchStream | None:
        """Returns PyTorch's stream, if it is one of them."""
        torch = None
        for view in views.values():
            if producer := view.await_producer:
                producer(pointer)
                if type(producer) is TorchStream and producer.device is self._device:
                    torch = producer
        return torch

    def _run(self, views: Views, pointer: int, torch: TorchStream | None = None) -> None:
        """Binds arguments that were checked, and launches."""
        torch = self._await_producers(views, pointer) or torch
        workspace = Workspace(self._device, pointer, private=False, torch=torch)
        launch = self._program(self._with_scratchpad(views, workspace), workspace)
        if verbose.logs[-1].topics:
            self._run_observed(launch, pointer)
        else:
            launch(pointer)

    def _remember(self, key: Hashable, tensors: Iterable[Any], views: Views) -> None:
        producers = {view.await_producer for view in views.values() if view.await_producer}
        if not all(isinstance(each, LibraryStream) for each in producers):
            return  # it would keep an array alive
        order, descs = list(views), {arg: view.desc for arg, view in views.items()}
        engines = [view.engine for view in views.values()]
        ours = (it for it in producers if type(it) is TorchStream and it.device is self._device)
        given = dict(zip(order, tensors, strict=True))
        in_memory = {
            arg: it for arg, it in descs.items() if not isinstance(given[arg], NUMBER_TYPES)
        }
        call = CheckedCall(
            self._launcher(order, engines, next(ours, None)),
            list(filter(None, map(address_reader, descs, given.values(), descs.values()))),
            hazards(self._problem, order, in_memory),
            list(map(order.index, self._written_tensors(views))),
            producers,
        )
        self._keep(key, call)

    def _keep(self, key: Hashable, call: CheckedCall) -> None:
        if len(self._checked_calls) >= _MAX_CHECKED_CALLS:
            self._checked_calls.clear()
        self._checked_calls[key] = call

    def _launcher(
        self, order: Sequence[int | None], engines: Sequence[Engine], torch: TorchStream | None
    ) -> Launcher:
        """For the addresses of the arguments in `order`, which lie on these engines."""

        def bind_and_launch(addresses: Addresses, pointer: int) -> None:
            places = zip(order, engines, addresses, strict=True)
            views = {arg: self._view_at(arg, on, at) for arg, on, at in places if arg is not None}
            self._run(views, pointer, torch)

        if isinstance(self._program, KernelProgram):
            return kernel_launcher(self._program, self._device, torch, order, bind_and_launch)
        return bind_and_launch

    def _view_at(self, arg: int, engine: Engine, address: int | bytes) -> View:
        desc = self._pd._arguments[arg]
        if isinstance(address, bytes):
            return view_of_array(address)._replace(desc=desc)
        try:
            return aligned(View(desc, engine, address))
        except InvalidArgumentsError as error:
            raise about(arg_name(arg), error) from error

    def _own(self, stream: Stream) -> Stream:
        """A reorder between engines may be given the other engine's stream."""
        return stream if stream.engine == self._engine else Stream(self._engine)

    def _check_stream(self, stream: Stream) -> None:
        engines = own_engines(self._problem) or (self._engine,)
        if as_instance("stream", stream, Stream).engine not in engines:
            raise mismatch("stream", f"one on {self._engine}", f"one on {stream.engine}")

    def _with_scratchpad(self, views: Views, workspace: Workspace) -> Views:
        size = self._pd._plan.scratch_size
        if not size:
            return views
        given = views.get(Arg.SCRATCHPAD)
        address = given.address if given else workspace.scratch(size)
        address += -address % SCRATCH_ALIGNMENT
        scratchpad = View(_bytes(size), self._engine, address)
        return {**views, Arg.SCRATCHPAD: scratchpad}

    def _caller(
        self, launch: Launch, given: Stream, written: Mapping[int, object], *kept_alive: object
    ) -> Callable[[], None]:
        stream = self._own(given)
        current, logs = stream._current, verbose.logs
        if written:
            launch = partial(_mark_and_launch, tuple(written.values()), launch)

        def call() -> None:
            if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
                untraced(self._run_on, np)(launch, current)
            elif logs[-1].topics:
                self._run_observed(launch, current())
            else:
                launch(current())

        call.__dict__["kept_alive"] = given, kept_alive

        def call_and_wait() -> None:  # waiting on the given stream would not cover this work
            call()
            stream.wait()

        return call if stream is given else call_and_wait

    def _run_on(self, launch: Launch, current: Callable[[], int]) -> None:
        self._run_observed(launch, current())

    def _run_observed(self, launch: Launch, pointer: int) -> None:
        kind = self._pd._op.kind
        try:
            with (
                self._device.named_range(self._fields(launch))
                if verbose.wants("nvtx", kind)
                else nullcontext()
            ):
                if verbose.wants("profile_exec", kind):
                    self._run_timed(launch, pointer)
                else:
                    launch(pointer)
        except (DeviceError, OutOfMemoryError) as error:
            verbose.log_error("error", "error", kind, error)
            raise

    def _run_timed(self, launch: Launch, pointer: int) -> None:
        # Waiting would end a graph capture, so then the time is the host's alone.
        wait = not self._device.is_capturing(pointer)
        if wait:
            self._device.synchronize(pointer)
        start = time.perf_counter()
        launch(pointer)
        if wait:
            self._device.synchronize(pointer)
        self._log("exec", start, launch)

    def _log(self, operation: str, start: float, launch: Launch | None = None) -> None:
        milliseconds = (time.perf_counter() - start) * 1000
        verbose.log(operation, self._fields(launch), f"{milliseconds:g}")

    def _fields(self, launch: Launch | None) -> str:
        name = launch.name if isinstance(launch, StandIn) else self._pd.impl_info_str()
        return self._pd._fields(name, self._declared)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._pd!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._pd,)


def primitive_of(pd: primitive_desc.PrimitiveDesc) -> Primitive:
    return _CLASSES[pd._op](pd)
