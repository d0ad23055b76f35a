"""Plans gemm_mma.cuh, once its tiles are chosen."""

from typing import NamedTuple

from dnnl.core.data_type import ITEM_BITS
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, WARP
from dnnl.engines.cuda.schedules.gemm.epilogue import Epilogue, staged_bytes
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.matrix import Loader, Matrix
from dnnl.engines.cuda.schedules.gemm.realign import together
from dnnl.engines.cuda.schedules.gemm.tiles import Tiles, TileShape
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.kernel import Kernel

WARPS = 4


class MmaProduct(NamedTuple):
    """What the warps run on each stage."""

    header: str
    struct: Struct
    max_offset: int = 0  # above what it reads by itself


DIRECT = MmaProduct("schedules/gemm/gemm_mma.cuh", Struct("DirectProduct"))
IN_F64 = MmaProduct("schedules/gemm/gemm_mma_f64.cuh", Struct("F64Product"))


class MmaMainloop(NamedTuple):
    product: MmaProduct
    gemm: Gemm
    a: Loader
    b: Loader
    epilogue: Epilogue

    def stage_bytes(self, shape: TileShape) -> int:
        """A shifted factor's runs take a chunk more."""
        return sum(
            lines * shape.depth * ITEM_BITS[it.data_type] // 8
            + (isinstance(it, Matrix) and it.is_shifted)
            * (lines if it.is_k_major else shape.depth)
            * ACCESS_BYTES
            for it, lines in ((self.a, shape.rows), (self.b, shape.columns))
        )

    def shared_bytes(self, shape: TileShape, stages: int) -> int:
        """A short K leaves room for more blocks."""
        filled = min(stages, ceil_div(self.gemm.depth, shape.depth))
        results = staged_bytes(self.gemm, shape.rows, shape.columns)
        return max(filled * self.stage_bytes(shape), results)

    def kernels(
        self, tiles: Tiles, warps_down: int, stages: int, resident: int = 0
    ) -> list[Kernel]:
        """It starts early if it is told how many blocks are `resident` on a multiprocessor."""
        product, gemm, a, b, epilogue = self
        shared = max(self.shared_bytes(tiles.shape, stages), tiles.spreading_bytes(resident))
        if gemm.gpu.leaves_l1(shared, tiles.shape.blocks_per_sm):
            a, b = map(_via_l1_if_shifted, (a, b))
        parts = tiles.to_struct(), a.to_struct(), b.to_struct(), product.struct
        sizes = a.operand.desc.size, b.operand.desc.size
        alignment = min(it.alignment if isinstance(it, Matrix) else ACCESS_BYTES for it in (a, b))
        kernel = Kernel(
            product.header,
            Struct("GemmMma", (warps_down, stages), *parts, epilogue.to_struct()),
            tiles.blocks,
            max(product.max_offset, epilogue.space.max_offset, gemm.depth, *sizes),
            f"{a.data_type} by {b.data_type}, {tiles.note}, {stages} stages"
            + f", lines that start on {alignment} bytes" * (alignment < ACCESS_BYTES),
            shared,
            tiles.scratch_bytes,
            tiles.counters_bytes,
            LaunchBounds(WARPS * WARP, tiles.shape.blocks_per_sm, starts_early=resident > 0),
        )
        return [*together(*a.packing, *b.packing), kernel]


def _via_l1_if_shifted(factor: Loader) -> Loader:
    """L2 is then asked only once for each sector, which gains up to a fifth."""
    if isinstance(factor, Matrix) and factor.is_shifted:
        return factor._replace(via_l1=True)
    return factor
