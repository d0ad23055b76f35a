"""The primitives that PyTorch has no single call for, written out in its operations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from dnnl import Arg
from dnnl.primitives.prelu import PreluBackwardOp, PreluForwardOp
from dnnl.primitives.reduction import ReductionOp
from dnnl.primitives.sum import SumOp
from tools.benchmark.workload import Workload, torch_type

DRIVERS = ("prelu", "reduction", "reorder", "sum")

# Takes a workload's inputs, and gives its outputs.
Function = Callable[..., Sequence[Any]]


def reduced_axes(workload: Workload) -> tuple[int, ...]:
    dims, kept = workload.case.shapes
    return tuple(axis for axis, (n, k) in enumerate(zip(dims, kept, strict=True)) if n != k)


def reorder_view(workload: Workload) -> tuple[list[int], list[int]]:
    """dst's shape, with a blocked dim split, and its axes from the outermost in memory."""
    (dst,) = workload.tensors(0, [Arg.DST])
    return list(dst.shape), memory_order(dst)


def memory_order(tensor: torch.Tensor) -> list[int]:
    return sorted(range(tensor.ndim), key=lambda axis: -tensor.stride(axis))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def formula(workload: Workload, wide: torch.dtype) -> Function:
    """The definition, computed in `wide`: what torch.compile gets."""
    problem = workload.problem
    types = [torch_type(problem.tensors[arg]) for arg in problem.outputs]
    if isinstance(problem, PreluForwardOp):
        return lambda x, w: [torch.where(x > 0, x.to(wide), x.to(wide) * w).to(types[0])]
    if isinstance(problem, PreluBackwardOp):
        return lambda x, w, dy: [
            torch.where(x > 0, dy.to(wide), dy.to(wide) * w).to(types[0]),
            torch.where(x > 0, 0, dy.to(wide) * x).sum_to_size(w.shape).to(types[1]),
        ]
    if isinstance(problem, SumOp):
        scales = problem.scales
        return lambda *xs: [sum(x.to(wide) * scales[i] for i, x in enumerate(xs)).to(types[0])]
    if isinstance(problem, ReductionOp):
        reduce = torch_reduction(workload)
        if types[0].is_floating_point:
            return lambda x: [reduce(x.to(wide)).to(types[0])]
        return lambda x: [reduce(x, dtype=types[0])]
    shape, order = reorder_view(workload)
    back = inverse(order)
    copy = {"memory_format": torch.contiguous_format, "copy": True}
    return lambda x: [x.view(shape).permute(order).to(types[0], **copy).permute(back)]


def torch_reduction(workload: Workload) -> Callable[..., torch.Tensor]:
    problem, axes = workload.problem, reduced_axes(workload)
    name = problem.algorithm.removeprefix("reduction_")
    if name == "norm_lp_sum":
        return partial(torch.linalg.vector_norm, ord=problem.p, dim=axes, keepdim=True)
    function = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}[name]
    # To PyTorch, no axes means all of them.
    return partial(function, dim=axes, keepdim=True) if axes else torch.clone
