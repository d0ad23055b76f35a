"""A convolution with one tap, of channels-first images, is a batch of matrix products."""

from math import prod

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.core.layout import Dims, Layout
from dnnl.core.memory_desc import MemoryDesc, describe
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.gemm.gemm import is_strided, stride_along, stride_of
from dnnl.engines.cuda.schedules.gemm.mma import gemm_mma
from dnnl.engines.cuda.schedules.gemm.simt import gemm_dmma, gemm_simt
from dnnl.engines.cuda.schedules.gemm.wgmma import gemm_wgmma
from dnnl.engines.cuda.schedules.implicit_gemm.tuning import ImplicitGemmTuning
from dnnl.engines.cuda.schedules.implicit_gemm.views import Reindexing
from dnnl.engines.cuda.schedules.kernel import Kernel, first_accepting, with_temporaries
from dnnl.ir.convolution import WeightsGradient
from dnnl.ir.dot import dot
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.values import Load, Value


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
        return attrs.evolve(operand, desc=desc, view_of=operand.buffer)


@conv_schedule
def conv_as_gemm(conv: ConvFusion) -> list[Kernel]:
    """Other layouts need no packing as they are, or would need it here too."""
    node, (data, other) = conv.node, conv.node.args
    is_pointwise = node.groups == 1 and all(each.is_identity for each in node.windows)
    require(is_pointwise, "it takes one group and one tap, with no stride")
    require(0 not in node.data_dims, "there is nothing to multiply")
    require(_is_channels_first(data) and node.in_channels > 1, "it takes channels-first data")
    if isinstance(node, WeightsGradient):
        return _weights_gradient(conv)
    indices = [(0, {dim: 1} if dim in (1, 2) else {}) for dim in range(len(node.weights_dims))]
    matrix = Reindexing((1, node.out_channels, node.in_channels), indices)
    factors = matrix.of_value(other), _Flattened(node.data_dims).of_value(data)
    product = dot(*factors, node.in_channels, node.type, node.may_round_to)
    fusion = _Flattened(node.result_dims).of_fusion(conv.fusion, {node: product})
    # For TF32, wgmma would need the data transposed first.
    most, sizes = conv.gpu.tuning(ImplicitGemmTuning).max_tf32_mma_reuse, matrix.dims[1:]
    return _gemm(conv, fusion, data.type is not DataType.f32 or prod(sizes) > most * sum(sizes))


def _is_channels_first(value: Value) -> bool:
    return isinstance(value, Load) and stride_of(value.operand, -1) == 1


def _gemm(conv: ConvFusion, fusion: Fusion, tries_wgmma: bool = True) -> list[Kernel]:
    schedules = {"wgmma": gemm_wgmma} if tries_wgmma else {}
    schedules |= {"mma": gemm_mma, "dmma": gemm_dmma, "simt": gemm_simt}
    return first_accepting(schedules, fusion, conv.gpu, conv.misalignment)[1]


def _weights_gradient(conv: ConvFusion) -> list[Kernel]:
    """Each image gives a part of it."""
    node, (data, gradient) = conv.node, conv.node.args
    outputs, inputs, pixels = node.out_channels, node.in_channels, prod(node.data_dims[2:])
    require(_is_channels_first(gradient), "it takes a channels-first gradient")
    part, image = outputs * inputs * ITEM_SIZES[node.type], (outputs + inputs) * pixels
    require(part < image * ITEM_SIZES[data.type], "its images are smaller than their parts")
    turned = Reindexing((node.images, pixels, inputs), [(0, {dim: 1}) for dim in (0, 2, 1)])
    a = _Flattened(node.result_dims).of_value(gradient)
    b = turned.of_value(_Flattened(node.data_dims).of_value(data))
    sums = Operand("partial sums", MemoryDesc((node.images, outputs, inputs), node.type))
    product = dot(a, b, pixels, node.type, node.may_round_to)
    kernels = _gemm(conv, Fusion(sums.dims, {sums: product}))
    indices = [(0, {dim: 1}) for dim in (len(node.weights_dims), 1, 2)]
    parts = Reindexing((*node.weights_dims, node.images), indices).of_operand(sums)
    return [*with_temporaries(kernels, sums), *conv.summed(parts, conv.fusion, node)]
