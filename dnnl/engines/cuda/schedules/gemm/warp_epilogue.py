"""Plans the epilogue of a warp with wgmma's sums: fragment_epilogue.cuh, or patch_epilogue.cuh."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import Declined, require
from dnnl.engines.cuda.codegen.functor import functor
from dnnl.engines.cuda.codegen.params import NOTHING, Index, Struct
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES
from dnnl.engines.cuda.schedules.axes import AxisSpace
from dnnl.engines.cuda.schedules.function_costs import is_activation
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm, is_strided, stride_along, stride_of
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix
from dnnl.engines.cuda.schedules.gemm.tuning import WgmmaTuning
from dnnl.engines.cuda.schedules.gemm.wgmma_cost import WgmmaShape
from dnnl.engines.cuda.schedules.kernel import first_address
from dnnl.engines.cuda.schedules.space import SCALAR, plain_operand
from dnnl.ir.operands import Operand
from dnnl.ir.values import Leaf

_PATCH_ROWS, _PATCH_COLUMNS = 16, 64
_HALVES, _HALF_BYTES = (DataType.f16, DataType.bf16), 2
_SUM_BYTES = 4

# Makes what stands for the TmaMatrix of an operand whose rows have several strides, for copies of
# so many rows. It may decline.
RowsForTma = Callable[[Operand, int], Struct]


class WarpEpilogue:
    """A warp has `down` strips of 16 rows, by some `columns`."""

    def __init__(self, gemm: Gemm, rows_for_tma: RowsForTma | None = None) -> None:
        self._gemm, self._general, self._rows_for_tma = gemm, Epilogue(gemm), rows_for_tma
        self.space, self.is_light = self._general.space, self._general.is_light
        self.is_in_fragments = False
        with suppress(Declined):
            self._plan_fragments()
            self.is_in_fragments = True

    def _plan_fragments(self) -> None:
        gemm, space, leaves = self._gemm, self.space, self._general.leaves
        (dst, result), *others = gemm.fusion.outputs.items()
        is_half = dst.desc.data_type in _HALVES and result.type is DataType.f32
        require(is_half and not others and isinstance(space, AxisSpace), "it takes one half")
        require(self._has_contiguous_rows(dst), "the output's rows are not contiguous")
        self._across = [it for it in leaves if _is_constant(it, gemm.a.line_dims)]
        rest = [it for it in leaves if it not in self._across]
        self._down = [it for it in rest if _is_constant(it, gemm.b.line_dims)]
        self._wholes = [it for it in rest if it not in self._down]
        # Registers hold the vectors throughout the mainloop.
        most = gemm.gpu.tuning(WgmmaTuning).max_epilogue_vectors
        vectors = len(self._across + self._down)
        require(len(self._wholes) <= 1 and vectors <= most, "it has too many inputs")
        self._whole = self._for_tma(self._wholes[0].operands[0]) if self._wholes else NOTHING
        try:
            self._out, self._is_by_tma = self._for_tma(dst), True
        except Declined:
            assert isinstance(space, AxisSpace)
            members = space.tensors[dst].pointer(), space.indexer(dst).to_general_struct()
            self._out = Struct("UnalignedRows", [dst.desc.data_type], *members)
            self._is_by_tma = False

    def _has_contiguous_rows(self, operand: Operand) -> bool:
        dims, columns = self._gemm.fusion.dims, self._gemm.b.line_dims
        return is_strided(operand) and stride_along(operand, dims, columns) == 1

    def _for_tma(self, operand: Operand) -> Struct:
        """A store writes whole 16 bytes, so a row must end on them too."""
        gemm, dims = self._gemm, self._gemm.fusion.dims
        is_half = operand.desc.data_type in _HALVES
        require(is_half and self._has_contiguous_rows(operand), "it has no rows of halves")
        stride = stride_along(operand, dims, gemm.a.line_dims)
        if stride is None and self._rows_for_tma:
            return self._rows_for_tma(operand, _PATCH_ROWS)
        pitch = (stride or 0) * _HALF_BYTES
        batch_dims = gemm.order[len(gemm.a.line_dims) + len(gemm.b.line_dims) :]
        axes = [(dims[dim], stride_of(operand, dim) * _HALF_BYTES) for dim in batch_dims]
        first = first_address(operand, gemm.misalignment)
        places = first, pitch, gemm.columns * _HALF_BYTES, *(stride for _, stride in axes)
        require(not any(each % ACCESS_BYTES for each in places), "its rows are misaligned")
        matrix = Matrix(operand, True, gemm.rows, operand.first_byte, pitch, axes)
        return matrix.for_tma(gemm.columns, _PATCH_ROWS)

    @property
    def has_whole_input(self) -> bool:
        return self.is_in_fragments and bool(self._wholes)

    @property
    def cycles(self) -> tuple[float, float]:
        """For each sum, as in the tuning."""
        tuning = self._gemm.gpu.tuning(WgmmaTuning)
        own = tuning.in_patches
        if self.is_in_fragments:
            own = tuning.in_fragments if self._is_by_tma else tuning.in_unaligned_rows
        more = (0, 0) if self.is_light else tuning.heavy_functor
        return own[0] + more[0], own[1] + more[1]

    def _slots(self, patches: int) -> int:
        least = self._gemm.gpu.tuning(WgmmaTuning).store_slots
        if self._wholes or not self._is_by_tma:
            return patches
        # Five would take a stage's room.
        return least if patches % least == 0 else patches if patches < 5 else 1

    def buffer_bytes(self, down: int, columns: int) -> int:
        """Of shared memory, for each warp."""
        if not self.is_in_fragments:
            return _PATCH_ROWS * _PATCH_COLUMNS * _SUM_BYTES
        slots = self._slots(down * columns // _PATCH_COLUMNS)
        return slots * _PATCH_ROWS * _PATCH_COLUMNS * _HALF_BYTES

    def _unrolls(self, shape: WgmmaShape) -> bool:
        # In ping-pong's largest tiles the epilogue bounds the time, and no other warp hides a
        # loop's waits. Unrolling gains 6% there, and takes half as long again to compile.
        is_alone = shape.down > 1 and not shape.is_cooperative
        return self.is_light or (is_alone and is_activation(self._general.values))

    def _holds(self, shape: WgmmaShape) -> bool:
        """Whether its results can wait in registers during the next mainloop."""
        across = shape.width // _PATCH_COLUMNS
        # A patch has 32 sums in each thread, 16 words of results, and two elements of a vector.
        inputs = sum(ITEM_SIZES[it.type] for it in self._across) * across // 2
        registers = shape.down * (48 * across + 2 * len(self._down)) + inputs
        fits = registers <= self._gemm.gpu.tuning(WgmmaTuning).max_held_registers
        is_simple = self.is_light and self._is_by_tma and not self._wholes
        return shape.is_cooperative and not shape.is_transposed and fits and is_simple

    def to_struct(self, shape: WgmmaShape, may_hold: bool) -> Struct:
        down, columns = shape.down, shape.width
        if not self.is_in_fragments:
            return Struct("PatchEpilogue", (down, columns), self._general.to_struct())
        gemm, patches = self._gemm, down * columns // _PATCH_COLUMNS
        arguments = *self._across, *self._down, *self._wholes, gemm.dot
        unroll, holds = patches if self._unrolls(shape) else 1, may_hold and self._holds(shape)
        return Struct(
            "FragmentEpilogue",
            (down, columns, self._slots(patches), unroll, holds, gemm.dot.type),
            Index(gemm.rows),
            Index(gemm.columns),
            self.space.inputs(self._across, SCALAR),
            self.space.inputs(self._down, SCALAR),
            self._whole,
            functor(arguments, [*gemm.fusion.outputs.values()]),
            self._out,
        )


def _is_constant(leaf: Leaf, dims: Sequence[int]) -> bool:
    return all(plain_operand(leaf).dims[dim] == 1 for dim in dims)
