"""Plans strips.cuh: the shape of a thread's strip."""

from math import prod

from dnnl.core.data_type import ITEM_SIZES, DataType
from dnnl.core.errors import require
from dnnl.core.symbolic import gcd
from dnnl.engines.cuda.codegen.functor import Argument, functor, reduction_op
from dnnl.engines.cuda.codegen.params import FastDivmod, Index, Struct, StructType
from dnnl.engines.cuda.driver.properties import LINE_BYTES, REGISTER_BYTES, WARP, DeviceProperties
from dnnl.engines.cuda.schedules.integers import ceil_div
from dnnl.engines.cuda.schedules.window.problem import WindowProblem
from dnnl.engines.cuda.schedules.window.space import StridedSpace, WindowSpace
from dnnl.engines.cuda.schedules.window.taps import (
    AxisPlan,
    is_regular,
    most_taps,
    overlaps,
    period_of,
)
from dnnl.engines.cuda.schedules.window.tuning import WindowTuning
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import MAXIMUM
from dnnl.ir.values import Call, operands_of, walk
from dnnl.ir.windows import ARGMAX, TAP_NUMBER, Window

_LENGTHS = 1, 2, 4, 7, 8, 16  # of a strip; 7 divides the sides of most networks' images
_ODD_LENGTHS = 1, 2, 3, 4, 6, 7  # some of which spread neighbouring strips over the banks
_SETUP_ROWS = 4  # a thread's indices cost about as much as so many rows of taps


def _is_paired(problem: WindowProblem) -> bool:
    """Whether it is a maximum of 16-bit floats, as they are loaded."""
    return problem.accumulator.terms[0].type in (DataType.f16, DataType.bf16)


class Strips:
    """As it is made, a thread takes one result, and loops over its taps."""

    def __init__(self, space: WindowSpace) -> None:
        self.space, self.problem = space, space.problem
        self.axes = list(map(AxisPlan, space.axes))
        self.across = 1  # images in a vector
        self.inner, self.outer = space.inner, space.outer

    @property
    def vector(self) -> int:
        return self.space.vector * self.across

    @property
    def items_per_vector(self) -> int:
        """For each vector of the outer part."""
        return self.inner // self.space.vector * prod(each.strips for each in self.axes)

    @property
    def items(self) -> int:
        return ceil_div(self.outer, self.across) * self.items_per_vector

    @property
    def max_offset(self) -> int:
        return max(self.space.max_offset, *(each.max_index for each in self.axes))

    @property
    def note(self) -> str:
        how = "images" if self.across > 1 else "elements"
        loops = "" if all(it.is_unrolled or not it.window for it in self.axes) else ", in a loop"
        slides = ", sliding" if self.axes[1].slides else ""
        return f"{self.axes[1].rows} x {self.vector} {how} a thread{slides}{loops}"

    def to_struct(self) -> Struct:
        problem, accumulator, along = self.problem, self.problem.accumulator, self.space.vector
        column = self.axes[1]
        method = (
            "CONDITIONAL" if problem.conditions else "SLIDING" if column.slides else "SEPARABLE"
        )
        if is_argmax := accumulator.reducers == [ARGMAX]:
            method = "ARGMAX"
        if _is_paired(problem):
            total = StructType("PairedMax", (self.vector, problem.terms[0].type, is_argmax))
        else:
            total = StructType(
                "Totals", (self.vector, reduction_op(accumulator, accumulator.results))
            )
        term = functor([*problem.term_leaves, TAP_NUMBER], problem.terms)
        axes = (each.to_struct() for each in self.axes)
        steps = (along, self.inner) if along > 1 else (self.outer, self.across)
        return Struct(
            "Strips",
            (self.vector, self.inner > along, self.across > 1),
            FastDivmod(self.inner // along),
            *map(Index, (self.items, *steps, self.outer - self.across)),
            Struct(
                "WindowReduce", (self.vector, column.rows + column.halo, method, total), term, *axes
            ),
            *self._epilogue(),
            self.space.valid(),
        )

    def _epilogue(self) -> tuple[Struct, Struct]:
        problem, results = self.problem, [*self.problem.fusion.outputs.values()]
        arguments: list[Argument] = [*problem.epilogue_leaves, problem.accumulator.results]
        if not problem.second:
            return Struct("NoSecondSum"), functor(arguments, results)
        [term], before = problem.second.args, walk(problem.second.args)
        after = (each for each in walk(results, before) if each not in before)
        shared = (it for each in after for it in each.args if isinstance(it, Call) and it in before)
        found = list(dict.fromkeys([term, *shared]))
        second = Struct("SecondSum", problem.halo, functor(arguments, found))
        return second, functor([*arguments, found, problem.second], results)


class TunedStrips(Strips):
    """The longest strip, and then the widest vector, that fit a thread."""

    def __init__(self, space: StridedSpace, gpu: DeviceProperties, most_across: int) -> None:
        super().__init__(space)
        self._space, self._tuning = space, (tuning := gpu.tuning(WindowTuning))
        depth, height, width = space.axes
        row = self._axis(width, tuning.max_row_taps)
        most = max(tuning.max_unrolled_taps // row.taps, 1) if row.is_unrolled else 1
        column = self._axis(height, most)
        if height and not column.is_constant:
            if column.is_unrolled and self._may_slide(height):
                column = column._replace(slides=True)
            elif self._shares_in_loop(height):
                column = column._replace(is_unrolled=False)
        self.axes = [self._axis(depth, 2 if column.is_unrolled else 1), column, row]
        if halo := sum(self.problem.halo):
            is_short = column.window and column.is_unrolled and halo <= tuning.max_halo
            require(is_short, "its nested windows do not fit a strip")
            self.axes[1] = column._replace(halo=halo)
        self._lengthen_strip()
        busy = gpu.multiprocessors * tuning.min_items_per_sm
        if space.vector == 1 and self.items >= busy:
            most = min(tuning.max_across, most_across, self.outer)
            wanted = (it for it in (4, 3, 2) if it <= most and (it != 3 or self.outer == 3))
            self.across = next((it for it in wanted if self._fits(self.axes[1], it)), 1)

    @property
    def min_blocks_per_sm(self) -> int:
        tuning, column = self._tuning, self.axes[1]
        if not self._space.has_whole_vectors:
            return tuning.min_blocks_per_sm
        is_long = self._row_bytes(1) * column.taps > tuning.long_strip_registers * REGISTER_BYTES
        return tuning.long_strip_blocks_per_sm if is_long else tuning.vector_blocks_per_sm

    def share_channels_out(self, item_size: int) -> None:
        """Leaves a part of a wide pixel to other blocks."""
        part = gcd(self.inner, self._tuning.channel_bytes // item_size)
        is_shared = overlaps(self.axes[2].window) and self.space.vector > 1
        if is_shared and part * item_size >= LINE_BYTES:
            self.inner, self.outer = part, self.outer * self.inner // part

    def _axis(self, window: Window | None, most: int) -> AxisPlan:
        is_constant = window is not None and is_regular(window, self._tuning.max_constant)
        is_idempotent = self.problem.accumulator.reducers in ([MAXIMUM], [ARGMAX])
        return AxisPlan(window, is_constant, most_taps(window) <= most, 1, is_idempotent)

    def _may_slide(self, window: Window) -> bool:
        is_upsampling = window.up > window.down and window.dilation == 1
        return is_upsampling and not self.problem.conditions

    def _shares_in_loop(self, window: Window) -> bool:
        """Whether a tap feeds enough results to repay finding out which."""
        return window.dilation == 1 and window.width >= self._tuning.min_loop_overlap * window.down

    def _lengthen_strip(self) -> None:
        plan = self.axes[1]
        if not (window := plan.window):
            return
        if plan.slides:
            lengths = [4, 8]
        elif plan.is_unrolled and plan.is_constant:
            period = period_of(window)
            lengths = [period * each for each in (_ODD_LENGTHS if self.lane_bytes else _LENGTHS)]
        elif not plan.is_unrolled and self._shares_in_loop(window):
            # A loop tries each tap on every row.
            lengths = [each for each in _LENGTHS if each <= 2 * ceil_div(window.width, window.down)]
        else:  # it would not know at compile time which results a tap feeds
            return
        plans = (plan._replace(rows=each) for each in lengths if each <= self._tuning.max_rows)
        self.axes[1] = min((it for it in plans if self._fits(it, 1)), key=self._cost, default=plan)

    @property
    def lane_bytes(self) -> int:
        """Of a result, where a warp's threads take one strip after another in shared memory."""
        space = self._space
        is_along = space.axes[2] is None and self.inner == space.vector
        return space.pixel_bytes if space.is_staged and is_along else 0

    def _cost(self, plan: AxisPlan) -> int:
        """In rows of taps, for a whole column."""
        words, rest = divmod(plan.rows * self.lane_bytes, REGISTER_BYTES)
        conflicts = 2 if rest else gcd(words, WARP) - 1 if words else 0
        accesses = plan._replace(is_unrolled=True).taps + plan.rows
        return plan.strips * (accesses + accesses * conflicts // 2 + _SETUP_ROWS)

    def _registers(self, operand: Operand, vector: int) -> int:
        """The bytes of them that a vector fills."""
        width = self.space.width(operand)
        return vector // width * self.space.tensors[operand].loaded_bytes(width)

    def _row_bytes(self, across: int) -> int:
        """Those that the loads of one row of taps fill."""
        (depth, _, row), vector = self.axes, self.space.vector * across
        return (
            depth.taps * row.taps * sum(self._registers(it, vector) for it in self.problem.sources)
        )

    def _fits(self, column: AxisPlan, across: int) -> bool:
        problem, space, tuning = self.problem, self.space, self._tuning
        (depth, _, row), vector = self.axes, space.vector * across
        sizes = (ITEM_SIZES[each.type] for each in problem.accumulator.results)
        held = vector * sum(2 if _is_paired(problem) else max(it, REGISTER_BYTES) for it in sizes)
        held += sum(self._registers(it, vector) for it in operands_of(problem.epilogue_leaves))
        loads = depth.taps * row.taps * sum(vector // space.width(it) for it in problem.sources)
        # A loop's loads grow only with the vector.
        in_flight = column.taps if column.is_unrolled else tuning.rows_of_loop * (across > 1)
        terms = depth.taps * row.taps * column._replace(rows=1).taps * column.rows * vector
        return (
            held * column.rows <= tuning.result_registers * REGISTER_BYTES
            and loads * in_flight <= tuning.max_loads
            and self._row_bytes(across) * in_flight <= tuning.max_loaded_registers * REGISTER_BYTES
            and (not problem.conditions or terms <= tuning.max_conditional_terms)
        )
