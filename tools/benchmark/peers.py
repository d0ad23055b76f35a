"""Each primitive as a user of PyTorch, torch.compile or CuPy would write it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cupy
import torch

from dnnl import Arg, post_ops
from dnnl.core.data_type import NUMPY_TYPES
from dnnl.primitives.prelu import PreluBackwardProblem, PreluForwardProblem
from dnnl.primitives.reduction import ReductionProblem
from dnnl.primitives.sum import SumProblem
from tools.benchmark.workload import Workload, torch_type

# Takes a workload's inputs, and gives its outputs.
Function = Callable[..., Sequence[Any]]


def _reduced_axes(workload: Workload) -> tuple[int, ...]:
    dims, kept = workload.problem.shapes
    return tuple(axis for axis, (n, k) in enumerate(zip(dims, kept, strict=True)) if n != k)


def _reorder_view(workload: Workload) -> tuple[list[int], list[int]]:
    """dst's shape, with a blocked dim split, and its axes from the outermost in memory."""
    (dst,) = workload.tensors(0, [Arg.DST])
    return list(dst.shape), sorted(range(dst.ndim), key=lambda axis: -dst.stride(axis))


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def formula(workload: Workload, wide: torch.dtype, rounded: bool = True) -> Function:
    """The definition, computed in `wide`: what torch.compile gets, and in f64 the right answer."""
    problem = workload.pd._request.problem
    types = [
        torch_type(workload.descs[arg]) if rounded else wide for arg in workload.problem.outputs
    ]
    if isinstance(problem, PreluForwardProblem):
        return lambda x, w: [torch.where(x > 0, x.to(wide), x.to(wide) * w).to(types[0])]
    if isinstance(problem, PreluBackwardProblem):
        return lambda x, w, dy: [
            torch.where(x > 0, dy.to(wide), dy.to(wide) * w).to(types[0]),
            torch.where(x > 0, 0, dy.to(wide) * x).sum_to_size(w.shape).to(types[1]),
        ]
    if isinstance(problem, SumProblem):
        scales = problem.scales
        return lambda *xs: [sum(x.to(wide) * scales[i] for i, x in enumerate(xs)).to(types[0])]
    if isinstance(problem, ReductionProblem):
        reduce = _torch_reduction(workload)
        exact = rounded and not types[0].is_floating_point
        steps = [_post_op(each) for each in problem.attr.post_ops]

        def reduction(x: torch.Tensor, *operands: torch.Tensor) -> list[torch.Tensor]:
            x = reduce(x, dtype=types[0]) if exact else reduce(x.to(wide))
            for step in steps:
                x = step(x, *operands)
            return [x.to(types[0])]

        return reduction
    shape, order = _reorder_view(workload)
    back = _inverse(order)
    copy = {"memory_format": torch.contiguous_format, "copy": True}
    return lambda x: [x.view(shape).permute(order).to(types[0], **copy).permute(back)]


def _torch_reduction(workload: Workload) -> Callable[..., torch.Tensor]:
    problem, axes = workload.pd._request.problem, _reduced_axes(workload)
    name = problem.algorithm.removeprefix("reduction_")
    if name == "norm_lp_sum":
        return partial(torch.linalg.vector_norm, ord=problem.p, dim=axes, keepdim=True)
    function = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}[name]
    # To PyTorch, no axes means all of them.
    return partial(function, dim=axes, keepdim=True) if axes else torch.clone


def _post_op(post_op: Any) -> Callable[..., torch.Tensor]:
    """The few that the benchmark uses, with at most one binary operand in a chain."""
    if isinstance(post_op, post_ops.Binary):
        return torch.add
    if post_op.algorithm.endswith("relu"):
        return lambda x, *_: x.relu()
    return lambda x, *_: post_op.alpha * x + post_op.beta


def eager(workload: Workload) -> Function:
    problem, dtype = (
        workload.pd._request.problem,
        torch_type(workload.descs[workload.problem.outputs[-1]]),
    )
    if isinstance(problem, PreluForwardProblem):
        return lambda x, w: [torch.ops.aten._prelu_kernel(x, w)]  # what F.prelu runs
    if isinstance(problem, PreluBackwardProblem):

        def backward(x: Any, w: Any, dy: Any) -> list[torch.Tensor]:
            dx, dw = torch.ops.aten._prelu_kernel_backward(dy, x, w)
            return [dx, dw.sum_to_size(w.shape)]

        return backward
    if isinstance(problem, SumProblem):

        def total(first: Any, second: Any, *rest: Any) -> list[torch.Tensor]:
            scaled = first if problem.scales[0] == 1 else first * problem.scales[0]
            result = torch.add(scaled, second, alpha=problem.scales[1])
            for x, scale in zip(rest, problem.scales[2:], strict=True):
                result.add_(x, alpha=scale)
            return [result]

        return total
    if isinstance(problem, ReductionProblem):
        reduce = _torch_reduction(workload)
        return lambda x: [reduce(x) if x.dtype == dtype else reduce(x, dtype=dtype)]
    return formula(workload, dtype)


def compiled(workload: Workload) -> Function:
    torch.compiler.reset()
    function = formula(workload, torch.float32)
    return torch.compile(function, mode="max-autotune-no-cudagraphs", dynamic=False, fullgraph=True)


_PRELU = cupy.ElementwiseKernel(
    "T x, T w", "T y", "float a = x; y = T(a > 0 ? a : a * (float)w)", "prelu"
)
_PRELU_BACKWARD = cupy.ElementwiseKernel(
    "T x, T w, T dy",
    "T dx, T dw",
    "float a = x, g = dy; dx = T(a > 0 ? g : g * (float)w); dw = T(a > 0 ? 0.f : g * a)",
    "prelu_backward",
)
_ADD_SCALED = cupy.ElementwiseKernel(
    "T a, float32 s, T b, float32 t", "T y", "y = T((float)a * s + (float)b * t)", "add_scaled"
)


def with_cupy(workload: Workload) -> Function:
    problem = workload.pd._request.problem
    dtype = NUMPY_TYPES[workload.descs[workload.problem.outputs[-1]].data_type]
    wide = cupy.float32 if dtype.kind not in "iu" else dtype
    if isinstance(problem, PreluForwardProblem):
        return lambda x, w: [_PRELU(x, w, cupy.empty_like(x))]
    if isinstance(problem, PreluBackwardProblem):
        axes = _reduced_axes(workload)

        def backward(x: Any, w: Any, dy: Any) -> list[Any]:
            dx, dw = _PRELU_BACKWARD(x, w, dy, cupy.empty_like(x), cupy.empty_like(x))
            return [dx, dw.sum(axes, wide, keepdims=True).astype(dtype, copy=False)]

        return backward
    if isinstance(problem, SumProblem):

        def total(first: Any, second: Any, *rest: Any) -> list[Any]:
            result = _ADD_SCALED(first, problem.scales[0], second, problem.scales[1])
            for x, scale in zip(rest, problem.scales[2:], strict=True):
                _ADD_SCALED(result, 1.0, x, scale, result)
            return [result]

        return total
    if isinstance(problem, ReductionProblem):
        name, axes = problem.algorithm.removeprefix("reduction_"), _reduced_axes(workload)
        if name == "norm_lp_sum":
            return lambda x: [cupy.linalg.norm(x, problem.p, axes[0], keepdims=True)]
        options = {"dtype": wide} if name in ("sum", "mean") else {}
        reduce = partial(getattr(cupy, name), axis=axes, keepdims=True, **options)
        return lambda x: [reduce(x).astype(dtype, copy=False)]
    shape, order = _reorder_view(workload)
    back = _inverse(order)
    return lambda x: [x.reshape(shape).transpose(order).astype(dtype, order="C").transpose(back)]
