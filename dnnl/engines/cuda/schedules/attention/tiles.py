"""Plans heads.cuh and join.cuh: the tensors, and which block takes which rows and keys."""

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.symbolic import search
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Member, Number, Pointer, Struct
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.schedules.attention.problem import Attention, pointer_to, strides_of
from dnnl.engines.cuda.schedules.attention.tuning import AttentionTuning
from dnnl.engines.cuda.schedules.integers import ceil_div, round_up
from dnnl.engines.cuda.schedules.kernel import COUNTERS, SCRATCH, TICKET_BYTES, Kernel
from dnnl.ir.operands import Operand

ABSENT = Struct("Absent")
_PARTIAL_ITEMS = 6  # for four columns
_STAGED_PADDING = 8  # items after a row's totals


def _divisor(n: int) -> FastDivmod:
    return FastDivmod(max(n, 1))


def of_keys(problem: Attention, operand: Operand) -> Struct:
    """A tensor with a row for each key."""
    return _heads(operand, problem.keys, None, problem.is_aligned(operand))


def of_queries(problem: Attention, operand: Operand) -> Struct:
    """One with a row for each query, and a head's columns."""
    return _heads(operand, problem.rows, problem.group, problem.is_aligned(operand))


def of_scores(problem: Attention, operand: Operand | None) -> Struct:
    """One that broadcasts to the scores. Its alignment changes with the length, so is not used."""
    return _heads(operand, problem.rows, problem.group, False) if operand else ABSENT


def _heads(operand: Operand, rows: int, group: int | None, is_aligned: bool) -> Struct:
    return Struct(
        "Heads",
        (operand.desc.data_type, group is not None, is_aligned),
        pointer_to(operand),
        *map(Index, (rows, operand.desc.dims[3], *strides_of(operand))),
        _divisor(group or 1),
    )


def inputs(problem: Attention) -> list[Struct]:
    """The Scores, the query, the key and the value."""
    scores = Struct(
        "Scores",
        [problem.arithmetic],
        _divisor(problem.group),
        *map(Index, (problem.rows, problem.keys, problem.last_key)),
        Number(problem.arithmetic, problem.scale),
        of_scores(problem, problem.mask),
    )
    per_key = (of_keys(problem, each) for each in (problem.key, problem.value))
    return [scores, of_queries(problem, problem.query), *per_key]


class RowTiles:
    """Of a result with `extent` rows for each head of keys, and `width` columns."""

    def __init__(
        self, problem: Attention, extent: int, width: int, rows: int, columns: int
    ) -> None:
        self.problem, self.rows, self.columns, self.splits = problem, rows, columns, 1
        # Without columns there is still the log-sum-exp, or the mask's gradient.
        self._down, self._across = ceil_div(extent, rows), max(ceil_div(width, columns), 1)
        self.count = problem.batch * problem.kv_heads * self._down * self._across

    @property
    def blocks(self) -> int:
        return self.count * self.splits

    def to_struct(self, is_reversed: bool = True) -> Struct:
        divisors = self.splits, self._across, self._down, self.problem.kv_heads
        return Struct("Tiles", (self.rows, self.columns, is_reversed), *map(_divisor, divisors))


@search
def _best_splits(
    tiles: int, wave: int, most: int, keys: int, rows: int, tuning: AttentionTuning
) -> tuple[int]:
    """Of the numbers that best fill one wave, two waves, and so on."""

    def loss(splits: int) -> float:
        idle = -tiles * splits % wave / (tiles * splits)
        return tuning.idle_loss * idle + (tuning.block_cost_keys + rows) * splits / keys

    filling = (waves * wave // tiles for waves in range(1, tuning.max_waves + 1))
    return (min((max(min(each, most), 1) for each in filling), key=loss),)


class Join(RowTiles):
    """The tiles of dst. Splits, of whole steps of keys, bring few up to whole waves of blocks."""

    def __init__(
        self, problem: Attention, rows: int, columns: int, step: int, blocks_per_sm: int
    ) -> None:
        super().__init__(problem, problem.rows, problem.value_size, rows, columns)
        self._tuning = tuning = problem.gpu.tuning(AttentionTuning)
        self._step, self._used_rows = step, min(rows, problem.rows)
        keys = problem.keys
        if problem.diagonal is not None:
            keys = min(keys, problem.queries + problem.diagonal)
        most = keys // max(tuning.min_split_keys, tuning.split_keys_per_row * self._used_rows)
        wave, tiles = problem.gpu.multiprocessors * blocks_per_sm, max(self.count, 1)
        if most < 2:  # tested first, so that all short lengths are one shape class
            splits = 1
        elif most * tiles > wave and problem.rows <= tuning.max_decoded_rows:
            (splits,) = _best_splits(tiles, wave, most, keys, self._used_rows, tuning)
        else:
            splits = max(min(wave // tiles, most), 1)
        self._split_keys = round_up(ceil_div(keys, splits), step)
        self.splits = ceil_div(keys, self._split_keys) if splits > 1 else 1

    def members(self) -> list[Struct]:
        """Those of a forward kernel's struct."""
        problem = self.problem
        if problem.lse:
            lse = of_scores(problem, problem.lse)
        else:  # of the same type, so that training and inference share a kernel
            null: list[Member] = [Number(DataType.s64, 0), *[Index(0)] * 6, _divisor(1)]
            lse = Struct("Heads", (problem.arithmetic, True, False), *null)
        own = Pointer(SCRATCH), Pointer(COUNTERS), Index(self._split_keys), self.to_struct()
        return [
            *inputs(problem),
            Struct("Join", [self._tuning.fan_in], *own, of_queries(problem, problem.dst), lse),
        ]

    def kernels(
        self, family: str, parameter: Struct, note: str, shared_bytes: int, bounds: LaunchBounds
    ) -> list[Kernel]:
        partials = self.blocks if self.splits > 1 else 0
        items = self._used_rows * self.columns // 4 * _PARTIAL_ITEMS
        split = f", {self.splits} splits of the keys merged in order" if partials else ""
        kernel = Kernel(
            f"schedules/attention/{family}.cuh",
            parameter,
            self.blocks,
            self.problem.max_offset,
            f"{note}, tiles of {self.rows} queries by {self._step} keys{split}",
            shared_bytes,
            partials * items * ITEM_SIZES[self.problem.arithmetic],
            partials * TICKET_BYTES,
            bounds,
        )
        return [kernel] if self.blocks else []


def staged_bytes(problem: Attention, rows: int, columns: int) -> int:
    """The shared memory in which a kernel hands its rows to the join."""
    return rows * (columns + _STAGED_PADDING) * ITEM_SIZES[problem.arithmetic]
