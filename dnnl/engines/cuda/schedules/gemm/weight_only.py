"""Plans gemm_weight_only.cuh: a few rows of floats, by weights that are read once, as stored."""

import attrs

from dnnl.core.data_type import INTEGERS, ITEM_BITS, DataType
from dnnl.core.errors import Declined, require
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.groups import coefficients_struct, group_of, split_off
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix, float_format
from dnnl.engines.cuda.schedules.gemm.mma import FEW_ROWS, mma_kernels, require_mma
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.tiles import TileShape
from dnnl.engines.cuda.schedules.gemm.tuning import GemmTuning
from dnnl.engines.cuda.schedules.kernel import Kernel

_DEPTH = 128
_MIN_GROUP = 32  # what a quad of lanes takes at once
_SHAPES = TileShape(FEW_ROWS, 128, _DEPTH, 4), TileShape(64, 128, _DEPTH, 2)


@gemm_schedule
def gemm_weight_only(gemm: Gemm) -> list[Kernel]:
    shifted, scale = split_off("mul", gemm.b.value)
    values, zero_point = split_off("sub", shifted)
    require(ITEM_BITS[values.type] <= 8, f"the weights are {values.type}")
    require(gemm.a.operands[0].desc.data_type not in INTEGERS, "both factors are integers")
    require_mma(gemm)
    is_narrow = ITEM_BITS[gemm.a.value.type] <= 8  # which other kernels multiply as they are
    most = FEW_ROWS if is_narrow else gemm.gpu.tuning(GemmTuning).max_weight_only_rows
    require(gemm.rows <= most, f"it takes up to {most} rows")
    data_type = float_format(gemm.dot, gemm.a.value, shifted)
    require(data_type is not DataType.f32, "the factors must keep more than 16 bits")
    group = group_of(gemm.b, [scale, zero_point], _DEPTH)
    require(group >= _MIN_GROUP, f"groups along K must be multiples of {_MIN_GROUP}")
    b = Matrix.in_place(gemm, attrs.evolve(gemm.b, value=values), is_k_major=True)
    if b is None:
        raise Declined("the weights do not lie along K in lines that start on 16 bytes")
    a = Matrix.of(gemm, gemm.a, data_type, needs_k_major=True)

    coefficients, count = coefficients_struct(gemm, gemm.b, [scale, zero_point], _DEPTH, group)
    product = Struct("WeightOnlyProduct", (bool(scale), bool(zero_point)), coefficients)
    return mma_kernels("schedules/gemm/gemm_weight_only.cuh", gemm, a, b, _SHAPES, product, count)
