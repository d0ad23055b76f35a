"""Plans epilogue.cuh, with which every mainloop ends."""

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import Index, Struct
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES
from dnnl.engines.cuda.schedules.axes import AxisSpace
from dnnl.engines.cuda.schedules.function_costs import is_light
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm, ordered_space
from dnnl.engines.cuda.schedules.gemm.tuning import GemmTuning
from dnnl.engines.cuda.schedules.space import Space, Vectorization
from dnnl.ir.values import leaves, operands_of, walk

_MAX_VEC = 8
PITCH_PADDING = 8  # elements after each row of staged sums, as in epilogue.cuh


def row_vectors(space: Space, length: int, widest: int) -> Vectorization:
    """Vectors that never cross from one row of `length` positions into the next."""
    return Vectorization(gcd(length, widest) if isinstance(space, AxisSpace) else 1)


class Epilogue:
    def __init__(self, gemm: Gemm) -> None:
        self._gemm, fusion = gemm, gemm.fusion
        self.leaves = leaves(fusion.outputs.values(), [gemm.dot])
        self.values = walk(fusion.outputs.values(), [gemm.dot])
        self.is_light = is_light(self.values)
        operands = [*fusion.outputs, *operands_of(self.leaves)]
        self.space = ordered_space(operands, fusion.dims, gemm.order, gemm.misalignment)
        widest = min(ACCESS_BYTES // max(self.space.item_sizes(fusion.outputs)), _MAX_VEC)
        self.vec = row_vectors(self.space, gemm.columns, widest)

    def to_struct(self) -> Struct:
        gemm, space, outputs = self._gemm, self.space, self._gemm.fusion.outputs
        sides = gemm.a.line_dims, gemm.b.line_dims
        is_streaming = any(
            all(any(each.dims[dim] > 1 for dim in side) for side in sides)
            for each in operands_of(self.leaves)
        )
        loads = gemm.gpu.tuning(GemmTuning).epilogue_loads if is_streaming or self.is_light else 1
        unroll = max(loads, _MAX_VEC // self.vec.size)
        return Struct(
            "GemmEpilogue",
            (gemm.dot.type, self.vec.size, unroll),
            Index(gemm.rows),
            Index(gemm.columns),
            space.inputs(self.leaves, self.vec),
            functor([*self.leaves, gemm.dot], [*outputs.values()]),
            space.outputs(outputs, self.vec),
        )


def staged_bytes(gemm: Gemm, rows: int, columns: int) -> int:
    return rows * (columns + PITCH_PADDING) * ITEM_SIZES[gemm.dot.type]
