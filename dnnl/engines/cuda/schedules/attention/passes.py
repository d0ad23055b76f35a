"""The kernels that run before and after attention's own."""

from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, TypeVar

import attrs

from dnnl.core.data_type import ITEM_SIZES
from dnnl.core.layout import Layout
from dnnl.core.memory_desc import MemoryDesc, describe
from dnnl.core.tags import Tag
from dnnl.engines.cuda.driver.properties import ACCESS_BYTES, DeviceProperties
from dnnl.engines.cuda.schedules.attention.problem import Attention, AttentionBackward, strides_of
from dnnl.engines.cuda.schedules.integers import round_up
from dnnl.engines.cuda.schedules.kernel import Kernel, Misalignment, with_temporaries
from dnnl.engines.cuda.schedules.rowwise.passes import pass_kernels
from dnnl.ir.fusion import Fusion
from dnnl.ir.operands import Operand
from dnnl.ir.reducers import sum_of
from dnnl.ir.values import load

A = TypeVar("A", bound=Attention)
Planner = Callable[[A], list[Kernel]]


def attention_schedule(
    plan: Planner[A],
) -> Callable[[A, DeviceProperties, Misalignment], list[Kernel]]:
    """`plan` gets operands without blocks."""

    @wraps(plan)
    def schedule(problem: A, gpu: DeviceProperties, misalignment: Misalignment) -> list[Kernel]:
        problem = attrs.evolve(problem, gpu=gpu, misalignment=misalignment)
        blocked = [name for name, each in problem.named.items() if each.desc.inner_blks]
        return _packed(problem, blocked, plan)

    return schedule


def with_aligned_rows(
    problem: A, plan: Planner[A], inputs_only: bool = False, with_mask: bool = False
) -> list[Kernel]:
    """`plan` gets matrices that are all `is_aligned`. Others pass through the scratchpad."""
    mask = {"mask": problem.mask} if with_mask and problem.mask else {}
    names = [
        name for name, each in (problem.matrices | mask).items() if not problem.is_aligned(each)
    ]
    names = [name for name in names if name in problem.INPUTS or not inputs_only]
    if "mask" in names:
        problem = attrs.evolve(problem, mask=_unexpanded(mask["mask"]))
    return _packed(problem, names, plan)


def _unexpanded(mask: Operand) -> Operand:
    """With 1 in each outer dim that it does not move along, so that a copy is no larger."""
    (*outer, keys), strides = mask.desc.dims, strides_of(mask)
    dims = *(extent if step else 1 for extent, step in zip(outer, strides, strict=False)), keys
    desc = describe(Layout(dims, strides, (), mask.desc.offset), mask.desc.data_type)
    return attrs.evolve(mask, desc=desc, view_of=mask.buffer)


def _packed(problem: A, names: Collection[str], plan: Planner[A]) -> list[Kernel]:
    def copy(target: Operand, source: Operand) -> list[Kernel]:
        fusion = Fusion(target.desc.dims, {target: load(source)})
        return pass_kernels(fusion, problem.gpu, problem.misalignment)

    given = problem.named
    twins: dict[str, Any] = {name: _aligned_twin(given[name]) for name in names}
    own = plan(attrs.evolve(problem, **twins) if twins else problem)
    before = (it for n in twins if n in problem.INPUTS for it in copy(twins[n], given[n]))
    after = (it for n in twins if n in problem.OUTPUTS for it in copy(given[n], twins[n]))
    return with_temporaries([*before, *own, *after], *twins.values()) if twins else own


def _aligned_twin(operand: Operand) -> Operand:
    dims, data_type = operand.desc.dims, operand.desc.data_type
    pitch = round_up(dims[3], ACCESS_BYTES // ITEM_SIZES[data_type])
    strides = Layout.dense((*dims[:3], pitch), Tag((0, 1, 2, 3))).strides
    return Operand(f"packed {operand.name}", describe(Layout(dims, strides), data_type))


def row_dots(problem: AttentionBackward) -> tuple[Operand, list[Kernel]]:
    """A temporary of lse's dims, with each row's sum of dst * diff_dst, and what fills it."""
    dots = Operand("the rows' dots", MemoryDesc(problem.lse.desc.dims, problem.arithmetic))
    y, dy = (load(each).to(problem.arithmetic) for each in (problem.dst, problem.diff_dst))
    fusion = Fusion(problem.dst.desc.dims, {dots: sum_of(y * dy, [3])})
    return dots, with_temporaries(pass_kernels(fusion, problem.gpu, problem.misalignment), dots)


def summed(problem: Attention, whole: Operand, total: Operand) -> list[Kernel]:
    """Adds a tensor up along the dims in which `total` broadcasts."""
    axes = [axis for axis in range(4) if whole.dims[axis] != total.dims[axis]]
    fusion = Fusion(whole.dims, {total: sum_of(load(whole), axes)})
    return pass_kernels(fusion, problem.gpu, problem.misalignment)
