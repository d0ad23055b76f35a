"""Plans attention_mma.cuh and attention_backward_mma.cuh, for sm_80 and later."""

from collections.abc import Iterator
from functools import partial

from dnnl.core.errors import Declined, require
from dnnl.engines.cuda.codegen.params import Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import REGISTERS, WARP
from dnnl.engines.cuda.schedules.attention.gradients import GradientKernel, gradient_kernels
from dnnl.engines.cuda.schedules.attention.passes import attention_schedule, with_aligned_rows
from dnnl.engines.cuda.schedules.attention.problem import Attention, AttentionBackward
from dnnl.engines.cuda.schedules.attention.tiles import Join, staged_bytes
from dnnl.engines.cuda.schedules.attention.tuning import AttentionTuning, MmaShape
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import Kernel

_WARPS = 4
_STRIP = 16  # rows, and the columns or keys of one product
_MAX_HEAD = 576  # the products over it are unrolled
_MAX_COLUMNS = 256  # whose sums fill half a thread's registers
_MAX_REGISTERS = 255
_ROW_TERMS_BYTES = 24  # a Row of score_gradients.cuh
_SPARE_REGISTERS = 56  # for addresses, fragments and the softmax
_TOO_WIDE = "its heads do not fit in shared memory"


def _padded(size: int) -> int:
    """Heads of the same padded size share a kernel."""
    return int(round_up(size, _STRIP if size <= 128 else 2 * _STRIP))


def _row_bytes(size: int) -> int:
    """In shared memory."""
    return 2 * (size + 8)


def _require_mma(problem: Attention) -> None:
    require(problem.gpu.architecture >= 80, "it needs cp.async and mma.sync of sm_80")
    problem.tensor_core_type()
    for size in problem.head_size, problem.value_size:
        require(0 < size <= _MAX_HEAD, f"it takes heads of 1 to {_MAX_HEAD}")


def _columns(width: int, most: int) -> int:
    """Of a block's results. A wider head takes several blocks, which each compute the scores."""
    return _padded(ceil_div(width, ceil_div(width, most)))


def _bounds(
    problem: Attention, threads: int, shared_bytes: int, sums: int, most: int
) -> LaunchBounds:
    """With the blocks that fit a multiprocessor, which may be none."""
    registers = sums + _SPARE_REGISTERS
    fitting = problem.gpu.resident_blocks(shared_bytes)
    blocks = min(fitting, REGISTERS // threads // registers, most)
    return LaunchBounds(threads, blocks if registers <= _MAX_REGISTERS else 0)


class _Tiling:
    def __init__(self, problem: Attention, shape: MmaShape) -> None:
        self.shape, self.head = shape, _padded(problem.head_size)
        self.columns = _columns(problem.value_size, _MAX_COLUMNS)
        key, value = _row_bytes(self.head), _row_bytes(self.columns)
        self.shared_bytes = max(
            shape.rows * key + shape.keys * (key + value),
            staged_bytes(problem, shape.across * shape.rows, self.columns),
        )
        strips = shape.rows * shape.across // _WARPS // _STRIP
        per_key = 2 if problem.mask else 1
        per_strip = (self.columns + per_key * shape.keys // shape.across) // 2
        sums = strips * per_strip
        self.bounds = _bounds(problem, _WARPS * WARP, self.shared_bytes, sums, shape.blocks_per_sm)

    def join(self, problem: Attention) -> Join:
        rows, keys = self.shape[:2]
        return Join(problem, rows, self.columns, keys, self.bounds.min_blocks_per_sm)

    def kernels(self, problem: Attention) -> list[Kernel]:
        (_, keys, across, *_), join = self.shape, self.join(problem)
        parameter = Struct("AttentionMma", (self.head, keys, across), *join.members())
        note = problem.query.desc.data_type
        shared, bounds = self.shared_bytes, self.bounds
        if across > 1:
            # Blocks that start early take any room that they find, and would crowd some
            # multiprocessors. So there is room for no more than were planned.
            bounds = bounds._replace(starts_early=True)
            shared = max(shared, problem.gpu.shared_bytes_per_sm // (bounds.min_blocks_per_sm + 1))
        return join.kernels("attention_mma", parameter, note, shared, bounds)


def _tilings(problem: Attention) -> Iterator[_Tiling]:
    """Those that the GPU has room for, best first."""
    _require_mma(problem)
    require(problem.scale > 0, "the scale is not positive")
    tuning = problem.gpu.tuning(AttentionTuning)
    for shape in tuning.shapes:
        if problem.rows <= shape.rows if shape.across > 1 else shape.rows <= max(problem.rows, 64):
            tiling = _Tiling(problem, shape)
            if tiling.bounds.min_blocks_per_sm >= shape.fewest_blocks:
                yield tiling


def _best(problem: Attention) -> _Tiling:
    for tiling in _tilings(problem):
        # Where large tiles leave the GPU idle, twice as many small ones do better than splits.
        if tiling.shape.rows <= 64 or tiling.join(problem).count >= problem.gpu.multiprocessors:
            return tiling
    raise Declined(_TOO_WIDE)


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


@attention_schedule
def attention_backward_mma(problem: AttentionBackward) -> list[Kernel]:
    _require_mma(problem)
    tuning = problem.gpu.tuning(AttentionTuning)
    sizes, rows = (_padded(problem.head_size), _padded(problem.value_size)), tuning.gradient_rows

    def shape(of_keys: bool, width: int) -> GradientKernel:
        columns = _columns(width, _MAX_COLUMNS // (1 + of_keys))
        for step, fewest_blocks in tuning.gradient_steps:
            shared = (rows + 2 * step) * sum(map(_row_bytes, sizes)) + 2 * step * _ROW_TERMS_BYTES
            sums = columns * (1 + of_keys) // 2 + step
            bounds = _bounds(problem, rows // _STRIP * WARP, shared, sums, tuning.gradient_blocks)
            if bounds.min_blocks_per_sm >= fewest_blocks:
                constants = of_keys, *sizes, step
                return GradientKernel("GradientsMma", constants, rows, columns, shared, bounds)
        raise Declined(_TOO_WIDE)

    plan = partial(gradient_kernels, family="attention_backward_mma", shape=shape)
    return with_aligned_rows(problem, plan, inputs_only=True)
