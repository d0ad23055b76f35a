"""Plans gemm_simt.cuh, which takes any types and layouts."""

from dnnl.core.data_type import ITEM_SIZES
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import Index, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue, row_vectors, staged_bytes
from dnnl.engines.cuda.schedules.gemm.gemm import Factor, Gemm, is_strided, ordered_space
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.simt_cost import quickest
from dnnl.engines.cuda.schedules.gemm.tiles import Tiles, TileShape
from dnnl.engines.cuda.schedules.gemm.tuning import SimtTuning
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.engines.cuda.schedules.space import Space, Vectorization

_THREADS_ACROSS = 16


@gemm_schedule
def gemm_simt(gemm: Gemm) -> list[Kernel]:
    gemm = gemm.oriented(gemm.gpu.tuning(SimtTuning).shapes[0].rows)
    (a, a_offset), (b, b_offset) = _factor(gemm, gemm.a), _factor(gemm, gemm.b)
    return [simt_kernel("schedules/gemm/gemm_simt.cuh", gemm, a, b, max(a_offset, b_offset))]


def simt_kernel(header: str, gemm: Gemm, a: Struct, b: Struct, max_offset: int) -> Kernel:
    """`a` and `b` are SimtFactors, whose positions and offsets `max_offset` bounds."""
    size, gpu, tuning = ITEM_SIZES[gemm.dot.type], gemm.gpu, gemm.gpu.tuning(SimtTuning)
    shapes = tuning.shapes if size == 4 else tuning.wide_shapes
    sizes = gemm.batches, gemm.rows, gemm.columns, gemm.depth
    number, splits = quickest(shapes, sizes, gpu.multiprocessors, tuning)
    rows, columns, depth, blocks_per_sm, threads, _ = shapes[number]
    tiles, epilogue = Tiles(gemm, TileShape(rows, columns, depth, blocks_per_sm)), Epilogue(gemm)
    tiles.split_last_wave(gpu.multiprocessors, splits)
    slab = min(rows, threads // _THREADS_ACROSS * ACCESS_BYTES // size)  # rows staged at once
    buffers = 2 * depth * (rows + 4 + columns + 4) * size
    return Kernel(
        header,
        Struct("GemmSimt", (), tiles.to_struct(), a, b, epilogue.to_struct()),
        tiles.blocks,
        max(max_offset, epilogue.space.max_offset),
        tiles.note,
        max(buffers, staged_bytes(gemm, slab, columns)),
        tiles.scratch_bytes,
        tiles.counters_bytes,
        LaunchBounds(threads, blocks_per_sm, starts_early=True),
    )


def _factor(gemm: Gemm, factor: Factor) -> tuple[Struct, int]:
    """And a bound on its positions and offsets."""
    length = gemm.depth if factor.is_k_major else factor.extent
    widest = ACCESS_BYTES // ITEM_SIZES[gemm.dot.type]
    if padded := _padded_space(gemm, factor, length, Vectorization(widest)):
        space, vec = padded, Vectorization(widest)
    else:
        order = factor.order(factor.is_k_major)
        space = ordered_space(factor.operands, factor.dims, order, gemm.misalignment)
        vec = row_vectors(space, length, widest)
    parameter = Struct(
        "SimtFactor",
        (vec.size, factor.is_k_major, padded is not None),
        Index(factor.extent),
        Index(gemm.depth),
        space.inputs(factor.leaves, vec),
        functor(factor.leaves, [factor.value.to(gemm.dot.type)]),
    )
    return parameter, space.max_offset


def _padded_space(gemm: Gemm, factor: Factor, length: int, vec: Vectorization) -> Space | None:
    """For runs that are not whole vectors, whose elements would else need an offset each."""
    order = factor.order(factor.is_k_major)
    is_plain = factor.dims[order[0]] == length and all(map(is_strided, factor.operands))
    if length % vec.size == 0 or not is_plain:
        return None
    dims = list(factor.dims)
    dims[order[0]] = round_up(length, vec.size)
    space = ordered_space(factor.operands, tuple(dims), order, gemm.misalignment)
    overhangs = any(length % space.width(each, vec) for each in factor.operands)
    return None if overhangs else space
