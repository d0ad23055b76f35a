"""Plans conv_halo_weights.cuh, for sm_90."""

from math import isqrt, prod

from dnnl.core.data_type import DataType
from dnnl.core.errors import require
from dnnl.core.symbolic import search
from dnnl.engines.cuda.codegen.params import Member, Pointer, Struct, TensorLayout, TensorMap
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import LINE_BYTES, WARP
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.implicit_gemm.factors import Patches, TapMatrices
from dnnl.engines.cuda.schedules.implicit_gemm.mainloop import Gathered, Mainloop
from dnnl.engines.cuda.schedules.implicit_gemm.pixel_tiles import (
    OTHER_BYTES,
    PIXELS,
    SQUARE,
    SWIZZLE_PERIOD,
    SquareTiles,
)
from dnnl.engines.cuda.schedules.implicit_gemm.products import implicit_gemm
from dnnl.engines.cuda.schedules.implicit_gemm.tuning import HaloTuning
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel

_MAX_CHANNELS = 64  # a row of the widest swizzle, and the rows of a wgmma
_MAX_CONSUMERS, _MAX_SUMS = 3, 96  # of a thread


def halo_weights(conv: ConvFusion, types: tuple[DataType, DataType]) -> list[Kernel]:
    node, tuning = conv.node, conv.gpu.tuning(HaloTuning)
    is_narrow = max(node.in_channels, node.out_channels) <= _MAX_CHANNELS
    require(is_narrow, f"it finds the gradient for up to {_MAX_CHANNELS} channels")

    def splits(patches: Patches) -> int:
        (blocks,) = _blocks(patches.rows // PIXELS, conv.gpu.multiprocessors, tuning)
        require(blocks > 1, "it has too few pixels to share out")
        return blocks

    return implicit_gemm(conv, Mainloop(types, _row_bytes, [2], _kernels, 0, splits))


@search
def _blocks(tiles: int, multiprocessors: int, tuning: HaloTuning) -> tuple[int]:
    """At best, each block's products take as long as adding up all the blocks' sums."""
    balanced = isqrt(tiles * tuning.sums_per_gradient_tile)
    return (min(tiles // tuning.min_gradient_tiles, balanced, multiprocessors),)


def _row_bytes(channel_bytes: int) -> int:
    return 32 if channel_bytes <= 32 else 64 if channel_bytes <= 64 else LINE_BYTES


def _kernels(gemm: Gemm, gradient: Gathered, patches: Gathered) -> list[Kernel]:
    assert isinstance(gradient, TapMatrices)
    assert isinstance(patches, Patches)
    require(patches.channels <= _MAX_CHANNELS, "a row of its taps is too long")
    row_bytes, columns = 2 * patches.tap_pitch, 32 if gemm.rows <= 32 else 64
    tiles = SquareTiles(patches, row_bytes)
    require(tiles.stride == 1, "the pixels of a row must be neighbours")
    # Beyond the results the gradient would be 0, but the data may be infinite.
    require(tiles.count * PIXELS == patches.rows, "its tiles do not divide the results")
    products, tap_pitch = _products(tiles, row_bytes, _MAX_CONSUMERS * _MAX_SUMS * 2 // columns)
    down = ceil_div(len(products), _MAX_CONSUMERS)
    consumers = ceil_div(len(products), down)
    products += [[0, 0, 0]] * (consumers * down - len(products))

    planes = tiles.taps[2].reach + 1
    box_bytes = planes * tiles.box_bytes
    stage = PIXELS * LINE_BYTES + round_up(box_bytes, SWIZZLE_PERIOD)
    other = OTHER_BYTES + 3 * tap_pitch  # a product's spare rows read past the halo
    stages = int(min((gemm.gpu.max_shared_bytes - other) // stage, 8))
    require(stages >= 3, "its halos do not fit in shared memory")
    parameter = Struct(
        "ConvHaloWeights",
        (patches.data_type, int(row_bytes), columns, down, stages),
        tiles.halos(planes),
        _gradient_tiles(gradient, tiles, patches.operand.dims[0]),
        tiles.to_struct(),
        Pointer(gemm.fusion.lead.buffer),
        *products,
        *(gemm.batches, gemm.rows, gemm.columns),
        *(stage, box_bytes, tiles.eight_rows_pitch, tap_pitch),
    )
    kernel = Kernel(
        "schedules/implicit_gemm/conv_halo_weights.cuh",
        parameter,
        gemm.batches,
        patches.rows,
        f"{patches.data_type}, {consumers} x {down} products of 64x{columns}, {stages} stages",
        stages * stage + other,
        bounds=LaunchBounds((4 * consumers + 1) * WARP, starts_early=True),
    )
    return [*gradient.packing, kernel]


def _products(tiles: SquareTiles, row_bytes: int, most: int) -> tuple[list[Member], int]:
    """Each takes a few taps along the innermost dim that has several. Also their pitch."""
    pitches, offsets = (row_bytes, tiles.line_bytes, tiles.box_bytes), [0]
    axes = [(it.length, it.step * pitch) for it, pitch in zip(tiles.taps, pitches, strict=True)]
    (length, pitch), *outer = [each for each in axes if each[0] > 1] or [(1, row_bytes)]
    channels, at_once = row_bytes // 2, LINE_BYTES // row_bytes
    count = ceil_div(length, at_once) * prod(extent for extent, _ in outer)
    require(count <= most, "its sums do not fit in registers")
    for extent, step in outer:
        offsets = [offset + i * step for i in range(extent) for offset in offsets]
    return [
        [offset + i * pitch, (line * length + i) * channels, min(length - i, at_once) * channels]
        for line, offset in enumerate(offsets)
        for i in range(0, length, at_once)
    ], pitch


def _gradient_tiles(gradient: TapMatrices, tiles: SquareTiles, images: int) -> TensorMap:
    matrix, (x, y, z) = gradient.matrix, (each.results for each in tiles.taps)
    strides = tuple(matrix.pitch * pixels for pixels in (1, x, x * y, x * y * z))
    box = _MAX_CHANNELS, SQUARE, SQUARE, 1, 1
    return TensorMap(
        matrix.pointer, TensorLayout(2, (matrix.extent, x, y, z, images), strides, box)
    )
