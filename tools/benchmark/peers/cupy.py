"""Each primitive as a user of CuPy would write it."""

from functools import partial
from typing import Any

import cupy

from dnnl import Algorithm, Arg
from dnnl.core.data_type import NUMPY_TYPES
from dnnl.post_ops import Eltwise
from dnnl.primitives.binary import BinaryOp
from dnnl.primitives.concat import ConcatOp
from dnnl.primitives.eltwise import EltwiseForwardOp
from dnnl.primitives.prelu import PreluBackwardOp, PreluForwardOp
from dnnl.primitives.reduction import ReductionOp
from dnnl.primitives.sum import SumOp
from tools.benchmark import formulas
from tools.benchmark.formulas import Function, inverse, memory_order, reduced_axes, reorder_view
from tools.benchmark.peers.peer import NoCounterpart, Peer
from tools.benchmark.workload import Workload

_PRELU = cupy.ElementwiseKernel(
    "T x, T w", "T y", "float a = x; y = T(a > 0 ? a : a * (float)w)", "prelu"
)
_PRELU_BACKWARD = cupy.ElementwiseKernel(
    "T x, T w, T dy",
    "T dx, T dw",
    "float a = x, g = dy; dx = T(a > 0 ? g : g * (float)w); dw = T(a > 0 ? 0.f : g * a)",
    "prelu_backward",
)
_GELU = cupy.ElementwiseKernel(
    "T x", "T y", "float a = x; y = T(0.5f * a * (1.f + erff(a * 0.70710678f)))", "gelu"
)
_ADD_SCALED = cupy.ElementwiseKernel(
    "T a, float32 s, T b, float32 t", "T y", "y = T((float)a * s + (float)b * t)", "add_scaled"
)


def with_cupy(workload: Workload) -> Peer:
    is_formula = workload.case.driver in formulas.DRIVERS
    function = _composed(workload) if is_formula else _single_call(workload)
    return Peer(function, lambda inputs: [cupy.from_dlpack(each) for each in inputs.values()])


def _single_call(workload: Workload) -> Function:
    problem = workload.problem
    if isinstance(problem, EltwiseForwardOp) and problem.function == Eltwise("gelu_erf"):
        return lambda x: [_GELU(x)]
    if isinstance(problem, BinaryOp) and problem.algorithm is Algorithm.binary_add:
        return lambda x, y: [x + y]
    if not isinstance(problem, ConcatOp):
        raise NoCounterpart
    # CuPy's results are row-major, so its user keeps the axes in the order of memory.
    order = memory_order(*workload.tensors(0, [Arg.DST]))
    axis, back = order.index(problem.axis), inverse(order)
    return lambda *xs: [cupy.concatenate([x.transpose(order) for x in xs], axis).transpose(back)]


def _composed(workload: Workload) -> Function:
    problem = workload.problem
    dtype = NUMPY_TYPES[problem.tensors[problem.outputs[-1]].data_type]
    wide = cupy.float32 if dtype.kind not in "iu" else dtype
    if isinstance(problem, PreluForwardOp):
        return lambda x, w: [_PRELU(x, w, cupy.empty_like(x))]
    if isinstance(problem, PreluBackwardOp):
        axes = reduced_axes(workload)

        def backward(x: Any, w: Any, dy: Any) -> list[Any]:
            dx, dw = _PRELU_BACKWARD(x, w, dy, cupy.empty_like(x), cupy.empty_like(x))
            return [dx, dw.sum(axes, wide, keepdims=True).astype(dtype, copy=False)]

        return backward
    if isinstance(problem, SumOp):

        def total(first: Any, second: Any, *rest: Any) -> list[Any]:
            result = _ADD_SCALED(first, problem.scales[0], second, problem.scales[1])
            for x, scale in zip(rest, problem.scales[2:], strict=True):
                _ADD_SCALED(result, 1.0, x, scale, result)
            return [result]

        return total
    if isinstance(problem, ReductionOp):
        name, axes = problem.algorithm.removeprefix("reduction_"), reduced_axes(workload)
        if name == "norm_lp_sum":
            return lambda x: [cupy.linalg.norm(x, problem.p, axes[0], keepdims=True)]
        options = {"dtype": wide} if name in ("sum", "mean") else {}
        reduce = partial(getattr(cupy, name), axis=axes, keepdims=True, **options)
        return lambda x: [reduce(x).astype(dtype, copy=False)]
    shape, order = reorder_view(workload)
    back = inverse(order)
    return lambda x: [x.reshape(shape).transpose(order).astype(dtype, order="C").transpose(back)]
