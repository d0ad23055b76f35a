"""Plans wgmma_mainloop.cuh, once its tiles are chosen."""

from collections.abc import Callable
from typing import NamedTuple

from dnnl.core.data_type import ITEM_SIZES
from dnnl.engines.cuda.codegen.params import Index, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import LINE_BYTES, WARP
from dnnl.engines.cuda.schedules.gemm.gemm import Gemm
from dnnl.engines.cuda.schedules.gemm.matrix import BOX_SIDE, FP8, Loader, Matrix
from dnnl.engines.cuda.schedules.gemm.multicast import Multicast
from dnnl.engines.cuda.schedules.gemm.realign import together
from dnnl.engines.cuda.schedules.gemm.tiles import SplitK, Tiles, TileShape
from dnnl.engines.cuda.schedules.gemm.warp_epilogue import WarpEpilogue
from dnnl.engines.cuda.schedules.gemm.wgmma_cost import Multiprocessors, WgmmaShape, cluster_of
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel

_CONSUMER_WARPS = 8
_THREADS = (4 + _CONSUMER_WARPS) * WARP
_MAX_BOX_LINES = 256
_OTHER_BYTES = 512 + 1024  # the mbarriers, and room to align the stages on the host


class Product(NamedTuple):
    """What the consumers run on each stage."""

    header: str
    name: str = "SharedProduct"
    a_tiles: int = 1  # in a step, each with 128 bytes of K
    shared_bytes: int = 0
    # If b has coefficients: a column's bytes of them in a stage, what joins them to b's struct,
    # and a bound on their positions.
    table_bytes: int = 0
    with_coefficients: Callable[[Struct], Struct] = lambda b: b
    max_offset: int = 0
    may_share: bool = False  # its factors, by multicast


class WgmmaMainloop:
    def __init__(
        self, product: Product, gemm: Gemm, a: Loader, b: Loader, epilogue: WarpEpilogue
    ) -> None:
        self._product, self._gemm, self._a, self._b, self._epilogue = product, gemm, a, b, epilogue
        self._depth = product.a_tiles * LINE_BYTES // ITEM_SIZES[a.data_type]
        self._b_bytes = b.box_bytes if isinstance(b, Matrix) else LINE_BYTES
        self.steps = ceil_div(gemm.depth, self._depth)

    def shared_memory(self, shape: WgmmaShape) -> tuple[int, int]:
        """The stages that fit, and the bytes in all."""
        product = self._product
        stage = shape.rows * product.a_tiles * LINE_BYTES
        stage += shape.columns * (self._b_bytes + product.table_bytes)
        buffers = _CONSUMER_WARPS * self._epilogue.buffer_bytes(shape.down, shape.width)
        other = product.shared_bytes + buffers + _OTHER_BYTES
        stages = (self._gemm.gpu.max_shared_bytes - other) // stage
        return stages, stages * stage + other

    @property
    def packing(self) -> list[Kernel]:
        return together(*self._a.packing, *self._b.packing)

    def kernel(
        self,
        shape: WgmmaShape,
        multicast: Multicast,
        splits: int,
        split_k: SplitK,
        corner: tuple[int, int] = (0, 0),
        sides: tuple[int, int] | None = None,
    ) -> Kernel:
        """For the results from a `corner` of a tile on, in so many rows and columns."""
        product, gemm, a, b, epilogue = self._product, self._gemm, self._a, self._b, self._epilogue
        (rows, columns, is_cooperative, _), group = shape, multicast.size
        cluster = cluster_of(multicast, split_k, splits)
        wave = Multiprocessors.of(gemm.gpu).wave(multicast, cluster)
        tiles = Tiles(gemm, TileShape(rows, columns, self._depth, 1), multicast, split_k, sides)
        tiles.split_last_wave(wave, splits, _CONSUMER_WARPS * group)

        stages, shared_bytes = self.shared_memory(shape)
        blocks = round_up(min(tiles.blocks, wave) * group, cluster)
        parameter = Struct(
            "WgmmaMainloop",
            (product.name, is_cooperative, stages, split_k),
            _in_pieces(a, gemm.rows, gemm.depth, rows, multicast.across, LINE_BYTES),
            product.with_coefficients(
                _in_pieces(b, gemm.columns, gemm.depth, columns, multicast.down, self._b_bytes)
            ),
            tiles.to_struct(),
            multicast.to_struct(product.may_share, cluster),
            epilogue.to_struct(shape, may_hold=a.data_type not in FP8),  # whose sums need more room
            *map(Index, (tiles.blocks, *corner)),
            blocks // group,
        )
        chunks = (each.operand.desc.size // 16 for each in (a, b))
        return Kernel(
            product.header,
            parameter,
            blocks,
            max(epilogue.space.max_offset, product.max_offset, *chunks),
            f"{a.data_type} by {b.data_type}, {tiles.note}, {stages} stages, "
            + ("cooperative" if is_cooperative else "ping-pong")
            + f", multicast in {multicast.down}x{multicast.across} blocks, epilogue in "
            + ("fragments" if epilogue.is_in_fragments else "patches")
            + (f", for {sides[0]}x{sides[1]} of the results" if sides else ""),
            shared_bytes,
            tiles.scratch_bytes,
            tiles.counters_bytes,
            LaunchBounds(_THREADS, starts_early=True),
            cluster=cluster if cluster > 1 else 0,  # clusters of one are placed worse
        )


def _in_pieces(
    factor: Loader, extent: int, depth: int, lines: int, sharers: int, line_bytes: int
) -> Struct:
    """For tiles of so many `lines`. Across K, a box has up to 64 of them, in whole vectors."""
    if factor.is_k_major:
        boxes = ceil_div(lines, _MAX_BOX_LINES)
        share = in_box = lines // boxes // sharers
    else:
        boxes, share, in_box = lines // BOX_SIDE, BOX_SIDE // sharers, BOX_SIDE
        extent = round_up(extent, 8)
        factor = factor._replace(box_depth=share) if isinstance(factor, Matrix) else factor
    whole, edge = factor.for_tma(depth, in_box), factor.for_tma(depth, (extent - 1) % in_box + 1)
    sizes = extent, in_box, share, extent % in_box
    return Struct("TmaPieces", (lines, boxes, line_bytes), whole, edge, *sizes)
