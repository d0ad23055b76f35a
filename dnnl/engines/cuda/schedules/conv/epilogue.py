"""Plans epilogue.cuh, with which the direct kernels store their results."""

from collections.abc import Sequence

from dnnl.core.layout import Dims, Layout
from dnnl.core.tags import Tag
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, ConvFusion
from dnnl.engines.cuda.schedules.gemm.epilogue import row_vectors
from dnnl.engines.cuda.schedules.gemm.gemm import ordered_space
from dnnl.ir.values import Leaf, leaves, operands_of


class ConvEpilogue:
    """Its positions count along CHANNEL or COLUMN first, in aligned runs of `length`."""

    def __init__(self, conv: ConvFusion, dim: int, length: int) -> None:
        self._conv, fusion = conv, conv.fusion
        found = leaves(fusion.outputs.values(), [conv.node])
        self._fixed = [each for each in found if _depends_on_channel_alone(each)]
        self._varying = [each for each in found if each not in self._fixed]
        spatial = range(len(fusion.dims) - 1, 1, -1)
        order = [1, *spatial, 0] if dim == CHANNEL else [*spatial, 1, 0]
        operands = [*fusion.outputs, *operands_of(found)]
        self.space = ordered_space(operands, fusion.dims, order, conv.misalignment)
        self.vec = row_vectors(self.space, length, length)

    def to_struct(self) -> Struct:
        space, vec, outputs = self.space, self.vec, self._conv.fusion.outputs
        return Struct(
            "ConvEpilogue",
            (vec.size,),
            space.inputs(self._fixed, vec),
            space.inputs(self._varying, vec),
            functor([*self._fixed, *self._varying, self._conv.node], [*outputs.values()]),
            space.outputs(outputs, vec),
        )


def positions_of(conv: ConvFusion, dim: int) -> Dims:
    """The strides of those positions, for (N, C, D, H, W)."""
    dims = *conv.node.result_dims[:2], *(each.result for each in conv.windows)
    return Layout.dense(dims, Tag((0, 2, 3, 4, 1) if dim == CHANNEL else tuple(range(5)))).strides


def _depends_on_channel_alone(leaf: Leaf) -> bool:
    others: Sequence[int] = [n for it in leaf.operands for n in (it.dims[0], *it.dims[2:])]
    return all(extent == 1 for extent in others)
