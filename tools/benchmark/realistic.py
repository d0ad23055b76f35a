"""The inputs for which normal random values will not do."""

from collections.abc import Callable, Iterator

import torch

from dnnl import Arg
from dnnl.core.enums import forward_function
from dnnl.core.op import Op
from dnnl.primitives.eltwise import EltwiseBackwardOp, EltwiseForwardOp
from dnnl.primitives.layer_normalization import NormOp
from dnnl.primitives.softmax import SoftmaxBackwardOp
from tools.benchmark import functions


def realistic_inputs(
    problem: Op, random: Callable[[int], torch.Tensor]
) -> Iterator[tuple[int, torch.Tensor]]:
    """Arguments and their new values, made from the random values that the inputs hold."""
    if isinstance(problem, EltwiseForwardOp | EltwiseBackwardOp):
        arg = Arg.SRC if Arg.SRC in problem.tensors else Arg.DST
        if forward_function(problem.function.algorithm) in ("log", "sqrt", "pow"):
            yield arg, random(arg).abs() + 0.25
        if arg == Arg.DST:
            yield arg, functions.eltwise(problem.function)(random(arg))
    elif isinstance(problem, SoftmaxBackwardOp):
        logs = log_softmax(random(Arg.DST).float(), problem.axis)
        yield Arg.DST, logs if problem.is_log else logs.exp()
    elif isinstance(problem, NormOp) and Arg.VARIANCE in {*problem.tensors} - {*problem.outputs}:
        yield from statistics(random(Arg.SRC).float(), problem.is_centred).items()
    elif Arg.SRC_2 in problem.tensors:
        yield Arg.SRC_2, random(Arg.SRC_2) > 0


def log_softmax(x: torch.Tensor, axis: int) -> torch.Tensor:
    """From reductions, since PyTorch's own is very slow on a long axis with few rows."""
    return x - x.logsumexp(axis, keepdim=True)


def statistics(x: torch.Tensor, is_centred: bool) -> dict[int, torch.Tensor]:
    if not is_centred:
        return {Arg.VARIANCE: x.square().mean(-1, keepdim=True)}
    mean = x.mean(-1, keepdim=True)
    return {Arg.MEAN: mean, Arg.VARIANCE: (x - mean).square_().mean(-1, keepdim=True)}
