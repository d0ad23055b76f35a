"""The right answers, in f64."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from dnnl import Arg
from dnnl.primitives.binary import BinaryOp
from dnnl.primitives.concat import ConcatOp
from dnnl.primitives.eltwise import EltwiseBackwardOp, EltwiseForwardOp
from dnnl.primitives.layer_normalization import NormBackwardOp, NormForwardOp
from dnnl.primitives.softmax import SoftmaxBackwardOp, SoftmaxForwardOp
from tools.benchmark import formulas, functions
from tools.benchmark.realistic import log_softmax, statistics
from tools.benchmark.workload import Workload

Read = Callable[[int], torch.Tensor]  # an input in f64, with the problem's dims

_NORMAL_PEAK = 4  # about the largest of a scale or a shift


class Answer(NamedTuple):
    value: torch.Tensor
    # The size of the terms. Where they cancel, the error does not shrink with the value.
    typical: torch.Tensor | float


def answers(workload: Workload) -> list[Answer]:
    """For each output of the first set of arguments, in the shape of its view."""
    if workload.problem.driver in formulas.DRIVERS:
        return _of_formula(workload)
    problem, logical = workload.pd._problem, workload.logical(0)
    if problem.attr.scales_masks:
        raise NotImplementedError("the benchmark checks no scales")
    first, *others = _DEFINITIONS[type(problem)](problem, lambda arg: logical(arg).double())
    for index, post_op in enumerate(problem.attr.post_ops):
        arg = Arg.post_op(index) | Arg.SRC_1
        operands = [logical(arg).double()] if arg in problem.tensors else []
        value = formulas.post_op_step(post_op)(first.value, *operands).double()
        first = Answer(value, first.typical + 1)
    views = workload.tensors(0, workload.problem.outputs)
    return [_shaped(answer, view) for answer, view in zip((first, *others), views, strict=True)]


def _shaped(answer: Answer, view: torch.Tensor) -> Answer:
    return Answer(*(each.reshape(view.shape) if torch.is_tensor(each) else each for each in answer))


def _of_formula(workload: Workload) -> list[Answer]:
    inputs, found = workload.tensors(0, workload.inputs), []
    for value in formulas.formula(workload, torch.float64, rounded=False)(*inputs):
        length = inputs[0].numel() // value.numel()
        averages = "mean" in str(workload.problem)
        typical = 1 / math.sqrt(length) if averages else math.sqrt(length * len(inputs))
        found.append(Answer(value, typical))
    return found


def _eltwise(problem: EltwiseForwardOp, read: Read) -> list[Answer]:
    return [Answer(functions.eltwise(problem.function)(read(Arg.SRC)), 1)]


def _eltwise_backward(problem: EltwiseBackwardOp, read: Read) -> list[Answer]:
    data, dy = read(problem.data_arg), read(Arg.DIFF_DST)
    if problem.data_arg == Arg.DST:
        return [Answer(dy * functions.slope_from_dst(problem.function, data), 1)]
    x = data.detach().requires_grad_()
    return [Answer(*torch.autograd.grad(functions.eltwise(problem.function)(x), x, dy), 1)]


def _binary(problem: BinaryOp, read: Read) -> list[Answer]:
    srcs = (read(arg) for arg in (Arg.SRC_0, Arg.SRC_1, Arg.SRC_2) if arg in problem.tensors)
    return [Answer(functions.binary(problem.algorithm)(*srcs).double(), 0)]


def _concat(problem: ConcatOp, read: Read) -> list[Answer]:
    return [Answer(torch.cat([read(arg) for arg in problem.pieces], problem.axis), 0)]


def _softmax(problem: SoftmaxForwardOp, read: Read) -> list[Answer]:
    logs = log_softmax(read(Arg.SRC), problem.axis)
    return [Answer(logs, 1) if problem.is_log else Answer(logs.exp_(), 0)]


def _softmax_backward(problem: SoftmaxBackwardOp, read: Read) -> list[Answer]:
    y, dy = read(Arg.DST), read(Arg.DIFF_DST)
    if not problem.is_log:
        return [Answer(y * (dy - (dy * y).sum(problem.axis, keepdim=True)), y)]
    probability = y.exp()
    dx = dy - probability * dy.sum(problem.axis, keepdim=True)
    return [Answer(dx, 1 + probability * math.sqrt(y.shape[problem.axis]))]


def _normalization(problem: NormForwardOp, read: Read) -> list[Answer]:
    x = read(Arg.SRC)
    if problem.has_global_stats:
        used = {arg: read(arg) for arg in (Arg.MEAN, Arg.VARIANCE) if arg in problem.tensors}
    else:
        used = statistics(x, problem.is_centred)
    y = (x - used.get(Arg.MEAN, 0)) * (used[Arg.VARIANCE] + problem.epsilon).rsqrt()
    if Arg.SCALE in problem.tensors:
        y *= read(Arg.SCALE)
    if Arg.SHIFT in problem.tensors:
        y += read(Arg.SHIFT)
    return [Answer(y, _NORMAL_PEAK), *(Answer(used[arg], 1) for arg in problem.outputs[1:])]


def _normalization_backward(problem: NormBackwardOp, read: Read) -> list[Answer]:
    dy, rstd = read(Arg.DIFF_DST), (read(Arg.VARIANCE) + problem.epsilon).rsqrt()
    z = (read(Arg.SRC) - (read(Arg.MEAN) if problem.is_centred else 0)) * rstd
    dx = g = dy * read(Arg.SCALE) if Arg.SCALE in problem.tensors else dy
    if not problem.has_global_stats:
        dx = g - z * (g * z).mean(-1, keepdim=True)
        dx -= g.mean(-1, keepdim=True) if problem.is_centred else 0
    found, length = [Answer(dx * rstd, _NORMAL_PEAK)], dy.shape[-1]
    for arg in problem.outputs[1:]:
        terms = (dy * z if arg == Arg.DIFF_SCALE else dy).reshape(-1, length)
        found.append(Answer(terms.sum(0), math.sqrt(len(terms))))
    return found


_DEFINITIONS: dict[type, Callable[[Any, Read], list[Answer]]] = {
    EltwiseForwardOp: _eltwise,
    EltwiseBackwardOp: _eltwise_backward,
    BinaryOp: _binary,
    ConcatOp: _concat,
    SoftmaxForwardOp: _softmax,
    SoftmaxBackwardOp: _softmax_backward,
    NormForwardOp: _normalization,
    NormBackwardOp: _normalization_backward,
}
