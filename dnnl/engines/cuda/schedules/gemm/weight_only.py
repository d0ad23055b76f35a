"""Plans weight_only_mainloop.cuh: a few rows of floats, by weights that are read as stored."""

from dnnl.core.data_type import ITEM_BITS, ITEM_SIZES
from dnnl.core.errors import require
from dnnl.core.forking import import_lazily
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, WARP
from dnnl.engines.cuda.schedules.axes import AxisSpace
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue, staged_bytes
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.matrix import FP8
from dnnl.engines.cuda.schedules.gemm.mma import FEW_ROWS
from dnnl.engines.cuda.schedules.gemm.narrow_weights import ENTRY_BYTES, NarrowWeights
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.tiles import Tiles, TileShape
from dnnl.engines.cuda.schedules.gemm.tuning import WeightOnlyShape, WeightOnlyTuning
from dnnl.engines.cuda.schedules.kernel import Kernel

_SLICE_BITS = 512  # of each column, that a warp takes in a step
_MIN_GROUP_BITS = 64  # what two lanes take at once
_OCTET = 8
_WGMMA_DEPTH, _TILE_ALIGNMENT = 16, 1024


@gemm_schedule
def gemm_weight_only(gemm: Gemm) -> list[Kernel]:
    tuning, weights = gemm.gpu.tuning(WeightOnlyTuning), NarrowWeights(gemm)
    group, least = weights.group(_SLICE_BITS // weights.bits), _MIN_GROUP_BITS // weights.bits
    require(group >= least, f"groups along K must be multiples of {least}")
    has_wgmma = gemm.gpu.architecture == 90 and group >= _WGMMA_DEPTH
    # The TMA kernel cannot turn round for a dst whose columns are contiguous.
    has_tma = has_wgmma and weights.may_be_scaled and gemm.oriented(0) is gemm
    is_narrow = ITEM_BITS[gemm.a.value.type] <= 8  # which other kernels multiply as they are
    most = FEW_ROWS if is_narrow else tuning.max_rows[has_wgmma + has_tma]
    require(gemm.rows <= most, f"it takes up to {most} rows")
    is_fp8 = {gemm.a.value.type, gemm.b.value.type} <= FP8  # and so has no scales along K
    suits_wgmma = is_fp8 and has_wgmma and min(gemm.rows, gemm.columns) > 1
    require(not suits_wgmma, "wgmma is faster on fp8, which it need not widen")
    if has_tma and gemm.rows > FEW_ROWS:
        # Every matmul comes here first, and many need nothing of wgmma's planners.
        tma = import_lazily("dnnl.engines.cuda.schedules.gemm.weight_only_tma")
        return [*tma.tma_kernels(gemm, weights)]
    return _kernels(gemm, weights, group, has_wgmma)


def _kernels(gemm: Gemm, weights: NarrowWeights, group: int, has_wgmma: bool) -> list[Kernel]:
    gpu, tuning, bits = gemm.gpu, gemm.gpu.tuning(WeightOnlyTuning), weights.bits
    (a, b), length = weights.factors(), _SLICE_BITS // bits
    rows, columns, warps, team, stages, blocks_per_sm = _shape(gemm, tuning)
    by_wgmma = has_wgmma and rows > FEW_ROWS
    depth, groups = warps * WARP // columns * length, length // group
    # A table's steps are as in the kernel, and wgmma needs room to align its tiles.
    other = warps * max(4, 2 * groups) * WARP * ENTRY_BYTES + _TILE_ALIGNMENT * by_wgmma
    weights_bytes, row_bytes = columns * depth * bits // 8, depth * ITEM_SIZES[a.data_type]
    stages = min(stages, (gpu.max_shared_bytes - other) // (weights_bytes + rows * row_bytes))
    require(stages >= 2, "two of its stages would not fit shared memory")
    stage = weights_bytes + (min(gemm.rows, rows) if rows == _OCTET else rows) * row_bytes
    staged = ACCESS_BYTES + staged_bytes(gemm, depth // length * rows, columns)
    shared = max(other + stages * stage, staged)

    resident = min(blocks_per_sm, gpu.resident_blocks(shared))
    tiles, epilogue = Tiles(gemm, TileShape(rows, columns, depth, resident)), Epilogue(gemm)
    if isinstance(epilogue.space, AxisSpace):
        epilogue.space.min_terms = 1  # so that one row shares the kernel of several
    wave = gpu.multiprocessors * resident
    if tiles.count < tuning.min_wave * gpu.multiprocessors:
        splits = min(wave // tiles.count, gemm.depth // tuning.min_split_depth, tuning.max_splits)
        tiles.split_last_wave(wave, max(splits, 1))
    coefficients, count = weights.coefficients(groups)
    parts = tiles.to_struct(), a.to_struct(), b.to_struct(), coefficients, epilogue.to_struct()
    product = "WarpgroupProduct" if by_wgmma else "WarpProduct"
    constants = product, stages, team, weights.can_fold
    early_depth = tuning.early_bytes // resident * 8 // (columns * bits)
    kernel = Kernel(
        f"schedules/gemm/gemm_weight_only{'_wgmma' * by_wgmma}.cuh",
        Struct("WeightOnlyMainloop", constants, *parts, stage, early_depth),
        tiles.blocks,
        max(count, epilogue.space.max_offset, gemm.depth, a.operand.desc.size, b.operand.desc.size),
        f"{a.data_type} by {b.data_type}, {tiles.note}, {stages} stages",
        shared,
        tiles.scratch_bytes,
        tiles.counters_bytes,
        LaunchBounds(warps * WARP, blocks_per_sm, starts_early=True),
    )
    return [*a.packing, kernel]


def _shape(gemm: Gemm, tuning: WeightOnlyTuning) -> WeightOnlyShape:
    """One for each range of rows."""
    share = gemm.batches * gemm.columns / gemm.gpu.multiprocessors  # of the columns
    if gemm.rows > FEW_ROWS:
        return tuning.many_rows
    if gemm.rows > _OCTET:
        wide, narrow = tuning.two_octets
        return wide if share >= tuning.min_wave * wide.columns else narrow
    usual, deep, wide = tuning.one_octet
    if share > usual.blocks_per_sm * usual.columns:
        return wide
    is_alone = tuning.min_wave * deep.columns <= share <= deep.columns  # and so is not split
    has_room = gemm.gpu.max_shared_bytes >= tuning.min_deep_shared_bytes
    return deep if is_alone and has_room and gemm.depth >= tuning.min_deep_depth else usual
