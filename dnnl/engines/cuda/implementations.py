"""The CUDA engine's implementations of each primitive, best first."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from dnnl.core.engine import Engine
from dnnl.core.implementation import Implementation, Plan, require
from dnnl.core.memory_desc import layout_of
from dnnl.core.problem import Problem
from dnnl.engines.cuda import jobs, row_jobs
from dnnl.engines.cuda.planners.concat import plan_single_pass_concat
from dnnl.engines.cuda.planners.reduce_short import plan_reduce_packs, plan_reduce_tiles
from dnnl.engines.cuda.planners.reduce_sweep import plan_atomic, plan_ordered, plan_plain_reduce
from dnnl.engines.cuda.planners.row_passes import plan_rows_in_passes
from dnnl.engines.cuda.planners.rows import plan_rows_on_chip
from dnnl.engines.cuda.planners.tiled_map import plan_tiled_map
from dnnl.engines.cuda.planners.vector_map import plan_plain_map, plan_vector_map
from dnnl.engines.cuda.tuning import DeviceFacts
from dnnl.engines.generic.concat_by_reorders import concat_by_reorders
from dnnl.engines.generic.cross_engine_reorder import cross_engine_reorder, require_one_engine
from dnnl.engines.generic.sum_many_inputs import require_few_inputs, sum_many_inputs
from dnnl.primitives.binary import BinaryProblem
from dnnl.primitives.concat import ConcatProblem
from dnnl.primitives.eltwise import EltwiseBackwardProblem, EltwiseForwardProblem
from dnnl.primitives.layer_normalization import NormBackwardProblem, NormForwardProblem
from dnnl.primitives.prelu import PreluBackwardProblem, PreluForwardProblem
from dnnl.primitives.reduction import ReductionProblem
from dnnl.primitives.reorder import ReorderProblem
from dnnl.primitives.softmax import SoftmaxBackwardProblem, SoftmaxForwardProblem
from dnnl.primitives.sum import MAX_PLAIN_INPUTS, SumProblem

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


def implementations(
    engine: Engine, facts: DeviceFacts
) -> dict[type[Problem], list[Implementation]]:
    def each(
        planners: Mapping[str, Callable[[Job, DeviceFacts], Plan]], job_of: Callable[[Any], Job]
    ) -> list[Implementation]:
        def planning(planner: Callable[[Job, DeviceFacts], Plan]) -> Callable[[Any], Plan]:
            return lambda problem: planner(job_of(problem), facts)

        return [Implementation(name, planning(planner)) for name, planner in planners.items()]

    return {
        ReorderProblem: [
            *each(_MAPS, _local_reorder),
            cross_engine_reorder("cuda:cross_engine", engine),
        ],
        SumProblem: [
            *each(_MAPS, _short_sum),
            *each({"cuda:single_pass_sum": plan_vector_map}, _long_sum),
            sum_many_inputs(engine),
        ],
        PreluForwardProblem: each(_MAPS, jobs.prelu_forward_job),
        PreluBackwardProblem: each(_SWEEPS, jobs.prelu_backward_job),
        ReductionProblem: each(_SHORT_REDUCTIONS | _SWEEPS, jobs.reduction_job),
        EltwiseForwardProblem: each(_MAPS, jobs.eltwise_forward_job),
        EltwiseBackwardProblem: each(_MAPS, jobs.eltwise_backward_job),
        BinaryProblem: each(_MAPS, jobs.binary_job),
        ConcatProblem: [
            *each({"cuda:single_pass_concat": plan_single_pass_concat}, lambda problem: problem),
            concat_by_reorders("cuda:concat_by_reorders", engine),
        ],
        SoftmaxForwardProblem: each(_ROWS, row_jobs.softmax_forward_job),
        SoftmaxBackwardProblem: each(_ROWS, row_jobs.softmax_backward_job),
        NormForwardProblem: each(_ROWS, row_jobs.norm_forward_job),
        NormBackwardProblem: each(_ROWS, row_jobs.norm_backward_job),
    }


def _local_reorder(problem: ReorderProblem) -> jobs.MapJob:
    require_one_engine(problem)
    return jobs.reorder_job(problem)


def _short_sum(problem: SumProblem) -> jobs.MapJob:
    require_few_inputs(problem)
    return jobs.sum_job(problem)


def _long_sum(problem: SumProblem) -> jobs.MapJob:
    count, limit = len(problem.srcs), _MAX_SINGLE_PASS_INPUTS
    require(count > MAX_PLAIN_INPUTS, f"{MAX_PLAIN_INPUTS} inputs or fewer need no loop")
    require(count <= limit, f"{count} inputs are more than a kernel's parameters hold, {limit}")
    layouts = {layout_of(src).identity[:2] for src in problem.srcs}
    require(len(layouts) == 1, f"the inputs have {len(layouts)} different layouts")
    groups = len(set(problem.srcs))
    require(groups <= MAX_PLAIN_INPUTS, f"the inputs have {groups} different types or offsets")
    return jobs.looped_sum_job(problem)
