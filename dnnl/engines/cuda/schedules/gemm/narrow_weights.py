"""Plans decompress.cuh and weight_coefficients.cuh, for weights of up to 8 bits."""

import attrs

from dnnl.core.data_type import ITEM_BITS, DataType
from dnnl.core.errors import Declined, require
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import Index, Struct
from dnnl.engines.cuda.schedules.gemm.epilogue import row_vectors
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.groups import coefficient_space, group_of, split_off
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix, float_format
from dnnl.engines.cuda.schedules.gemm.mma import require_mma
from dnnl.ir.values import unconverted

ENTRY_BYTES = 8  # a column's scale and zero point of one group
_COEFFICIENTS_VEC = 4


class NarrowWeights:
    """The factor b, as (values - zero point) * scale. Tensor cores get them as `data_type`."""

    def __init__(self, gemm: Gemm) -> None:
        self._gemm = gemm
        shifted, self._scale = split_off("mul", gemm.b.value)
        self._values, self._zero_point = split_off("sub", shifted)
        self.bits = ITEM_BITS[self._values.type]
        require(self.bits <= 8, f"the weights are {self._values.type}")
        require_mma(gemm)
        self.data_type = float_format(gemm.dot, gemm.a.value, shifted)
        require(self.data_type is not DataType.f32, "the factors must keep more than 16 bits")
        self.has_coefficients = bool(self._scale or self._zero_point)
        self.may_be_scaled = not self._scale or self.data_type in gemm.dot.may_round_to

    def group(self, most: int) -> int:
        return group_of(self._gemm.b, [self._scale, self._zero_point], most)

    def factors(self) -> tuple[Matrix, Matrix]:
        """Both lie along K."""
        gemm = self._gemm
        b = Matrix.in_place(gemm, attrs.evolve(gemm.b, value=self._values), is_k_major=True)
        if b is None:
            raise Declined("the weights do not lie along K in lines that start on 16 bytes")
        return Matrix.of(gemm, gemm.a, self.data_type, transposable=()), b

    def coefficients(self, groups: int) -> tuple[Struct, int]:
        """With so many in a step, and a bound on their positions."""
        gemm, scale, zero_point = self._gemm, self._scale, self._zero_point
        space, inputs, results = coefficient_space(gemm, gemm.b, [scale, zero_point])
        vec = row_vectors(space, gemm.columns, _COEFFICIENTS_VEC)
        parameter = Struct(
            "WeightCoefficients",
            (vec.size, groups, unconverted(scale).type if scale else "void", bool(zero_point)),
            Index(gemm.columns),
            Index(gemm.depth),
            space.inputs(inputs, vec),
            functor(inputs, results),
        )
        return parameter, space.count

    @property
    def can_fold(self) -> bool:
        """Whether `data_type` holds any zero point plus the offset of decompress.cuh exactly."""
        if self._zero_point is None:
            return True
        stored = unconverted(self._zero_point).type
        is_unsigned = self._values.type is DataType.u4 and stored is DataType.u8
        return ITEM_BITS[stored] <= (8 if is_unsigned or self.data_type is DataType.f16 else 4)
