"""Plans conv_halo.cuh, for sm_90."""

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import Declined, require
from dnnl.engines.cuda.codegen.params import Struct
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
    SQUARE,
    SWIZZLE_PERIOD,
    PixelTiles,
)
from dnnl.engines.cuda.schedules.implicit_gemm.products import implicit_gemm
from dnnl.engines.cuda.schedules.implicit_gemm.tuning import HaloTuning
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import Convolved


@conv_schedule
def conv_halo(conv: ConvFusion) -> list[Kernel]:
    node, most = conv.node, conv.gpu.tuning(HaloTuning).max_columns
    require(conv.gpu.architecture == 90, "it needs wgmma of sm_90a")
    require(node.groups == 1, "it takes one group")
    require(node.out_channels <= most, f"it takes up to {most} output channels")
    has_halo = max(node.kernel) > 1 or node.in_channels < 64
    require(has_halo, "with one tap, there is no halo to share")
    types = tensor_core_types(conv)
    require(ITEM_SIZES[types[0]] == 2, "it takes factors of 16 bits")
    if not isinstance(node, Convolved):
        return halo_weights(conv, types)
    return implicit_gemm(conv, Mainloop(types, _row_bytes, (), _kernels))


def _row_bytes(channel_bytes: int) -> int:
    """The widest swizzle that adds no padding, beyond that of one wgmma's 32 bytes."""
    padded = round_up(channel_bytes, 32)
    return next(each for each in (LINE_BYTES, 64, 32) if padded % each == 0)


def _kernels(gemm: Gemm, patches: Gathered, weights: Gathered) -> list[Kernel]:
    if not (isinstance(patches, Patches) and isinstance(weights, TapMatrices)):
        raise Declined("its results' channels must lie together")
    gpu, tuning = gemm.gpu, gemm.gpu.tuning(HaloTuning)
    require(gemm.columns <= tuning.max_columns, "its phases make too many columns")
    row_bytes, columns = _row_bytes(2 * patches.channels), round_up(gemm.columns, 32)
    is_wide = columns > 64 and row_bytes == LINE_BYTES
    for width in (SQUARE, PIXELS):  # a square has the least halo
        tiles = PixelTiles(patches, width, row_bytes)
        if gemm.rows >= tuning.min_tile_share[is_wide] * PIXELS * tiles.count:
            break
    else:
        raise Declined("its tiles would be too empty")

    stage = round_up(tiles.plane_bytes, SWIZZLE_PERIOD)
    resident = round_up(2 * patches.columns * columns, SWIZZLE_PERIOD)
    room = (gpu.max_shared_bytes - OTHER_BYTES - resident) // stage
    require(room >= 4, "its weights and halos do not fit in shared memory")
    consumers = int(min(tuning.consumers[columns > 64], room // 2))
    stages = int(min(tuning.max_stages, room // consumers))
    blocks, epilogue = min(tiles.count, gpu.multiprocessors), Epilogue(gemm)
    parameter = Struct(
        "ConvHalo",
        (patches.data_type, row_bytes, int(columns), consumers, stages),
        tiles.halos(1),
        tiles.to_struct(),
        weights.chunks(),
        epilogue.to_struct(),
        *(blocks, 2 * patches.tap_pitch // row_bytes, resident, stage),
        *(tiles.plane_bytes, tiles.line_bytes, tiles.eight_rows_pitch),
    )
    kernel = Kernel(
        "schedules/implicit_gemm/conv_halo.cuh",
        parameter,
        blocks,
        max(epilogue.space.max_offset, weights.operand.desc.size),
        f"{patches.data_type}, {consumers} tiles of {tiles.height}x{width} pixels by {columns},"
        f" {stages} stages of {row_bytes // 2} channels",
        resident + consumers * stages * stage + OTHER_BYTES,
        bounds=LaunchBounds(consumers * 5 * WARP, starts_early=True),
    )
    return [*weights.packing, kernel]
