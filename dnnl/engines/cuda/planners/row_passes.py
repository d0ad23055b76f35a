"""Plans a row job as reductions and maps, which pass the rows' values through the scratchpad."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import attrs

from dnnl.core.errors import Declined
from dnnl.core.memory_desc import unblocked_like
from dnnl.engines.cuda.expressions import Reduced, inputs_of
from dnnl.engines.cuda.jobs import MapJob, ReduceJob, Tensors
from dnnl.engines.cuda.kernel_plan import Kernel, KernelPlan, Placement
from dnnl.engines.cuda.planners.reduce_sweep import plan_ordered, plan_plain_reduce
from dnnl.engines.cuda.planners.tiled_map import plan_tiled_map
from dnnl.engines.cuda.planners.vector_map import plan_plain_map, plan_vector_map
from dnnl.engines.cuda.row_jobs import RowJob, Step
from dnnl.engines.cuda.tuning import DeviceProperties

Job = TypeVar("Job")


def _first_plan(
    planners: Sequence[Callable[[Job, DeviceProperties], KernelPlan]],
    job: Job,
    facts: DeviceProperties,
) -> KernelPlan:
    for planner in planners[:-1]:
        with suppress(Declined):
            return planner(job, facts)
    return planners[-1](job, facts)


def _plan_step(job: RowJob, tensors: Tensors, step: Step, facts: DeviceProperties) -> KernelPlan:
    """Stores the step's value in the tensor of its key."""
    lead, used = job.source, [step.key, *inputs_of(step.value)]
    if step.term is None:
        own = {arg: tensors[arg] for arg in used}
        maps = plan_vector_map, plan_tiled_map, plan_plain_map
        return _first_plan(maps, MapJob(own, step.value, job.arithmetic, step.key), facts)
    own = {arg: tensors[arg] for arg in (*used, lead, *inputs_of(step.term))}
    types = job.arithmetic, job.arithmetic, job.arithmetic
    fold = ReduceJob(own, step.function, step.term, step.value, *types, step.key, lead=lead)
    return _first_plan((plan_ordered, plan_plain_reduce), fold, facts)


def plan_passes(job: RowJob, last: Sequence[Step], facts: DeviceProperties) -> KernelPlan:
    """The steps that the column sums and `last` need, then those."""
    steps = [*(Step(arg, Reduced(), "add", term) for arg, term in job.column_sums.items()), *last]
    for step in reversed(job.steps):
        reads = (inputs_of(each) for later in steps for each in (later.value, later.term or 0.0))
        if (last and step.key in job.tensors) or any(step.key in each for each in reads):
            steps.insert(0, step)

    values = unblocked_like(job.tensors[job.source], job.row_dims, job.arithmetic)
    temporaries = {step.key: values.size for step in steps if step.key not in job.tensors}
    tensors = {**job.tensors, **dict.fromkeys(temporaries, values)}
    plans = [_plan_step(job, tensors, step, facts) for step in steps]

    def kernels_for(placement: Placement) -> list[Kernel]:
        kernels = (kernel for plan in plans for kernel in plan.kernels(placement))
        return [attrs.evolve(kernel, temporaries=temporaries) for kernel in kernels]

    return KernelPlan(kernels_for, facts)


def plan_rows_in_passes(job: RowJob, facts: DeviceProperties) -> KernelPlan:
    # The output comes last, as it may overwrite an input.
    return plan_passes(job, [Step(job.output, job.expression)], facts)
