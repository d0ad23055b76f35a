"""Plans gemm_mma.cuh on factors as they are stored, and says whether a copy would be quicker."""

from collections.abc import Sequence

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, SECTOR_BYTES
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.in_place_cost import InPlaceWork, TileOption, quickest
from dnnl.engines.cuda.schedules.gemm.in_place_tuning import InPlaceShape, InPlaceTuning
from dnnl.engines.cuda.schedules.gemm.matrix import Matrix
from dnnl.engines.cuda.schedules.gemm.mma_mainloop import DIRECT, IN_F64, WARPS, MmaMainloop
from dnnl.engines.cuda.schedules.gemm.tiles import Tiles, TileShape
from dnnl.engines.cuda.schedules.kernel import Kernel

TRANSPOSABLE = 16, 32, 64  # the bits of elements that need not lie along K


class InPlace:
    """The quickest of some shapes. With `in_f64`, on the tensor cores for that type."""

    def __init__(
        self, gemm: Gemm, a: Matrix, b: Matrix, shapes: Sequence[InPlaceShape], in_f64: bool = False
    ) -> None:
        self._tuning, self._size = gemm.gpu.tuning(InPlaceTuning), ITEM_SIZES[a.data_type]
        if is_k_short(gemm, a.data_type):
            most = self._tuning.max_l1_bytes
            a, b = (it._replace(via_l1=it.operand.desc.size <= most) for it in (a, b))
        self._gemm, self._factors, self._in_f64 = gemm, (a, b), in_f64
        self._mainloop = MmaMainloop(IN_F64 if in_f64 else DIRECT, gemm, a, b, Epilogue(gemm))
        options = {it: own for it in shapes if (own := self._option(it)).shape.blocks_per_sm}
        moved = (gemm.rows + gemm.columns) * gemm.depth * self._size
        moved += gemm.rows * gemm.columns * ITEM_SIZES[gemm.fusion.lead.desc.data_type]
        sizes = gemm.batches, gemm.rows, gemm.columns, gemm.depth
        results = ITEM_SIZES[gemm.dot.type], self._mainloop.epilogue.vec.size
        work = InPlaceWork(*sizes, gemm.batches * moved, *results)
        self.cycles, number, self._splits = quickest(
            (*options.values(),), work, gemm.gpu.multiprocessors, self._tuning
        )
        self._shape, self._fitted = [(it, own.shape) for it, own in options.items()][number]

    @classmethod
    def of(cls, gemm: Gemm, types: Sequence[DataType]) -> "InPlace | None":
        """For the products that it may run sooner than a kernel for aligned factors does.

        `gemm` must already be oriented for its stores.
        """
        tuning, is_short = gemm.gpu.tuning(InPlaceTuning), is_k_short(gemm, types[0])
        if not is_short and min(gemm.rows, gemm.columns) > tuning.max_uses:
            return None
        factors = [*zip((gemm.a, gemm.b), types, strict=True)]
        stored = [Matrix.as_stored(gemm, *each) for each in factors]
        is_ragged = gemm.batches > 1 and gemm.columns % 8 > 0  # so that TMA could not store
        if not (_misaligned(stored) or (all(stored) and (is_short or is_ragged))):
            return None
        pairs = zip(stored, factors, strict=True)
        a, b = (own or Matrix.of(gemm, *each, TRANSPOSABLE) for own, each in pairs)
        if is_short:
            return cls(gemm, a, b, _suiting(gemm, tuning.short_shapes, 2))
        # Of six kernels, the others go to a copy, to gemm_wgmma and perhaps to cuda:gemv.
        has_gemv = gemm.columns < tuning.min_gemv_results or not _misaligned([b])
        most = 3 - tuning.is_middling(gemm.columns) - has_gemv
        return cls(gemm, a, b, _suiting(gemm, tuning.shapes, most))

    @classmethod
    def in_f64(cls, gemm: Gemm) -> "InPlace | None":
        """For factors of f32 or f64 with contiguous lines. Those of a large product are copied."""
        gemm, tuning, data_type = gemm.oriented(0), gemm.gpu.tuning(InPlaceTuning), gemm.dot.type
        a, b = (Matrix.as_stored(gemm, each, data_type) for each in (gemm.a, gemm.b))
        if not (a and b and gemm.depth > 0):
            return None
        if data_type is DataType.f32 and is_k_short(gemm, data_type):
            return cls(gemm, a, b, _suiting(gemm, tuning.f32_short_shapes, 4), True)
        shapes = tuning.f32_shapes if data_type is DataType.f32 else tuning.f64_shapes
        # Of six kernels, one is cuda:gemv's, and a copy and the product of copies take two.
        own = cls(gemm, a, b, _suiting(gemm, shapes, 3 if _misaligned([a, b]) else 5), True)
        if not _misaligned([a, b]) or not own.repays_a_copy(shapes[0]):
            return own
        a, b = (Matrix.of(gemm, each, data_type, TRANSPOSABLE) for each in (gemm.a, gemm.b))
        return cls(gemm, a, b, shapes[:1], True)

    @property
    def copy_cycles(self) -> int:
        """What realigning its factors would take."""
        tuning, elements = self._tuning, 0
        for matrix in _misaligned(self._factors):
            count = matrix.extent * self._gemm.depth
            for extent, stride in matrix.batch_axes:
                count *= extent if stride else 1
            elements += count
        return elements and tuning.copy_cycles + elements * self._size // tuning.copied_bytes

    def beats_wgmma(self, cycles: int) -> bool:
        """Those are the estimate of wgmma_cost.py, which leaves out what all of its tiles take."""
        gemm, tuning = self._gemm, self._tuning
        cycles += tuning.wgmma_cycles + self.copy_cycles
        pitch = gemm.columns * ITEM_SIZES[gemm.fusion.lead.desc.data_type]
        if pitch % SECTOR_BYTES == ACCESS_BYTES:
            cycles += gemm.batches * gemm.rows * pitch // tuning.half_sector_bytes
        return self.cycles < cycles

    def repays_a_copy(self, shape: InPlaceShape) -> bool:
        """Whether it would be quicker on aligned copies, with tiles of this shape."""
        a, b = (each._replace(alignment=ACCESS_BYTES) for each in self._factors)
        aligned = InPlace(self._gemm, a, b, [shape], self._in_f64)
        return aligned.cycles + self.copy_cycles < self.cycles

    def kernels(self) -> list[Kernel]:
        shape, resident = self._shape, self._fitted.blocks_per_sm
        tiles = Tiles(self._gemm, self._fitted._replace(blocks_per_sm=shape.blocks_per_sm))
        tiles.split_last_wave(self._gemm.gpu.multiprocessors * resident, self._splits)
        return self._mainloop.kernels(tiles, shape.warps_down, shape.stages, resident)

    def _option(self, shape: InPlaceShape) -> TileOption:
        tuning, rows, columns = self._tuning, shape.rows, shape.columns
        tile = TileShape(rows, columns, shape.step_bytes // self._size, shape.blocks_per_sm)
        shared = self._mainloop.shared_bytes(tile, shape.stages)
        resident = min(shape.blocks_per_sm, self._gemm.gpu.resident_blocks(shared))
        # Other types cost what as many bytes of 16-bit elements do.
        depth = tile.depth if self._in_f64 else shape.step_bytes // 2
        if self._in_f64:
            step, product = tuning.dmma_step_cycles, tuning.dmma_cycles
            element = tuning.f64_element_cycles if self._size == 8 else tuning.f32_element_cycles
        else:
            step, product, element = (
                tuning.step_cycles,
                tuning.product_cycles,
                tuning.element_cycles,
            )
        cycles = rows * columns * product + (rows + columns) * element
        readers = WARPS // shape.warps_down, shape.warps_down
        for matrix, lines, warps in zip(self._factors, (rows, columns), readers, strict=True):
            if matrix.is_shifted:
                cycles += lines * (tuning.shifted_cycles + warps * tuning.reading_cycles)
            elif matrix.alignment < ACCESS_BYTES:
                cycles += lines * tuning.word_cycles
        return TileOption(tile._replace(blocks_per_sm=resident), step + depth * cycles)


def is_k_short(gemm: Gemm, data_type: DataType) -> bool:
    return gemm.depth * ITEM_SIZES[data_type] <= gemm.gpu.tuning(InPlaceTuning).max_short_bytes


def _misaligned(matrices: Sequence[Matrix | None]) -> list[Matrix]:
    return [each for each in matrices if each and each.alignment < ACCESS_BYTES]


def _suiting(gemm: Gemm, shapes: Sequence[InPlaceShape], most: int) -> list[InPlaceShape]:
    """Only a batch has more than `most`."""
    suiting = [each for each in shapes if each.min_columns <= gemm.columns <= each.max_columns]
    return suiting if gemm.batches > 1 else suiting[:most]
