"""A reorder between engines: dense copies of the remote tensors, and a local reorder."""

from collections.abc import Sequence
from functools import partial

from dnnl.core.attr import child_attr, host_scalars
from dnnl.core.enums import Arg
from dnnl.core.errors import InvalidArgumentsError, require
from dnnl.core.memory_desc import dense_like
from dnnl.engines.generic.scratchpad import booked
from dnnl.primitives.reorder import ReorderOp
from dnnl.runtime.arguments import engines_of
from dnnl.runtime.backend import backends
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.implementation import Launch, Plan, Program, Views
from dnnl.runtime.view import View
from dnnl.runtime.workspace import Workspace


def require_one_engine(problem: ReorderOp) -> None:
    require(problem.src_engine == problem.dst_engine, "src and dst are on different engines")


class CrossEngineReorder(Plan):
    def __init__(self, problem: ReorderOp, engine: Engine) -> None:
        require(problem.src_engine != problem.dst_engine, "src and dst are on one engine")
        require(len(problem.outputs) == 1, "it computes no scales")
        require(not problem.attr.rounding_modes, "it rounds only to nearest")
        self._engine, self._reads_dst = engine, bool(problem.attr.post_ops)
        remote = [
            arg
            for arg in problem.arguments
            if engines_of(problem, arg, engine) != (engine,)
            and arg not in host_scalars(problem.attr)
        ]
        self._descs = {
            **problem.arguments,
            **{it: dense_like(problem.arguments[it]) for it in remote},
        }
        src, dst = self._descs[Arg.SRC], self._descs[Arg.DST]
        self.children = (ReorderOp.on(engine, src, dst, child_attr(problem.attr)),)
        copies = {arg: self._descs[arg] for arg in remote}
        self.scratch_size, self._offsets = booked(engine, self.children, copies)
        self._route = f"{problem.src_engine} to {problem.dst_engine}, reordering on {engine}"

    def describe(self) -> str:
        return f"a transfer from {self._route}"

    def build(self, children: Sequence[Program]) -> Program:
        return partial(self._bind, children[0])

    def _bind(self, child: Program, views: Views, workspace: Workspace) -> Launch:
        backend, device = backends[self._engine.kind], device_of(self._engine)
        start = views[Arg.SCRATCHPAD].address if self.scratch_size else 0
        copies = {
            arg: View(self._descs[arg], self._engine, start + offset)
            for arg, offset in self._offsets.items()
            if views[arg].engine != self._engine
        }
        reorder = child({**views, **copies}, workspace)

        def launch(stream: int) -> None:
            if device.is_capturing(stream):
                raise InvalidArgumentsError("a CUDA graph cannot capture a cross-engine reorder")
            for arg, copy in copies.items():
                if arg != Arg.DST or self._reads_dst:
                    backend.copy(copy, views[arg], stream)
            reorder(stream)
            if Arg.DST in copies:
                backend.copy(views[Arg.DST], copies[Arg.DST], stream)

        return launch
