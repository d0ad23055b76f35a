"""States a convolution as matrix products, for any mainloop to run."""

import itertools
from collections.abc import Sequence
from math import prod

from dnnl.core.data_type import ITEM_BITS
from dnnl.core.errors import require
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.gemm.gemm import is_strided, stride_of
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
from dnnl.engines.cuda.schedules.implicit_gemm.views import Reindexing, packed, replaced
from dnnl.engines.cuda.schedules.implicit_gemm.weights import packed_once, weights_of
from dnnl.engines.cuda.schedules.kernel import Kernel, with_temporaries
from dnnl.ir.convolution import WeightsGradient
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.values import leaves, load, operands_of, scalar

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
        kernels = weights_gradient(conv, mainloop, images, [it for (it,) in phases])
        return [*images.packing, *kernels]
    first, conv = packed_once(conv, mainloop) if max(map(len, phases)) > 1 else ([], conv)
    fusion, last = _by_way_of_a_temporary(conv) if _scatters(conv, mainloop) else (conv.fusion, [])
    products = (_product(conv, fusion, mainloop, images, it) for it in itertools.product(*phases))
    return [*images.packing, *first, *itertools.chain(*products), *last]


def _scatters(conv: ConvFusion, mainloop: Mainloop) -> bool:
    """Whether the epilogue would store an element at a time, which a transposing map beats."""
    if not has_plain_epilogue(conv):
        return True
    node, dims = conv.node, conv.fusion.dims
    has_phases = node.is_transposed and max(node.strides) > 1
    is_awkward = mainloop.needs_channels_last or has_phases or prod(dims[2:]) % 2 == 1
    return is_awkward and _are_pixels_closer(conv.fusion.lead, pixel_dims(dims), 1)


def _are_pixels_closer(output: Operand, pixels: Sequence[int], channel: int) -> bool:
    along = next((dim for dim in pixels if output.dims[dim] > 1), 0)
    return 0 < abs(stride_of(output, along)) < abs(stride_of(output, channel))


def _by_way_of_a_temporary(conv: ConvFusion) -> tuple[Fusion, list[Kernel]]:
    """A fusion with channels-last results, and the map that follows it."""
    fusion, ((output, result), *others) = conv.fusion, conv.fusion.outputs.items()
    inputs = operands_of(leaves([result], [conv.node]))
    # With no more than a bias to read, the epilogue stays, and the temporary is narrower.
    stays = not others and all(is_strided(it) and prod(it.dims[2:]) == 1 for it in inputs)
    stays = stays and ITEM_BITS[output.desc.data_type] >= 8
    stored, data_type = (result, output.desc.data_type) if stays else (conv.node, conv.node.type)
    temporary = packed("results", fusion.dims, data_type, [[1], pixel_dims(fusion.dims)])
    kernels = conv.kernels(replaced(fusion, stored, load(temporary)))
    return fusion.storing({temporary: stored}), with_temporaries(kernels, temporary)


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
    if _are_pixels_closer(fusion.lead, rows, 2) or weights.matrix.extent <= mainloop.few_rows:
        return mainloop.kernels(gemm_of(conv, fusion, dot, columns, rows, [1]), weights, patches)
    return mainloop.kernels(gemm_of(conv, fusion, dot, rows, columns, [1]), patches, weights)
