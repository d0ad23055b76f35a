"""Plans gemm_weight_only.cuh: a few rows of floats, by weights that are read once, as stored."""

from typing import NamedTuple

import attrs

from dnnl.core.data_type import ITEM_BITS, DataType
from dnnl.core.errors import Declined, require
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import Index, Struct
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm, ordered_space
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix, float_format
from dnnl.engines.cuda.schedules.gemm.mma import FEW_ROWS, mma_kernels, require_mma
from dnnl.engines.cuda.schedules.gemm.passes import gemm_schedule
from dnnl.engines.cuda.schedules.gemm.tiles import TileShape
from dnnl.engines.cuda.schedules.gemm.tuning import GemmTuning
from dnnl.engines.cuda.schedules.kernel import Kernel
from dnnl.engines.cuda.schedules.space import SCALAR
from dnnl.ir.values import Call, Convert, Load, Value, leaves, operands_of, scalar

_DEPTH = 128
_MIN_GROUP = 32  # what a quad of lanes takes at once
_SHAPES = TileShape(FEW_ROWS, 128, _DEPTH, 4), TileShape(64, 128, _DEPTH, 2)


class _Quantized(NamedTuple):
    """(values - zero_point) * scale"""

    values: Value
    zero_point: Value | None = None
    scale: Value | None = None


def _quantized(weights: Value) -> _Quantized:
    match weights:
        case Call(function="mul", args=(shifted, scale)) if not (
            parts := _quantized(shifted)
        ).scale:
            return parts._replace(scale=scale)
        case Call(function="sub", args=(Convert(args=(values,)), zero_point)):
            return _quantized(values)._replace(zero_point=zero_point)
        case Convert(args=(Load() as values,)) | (Load() as values):
            require(ITEM_BITS[values.type] <= 8, f"the weights are {values.type}")
            return _Quantized(values)
    raise Declined("the weights are not a tensor with scales and zero points")


@gemm_schedule
def gemm_weight_only(gemm: Gemm) -> list[Kernel]:
    require(gemm.dot.type is DataType.f32, f"the sums are {gemm.dot.type}")
    values, zero_point, scale = _quantized(gemm.b.value)
    require_mma(gemm)
    is_narrow = ITEM_BITS[gemm.a.value.type] <= 8  # which other kernels multiply as they are
    most = FEW_ROWS if is_narrow else gemm.gpu.tuning(GemmTuning).max_weight_only_rows
    require(gemm.rows <= most, f"it takes up to {most} rows")
    # Taking a zero point off may round, and scales apply to the sums.
    data_type = float_format(gemm.dot, gemm.a.value, gemm.b.value if zero_point else values)
    require(data_type is not DataType.f32, "the weights must keep more than 16 bits")
    b = Matrix.in_place(gemm, attrs.evolve(gemm.b, value=values), is_k_major=True)
    if b is None:
        raise Declined("the weights do not lie along K in lines that start on 16 bytes")
    a = Matrix.of(gemm, gemm.a, data_type, needs_k_major=True)

    coefficients = [each or scalar(0, DataType.f32) for each in (scale, zero_point)]
    inputs = leaves(coefficients)
    operands, k_dim = operands_of(inputs), gemm.b.k_dim
    varying = [each for each in operands if each.dims[k_dim] > 1]
    group = gcd(_DEPTH, *(each.groups[k_dim] if each.groups else 1 for each in varying))
    require(group >= _MIN_GROUP, f"groups along K must be multiples of {_MIN_GROUP}")
    space = ordered_space(operands, gemm.b.dims, gemm.b.order(False), gemm.misalignment)
    product = Struct(
        "WeightOnlyProduct",
        (_DEPTH, group, bool(scale), bool(zero_point)),
        Index(gemm.columns),
        Index(gemm.depth),
        space.inputs(inputs, SCALAR),
        functor(inputs, coefficients),
    )
    header = "schedules/gemm/gemm_weight_only.cuh"
    return mma_kernels(header, gemm, a, b, _SHAPES, product, space.count)
