"""States the weights' gradient as a matrix product."""

from collections.abc import Sequence

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import require
from dnnl.engines.cuda.driver.properties import LINE_BYTES
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.implicit_gemm.factors import TapMatrices
from dnnl.engines.cuda.schedules.implicit_gemm.images import Images, channels_last, pixel_dims
from dnnl.engines.cuda.schedules.implicit_gemm.mainloop import (
    Mainloop,
    dot_of,
    gemm_of,
    has_plain_epilogue,
    patches_of,
)
from dnnl.engines.cuda.schedules.implicit_gemm.taps import Phases
from dnnl.engines.cuda.schedules.implicit_gemm.views import Reindexing, packed, replaced
from dnnl.engines.cuda.schedules.implicit_gemm.weights import matrix_of
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel, with_temporaries
from dnnl.ir.fusion import Fusion


def weights_gradient(
    conv: ConvFusion, mainloop: Mainloop, images: Images, phases: Sequence[Phases]
) -> list[Kernel]:
    """Its rows are output channels, its columns are the im2col matrix's, and its K is pixels."""
    node, size = conv.node, ITEM_SIZES[mainloop.types[1]]
    require(size in mainloop.transposable, f"it cannot sum {mainloop.types[1]} over pixels")
    patches = patches_of(mainloop, images, phases, is_k_major=False)
    splits = mainloop.splits(patches)
    depth = round_up(ceil_div(patches.rows, splits), LINE_BYTES // size)
    splits, dot = ceil_div(patches.rows, depth), dot_of(conv, depth)

    other = channels_last(conv, node.args[1], node.result_dims, mainloop.types[1], is_matrix=True)
    axes, groups = [[1], pixel_dims(node.result_dims)], [(node.groups, other.group_pitch * size)]
    matrix = matrix_of(other.operand, axes, False, groups, other.packing)
    gradient = TapMatrices(matrix._replace(extent=other.channels), 1, patches.rows, splits * depth)

    rank, has_padding = len(node.weights_dims), patches.tap_pitch != node.in_channels
    columns = [2, *reversed(range(3, rank))]
    if splits == 1 and not has_padding and not images.folded_pitch and has_plain_epilogue(conv):
        gemm = gemm_of(conv, replaced(conv.fusion, node, dot), dot, [1], columns, [0])
        return mainloop.kernels(gemm, gradient, patches)

    lengths = (each.length for each in reversed(patches.taps))
    dims = node.groups, node.out_channels, patches.tap_pitch, *lengths, splits
    sums = packed("partial sums", dims, node.type, [columns, [1, 0, rank]])
    gemm = gemm_of(conv, Fusion(dims, {sums: dot}), dot, [1], columns, [0, rank])
    indices = [(0, {dim: 1}) for dim in range(len(dims))]
    if images.folded_pitch:
        indices[2], indices[-2] = (0, {2: 1, rank - 1: images.folded_pitch}), (0, {})
    parts = Reindexing((*node.weights_dims, splits), indices).of_operand(sums)
    totals = conv.summed(parts, conv.fusion, node)
    return [*with_temporaries(mainloop.kernels(gemm, gradient, patches), sums), *totals]
