"""Plans gemm_block_scaled.cuh, which rounds no factor by its scale."""

import attrs

from dnnl.core.data_type import INTEGERS, DataType
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.groups import coefficients_struct, group_of, split_off
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix, float_format, integer_types
from dnnl.engines.cuda.schedules.gemm.mma import FEW_ROWS, SLICES, mma_kernels, require_mma, step_of
from dnnl.engines.cuda.schedules.gemm.mma_mainloop import MmaProduct
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.tiles import TileShape
from dnnl.engines.cuda.schedules.kernel import Kernel


@gemm_schedule
def gemm_block_scaled(gemm: Gemm) -> list[Kernel]:
    gemm = gemm.oriented(FEW_ROWS)
    (x, x_scale), (y, y_scale) = (split_off("mul", each.value) for each in (gemm.a, gemm.b))
    require(bool(x_scale or y_scale), "no scale varies along K")
    require_mma(gemm)
    group = step_of(DataType.s8)
    group = group_of(gemm.b, [y_scale], group_of(gemm.a, [x_scale], group))
    # A product of integers takes twice as much of K as one of 16-bit floats.
    if {x.type, y.type} <= INTEGERS and group * SLICES >= step_of(DataType.s8):
        types = integer_types(x, y)
    else:
        types = (float_format(gemm.dot, x, y),) * 2
    depth = step_of(types[0])
    require(group * SLICES >= depth, f"groups along K must be multiples of {depth // SLICES}")

    gemm = attrs.evolve(gemm, a=attrs.evolve(gemm.a, value=x), b=attrs.evolve(gemm.b, value=y))
    a, b = Matrix.of(gemm, gemm.a, types[0]), Matrix.of(gemm, gemm.b, types[1])
    (a_scales, a_count), (b_scales, b_count) = (
        coefficients_struct(gemm, factor, [scale], depth, min(group, depth))
        for factor, scale in ((gemm.a, x_scale), (gemm.b, y_scale))
    )
    shapes = TileShape(FEW_ROWS, 128, depth, 3), TileShape(64, 64, depth, 3)
    struct = Struct("BlockScaledProduct", (), a_scales, b_scales)
    product = MmaProduct("schedules/gemm/gemm_block_scaled.cuh", struct, max(a_count, b_count))
    return mma_kernels(product, gemm, a, b, shapes)
