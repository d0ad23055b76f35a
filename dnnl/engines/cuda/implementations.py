"""The CUDA engine's implementations of each primitive, best first."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from dnnl.core.errors import require
from dnnl.core.memory_desc import layout_of
from dnnl.core.op import Op
from dnnl.engines.cuda import jobs, row_jobs
from dnnl.engines.cuda.driver.device import cuda_device
from dnnl.engines.cuda.kernel_plan import KernelPlan
from dnnl.engines.cuda.planners.concat import plan_single_pass_concat
from dnnl.engines.cuda.planners.reduce_short import plan_reduce_packs, plan_reduce_tiles
from dnnl.engines.cuda.planners.reduce_sweep import plan_atomic, plan_ordered, plan_plain_reduce
from dnnl.engines.cuda.planners.row_passes import plan_rows_in_passes
from dnnl.engines.cuda.planners.rows import plan_rows_on_chip
from dnnl.engines.cuda.planners.tiled_map import plan_tiled_map
from dnnl.engines.cuda.planners.vector_map import plan_plain_map, plan_vector_map
from dnnl.engines.cuda.tuning import DeviceProperties
from dnnl.engines.generic.concat_by_reorders import ConcatByReorders
from dnnl.engines.generic.cross_engine_reorder import CrossEngineReorder, require_one_engine
from dnnl.engines.generic.sum_many_inputs import (
    MAX_PLAIN_INPUTS,
    SUM_MANY_INPUTS,
    require_few_inputs,
)
from dnnl.primitives.binary import BinaryOp
from dnnl.primitives.concat import ConcatOp
from dnnl.primitives.eltwise import EltwiseBackwardOp, EltwiseForwardOp
from dnnl.primitives.layer_normalization import NormBackwardOp, NormForwardOp
from dnnl.primitives.prelu import PreluBackwardOp, PreluForwardOp
from dnnl.primitives.reduction import ReductionOp
from dnnl.primitives.reorder import ReorderOp
from dnnl.primitives.softmax import SoftmaxBackwardOp, SoftmaxForwardOp
from dnnl.primitives.sum import SumOp
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Implementation, Plan

Job = TypeVar("Job")

_MAPS = {
    "cuda:vector_map": plan_vector_map,
    "cuda:tiled_map": plan_tiled_map,
    "cuda:plain_map": plan_plain_map,
}
_SHORT_REDUCTIONS = {
    "cuda:reduce_packs": plan_reduce_packs,
    "cuda:reduce_tiles": plan_reduce_tiles,
}
_SWEEPS = {
    "cuda:reduce_ordered": plan_ordered,
    "cuda:reduce_atomic": plan_atomic,
    "cuda:plain_reduce": plan_plain_reduce,
}
_ROWS = {
    "cuda:rows_on_chip": plan_rows_on_chip,
    "cuda:rows_in_passes": plan_rows_in_passes,
}
# With a pointer and a scale for each, they stay within the 32 KB of a kernel's parameters.
_MAX_SINGLE_PASS_INPUTS = 512


def _implementations() -> dict[type[Op], list[Implementation]]:
    def each(
        planners: Mapping[str, Callable[[Job, DeviceProperties], KernelPlan]],
        job_of: Callable[[Any], Job],
    ) -> list[Implementation]:
        def planning(
            planner: Callable[[Job, DeviceProperties], KernelPlan],
        ) -> Callable[[Any, Engine], Plan]:
            return lambda problem, engine: planner(
                job_of(problem), cuda_device(engine).properties
            ).on(engine)

        return [Implementation(name, planning(planner)) for name, planner in planners.items()]

    return {
        ReorderOp: [
            *each(_MAPS, _local_reorder),
            Implementation("cuda:cross_engine", CrossEngineReorder),
        ],
        SumOp: [
            *each(_MAPS, _short_sum),
            *each({"cuda:single_pass_sum": plan_vector_map}, _long_sum),
            SUM_MANY_INPUTS,
        ],
        PreluForwardOp: each(_MAPS, jobs.prelu_forward_job),
        PreluBackwardOp: each(_SWEEPS, jobs.prelu_backward_job),
        ReductionOp: each(_SHORT_REDUCTIONS | _SWEEPS, jobs.reduction_job),
        EltwiseForwardOp: each(_MAPS, jobs.eltwise_forward_job),
        EltwiseBackwardOp: each(_MAPS, jobs.eltwise_backward_job),
        BinaryOp: each(_MAPS, jobs.binary_job),
        ConcatOp: [
            *each({"cuda:single_pass_concat": plan_single_pass_concat}, lambda problem: problem),
            Implementation("cuda:concat_by_reorders", ConcatByReorders),
        ],
        SoftmaxForwardOp: each(_ROWS, row_jobs.softmax_forward_job),
        SoftmaxBackwardOp: each(_ROWS, row_jobs.softmax_backward_job),
        NormForwardOp: each(_ROWS, row_jobs.norm_forward_job),
        NormBackwardOp: each(_ROWS, row_jobs.norm_backward_job),
    }


def _local_reorder(problem: ReorderOp) -> jobs.MapJob:
    require_one_engine(problem)
    return jobs.reorder_job(problem)


def _short_sum(problem: SumOp) -> jobs.MapJob:
    require_few_inputs(problem)
    return jobs.sum_job(problem)


def _long_sum(problem: SumOp) -> jobs.MapJob:
    count, limit = len(problem.srcs), _MAX_SINGLE_PASS_INPUTS
    require(count > MAX_PLAIN_INPUTS, f"{MAX_PLAIN_INPUTS} inputs or fewer need no loop")
    require(count <= limit, f"{count} inputs are more than a kernel's parameters hold, {limit}")
    layouts = {layout_of(src).identity[:2] for src in problem.srcs}
    require(len(layouts) == 1, f"the inputs have {len(layouts)} different layouts")
    groups = len(set(problem.srcs))
    require(groups <= MAX_PLAIN_INPUTS, f"the inputs have {groups} different types or offsets")
    return jobs.looped_sum_job(problem)


implementations = _implementations()
