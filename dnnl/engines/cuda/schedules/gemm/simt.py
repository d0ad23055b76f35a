"""Plans gemm_simt.cuh, which takes any types and layouts."""

from dnnl.core.data_type import ITEM_SIZES
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import Index, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue, row_vectors, staged_bytes
from dnnl.engines.cuda.schedules.gemm.gemm import Factor, Gemm, ordered_space
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.tiles import Tiles, TileShape
from dnnl.engines.cuda.schedules.kernel import Kernel

# By the bytes of a sum. A thread holds 1/256 of a tile's, and two steps fit 48 KB.
_SHAPES = {
    4: (TileShape(16, 64, 32, 4), TileShape(64, 64, 16, 3), TileShape(128, 128, 8, 2)),
    8: (TileShape(16, 64, 16, 3), TileShape(64, 64, 16, 2)),
}
_SLAB_BYTES = 256  # down a column of the sums that are staged at once


@gemm_schedule
def gemm_simt(gemm: Gemm) -> list[Kernel]:
    gemm = gemm.oriented(_SHAPES[ITEM_SIZES[gemm.dot.type]][0].rows)
    (a, a_offset), (b, b_offset) = _factor(gemm, gemm.a), _factor(gemm, gemm.b)
    return [simt_kernel("schedules/gemm/gemm_simt.cuh", gemm, a, b, max(a_offset, b_offset))]


def simt_kernel(header: str, gemm: Gemm, a: Struct, b: Struct, max_offset: int) -> Kernel:
    """`a` and `b` are SimtFactors, whose positions and offsets `max_offset` bounds."""
    size = ITEM_SIZES[gemm.dot.type]
    shapes = [each for each in _SHAPES[size] if each.columns <= 64 or gemm.columns > 64]
    tiles, epilogue = Tiles.best(gemm, shapes, is_simt=True), Epilogue(gemm)
    rows, columns, depth, blocks_per_sm = tiles.shape
    buffers = 2 * depth * (rows + 4 + columns + 4) * size
    return Kernel(
        header,
        Struct("GemmSimt", (), tiles.to_struct(), a, b, epilogue.to_struct()),
        tiles.blocks,
        max(max_offset, epilogue.space.max_offset),
        tiles.note,
        max(buffers, staged_bytes(gemm, min(rows, _SLAB_BYTES // size), columns)),
        tiles.scratch_bytes,
        tiles.counters_bytes,
        LaunchBounds(min_blocks_per_sm=blocks_per_sm),
    )


def _factor(gemm: Gemm, factor: Factor) -> tuple[Struct, int]:
    """And a bound on its positions and offsets."""
    order = factor.order(factor.is_k_major)
    space = ordered_space(factor.operands, factor.dims, order, gemm.misalignment)
    length = gemm.depth if factor.is_k_major else factor.extent
    vec = row_vectors(space, length, ACCESS_BYTES // ITEM_SIZES[gemm.dot.type])
    parameter = Struct(
        "SimtFactor",
        (vec.size, factor.is_k_major),
        Index(factor.extent),
        Index(gemm.depth),
        space.inputs(factor.leaves, vec),
        functor(factor.leaves, [factor.value.to(gemm.dot.type)]),
    )
    return parameter, space.max_offset
