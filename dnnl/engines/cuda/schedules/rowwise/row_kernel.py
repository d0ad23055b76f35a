"""Plans row_kernel.cuh: what a thread holds of a row, and the functors of the stages."""

from collections.abc import Sequence
from itertools import pairwise

import attrs

from dnnl.core.data_type import ITEM_SIZES
from dnnl.engines.cuda.codegen.functor import Argument, functor, reduction_op, size_of, type_name
from dnnl.engines.cuda.codegen.params import NOTHING, Index, Struct, tuple_of
from dnnl.engines.cuda.codegen.spec import LaunchBounds
from dnnl.engines.cuda.driver.properties import LINE_BYTES, REGISTERS, THREADS, WARP
from dnnl.engines.cuda.schedules.integers import log2, round_up
from dnnl.engines.cuda.schedules.rowwise.space import RowSpace, RowVectors
from dnnl.engines.cuda.schedules.rowwise.tuning import RowwiseTuning
from dnnl.ir.values import Convert, Leaf, scalar

_MBARRIER_BYTES = 8


def launch_bounds(span: int, cluster: int, registers: int) -> LaunchBounds:
    """For so many threads over a cluster, with so many registers each."""
    threads = max(span // cluster, THREADS)
    return LaunchBounds(threads, max(REGISTERS // (registers * threads), 1), cluster)


def row_group_bytes(bounds: LaunchBounds, rows: int, slot_bytes: int) -> int:
    """The shared memory that row_group.cuh takes to reduce so many rows side by side."""
    slots = (bounds.threads // WARP + bounds.cluster) * rows
    return round_up(2 * (slots * slot_bytes + _MBARRIER_BYTES), LINE_BYTES)


def statistics(
    space: RowSpace, vec: RowVectors, inputs: Sequence[Leaf], rematerializes: bool
) -> list[Struct]:
    """A kernel's members from `uniform` to `saved`. The terms are functors of `inputs`."""
    stages, saved = space.stages, space.stages.saved
    # The carried values after each stage, with a zero for each that is not known yet.
    known = [
        [it if stages.stage_of[it] <= stage else scalar(0, it.type) for it in stages.carried]
        for stage in range(len(stages.accumulators) + 1)
    ]
    structs = []
    for accumulator, (before, after) in zip(stages.accumulators, pairwise(known), strict=True):
        totals = accumulator.results
        terms = [term.to(each.type) for term, each in zip(accumulator.terms, totals, strict=True)]
        functors = functor([*inputs, before], terms), functor([before, totals], after)
        constants = reduction_op(accumulator, totals), rematerializes
        structs.append(Struct("RowStage", constants, *functors))
    return [
        space.inputs(stages.uniform, vec),
        functor(stages.uniform, known[0]),
        tuple_of(structs),
        functor([stages.carried], [*saved.values()]) if saved else NOTHING,
        space.outputs(saved, vec),
    ]


@attrs.frozen
class RowKernel:
    """Its shape follows from the length of the rows, and not from their number."""

    space: RowSpace
    vec: RowVectors
    vecs_per_thread: int
    group: int  # threads to a row
    lanes: int  # neighbouring threads that take different rows
    bounds: LaunchBounds
    skips: bool = False  # the vectors that a thread has too many

    @property
    def _span(self) -> int:
        return self.group * self.lanes // self.bounds.cluster

    @property
    def _rows_abreast(self) -> int:
        return self.lanes * (self.vec.size if self.space.side_by_side else 1)

    @property
    def rows_at_once(self) -> int:
        """In a block, or in a cluster."""
        return self.bounds.threads // self._span * self._rows_abreast

    @property
    def _slot_bytes(self) -> int:
        """Room for any stage's accumulator, in which that of every other is aligned."""
        largest = max((size_of(each.results) for each in self.space.stages.accumulators), default=4)
        return round_up(largest, min(largest, 8))

    @property
    def shared_bytes(self) -> int:
        return row_group_bytes(self.bounds, self._rows_abreast, self._slot_bytes)

    def note(self) -> str:
        cluster = f" in a cluster of {self.bounds.cluster}" * (self.bounds.cluster > 1)
        peeled = " and an edge" * self.vec.is_peeled
        abreast = f", {self._rows_abreast} rows side by side" * self.space.side_by_side
        vecs = f"{self.vecs_per_thread} x {self.vec.size} elements{peeled} a thread"
        return f"{self.group} threads a row{cluster}, {vecs}{abreast}"

    def to_struct(self, tuning: RowwiseTuning) -> Struct:
        space, stages, vec = self.space, self.space.stages, self.vec
        values, results = stages.carried, stages.results
        arguments: list[Argument] = [*space.cached, *space.uncached, values]
        vectors = vec.size, self.vecs_per_thread, self.skips, space.side_by_side, vec.is_peeled
        return Struct(
            "RowKernel",
            (type_name(values), self._slot_bytes, *vectors, self.lanes, self.bounds.cluster),
            Index(space.rows.count),
            Index(stages.length),
            log2(self._span),
            space.lead.alignment_offset,
            space.inputs(space.cached, vec),
            *statistics(space, vec, space.cached, self._rematerializes(tuning)),
            space.inputs(space.uncached, vec),
            functor(arguments, [*results.values()]) if results else NOTHING,
            space.outputs(results, vec),
        )

    def _rematerializes(self, tuning: RowwiseTuning) -> bool:
        widened = sum(
            each.args[0] in self.space.cached
            and ITEM_SIZES[each.args[0].type] < ITEM_SIZES[each.type]
            for each in self.space.stages.fusion.values
            if isinstance(each, Convert)
        )
        return widened * self.vecs_per_thread * self.vec.size > tuning.max_widened
