"""Multiplies the data's zero points out, so that tensor cores can take its bytes as they are."""

import attrs

from dnnl.core.data_type import DataType
from dnnl.core.errors import require
from dnnl.core.memory_desc import MemoryDesc
from dnnl.engines.cuda.schedules.conv.generic import conv_generic
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.gemm.passes import storing
from dnnl.engines.cuda.schedules.implicit_gemm.images import pixel_dims
from dnnl.engines.cuda.schedules.implicit_gemm.views import Reindexing, packed, replaced
from dnnl.engines.cuda.schedules.kernel import Kernel, with_temporaries
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import sum_of
from dnnl.ir.values import Call, Convert, leaves, load, operands_of, scalar


def without_zero_points(conv: ConvFusion) -> tuple[list[Kernel], ConvFusion]:
    """What they take from each result is the same for every image, and is found first."""
    node, (data, weights) = conv.node, conv.node.args
    match data:
        case Call(function="sub", args=(Convert(args=(x,)), zero)) if node.type is DataType.s32:
            is_by_channel = all(
                max(it.dims[0], *it.dims[2:]) == 1 for it in operands_of(leaves([zero]))
            )
            require(is_by_channel, "its zero points vary from pixel to pixel")
        case _:
            return [], conv
    groups, outputs, inputs, *kernel = dims = node.weights_dims
    by_channel = Reindexing(dims, [(0, {}), (0, {0: inputs, 2: 1}), *((0, {}) for _ in kernel)])
    per_tap = Operand("a tap's offset", MemoryDesc((groups, outputs, 1, *kernel), node.type))
    total = sum_of(by_channel.of_value(zero) * weights.to(node.type), [2])
    kernels = storing(per_tap, total, dims, conv.gpu, conv.misalignment)

    # Taps in the padding take nothing, so these are a convolution of one channel of ones.
    image = 1, *node.result_dims[1:]
    offsets = packed("the results' offsets", image, node.type, [[1], pixel_dims(image)])
    ones = attrs.evolve(node, args=(scalar(1, node.type), load(per_tap)), images=1, in_channels=1)
    summing = conv_generic(Fusion(image, {offsets: ones}), conv.gpu, conv.misalignment)

    plain = attrs.evolve(node, args=(x, weights))
    changed = attrs.evolve(
        conv, fusion=replaced(conv.fusion, node, plain - load(offsets)), node=plain
    )
    return [*kernels, *with_temporaries(summing, offsets)], changed
