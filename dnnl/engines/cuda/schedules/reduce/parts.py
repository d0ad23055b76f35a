"""Cuts a fusion at its reductions."""

from collections.abc import Collection
from functools import cached_property

import attrs

from dnnl.core.errors import require
from dnnl.core.memory_desc import unblocked_like
from dnnl.engines.cuda.codegen.functor import reduction_op, size_of
from dnnl.engines.cuda.codegen.params import StructType
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.axes import AxisSpace, coalesce
from dnnl.engines.cuda.schedules.integers import floor_power_of_two
from dnnl.engines.cuda.schedules.kernel import Misalignment
from dnnl.engines.cuda.schedules.pointwise.vector_map import streamed
from dnnl.engines.cuda.schedules.reduce.tuning import ReduceTuning
from dnnl.engines.cuda.schedules.space import global_tensors
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import Accumulator, reduce
from dnnl.ir.values import Value, interned, leaves, load, operands_of, substituted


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

    def in_two_steps(self, outer: Collection[int]) -> tuple[Fusion, Fusion]:
        """One that stores the totals along the other axes, and one that reduces those."""
        fusion, inner = self.fusion, tuple(axis for axis in self.axes if axis not in outer)
        dims, results = fusion.reduced_dims(inner), self.accumulator.results
        totals = {
            each: Operand("partial totals", unblocked_like(self.lead.desc, dims, each.type))
            for each in results
        }
        first = {totals[each]: interned(attrs.evolve(each, axes=inner)) for each in results}
        later: dict[Value, Value] = {}
        for each in results:
            terms = [load(totals[member]) for member in each.members]
            later[each] = reduce(each.reducer, terms, outer)[each.member]
        last = {operand: substituted(value, later) for operand, value in fusion.outputs.items()}
        return fusion.storing(first), attrs.evolve(fusion, dims=dims, outputs=last)

    def space(self, misalignment: Misalignment) -> AxisSpace:
        tensors = global_tensors(self.fusion.operands, misalignment)
        return coalesce(tensors, self.fusion.dims, self.lead, reduced=self.axes)

    def widest_vector(self, space: AxisSpace, gpu: DeviceProperties) -> int:
        inputs = streamed(space, operands_of(self.loop_leaves), gpu)
        partials = gpu.tuning(ReduceTuning).max_partials_bytes // self.partial_bytes
        item_size = max(space.item_sizes([self.lead, *inputs]))
        return min(ACCESS_BYTES // item_size, floor_power_of_two(partials))
