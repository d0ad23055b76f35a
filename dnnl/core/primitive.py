"""Primitives: compiled, immutable and safe to run from several threads and streams at once."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

from dnnl.core import cache, dispatch, primitive_desc, verbose
from dnnl.core.arguments import checked_views
from dnnl.core.backend import View
from dnnl.core.data_type import DataType
from dnnl.core.engine import backend_of
from dnnl.core.enums import Arg
from dnnl.core.errors import DeviceError, InvalidArgumentsError, OutOfMemoryError, mismatch
from dnnl.core.implementation import Launch, Program
from dnnl.core.memory_desc import MemoryDesc
from dnnl.core.stream import Stream, pointer_of
from dnnl.core.values import as_instance, shown
from dnnl.core.workspace import SCRATCH_ALIGNMENT, Workspace


class Primitive:
    """The base of every primitive. Making one compiles its kernels, through the cache."""

    PrimitiveDesc: ClassVar[type[primitive_desc.PrimitiveDesc]]

    def __init__(self, pd: primitive_desc.PrimitiveDesc) -> None:
        if not isinstance(pd, self.PrimitiveDesc):
            raise mismatch("pd", f"a dnnl.{self.PrimitiveDesc.__qualname__}", shown(pd))
        start = time.perf_counter()
        self._pd = pd
        self._engine, self._problem, *_ = pd._request
        self._backend = backend_of(self._engine)
        key = self._backend, self._problem, pd.impl_info_str()
        self._program, cached = cache.programs.get(key, self._build)
        if verbose.wants("profile_create", pd._kind):
            operation = "create_nested" if dispatch.is_nested() else "create"
            self._log(f"{operation}:{'cache_hit' if cached else 'cache_miss'}", start)

    def execute(self, stream: Stream, args: Mapping[Any, Any]) -> None:
        """Checks `args`, which map each Arg to a Memory or an array, and queues the work."""
        self._prepare(stream, args, private=False)()

    def bind(self, stream: Stream, args: Mapping[Any, Any]) -> Callable[[], None]:
        """Checks `args` once, and returns a callable that only launches.

        It can be captured in a CUDA graph, and keeps the primitive, the arguments and its
        scratchpad alive. Addresses are fixed; contents are read at each launch.
        """
        return self._prepare(stream, args, private=True)

    def _build(self) -> Program:
        try:
            with dispatch.nesting():
                return self._pd._plan.build(self._backend)
        except (DeviceError, OutOfMemoryError) as error:
            verbose.log_error("error", "error", self._pd._kind, error)
            raise

    def _prepare(
        self, stream: Stream, args: Mapping[Any, Any], private: bool
    ) -> Callable[[], None]:
        try:
            self._check_stream(stream)
            views = checked_views(args, self._pd._arguments, self._problem, self._engine)
        except InvalidArgumentsError as error:
            verbose.log_error("check", "exec:check", self._pd._kind, error)
            raise
        # A reorder between engines may be given the other engine's stream.
        own_stream = stream if stream.engine == self._engine else Stream(self._engine)
        pointer = pointer_of(own_stream)
        for view in views.values():
            if view.await_producer:
                view.await_producer(pointer)
        workspace = Workspace(self._backend, pointer, private=private)
        launch = self._program(self._with_scratchpad(views, workspace), workspace)
        return partial(self._run, launch, own_stream, stream, (views, workspace))

    def _check_stream(self, stream: Stream) -> None:
        engines = self._problem.stream_engines(self._engine)
        if as_instance("stream", stream, Stream).engine not in engines:
            raise mismatch("stream", f"one on {self._engine}", f"one on {stream.engine}")

    def _with_scratchpad(self, views: dict[int, View], workspace: Workspace) -> dict[int, View]:
        size = self._pd._plan.scratch_size
        if not size:
            return views
        given = views.get(Arg.SCRATCHPAD)
        address = given.address if given else workspace.scratch(size + SCRATCH_ALIGNMENT)
        address += -address % SCRATCH_ALIGNMENT
        scratchpad = View(MemoryDesc((size,), DataType.u8), self._engine, address)
        return {**views, Arg.SCRATCHPAD: scratchpad}

    def _run(self, launch: Launch, stream: Stream, given: Stream, _kept_alive: object) -> None:
        pointer = pointer_of(stream)
        try:
            if verbose.wants("profile_exec", self._pd._kind):
                self._run_timed(launch, pointer)
            else:
                launch(pointer)
        except (DeviceError, OutOfMemoryError) as error:
            verbose.log_error("error", "error", self._pd._kind, error)
            raise
        if given is not stream:
            self._backend.synchronize(pointer)  # waiting on `given` would not cover this work

    def _run_timed(self, launch: Launch, pointer: int) -> None:
        # Waiting would end a graph capture, so then the time is the host's alone.
        wait = not self._backend.is_capturing(pointer)
        if wait:
            self._backend.synchronize(pointer)
        start = time.perf_counter()
        launch(pointer)
        if wait:
            self._backend.synchronize(pointer)
        self._log("exec", start)

    def _log(self, operation: str, start: float) -> None:
        milliseconds = (time.perf_counter() - start) * 1000
        verbose.log(operation, self._pd._fields(self._pd.impl_info_str()), f"{milliseconds:g}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._pd!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._pd,)


def program_of(primitive: Primitive) -> Program:
    """For a parent, which runs its children unchecked and unlogged."""
    return primitive._program
