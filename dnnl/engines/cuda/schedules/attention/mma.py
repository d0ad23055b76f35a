"""Plans attention_mma.cuh, for sm_80 and later."""

from collections.abc import Iterator

from dnnl.core.errors import Declined, require
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import REGISTERS, RESERVED_SHARED_BYTES, WARP
from dnnl.engines.cuda.schedules.attention.passes import attention_schedule, with_aligned_rows
from dnnl.engines.cuda.schedules.attention.problem import Attention
from dnnl.engines.cuda.schedules.attention.tiles import Join, staged_bytes
from dnnl.engines.cuda.schedules.attention.tuning import AttentionTuning, MmaShape
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel

_STRIP = 16  # rows, and the columns or keys of one product
_MAX_HEAD = 576  # the products over it are unrolled
_MAX_COLUMNS = 256  # whose sums fill half a thread's registers
_SPARE_REGISTERS = 56  # for addresses, fragments and the softmax


def _padded(size: int) -> int:
    """Heads of the same padded size share a kernel."""
    return int(round_up(size, _STRIP if size <= 128 else 2 * _STRIP))


class _Tiling:
    def __init__(self, problem: Attention, shape: MmaShape) -> None:
        self.shape, self.head = shape, _padded(problem.head_size)
        across = ceil_div(problem.value_size, _MAX_COLUMNS)
        self.columns = _padded(ceil_div(problem.value_size, across))
        key, value = (2 * (size + 8) for size in (self.head, self.columns))
        self.shared_bytes = max(
            shape.rows * key + shape.stages * shape.keys * (key + value),
            staged_bytes(problem, shape.across * shape.rows, self.columns),
        )
        threads, strips = shape.warps * WARP, shape.rows * shape.across // shape.warps // _STRIP
        per_key = 2 if problem.mask else 1
        per_strip = (self.columns + per_key * shape.keys // shape.across) // 2
        self.registers = strips * per_strip + _SPARE_REGISTERS
        fitting = problem.gpu.shared_bytes_per_sm // (self.shared_bytes + RESERVED_SHARED_BYTES)
        blocks = min(fitting, REGISTERS // threads // self.registers, shape.blocks_per_sm)
        self.bounds = LaunchBounds(threads, blocks)

    def join(self, problem: Attention) -> Join:
        rows, keys = self.shape[:2]
        return Join(problem, rows, self.columns, keys, self.bounds.min_blocks_per_sm)

    def kernels(self, problem: Attention) -> list[Kernel]:
        _, keys, across, stages, *_ = self.shape
        join = self.join(problem)
        parameter = Struct("AttentionMma", (self.head, keys, across, stages), *join.members())
        note = f"{problem.query.desc.data_type}, {stages} stages"
        return join.kernels("attention_mma", parameter, note, self.shared_bytes, self.bounds)


def _tilings(problem: Attention) -> Iterator[_Tiling]:
    """Those that the GPU has room for, best first."""
    require(problem.gpu.architecture >= 80, "it needs cp.async and mma.sync of sm_80")
    problem.tensor_core_type()
    require(problem.scale > 0, "the scale is not positive")
    require(0 < problem.head_size <= _MAX_HEAD, f"the head size is not 1 to {_MAX_HEAD}")
    require(problem.value_size > 0, "the values are empty")
    tuning = problem.gpu.tuning(AttentionTuning)
    for shape in tuning.shapes:
        if problem.rows <= _STRIP if shape.across > 1 else shape.rows <= max(problem.rows, 64):
            tiling = _Tiling(problem, shape)
            if tiling.registers < 256 and tiling.bounds.min_blocks_per_sm >= shape.fewest_blocks:
                yield tiling


def _best(problem: Attention) -> _Tiling:
    for tiling in _tilings(problem):
        # Where large tiles leave the GPU idle, twice as many small ones do better than splits.
        if tiling.shape.rows <= 64 or tiling.join(problem).count >= problem.gpu.multiprocessors:
            return tiling
    raise Declined("its heads do not fit in shared memory")


@attention_schedule
def attention_decode(problem: Attention) -> list[Kernel]:
    """The same kernel, where reading the keys takes longer than multiplying them."""
    tiling, tuning = _best(problem), problem.gpu.tuning(AttentionTuning)
    is_few = problem.rows <= tuning.max_decoded_rows
    require(is_few or tiling.join(problem).splits > 2, "there are too many queries for its keys")
    return with_aligned_rows(problem, tiling.kernels, inputs_only=True)


@attention_schedule
def attention_mma(problem: Attention) -> list[Kernel]:
    return with_aligned_rows(problem, _best(problem).kernels, inputs_only=True)
