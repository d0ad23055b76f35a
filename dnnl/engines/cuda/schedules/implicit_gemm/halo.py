"""Plans conv_halo.cuh, for sm_90."""

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.errors import Declined, require
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import LINE_BYTES, WARP
from dnnl.engines.cuda.schedules.conv.problem import ConvFusion, conv_schedule
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.implicit_gemm.factors import Patches, TapMatrices
from dnnl.engines.cuda.schedules.implicit_gemm.products import (
    Loader,
    Mainloop,
    implicit_gemm,
    tensor_core_types,
)
from dnnl.engines.cuda.schedules.implicit_gemm.taps import Taps, taps_struct
from dnnl.engines.cuda.schedules.implicit_gemm.tuning import HaloTuning
from dnnl.engines.cuda.schedules.integers import ceil_div, log2, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.convolution import Convolved

_TILE = 64  # results: the rows of a wgmma
_MAX_BOX = 256  # along each dim
_SWIZZLE_PERIOD = 1024
_OTHER_BYTES = _SWIZZLE_PERIOD + 512  # room to align the tiles, and the mbarriers


@conv_schedule
def conv_halo(conv: ConvFusion) -> list[Kernel]:
    node, most = conv.node, conv.gpu.tuning(HaloTuning).max_columns
    require(conv.gpu.architecture == 90, "it needs wgmma of sm_90a")
    require(isinstance(node, Convolved), "it finds no weights' gradient")
    require(node.groups == 1, "it takes one group")
    require(node.out_channels <= most, f"it takes up to {most} output channels")
    types = tensor_core_types(conv)
    require(ITEM_SIZES[types[0]] == 2, "it takes factors of 16 bits")
    return implicit_gemm(conv, Mainloop(types, _row_bytes, (), _kernels))


def _row_bytes(channel_bytes: int) -> int:
    """The widest swizzle that adds no padding, beyond that of one wgmma's 32 bytes."""
    padded = round_up(channel_bytes, 32)
    return next(each for each in (LINE_BYTES, 64, 32) if padded % each == 0)


def _kernels(gemm: Gemm, patches: Loader, weights: Loader) -> list[Kernel]:
    if not (isinstance(patches, Patches) and isinstance(weights, TapMatrices)):
        raise Declined("its results' channels must lie together")
    gpu, tuning = gemm.gpu, gemm.gpu.tuning(HaloTuning)
    x, y, z = taps = [*patches.taps, Taps(1, 1), Taps(1, 1)][:3]
    require(x.stride == 1, "the pixels of a row must be neighbours")
    require(gemm.columns <= tuning.max_columns, "its phases make too many columns")
    row_bytes, columns = _row_bytes(2 * patches.channels), round_up(gemm.columns, 32)

    def plane_tiles(width: int) -> int:
        return ceil_div(x.results, width) * ceil_div(y.results, _TILE // width)

    # A square has the least halo.
    share = tuning.min_tile_share * _TILE
    width = 8 if x.results * y.results >= share * plane_tiles(8) else _TILE
    require(x.results * y.results >= share * plane_tiles(width), "its tiles would be too empty")
    height = _TILE // width
    box = row_bytes // 2, width + x.reach, y._replace(results=height).span, 1, 1
    require(max(box) <= _MAX_BOX, "its halo is too wide for TMA")
    box_pitch = box[1] * row_bytes
    stage = round_up(box[2] * box_pitch, _SWIZZLE_PERIOD)
    resident = round_up(2 * patches.columns * columns, _SWIZZLE_PERIOD)
    consumers = tuning.consumers[columns > 64]
    room = gpu.max_shared_bytes - _OTHER_BYTES - resident
    while consumers > 2 and room < 2 * consumers * stage:
        consumers -= 1
    require(room >= 2 * consumers * stage, "its weights and halos do not fit in shared memory")
    stages = next(n for n in range(tuning.max_stages, 1, -1) if room >= n * consumers * stage)

    tiles = patches.operand.dims[0] * z.results * plane_tiles(width)
    blocks, epilogue = min(tiles, gpu.multiprocessors), Epilogue(gemm)
    parameter = Struct(
        "ConvHalo",
        (patches.data_type, row_bytes, int(columns), consumers, stages),
        patches.tensor_map(box),
        taps_struct(taps, patches.tap_pitch),
        weights.chunks(),
        epilogue.to_struct(),
        FastDivmod(ceil_div(x.results, width)),
        FastDivmod(ceil_div(y.results, height)),
        Index(tiles),
        *(blocks, log2(width), 2 * patches.tap_pitch // row_bytes),
        *(resident, stage, box[2] * box_pitch, box_pitch),
        y.stride * box_pitch if height > 1 else 8 * row_bytes,
    )
    kernel = Kernel(
        "schedules/implicit_gemm/conv_halo.cuh",
        parameter,
        blocks,
        max(epilogue.space.max_offset, weights.operand.desc.size),
        f"{patches.data_type}, {consumers} tiles of {height}x{width} pixels by {columns},"
        f" {stages} stages of {box[0]} channels",
        resident + consumers * stages * stage + _OTHER_BYTES,
        bounds=LaunchBounds(consumers * 5 * WARP),
    )
    return [*weights.packing, kernel]
