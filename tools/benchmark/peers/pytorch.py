"""Each primitive as a user of PyTorch would write it, and that under torch.compile."""

from typing import Any

import torch
from torch.nn import functional

from dnnl import Arg
from dnnl.core.data_type import INTEGERS
from dnnl.primitives.binary import BinaryOp
from dnnl.primitives.concat import ConcatOp
from dnnl.primitives.eltwise import EltwiseForwardOp
from dnnl.primitives.layer_normalization import NormBackwardOp, NormForwardOp
from dnnl.primitives.prelu import PreluBackwardOp, PreluForwardOp
from dnnl.primitives.reduction import ReductionOp
from dnnl.primitives.softmax import SoftmaxBackwardOp, SoftmaxForwardOp
from dnnl.primitives.sum import SumOp
from tools.benchmark import formulas, functions
from tools.benchmark.formulas import Function, formula, torch_reduction
from tools.benchmark.peers.peer import NoCounterpart, Peer
from tools.benchmark.workload import Tensors, Workload, torch_type


def eager(workload: Workload) -> Peer:
    if workload.case.driver in formulas.DRIVERS:
        return Peer(_composed(workload))
    problem = workload.problem
    if isinstance(problem, NormForwardOp):
        return _normalization(problem)
    if isinstance(problem, NormBackwardOp):
        return _normalization_backward(problem)
    return Peer(_single_call(problem))


def compiled(workload: Workload) -> Peer:
    """Of a single call it compiles that call, which Inductor has its own lowerings for."""
    torch.compiler.reset()
    is_formula = workload.case.driver in formulas.DRIVERS
    peer = Peer(formula(workload, torch.float32)) if is_formula else eager(workload)
    options = {"mode": "max-autotune-no-cudagraphs", "dynamic": False, "fullgraph": True}
    return peer._replace(function=torch.compile(peer.function, **options))


def _single_call(problem: Any) -> Function:
    if isinstance(problem, EltwiseForwardOp):
        activation = functions.eltwise(problem.function)
        return lambda x: [activation(x)]
    if isinstance(problem, BinaryOp):
        combine = functions.binary(problem.algorithm)
        return lambda *xs: [combine(*xs)]
    if not isinstance(problem, ConcatOp | SoftmaxForwardOp | SoftmaxBackwardOp):
        raise NoCounterpart
    axis = problem.axis
    if isinstance(problem, ConcatOp):
        return lambda *xs: [torch.cat(xs, axis)]
    if isinstance(problem, SoftmaxForwardOp):
        forward = torch.log_softmax if problem.is_log else torch.softmax
        return lambda x: [forward(x, axis)]
    aten = torch.ops.aten  # what autograd runs
    backward = aten._log_softmax_backward_data if problem.is_log else aten._softmax_backward_data
    return lambda y, dy: [backward(dy, y, axis, y.dtype)]


def _parameters(inputs: Tensors) -> list[torch.Tensor | None]:
    """A model's scale and shift have the type of its activations."""
    dtype = inputs[Arg.SRC].dtype
    return [inputs[arg].to(dtype) if arg in inputs else None for arg in (Arg.SCALE, Arg.SHIFT)]


def _normalization(problem: NormForwardOp) -> Peer:
    shape, epsilon = problem.src.dims[-1:], problem.epsilon
    if Arg.VARIANCE in problem.tensors or (Arg.SHIFT in problem.tensors and not problem.is_centred):
        raise NoCounterpart

    def layer_norm(x: Any, scale: Any, shift: Any) -> list[torch.Tensor]:
        return [functional.layer_norm(x, shape, scale, shift, epsilon)]

    def rms_norm(x: Any, scale: Any, _: None) -> list[torch.Tensor]:
        return [functional.rms_norm(x, shape, scale, epsilon)]

    function = layer_norm if problem.is_centred else rms_norm
    return Peer(function, lambda inputs: [inputs[Arg.SRC], *_parameters(inputs)])


def _normalization_backward(problem: NormBackwardOp) -> Peer:
    if problem.has_global_stats or not problem.is_centred:
        raise NoCounterpart
    shape = problem.src.dims[-1:]
    wanted = [arg in problem.outputs for arg in (Arg.DIFF_SRC, Arg.DIFF_SCALE, Arg.DIFF_SHIFT)]

    def saved_by_forward(inputs: Tensors) -> list[Any]:
        x, (scale, _) = inputs[Arg.SRC], _parameters(inputs)
        shift = x.new_zeros(shape) if wanted[2] else None
        _, mean, rstd = torch.native_layer_norm(x, shape, scale, shift, problem.epsilon)
        return [inputs[Arg.DIFF_DST], x, mean, rstd, scale, shift]

    def backward(dy: Any, x: Any, *saved: Any) -> list[torch.Tensor]:
        gradients = torch.ops.aten.native_layer_norm_backward(dy, x, shape, *saved, wanted)
        return [each for each in gradients if each is not None]

    return Peer(backward, saved_by_forward)


def _composed(workload: Workload) -> Function:
    problem = workload.problem
    dtype = torch_type(problem.tensors[problem.outputs[-1]])
    if isinstance(problem, PreluForwardOp):
        return lambda x, w: [torch.ops.aten._prelu_kernel(x, w)]  # what F.prelu runs
    if isinstance(problem, PreluBackwardOp):

        def backward(x: Any, w: Any, dy: Any) -> list[torch.Tensor]:
            dx, dw = torch.ops.aten._prelu_kernel_backward(dy, x, w)
            return [dx, dw.sum_to_size(w.shape)]

        return backward
    if isinstance(problem, SumOp):

        def total(first: Any, second: Any, *rest: Any) -> list[torch.Tensor]:
            scaled = first if problem.scales[0] == 1 else first * problem.scales[0]
            result = torch.add(scaled, second, alpha=problem.scales[1])
            for x, scale in zip(rest, problem.scales[2:], strict=True):
                result.add_(x, alpha=scale)
            return [result]

        return total
    is_of_integers = problem.tensors[problem.inputs[0]].data_type in INTEGERS
    # PyTorch has no norms of those.
    if isinstance(problem, ReductionOp) and not (problem.is_norm and is_of_integers):
        reduce = torch_reduction(workload)
        return lambda x: [reduce(x) if x.dtype == dtype else reduce(x, dtype=dtype)]
    return formula(workload, dtype)
