"""A reorder between engines: dense mirrors of the remote tensors, and a local reorder."""

from functools import partial

from dnnl.core.backend import Backend, View
from dnnl.core.engine import Engine
from dnnl.core.enums import Arg
from dnnl.core.errors import InvalidArgumentsError
from dnnl.core.implementation import Implementation, Launch, Plan, Program, Views, require
from dnnl.core.memory_desc import dense_like
from dnnl.core.primitive import program_of
from dnnl.core.workspace import SCRATCH_ALIGNMENT, Workspace
from dnnl.engines.generic.children import child_attr
from dnnl.primitives.reorder import Reorder, ReorderProblem


def cross_engine_reorder(name: str, engine: Engine) -> Implementation:
    return Implementation(name, partial(_Mirrored, engine))


def require_one_engine(problem: ReorderProblem) -> None:
    require(problem.src_engine == problem.dst_engine, "src and dst are on different engines")


class _Mirrored(Plan):
    def __init__(self, engine: Engine, problem: ReorderProblem) -> None:
        require(problem.src_engine != problem.dst_engine, "src and dst are on one engine")
        self._reads_dst = bool(problem.attr.post_ops)
        self._descs = dict(problem.arguments)
        self._offsets = {}
        for arg, desc in problem.arguments.items():
            if problem.engines(arg, engine) != (engine,):
                self._descs[arg] = mirror = dense_like(desc)
                self._offsets[arg] = self.scratch_size
                self.scratch_size += mirror.size + -mirror.size % SCRATCH_ALIGNMENT
        src, dst = self._descs[Arg.SRC], self._descs[Arg.DST]
        attr = child_attr(problem.attr)
        self.children = (Reorder.PrimitiveDesc(engine, src, engine, dst, attr=attr),)
        self._route = f"{problem.src_engine} to {problem.dst_engine}, reordering on {engine}"

    def describe(self) -> str:
        return f"a transfer from {self._route}"

    def build(self, backend: Backend) -> Program:
        return partial(self._bind, backend, program_of(Reorder(self.children[0])))

    def _bind(self, backend: Backend, child: Program, views: Views, workspace: Workspace) -> Launch:
        start = views[Arg.SCRATCHPAD].address if self.scratch_size else 0
        mirrors = {
            arg: View(self._descs[arg], backend.engine, start + offset)
            for arg, offset in self._offsets.items()
            if views[arg].engine != backend.engine
        }
        reorder = child({**views, **mirrors}, workspace)

        def launch(stream: int) -> None:
            if backend.is_capturing(stream):
                raise InvalidArgumentsError("a CUDA graph cannot capture a cross-engine reorder")
            for arg, mirror in mirrors.items():
                if arg != Arg.DST or self._reads_dst:
                    backend.copy(mirror, views[arg], stream)
            reorder(stream)
            if Arg.DST in mirrors:
                backend.copy(views[Arg.DST], mirrors[Arg.DST], stream)

        return launch
