"""Cuts a fusion at its reductions."""

from collections.abc import Sequence
from functools import cached_property

from dnnl.core.data_type import DataType
from dnnl.core.errors import require
from dnnl.engines.cuda.codegen.functor import reduction_op, size_of
from dnnl.engines.cuda.codegen.params import StructType
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.axes import AxisGroup, AxisSpace, coalesce, of_role, volume
from dnnl.engines.cuda.schedules.integers import floor_power_of_two
from dnnl.engines.cuda.schedules.kernel import Misalignment
from dnnl.engines.cuda.schedules.pointwise.vector_map import streamed
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.engines.cuda.schedules.space import global_tensors
from dnnl.ir.fusion import Fusion
from dnnl.ir.reducers import MAXIMUM, MINIMUM, SUM, Accumulator
from dnnl.ir.values import Call, Load, leaves, operands_of, unconverted

NOT_BYTES = "NOT_BYTES", "void"
_BYTE_REDUCTIONS = {SUM: "BYTE_SUM", MAXIMUM: "BYTE_MAX", MINIMUM: "BYTE_MIN"}


class ReduceParts:
    """One accumulator, an epilogue of its results, and side outputs that have all the dims."""

    def __init__(self, fusion: Fusion) -> None:
        reductions, after = fusion.reductions, fusion.depending_on(fusion.reductions)
        require(len({each.axes for each in reductions}) == 1, "it takes one set of reduced axes")
        require(all(after.isdisjoint(each.args) for each in reductions), "reductions are nested")
        self.fusion, self.axes = fusion, reductions[0].axes
        self.accumulator = Accumulator(reductions)
        self.side = {each: value for each, value in fusion.outputs.items() if value not in after}
        results = {each: value for each, value in fusion.outputs.items() if value in after}
        self.term_leaves = leaves(self.accumulator.terms)
        self.loop_leaves = leaves([*self.accumulator.terms, *self.side.values()])
        self.epilogue_leaves = leaves(results.values(), reductions)
        kept = (*results, *operands_of(self.epilogue_leaves))
        require(
            all(each.dims[axis] == 1 for each in kept for axis in self.axes)
            and all(each.dims == fusion.dims for each in self.side),
            "a result is broadcast along a reduced axis",
        )
        self.epilogue = Fusion(fusion.reduced_dims(self.axes), results)
        self.partial_bytes = size_of(self.accumulator.terms)
        self.total_bytes = size_of(self.accumulator.results)
        # The tensor whose order the kernel follows. Scattered writes cost more than reads.
        whole = (each for each in operands_of(self.term_leaves) if each.dims == fusion.dims)
        self.lead = next(iter([*self.side, *whole, *fusion.operands]))

    @cached_property
    def partial_op(self) -> StructType:
        """For a thread's running values."""
        return reduction_op(self.accumulator, self.accumulator.terms)

    @cached_property
    def total_op(self) -> StructType:
        """For whatever joins threads, which may be wider."""
        return reduction_op(self.accumulator, self.accumulator.results)

    def byte_reduction(self, gpu: DeviceProperties) -> tuple[str, DataType] | None:
        """Its name in byte_partials.cuh and the bytes' type, if the one term is a stored byte.

        That of a sum may also be its square.
        """
        (term, *others), (reducer, *_) = self.accumulator.terms, self.accumulator.reducers
        kind, stored = _BYTE_REDUCTIONS.get(reducer), unconverted(term)
        if reducer is SUM and isinstance(term, Call) and term.function == "square":
            kind, stored = "BYTE_SQUARES", unconverted(term.args[0])
        if others or self.side or not isinstance(stored, Load) or stored.operand.index_map:
            return None
        is_byte = stored.type in (DataType.s8, DataType.u8) and term.type is DataType.s32
        has_instruction = reducer is SUM or gpu.architecture >= 90
        return (kind, stored.type) if kind and is_byte and has_instruction else None

    def has_few_rows(
        self, groups: Sequence[AxisGroup], item_size: int, gpu: DeviceProperties
    ) -> bool:
        """Whether each result has a few rows that lie apart, long enough to be read one by one."""
        tuning, rows = gpu.tuning(ReduceTuning), volume(of_role(groups[1:], reduced=True))
        if self.side or not (groups and groups[0].reduced and 1 < rows <= tuning.few_rows):
            return False
        return groups[0].extent * item_size >= tuning.min_few_row_bytes

    def space(self, misalignment: Misalignment) -> AxisSpace:
        tensors = global_tensors(self.fusion.operands, misalignment)
        return coalesce(tensors, self.fusion.dims, self.lead, reduced=self.axes)

    def widest_vector(self, space: AxisSpace, gpu: DeviceProperties) -> int:
        inputs = streamed(space, operands_of(self.loop_leaves), gpu)
        partials = gpu.tuning(ReduceTuning).max_partials_bytes // self.partial_bytes
        item_size = max(space.item_sizes([self.lead, *inputs]))
        return min(ACCESS_BYTES // item_size, floor_power_of_two(partials))
