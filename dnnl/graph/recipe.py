"""A step of a graph as nested tuples, which are quick to compare and may hold symbolic sizes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import DataType
from dnnl.core.enums import MAX_INPUTS, Arg
from dnnl.core.instruction import Instruction
from dnnl.core.layout import Dims, Layout
from dnnl.core.memory_desc import MemoryDesc, describe
from dnnl.core.op import Op
from dnnl.graph.fused import FusedOp


class TensorDesc(NamedTuple):
    """Its dims may be none. Strides and the offset count elements."""

    dims: Dims
    strides: Dims
    offset: int
    type: DataType

    def memory_desc(self) -> MemoryDesc:
        return describe(Layout(self.dims or (1,), self.strides or (1,), (), self.offset), self.type)


class Signature(NamedTuple):
    """A problem without its tensors."""

    op: type[Op]
    attr: PrimitiveAttr
    params: tuple[tuple[str, Any], ...]

    def problem(self, descs: Mapping[int, MemoryDesc]) -> Op:
        given: dict[str, Any] = dict(self.params)
        for field in self.op.tensor_fields:
            if field.parameter and field.is_variadic:
                args = range(Arg.MULTIPLE_SRC, Arg.MULTIPLE_SRC + MAX_INPUTS)
                given[field.parameter] = [descs[arg] for arg in sorted(descs) if arg in args]
            elif field.parameter and field.arg is not None:
                given[field.parameter] = descs.get(field.arg)
        return self.op(self.attr, **given)


class Recipe(NamedTuple):
    """With a signature, `program` is that primitive's epilogue."""

    signature: Signature | None
    tensors: tuple[tuple[int, TensorDesc], ...]  # by Arg
    program: tuple[Instruction, ...] = ()
    dims: Dims = ()
    row_axes: tuple[int, ...] = ()

    def problem(self) -> Op:
        descs = {arg: desc.memory_desc() for arg, desc in self.tensors}
        if self.signature is None:
            return FusedOp(self.dims, descs, self.program, self.row_axes)
        if not self.program:
            return self.signature.problem(descs)
        operands = (
            post_ops.Binary("add", it) for arg, it in descs.items() if arg >= Arg.post_op(0)
        )
        attr = attrs.evolve(
            self.signature.attr, post_ops=[*operands, post_ops.FusedEpilogue(self.program)]
        )
        return self.signature._replace(attr=attr).problem(descs)
