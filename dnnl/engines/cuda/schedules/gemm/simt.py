"""Plans simt_mainloop.cuh, which takes any types and layouts."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import describe, layout_of
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import Index, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue, row_vectors, staged_bytes
from dnnl.engines.cuda.schedules.gemm.gemm import Factor, Gemm, ordered_space
from dnnl.engines.cuda.schedules.gemm.in_place import InPlace
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.realign import together
from dnnl.engines.cuda.schedules.gemm.simt_cost import quickest
from dnnl.engines.cuda.schedules.gemm.tiles import Tiles, TileShape
from dnnl.engines.cuda.schedules.gemm.tuning import DmmaTuning, SimtTuning
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.ir.values import load


class _Loader(NamedTuple):
    struct: Struct  # a SimtFactor
    max_offset: int  # above its positions and offsets
    packing: Sequence[Kernel] = ()


class SimtProduct(NamedTuple):
    """What the threads run on each step's tiles."""

    family: str  # which ends the names of its headers
    name: str
    tuning: type[SimtTuning]
    threads_across: int  # that share a row of the results


FMA = SimtProduct("simt", "FmaProduct", SimtTuning, 16)
DMMA = SimtProduct("dmma", "DmmaProduct", DmmaTuning, 8)


@gemm_schedule
def gemm_simt(gemm: Gemm) -> list[Kernel]:
    return _kernels(FMA, gemm)


@gemm_schedule
def gemm_dmma(gemm: Gemm) -> list[Kernel]:
    require_dmma(gemm.gpu, gemm.dot.type)
    in_place = InPlace.in_f64(gemm)
    return in_place.kernels() if in_place else _kernels(DMMA, gemm)


def require_dmma(gpu: DeviceProperties, sum_type: DataType) -> None:
    require(gpu.has_fast_dmma, "it needs the f64 tensor cores of an H100 or an H200")
    require(sum_type is not DataType.s32, "it takes no product of integers")


def _kernels(product: SimtProduct, gemm: Gemm) -> list[Kernel]:
    tuning = gemm.gpu.tuning(product.tuning)
    turns_more = ITEM_SIZES[gemm.dot.type] == 4 and gemm.depth >= tuning.min_turned_depth
    gemm = gemm.oriented(tuning.max_turned_columns if turns_more else tuning.shapes[0].rows)
    a, b = _loader(gemm, gemm.a, tuning), _loader(gemm, gemm.b, tuning)
    max_offset = max(a.max_offset, b.max_offset)
    kernel = simt_kernel("schedules/gemm/gemm", product, gemm, a.struct, b.struct, max_offset)
    return [*together(*a.packing, *b.packing), kernel]


def simt_kernel(
    stem: str, product: SimtProduct, gemm: Gemm, a: Struct, b: Struct, max_offset: int
) -> Kernel:
    """`a` and `b` are SimtFactors, whose positions and offsets `max_offset` bounds."""
    size, gpu, tuning = ITEM_SIZES[gemm.dot.type], gemm.gpu, gemm.gpu.tuning(product.tuning)
    shapes = tuning.shapes if size == 4 else tuning.wide_shapes
    sizes = gemm.batches, gemm.rows, gemm.columns, gemm.depth
    number, splits = quickest(shapes, sizes, gpu.multiprocessors, tuning)
    rows, columns, depth, blocks_per_sm, threads, _ = shapes[number]
    tiles, epilogue = Tiles(gemm, TileShape(rows, columns, depth, blocks_per_sm)), Epilogue(gemm)
    tiles.split_last_wave(gpu.multiprocessors * blocks_per_sm, splits)
    slab = min(rows, threads // product.threads_across * ACCESS_BYTES // size)  # staged at once
    buffers = 2 * depth * (rows + 4 + columns + 4) * size
    shared = max(buffers, staged_bytes(gemm, slab, columns))
    starts_early = rows <= tuning.max_early_rows
    return Kernel(
        f"{stem}_{product.family}.cuh",
        Struct("SimtMainloop", [product.name], tiles.to_struct(), a, b, epilogue.to_struct()),
        tiles.blocks,
        max(max_offset, epilogue.space.max_offset),
        tiles.note,
        max(shared, tiles.spreading_bytes(blocks_per_sm * starts_early)),
        tiles.scratch_bytes,
        tiles.counters_bytes,
        LaunchBounds(threads, blocks_per_sm, starts_early=starts_early),
    )


def _loader(gemm: Gemm, factor: Factor, tuning: SimtTuning) -> _Loader:
    """A large product first copies a factor that it could not load in whole vectors."""
    size = ITEM_SIZES[gemm.dot.type]
    products = gemm.batches * gemm.rows * gemm.columns * gemm.depth
    is_large = products >= tuning.min_realigned_products
    if not is_large or gemm.uses_of(factor) < tuning.min_realigned_reuse:
        return _in_place(gemm, factor)
    is_k_major, inner = factor.is_k_major, factor.order(factor.is_k_major)[0]
    length, vec = gemm.depth if is_k_major else factor.extent, ACCESS_BYTES // size
    is_aligned = length % vec == 0 and Matrix.in_place(gemm, factor, is_k_major)
    is_plain = factor.value.type is gemm.dot.type and factor.operands[0].dims[inner] == length
    if is_aligned or not is_plain or not (copy := Matrix.realigned(gemm, factor, is_k_major)):
        return _in_place(gemm, factor)

    def padded(dims: Sequence[int]) -> tuple[int, ...]:
        return tuple(round_up(n, vec) if dim == inner else n for dim, n in enumerate(dims))

    layout = Layout(padded(copy.operand.dims), layout_of(copy.operand.desc).strides)
    operand = attrs.evolve(copy.operand, desc=describe(layout, copy.data_type))
    whole = attrs.evolve(factor, value=load(operand), dims=padded(factor.dims))
    return _in_place(gemm, whole)._replace(packing=copy.packing)


def _in_place(gemm: Gemm, factor: Factor) -> _Loader:
    order, depth = factor.order(factor.is_k_major), factor.dims[factor.k_dim]
    space = ordered_space(factor.operands, factor.dims, order, gemm.misalignment)
    length = depth if factor.is_k_major else factor.extent
    vec = row_vectors(space, length, ACCESS_BYTES // ITEM_SIZES[gemm.dot.type])
    struct = Struct(
        "SimtFactor",
        (vec.size, factor.is_k_major),
        Index(factor.extent),
        Index(depth),
        space.inputs(factor.leaves, vec),
        functor(factor.leaves, [factor.value.to(gemm.dot.type)]),
    )
    return _Loader(struct, space.max_offset)
