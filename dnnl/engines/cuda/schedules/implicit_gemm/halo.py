"""Plans conv_halo.cuh, for sm_90."""

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import Declined, require
from dnnl.core.symbolic import search
from dnnl.engines.cuda.codegen.indexer import Indexer
from dnnl.engines.cuda.codegen.params import FastDivmod, Struct, TensorLayout, TensorMap
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import LINE_BYTES, WARP
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.implicit_gemm.factors import Patches, TapMatrices
from dnnl.engines.cuda.schedules.implicit_gemm.halo_weights import halo_weights
from dnnl.engines.cuda.schedules.implicit_gemm.mainloop import Gathered, Mainloop, tensor_core_types
from dnnl.engines.cuda.schedules.implicit_gemm.pixel_tiles import (
    OTHER_BYTES,
    PIXELS,
    SWIZZLE_PERIOD,
    RasterTiles,
    SquareTiles,
    three_dims,
)
from dnnl.engines.cuda.schedules.implicit_gemm.products import implicit_gemm
from dnnl.engines.cuda.schedules.implicit_gemm.tuning import HaloTuning
from dnnl.engines.cuda.schedules.integers import ceil_div, floor_power_of_two, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import Convolved
from dnnl.ir.values import leaves, operands_of

_MAX_STAGES = 8
_MIN_PARTS, _MAX_PARTS = 4, 8  # of the weights, in their ring


@conv_schedule
def conv_halo(conv: ConvFusion) -> list[Kernel]:
    node = conv.node
    require(conv.gpu.architecture == 90, "it needs wgmma of sm_90a")
    require(node.groups == 1, "it takes one group")
    # Each phase of a transposed stride has its share of the taps.
    has_taps = any(taps > it.up for taps, it in zip(node.kernel, node.windows, strict=True))
    has_halo = has_taps or node.in_channels % 64 > 0
    require(has_halo, "with one tap, there is no halo to share")
    types = tensor_core_types(conv)
    require(ITEM_SIZES[types[0]] == 2, "it takes factors of 16 bits")
    if not isinstance(node, Convolved):
        return halo_weights(conv, types)
    if not has_taps:
        _require_narrow(conv)
    # A wider convolution would gain less than it costs to transpose its results.
    is_narrow = node.out_channels <= 64 or node.in_channels < 64
    mainloop = Mainloop(types, _row_bytes, (), _kernels, needs_channels_last=is_narrow)
    return implicit_gemm(conv, mainloop)


def _require_narrow(conv: ConvFusion) -> None:
    """With one tap, all that it saves is im2col's padding of the channels."""
    node, most = conv.node, conv.gpu.tuning(HaloTuning).max_pointwise_channels
    require(node.in_channels <= most, f"with one tap, it takes up to {most} channels")
    require(node.is_transposed or max(node.strides) == 1, "with one tap, it takes no stride")
    inputs = operands_of(leaves(conv.fusion.outputs.values(), [node]))
    is_streaming = any(each.dims == conv.fusion.dims for each in inputs)
    require(
        node.out_channels <= most or not is_streaming,
        "with one tap, im2col's epilogue reads a wide input more quickly",
    )


def _row_bytes(channel_bytes: int) -> int:
    """The widest swizzle that adds no padding, beyond that of one wgmma's 32 bytes."""
    padded = round_up(channel_bytes, 32)
    return next(each for each in (LINE_BYTES, 64, 32) if padded % each == 0)


def _kernels(gemm: Gemm, patches: Gathered, weights: Gathered) -> list[Kernel]:
    if not (isinstance(patches, Patches) and isinstance(weights, TapMatrices)):
        raise Declined("its results' channels must lie together")
    gpu, tuning = gemm.gpu, gemm.gpu.tuning(HaloTuning)
    row_bytes = _row_bytes(2 * patches.channels)
    tiles = _tiles(patches, row_bytes, tuning)
    fits = gemm.columns <= tuning.max_columns[patches.channels >= 64]
    across = 1 if fits else ceil_div(gemm.columns, min(tuning.max_columns))
    require(across <= gpu.multiprocessors, "it has too many output channels")
    columns = int(round_up(ceil_div(gemm.columns, across), 32))
    blocks = min(tiles.count, gpu.multiprocessors // across)
    each = ceil_div(tiles.count, blocks)
    depths = patches.tap_pitch, round_up(patches.channels, 64)
    sizes = gemm.rows, gemm.columns, gpu.multiprocessors
    require(bool(_is_quicker(each, columns, depths, sizes, tuning)[0]), "im2col would be quicker")

    box_pitch = round_up(tiles.box_bytes, SWIZZLE_PERIOD)
    stage, room = tiles.stride * box_pitch, gpu.max_shared_bytes - OTHER_BYTES
    start = round_up(2 * patches.columns * columns, SWIZZLE_PERIOD)
    if is_resident := start + 4 * stage <= room:
        most = 4 if columns <= 64 else 3 if columns <= 160 else 2  # as registers allow
        consumers = int(min(most, (room - start) // stage // 2))
        stages = floor_power_of_two(int(min((room - start) // stage // consumers, _MAX_STAGES)))
        staged = Struct("ResidentWeights", [weights.data_type], weights.chunks())
    else:
        consumers, stages = 4, 2
        is_busy = each >= tuning.min_streamed_tiles and columns <= 128
        require(is_busy, "its weights do not fit in shared memory, and would not repay streaming")
        parts = int(min((room - consumers * stages * stage) // (columns * row_bytes), _MAX_PARTS))
        require(parts >= _MIN_PARTS, "its halos do not fit in shared memory")
        start, staged = parts * columns * row_bytes, _streamed(weights, row_bytes, columns, parts)
    epilogue = Epilogue(gemm)
    parameter = Struct(
        "ConvHalo",
        (patches.data_type, row_bytes, columns, tiles.stride, consumers, stages),
        tiles.halos(),
        tiles.to_struct(),
        staged,
        epilogue.to_struct(),
        FastDivmod(across),
        *(blocks, 2 * patches.tap_pitch // row_bytes, start, box_pitch),
        *(tiles.box_bytes, tiles.line_bytes, tiles.eight_rows_pitch),
    )
    kernel = Kernel(
        "schedules/implicit_gemm/conv_halo.cuh",
        parameter,
        blocks * across,
        max(epilogue.space.max_offset, tiles.count * PIXELS, weights.operand.desc.size),
        f"{patches.data_type}, {consumers} {tiles.note} of pixels by {columns},"
        f" {stages} stages of {row_bytes // 2} channels,"
        f" {'resident' if is_resident else 'streamed'} weights",
        start + consumers * stages * stage + OTHER_BYTES,
        bounds=LaunchBounds(consumers * 5 * WARP, starts_early=True),
    )
    return [*weights.packing, kernel]


@search
def _is_quicker(
    tiles: int, columns: int, depths: tuple[int, int], sizes: tuple[int, ...], tuning: HaloTuning
) -> tuple[int]:
    """With so many `tiles` for a block. `depths` are a tap's K here and with im2col."""
    rows, all_columns, multiprocessors = sizes
    rate = max(rate for least, rate in tuning.rates if columns >= least)
    own = (tiles + tuning.start_tiles) * PIXELS * columns * depths[0] / rate

    def other(height: int, width: int, rate: int) -> float:
        waves = ceil_div(ceil_div(rows, height) * ceil_div(all_columns, width), multiprocessors)
        return waves * height * width * depths[1] / rate

    return (int(own < min(other(*each) for each in tuning.im2col_rates)),)


def _tiles(patches: Patches, row_bytes: int, tuning: HaloTuning) -> SquareTiles | RasterTiles:
    """Squares have the smallest halos, but small images leave many of them partly empty."""
    squares, (x, y, _) = SquareTiles(patches, row_bytes), three_dims(patches)
    if x.stride == y.stride == 1:
        raster = RasterTiles(patches, row_bytes)
        if raster.count < squares.count and raster.box_bytes <= tuning.max_raster_bytes:
            return raster
    return squares


def _streamed(weights: TapMatrices, row_bytes: int, columns: int, parts: int) -> Struct:
    matrix = weights.matrix
    is_whole = matrix.extent % 32 == 0 and weights.depth == weights.tap_pitch
    require(is_whole and row_bytes > 32, "it streams weights only by 32 inputs and outputs")
    taps = [(extent, stride // 2) for extent, stride in matrix.batch_axes]
    length = weights.depth + sum((extent - 1) * stride for extent, stride in taps)
    require(length < 2**31 and matrix.pitch < 2**35, "its weights are too large for TMA")
    dims, box = (length, 2, 4, 4, matrix.extent // 32), (row_bytes // 2, 2, 4, 4, columns // 32)
    layout = TensorLayout(2, dims, tuple(apart * matrix.pitch for apart in (1, 8, 2, 32)), box)
    offset = Indexer.over(taps).to_general_struct()
    return Struct("StreamedWeights", [parts], TensorMap(matrix.pointer, layout), offset)
