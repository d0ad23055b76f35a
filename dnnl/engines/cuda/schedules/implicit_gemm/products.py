"""States a convolution as matrix products, for any mainloop to run."""

import itertools
from collections.abc import Sequence
from math import prod

from dnnl.core.errors import require
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.gemm.gemm import stride_of
from dnnl.engines.cuda.schedules.implicit_gemm.gradient import weights_gradient
from dnnl.engines.cuda.schedules.implicit_gemm.images import (
    Images,
    channels_last,
    folded,
    is_foldable,
    pixel_dims,
)
from dnnl.engines.cuda.schedules.implicit_gemm.mainloop import (
    Mainloop,
    dot_of,
    gemm_of,
    has_plain_epilogue,
    patches_of,
)
from dnnl.engines.cuda.schedules.implicit_gemm.taps import Phases, phases_of
from dnnl.engines.cuda.schedules.implicit_gemm.tuning import ImplicitGemmTuning
from dnnl.engines.cuda.schedules.implicit_gemm.views import (
    Reindexing,
    buffer_of,
    packed,
    replaced,
)
from dnnl.engines.cuda.schedules.implicit_gemm.weights import packed_once, weights_of
from dnnl.engines.cuda.schedules.kernel import Kernel, with_temporaries
from dnnl.ir.convolution import WeightsGradient
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.values import load, scalar

_MAX_LAUNCHES = 64


def implicit_gemm(conv: ConvFusion, mainloop: Mainloop) -> list[Kernel]:
    node, phases, data_type = conv.node, phases_of(conv.node), mainloop.types[0]
    require(0 not in (*node.data_dims, *node.result_dims), "there is nothing to multiply")
    width = min(node.in_channels, node.out_channels)
    is_wide = node.groups == 1 or width >= conv.gpu.tuning(ImplicitGemmTuning).min_group_channels
    require(is_wide, f"groups of {width} channels would leave its tiles empty")
    require(prod(map(len, phases)) <= _MAX_LAUNCHES, "its strides split it into too many phases")
    if is_foldable(conv, phases[-1][0].taps, data_type):
        images = folded(conv, phases[-1][0].taps, data_type)
    else:
        images = channels_last(conv, node.args[0], node.data_dims, data_type)
    if isinstance(node, WeightsGradient):
        return [
            *images.packing,
            *weights_gradient(conv, mainloop, images, [it for (it,) in phases]),
        ]
    first, conv = packed_once(conv, mainloop) if max(map(len, phases)) > 1 else ([], conv)
    node, fusion, last = conv.node, conv.fusion, []
    if not has_plain_epilogue(conv):
        sums = packed("sums", fusion.dims, node.type, [[1], pixel_dims(fusion.dims)])
        fusion, last = fusion.storing({sums: node}), _finishing(conv, sums)
    products = (_product(conv, fusion, mainloop, images, it) for it in itertools.product(*phases))
    return [*images.packing, *first, *itertools.chain(*products), *last]


def _finishing(conv: ConvFusion, sums: Operand) -> list[Kernel]:
    kernels = conv.kernels(replaced(conv.fusion, conv.node, load(sums)))
    return with_temporaries(kernels, buffer_of(sums))


def _product(
    conv: ConvFusion, fusion: Fusion, mainloop: Mainloop, images: Images, phases: Sequence[Phases]
) -> list[Kernel]:
    """Its rows are pixels, and its columns are output channels for each of some phases."""
    node, rank = conv.node, len(phases)
    widths, results = (it.width for it in phases), (it.taps.results for it in phases)
    view = Reindexing(
        (node.images, node.groups, node.out_channels, *widths, *results),
        [
            (0, {0: 1}),
            (0, {1: node.out_channels, 2: 1}),
            *((it.result, {d: 1, d + rank: it.result_step}) for d, it in enumerate(phases, 3)),
        ],
    )
    if not all(each.taps.length for each in phases):
        untouched = view.of_fusion(fusion, {node: scalar(0, node.type)})
        return conv.kernels(untouched)
    patches = patches_of(mainloop, images, phases, is_k_major=True)
    weights, dot = weights_of(conv, mainloop, images, phases), dot_of(conv, patches.columns)
    fusion = view.of_fusion(fusion, {node: dot})
    rows = [*reversed(range(3 + rank, 3 + 2 * rank)), 0]
    columns = [2, *reversed(range(3, 3 + rank))]
    along = next((dim for dim in rows if view.dims[dim] > 1), 0)
    are_pixels_closer = 0 < abs(stride_of(fusion.lead, along)) < abs(stride_of(fusion.lead, 2))
    if are_pixels_closer or weights.matrix.extent <= mainloop.few_rows:
        return mainloop.kernels(gemm_of(conv, fusion, dot, columns, rows, [1]), weights, patches)
    return mainloop.kernels(gemm_of(conv, fusion, dot, rows, columns, [1]), patches, weights)
