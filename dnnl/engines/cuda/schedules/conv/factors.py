"""Plans factors.cuh: a factor as a strided tensor. Any other value is packed into one first."""

from collections.abc import Sequence
from typing import NamedTuple

from dnnl.core.data_type import PACKED, DataType
from dnnl.core.layout import Dims, Layout
from dnnl.core.memory_desc import describe
from dnnl.core.symbolic import gcd
from dnnl.core.tags import Tag
from dnnl.engines.cuda.codegen.params import Index, Pointer, Struct
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, ConvFusion
from dnnl.engines.cuda.schedules.gemm.gemm import is_strided, stride_of
from dnnl.engines.cuda.schedules.gemm.passes import storing
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.engines.cuda.schedules.space import GlobalTensor
from dnnl.ir.operands import Operand
from dnnl.ir.values import Load, Value

GROUP, OUTPUT, INPUT = range(3)  # of weights


class ConvFactor(NamedTuple):
    """It has three spatial dims, whichever the problem has."""

    tensor: GlobalTensor
    dims: Dims
    strides: Dims
    origin: int = 0  # elements from the tensor's first to the factor's
    packing: Sequence[Kernel] = ()

    @classmethod
    def in_place(cls, conv: ConvFusion, value: Value, dims: Dims) -> "ConvFactor | None":
        if isinstance(value, Load) and is_strided(value.operand) and value.type not in PACKED:
            return cls._over(conv, value.operand, dims)
        return None

    @classmethod
    def packed(
        cls, conv: ConvFusion, value: Value, dims: Dims, order: Sequence[int], data_type: DataType
    ) -> "ConvFactor":
        """`order` starts with the outermost dim."""
        data_type = conv.node.type if data_type in PACKED else data_type
        desc = describe(Layout.dense(dims, Tag(tuple(order))), data_type)
        operand = Operand("a packed factor", desc)
        kernels = storing(operand, value, dims, conv.gpu, conv.misalignment)
        factor = cls._over(conv, operand, dims)._replace(packing=kernels)
        # An empty one has no kernel to book it, and is never read.
        return factor if kernels else factor._replace(tensor=GlobalTensor(conv.fusion.lead, {}))

    @classmethod
    def _over(cls, conv: ConvFusion, operand: Operand, dims: Dims) -> "ConvFactor":
        rank = len(conv.node.windows)
        strides = tuple(stride_of(operand, dim) for dim in range(len(dims)))
        dims, strides = (
            (*it[:-rank], *(unit,) * (3 - rank), *it[-rank:])
            for it, unit in ((dims, 1), (strides, 0))
        )
        return cls(GlobalTensor(operand, conv.misalignment), dims, strides)

    def is_contiguous(self, dim: int) -> bool:
        return self.strides[dim] == 1 or self.dims[dim] == 1

    def width(self, dim: int, most: int) -> int:
        """The widest aligned access along a dim, at indices that are multiples of `most`."""
        if self.strides[dim] != 1:
            return 1
        tensor, others = self.tensor, list(self.strides)
        del others[dim]
        start = tensor.alignment_offset + tensor.origin + self.origin
        return gcd(most, tensor.max_width, start, self.dims[dim], *others)

    def row_loader(
        self, along: int, channels: int, columns: int, width: int, is_dense: bool
    ) -> Struct:
        """For rows.cuh. `width` is that of an access, if they lie along COLUMN."""
        width = self.width(CHANNEL, channels) if along == CHANNEL else width
        shape = channels, columns, width, along == CHANNEL, is_dense
        return Struct("RowLoader", (self.tensor.data_type, *shape))

    def pointer(self) -> Pointer:
        return self.tensor.pointer(-self.tensor.origin - self.origin)

    def to_struct(self, dim: int, width: int) -> Struct:
        """For vectors along a dim."""
        strides = (0, *self.strides)[-6:]
        constants = self.tensor.data_type, width
        return Struct(
            "ConvFactor", constants, self.pointer(), *map(Index, (self.strides[dim], *strides))
        )


def images_along(conv: ConvFusion, value: Value, dims: Dims, dim: int) -> ConvFactor:
    """Data or results that are contiguous along CHANNEL or COLUMN."""
    factor = ConvFactor.in_place(conv, value, dims)
    if not (factor and factor.is_contiguous(dim)):
        order = [0, *range(2, len(dims)), 1] if dim == CHANNEL else range(len(dims))
        factor = ConvFactor.packed(conv, value, dims, order, value.type)
    # A row is reached from the padding before it, so even one of a single element needs its stride.
    strides = list(factor.strides)
    strides[dim] = 1
    return factor._replace(strides=tuple(strides))


def weights_in_place(conv: ConvFusion) -> ConvFactor | None:
    factor = ConvFactor.in_place(conv, conv.node.args[1], conv.node.weights_dims)
    return factor and _by_phase(conv, factor)


def packed_weights(conv: ConvFusion, data_type: DataType) -> ConvFactor:
    """The results' channels are innermost."""
    dims = conv.node.weights_dims
    order = [*range(3, len(dims)), INPUT, GROUP, OUTPUT]
    return _by_phase(conv, ConvFactor.packed(conv, conv.node.args[1], dims, order, data_type))


def _by_phase(conv: ConvFusion, weights: ConvFactor) -> ConvFactor:
    """With the taps in the order of the source's indices, which a transposed window reverses."""
    if not conv.node.is_transposed:
        return weights
    channels, taps = weights.strides[:3], weights.strides[3:]
    last = sum((extent - 1) * stride for extent, stride in zip(conv.kernel, taps, strict=True))
    return weights._replace(strides=(*channels, *(-each for each in taps)), origin=last)
