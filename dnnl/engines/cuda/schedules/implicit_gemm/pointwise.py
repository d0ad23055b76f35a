"""A convolution with one tap, of channels-first images, is a batch of matrix products."""

from math import prod

import attrs

from dnnl.core.errors import require
from dnnl.core.layout import Dims, Layout
from dnnl.core.memory_desc import describe
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.gemm.gemm import is_strided, stride_along, stride_of
from dnnl.engines.cuda.schedules.gemm.mma import gemm_mma
from dnnl.engines.cuda.schedules.gemm.simt import gemm_simt
from dnnl.engines.cuda.schedules.gemm.wgmma import gemm_wgmma
from dnnl.engines.cuda.schedules.implicit_gemm.views import Reindexing, buffer_of
from dnnl.engines.cuda.schedules.kernel import Kernel, first_accepting
from dnnl.ir.convolution import Convolved
from dnnl.ir.dot import dot
from dnnl.ir.operands import Operand
from dnnl.ir.values import Load

_GEMM = {"gemm_wgmma": gemm_wgmma, "gemm_mma": gemm_mma, "gemm_simt": gemm_simt}


class _Flattened(Reindexing):
    """Images as (N, C, pixels)."""

    def __init__(self, dims: Dims) -> None:
        super().__init__((*dims[:2], prod(dims[2:])), ())
        self._whole = dims

    def _viewed(self, operand: Operand) -> Operand:
        spatial = range(len(self._whole) - 1, 1, -1)
        step = stride_along(operand, self._whole, spatial) if is_strided(operand) else None
        require(step is not None, f"no one stride walks the pixels of {operand.name}")
        dims = *operand.dims[:2], prod(operand.dims[2:])
        strides = stride_of(operand, 0), stride_of(operand, 1), step or 0
        desc = describe(Layout(dims, strides, (), operand.desc.offset), operand.desc.data_type)
        return attrs.evolve(operand, desc=desc, view_of=buffer_of(operand))


@conv_schedule
def conv_as_gemm(conv: ConvFusion) -> list[Kernel]:
    """Other layouts need no packing as they are, or would need it here too."""
    node, (data, weights) = conv.node, conv.node.args
    is_pointwise = isinstance(node, Convolved) and all(it.is_identity for it in node.windows)
    require(is_pointwise and node.groups == 1, "it takes one group and one tap, with no stride")
    is_channels_first = isinstance(data, Load) and stride_of(data.operand, -1) == 1
    require(is_channels_first and node.in_channels > 1, "it takes channels-first data")
    indices = [(0, {dim: 1} if dim in (1, 2) else {}) for dim in range(len(node.weights_dims))]
    matrix = Reindexing((1, node.out_channels, node.in_channels), indices)
    factors = matrix.of_value(weights), _Flattened(node.data_dims).of_value(data)
    product = dot(*factors, node.in_channels, node.type, node.may_round_to)
    fusion = _Flattened(node.result_dims).of_fusion(conv.fusion, {node: product})
    return first_accepting(_GEMM, fusion, conv.gpu, conv.misalignment)[1]
