"""The CUDA engine as the framework sees it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from dnnl.core import dispatch
from dnnl.core.attr import DEFAULT_ATTR
from dnnl.core.backend import Allocation, Backend, View
from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.engine import Engine, backend_of
from dnnl.core.enums import Arg
from dnnl.core.implementation import Implementation
from dnnl.core.memory import allocate
from dnnl.core.memory_desc import MemoryDesc, dense_like, layout_of
from dnnl.core.problem import Problem
from dnnl.core.workspace import Workspace
from dnnl.engines.cuda.device import Device
from dnnl.engines.cuda.implementations import implementations
from dnnl.primitives.reorder import ReorderProblem


class CudaBackend(Backend):
    def __init__(self, engine: Engine, device: Device) -> None:
        self.engine, self.device = engine, device
        # Every launch asks, so it skips a call.
        self.current_stream = device.current_stream  # type: ignore[method-assign]
        self._implementations = implementations(engine, device.facts)

    def describe(self) -> str:
        facts = self.device.facts
        return (
            f"gpu,engine,{self.engine.index},runtime:CUDA,name:{facts.name},"
            f"arch:sm_{facts.architecture},multiprocessors:{facts.multiprocessors}"
        )

    def implementations(self, problem: Problem) -> Sequence[Implementation]:
        return self._implementations[type(problem)]

    def allocate(self, size: int, stream: int, *, zeroed: bool = False) -> Allocation:
        return self.device.allocate(size, stream, zeroed)

    def copy(self, dst: View, src: View, stream: int) -> None:
        """Bytes cross to or from the host in the layout and type that they have on the GPU."""
        if not dst.desc.size:
            return
        host = Engine("cpu")
        if {dst.engine, src.engine} == {self.engine}:
            self._reorder(dst, src, stream)
        elif (src.engine, dst.engine) == (host, self.engine):
            self._upload(dst, src, stream)
        elif (src.engine, dst.engine) == (self.engine, host):
            self._download(dst, src, stream)
        else:  # between two GPUs, by way of the host
            between = allocate(dense_like(src.desc), host)
            for target, source, gpu in ((between, src, src.engine), (dst, between, dst.engine)):
                backend = backend_of(gpu)
                backend.copy(
                    target, source, stream if backend is self else backend.current_stream()
                )

    def _upload(self, dst: View, src: View, stream: int) -> None:
        # Gaps may belong to someone else, so a kernel scatters into them.
        landing = dst if _fills_its_span(dst.desc) else self._dense_twin(dst, stream)
        if src.desc != landing.desc or src.desc.padded_dims != src.desc.dims:
            packed = allocate(dense_like(landing.desc), src.engine)
            backend_of(src.engine).copy(packed, src, 0)
            src = packed
        self._transfer(landing, src, stream)
        if landing is not dst:
            self._reorder(dst, landing, stream)

    def _download(self, dst: View, src: View, stream: int) -> None:
        if not _fills_its_span(src.desc):
            gathered = self._dense_twin(src, stream)
            self._reorder(gathered, src, stream)
            src = gathered
        if src.desc == dst.desc and dst.desc.padded_dims == dst.desc.dims:
            self._transfer(dst, src, stream)
            return
        packed = allocate(dense_like(src.desc), dst.engine)
        self._transfer(packed, src, stream)
        backend_of(dst.engine).copy(dst, packed, 0)

    def _dense_twin(self, view: View, stream: int) -> View:
        return allocate(dense_like(view.desc), self.engine, stream)

    def _transfer(self, dst: View, src: View, stream: int) -> None:
        size, span = ITEM_SIZES[src.desc.data_type], layout_of(src.desc).span
        target = dst.address + layout_of(dst.desc).span.start * size
        self.device.transfer(target, src.address + span.start * size, len(span) * size, stream)

    def _reorder(self, dst: View, src: View, stream: int) -> None:
        """A reorder that is not the user's, so it is neither logged nor cached as a primitive."""
        problem = ReorderProblem(DEFAULT_ATTR, self.engine, src.desc, self.engine, dst.desc)
        plan = dispatch.choose(self, problem, None)[-1].plan
        assert plan is not None
        workspace = Workspace(self, stream, private=False)
        plan.build(self)({Arg.SRC: src, Arg.DST: dst}, workspace)(stream)

    def export(self, view: View) -> Any:
        return self.device.export(view)

    def current_stream(self) -> int:
        return self.device.current_stream()

    def is_capturing(self, stream: int) -> bool:
        return self.device.is_capturing(stream)

    def order(self, first: int, then: int) -> None:
        self.device.order(first, then)

    def synchronize(self, stream: int | None) -> None:
        self.device.synchronize(stream)

    def named_range(self, name: str) -> AbstractContextManager[object]:
        return self.device.named_range(name)


def _fills_its_span(desc: MemoryDesc) -> bool:
    """Whether the tensor is one ascending run of bytes."""
    layout = layout_of(desc)
    return layout.is_dense and all(level.stride > 0 for level in layout.levels)
