"""The CUDA engine as the runtime sees it."""

from collections.abc import Sequence
from typing import Any

from dnnl.core.data_type import PACKED
from dnnl.core.enums import Arg
from dnnl.core.memory_desc import MemoryDesc, dense_like, layout_of
from dnnl.core.op import Op
from dnnl.engines.cuda.driver.device import cuda_device
from dnnl.engines.cuda.lowerings.lowering import implementations
from dnnl.primitives.reorder import ReorderOp
from dnnl.runtime import dispatch
from dnnl.runtime.backend import Backend, backends
from dnnl.runtime.engine import Engine, device_of
from dnnl.runtime.implementation import Implementation
from dnnl.runtime.memory import allocate, bytes_within, is_run_of_bytes
from dnnl.runtime.view import View
from dnnl.runtime.workspace import Workspace


class CudaBackend(Backend):
    def implementations(self, op: type[Op]) -> Sequence[Implementation]:
        return implementations[op]

    def copy(self, dst: View, src: View, stream: int) -> None:
        """Bytes cross to or from the host in the layout and type that they have on the GPU."""
        if not dst.desc.size:
            return
        if dst.engine == src.engine:
            _reorder(dst, src, stream)
        elif src.engine.kind == "cpu":
            _upload(dst, src, stream)
        elif dst.engine.kind == "cpu":
            _download(dst, src, stream)
        else:  # between two GPUs, by way of the host
            between = allocate(dense_like(src.desc), Engine("cpu"))
            _download(between, src, device_of(src.engine).current_stream())
            _upload(dst, between, stream)

    def export(self, view: View) -> Any:
        return cuda_device(view.engine).export(view)


def _upload(dst: View, src: View, stream: int) -> None:
    # Gaps may belong to someone else, so a kernel scatters into them.
    landing = dst if _fills_its_span(dst.desc) else _dense_twin(dst, stream)
    if src.desc != landing.desc or src.desc.padded_dims != src.desc.dims:
        packed = allocate(dense_like(landing.desc), src.engine)
        backends["cpu"].copy(packed, src, 0)
        src = packed
    _transfer(dst.engine, landing, src, stream)
    if landing is not dst:
        _reorder(dst, landing, stream)


def _download(dst: View, src: View, stream: int) -> None:
    if not _fills_its_span(src.desc):
        gathered = _dense_twin(src, stream)
        _reorder(gathered, src, stream)
        src = gathered
    if src.desc == dst.desc and _fills_its_span(dst.desc) and dst.desc.padded_dims == dst.desc.dims:
        _transfer(src.engine, dst, src, stream)
        return
    packed = allocate(dense_like(src.desc), dst.engine)
    _transfer(src.engine, packed, src, stream)
    backends["cpu"].copy(dst, packed, 0)


def _dense_twin(view: View, stream: int) -> View:
    return allocate(dense_like(view.desc), view.engine, stream)


def _transfer(gpu: Engine, dst: View, src: View, stream: int) -> None:
    dst, src = bytes_within(dst), bytes_within(src)
    cuda_device(gpu).transfer(dst.address, src.address, src.desc.size, stream)


def _reorder(dst: View, src: View, stream: int) -> None:
    """A reorder that is not the user's, so it is neither logged nor cached as a primitive."""
    plan = dispatch.choose(dst.engine, ReorderOp.on(dst.engine, src.desc, dst.desc), None)[-1].plan
    assert plan is not None
    workspace = Workspace(device_of(dst.engine), stream, private=False)
    views: dict[int, View] = {Arg.SRC: src, Arg.DST: dst}
    if size := plan.scratch_size:
        views[Arg.SCRATCHPAD] = View(MemoryDesc((size,), "u8"), dst.engine, workspace.scratch(size))
    plan.build(())(views, workspace)(stream)


def _fills_its_span(desc: MemoryDesc) -> bool:
    """Whether the tensor is one ascending run of bytes, which it shares with no other."""
    return is_run_of_bytes(desc) and not (
        desc.data_type in PACKED and layout_of(desc).span.stop % 2
    )


backends["gpu"] = CudaBackend()
