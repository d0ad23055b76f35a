"""A convolution with the depthwise post-op."""

from dnnl.engines.reference.convolution import forward
from dnnl.engines.reference.routines import routines
from dnnl.engines.reference.tensor import Tensor, Tensors
from dnnl.primitives.fused_convolution import BETWEEN, FusedConvolutionOp
from dnnl.runtime.engine import Engine
from dnnl.runtime.memory import allocate


def tensors_of_stages(problem: FusedConvolutionOp, tensors: Tensors) -> list[dict[int, Tensor]]:
    """With a new one between them."""
    known = {**tensors, BETWEEN: Tensor(allocate(problem.dst, Engine("cpu")))}
    return [{arg: known[it] for arg, it in stage.sources.items()} for stage in problem.stages]


@routines.of(FusedConvolutionOp)
def fused_convolution(problem: FusedConvolutionOp, tensors: Tensors) -> None:
    for stage, own in zip(problem.stages, tensors_of_stages(problem, tensors), strict=True):
        forward(stage.problem, own)
