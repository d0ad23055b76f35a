"""Plans conv_depthwise.cuh."""

from math import prod

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import require
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, WARP
from dnnl.engines.cuda.schedules.conv.epilogue import ConvEpilogue, positions_of
from dnnl.engines.cuda.schedules.conv.factors import images_along
from dnnl.engines.cuda.schedules.conv.patches import MAX_SIDE, best_patch
from dnnl.engines.cuda.schedules.conv.problem import CHANNEL, COLUMN, ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.conv.tuning import THREADS, DepthwiseTuning
from dnnl.engines.cuda.schedules.conv.windows import DenseWindow, each_image, window_axis
from dnnl.engines.cuda.schedules.integers import ceil_div, floor_power_of_two
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import WeightsGradient


def require_few_inputs(conv: ConvFusion) -> None:
    node, most = conv.node, conv.gpu.tuning(DepthwiseTuning).max_inputs
    require(node.groups > 1, "it takes several groups")
    require(node.in_channels <= most, f"a group has more than {most} input channels")
    require(0 not in node.data_dims + node.result_dims, "there is nothing to multiply")


@conv_schedule
def conv_depthwise(conv: ConvFusion) -> list[Kernel]:
    require_few_inputs(conv)
    require(not isinstance(conv.node, WeightsGradient), "it finds no weights' gradient")
    node, along, (planes, rows, columns) = conv.node, conv.innermost, conv.windows
    across, is_last = DenseWindow.of(columns, conv.kernel[2]), along == CHANNEL
    is_dense = not is_last and across.spacing == 1
    # Narrow stores to short rows would each write a part of many sectors. So a block takes whole
    # planes of those, and stores them together.
    stored = ITEM_SIZES[conv.fusion.lead.desc.data_type]
    run = gcd(across.result, ACCESS_BYTES // stored) if is_dense else 1
    is_ragged = not is_last and run * stored < conv.gpu.tuning(DepthwiseTuning).min_run_bytes
    is_flat = len(node.windows) == 1 and not (is_ragged and across.result <= 4 * THREADS)
    down = DenseWindow.of(each_image(node.images) if is_flat else rows, conv.kernel[1])
    patch, blocks_per_sm = best_patch(
        conv, down, across, 8 if is_last or is_ragged else max(run, 4)
    )
    tile, lines = patch.tile, down.taps // patch.down.taps
    vectors = node.result_dims[1] // tile.results
    patches = (1 if is_flat else node.images) * planes.result * vectors * patch.per_plane

    data, steps = images_along(conv, node.args[0], node.data_dims, along), positions_of(conv, along)
    if is_flat:
        data = data._replace(strides=(*data.strides[:3], data.strides[0], data.strides[4]))
        steps = *steps[:3], steps[0], steps[4]
    width = int(data.width(COLUMN, patch.columns * across.down // across.up)) if is_dense else 1
    span = across.span(patch.columns, width)
    scattered = patches // WARP * prod(conv.kernel) * node.in_channels * tile.results
    weights = tile.weights(conv, scattered * is_last)

    has_whole_planes = is_ragged and not is_flat and patch.per_plane <= THREADS
    block_planes = floor_power_of_two(THREADS // patch.per_plane) if has_whole_planes else 0
    block_patches = block_planes * patch.per_plane or THREADS
    positions, block_positions = prod(node.result_dims), block_planes * down.result * across.result
    widest = tile.results if is_last else gcd(run, patch.columns)
    if has_whole_planes:
        widest = gcd(positions, block_positions, ACCESS_BYTES // stored, 8)
    epilogue = ConvEpilogue(conv, along, widest)

    loops = len(node.windows) == 3 or lines > 1 or tile.inputs < node.in_channels
    parameter = Struct(
        "ConvDepthwise",
        (node.type, loops, has_whole_planes),
        tile.to_struct(),
        _axis(patch.down, patch.rows, 1),
        _axis(across, patch.columns, width),
        data.row_loader(along, tile.sources, span, width, is_dense),
        data.to_struct(CHANNEL, 1),
        tile.vectors(conv, weights),
        epilogue.to_struct(),
        window_axis(planes, conv.kernel[0]),
        *map(FastDivmod, (vectors, planes.result, node.out_channels)),
        *map(Index, (node.in_channels, lines, down.spacing)),
        *map(Index, (patches, block_patches, positions, block_positions)),
        [*map(Index, steps)],
    )
    spans = (each.tensor.span.length for each in (data, weights))
    note = f"patches of {patch.rows}x{patch.columns} and {tile.results} channels"
    note += f" {'last' if is_last else 'first'}" + f", in {lines} lines" * (lines > 1)
    kernel = Kernel(
        "schedules/conv/conv_depthwise.cuh",
        parameter,
        ceil_div(patches, block_patches),
        max(patches, conv.max_index(MAX_SIDE), epilogue.space.max_offset, *spans),
        note + f", {block_planes} planes a block" * has_whole_planes,
        (block_positions + THREADS) * ITEM_SIZES[node.type] * has_whole_planes,
        bounds=LaunchBounds(THREADS, blocks_per_sm),
    )
    return [*data.packing, *weights.packing, kernel]


def _axis(window: DenseWindow, count: int, width: int) -> Struct:
    sizes = window.spacing, window.first_source(width), window.source, window.result
    return Struct(
        "PatchAxis",
        (count, window.span(count, width)),
        window.to_struct(window.phase(width)),
        *map(FastDivmod, (window.residues, window.pieces(count) // window.residues)),
        *map(Index, sizes),
    )
