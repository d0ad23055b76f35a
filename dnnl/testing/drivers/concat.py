"""`--concat`."""

import random

import numpy as np

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import Array
from dnnl.core.fields import TensorField
from dnnl.core.layout import Dims
from dnnl.engines.reference.tensor import Chunk
from dnnl.primitives.concat import ConcatOp
from dnnl.testing import values
from dnnl.testing.bounds import Bounds
from dnnl.testing.case import Case
from dnnl.testing.checker import Checker, checkers
from dnnl.testing.logged import LoggedTensor
from dnnl.testing.values import Values


class ConcatCase(Case, ops=(ConcatOp,)):
    usage = "--concat --sdt=f32 --ddt=f32 --stag=abx --dtag=undef --strides=: --axis=1 DIMS:..."
    examples = (
        "--sdt=bf16 --stag=axb 2x3x4:2x5x4",
        "--sdt=f32:s8 --attr-scales=msrc1:0 --stag=abx:axb 2x3x2:2x1x2",
    )
    common = ("--sdt={dt} --ddt={dt} --axis=0,1 {m}x{n}:{m}x{n}",)

    def dims_of(self, field: TensorField, index: int) -> Dims:
        dims, axis = list(super().dims_of(field, index)), self["axis"]
        if field.is_output and -len(dims) <= axis < len(dims):  # else the library says so
            dims[axis] = sum(shape[axis] for shape in self.shapes)
        return tuple(dims)

    @classmethod
    def spell_tensors(cls, tensors: list[tuple[TensorField, LoggedTensor]]) -> dict[str, str]:
        are_alike = all(each.is_like(tensors[0][1]) for _, each in tensors[:-1])
        return super().spell_tensors([tensors[0], tensors[-1]] if are_alike else tensors)

    @classmethod
    def random_shapes(cls, draw: random.Random, dims: Dims, axis: int) -> list[Dims]:
        extents = draw.choices(
            [0, 1, 3, 16, dims[axis], dims[axis]], k=draw.choice([1, 2, 2, 3, 5])
        )
        return [(*dims[:axis], extent, *dims[axis + 1 :]) for extent in extents]


@checkers.of(ConcatOp)
class ConcatChecker(Checker[ConcatOp]):
    def data(self) -> dict[int, Values]:
        dst_type, scaled = self.problem.dst.data_type, self.problem.attr.scales_masks
        return {
            arg: values.to_convert(desc.data_type, dst_type, only_converts=arg not in scaled)
            for arg, desc in self.problem.own_tensors.items()
        }

    @property
    def reference_attr(self) -> PrimitiveAttr:
        return self.problem.attr

    def bounds(self, arg: int, chunk: Chunk, result: Array) -> Bounds | None:
        start, pieces = chunk[self.problem.axis].start, self.problem.pieces
        is_scaled = any(
            start in range(*pieces[it]) for it in pieces.keys() & self.problem.attr.scales_masks
        )
        return self.around(result, np.abs(result)) if is_scaled else None
