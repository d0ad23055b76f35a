"""The problem of a partition that has no primitive in it: maps and reductions, fused."""

from collections.abc import Mapping

from dnnl.core.attr import DEFAULT_ATTR, with_host_scalars
from dnnl.core.instruction import Instruction, program_text
from dnnl.core.layout import Dims, dims_text
from dnnl.core.memory_desc import MemoryDesc, layout_of
from dnnl.core.op import Op
from dnnl.runtime import primitive_desc
from dnnl.runtime.primitive import Primitive


class FusedOp(Op):
    """Runs `program` at each point of `dims`. Any reduction not along `row_axes` is a last sum."""

    kind = "fused"

    def __init__(
        self,
        dims: Dims,
        tensors: Mapping[int, MemoryDesc],
        program: tuple[Instruction, ...],
        row_axes: tuple[int, ...] = (),
    ) -> None:
        self.dims, self.program, self.row_axes = dims, program, row_axes
        scalars = (each.parameter for each in program if each.function == "scalar")
        self.attr, self.has_runtime_dims = with_host_scalars(DEFAULT_ATTR, *scalars), False
        stored = tuple(each.parameter for each in program if each.function == "store")
        vars(self).update(tensors=tensors, arguments=tensors, outputs=stored)
        self._key = type(self), dims, tuple(tensors.items()), program, row_axes

    def text(self) -> str:
        """The fields of a verbose line, from `prop_kind` on."""
        descs = (
            f"{'dst' if arg in self.outputs else 'src'}:{desc.data_type}::blocked:"
            f"{layout_of(desc).tag}::f0"
            for arg, desc in self.tensors.items()
        )
        return f"undef,{' '.join(descs)},,ops:{program_text(self.program)},{dims_text(self.dims)}"


class FusedPrimitive(Primitive):
    class PrimitiveDesc(primitive_desc.PrimitiveDesc):
        _op = FusedOp

        def _fields(self, implementation: str, declared: Op | None = None) -> str:
            assert isinstance(self._problem, FusedOp)
            return f"{self.engine.kind},{self.kind},{implementation},{self._problem.text()}"
