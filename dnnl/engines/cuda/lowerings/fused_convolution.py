"""A convolution with the depthwise post-op, which has no kernel of its own."""

from dnnl.engines.cuda.lowerings.lowering import implementations
from dnnl.engines.generic.steps import Step, Steps
from dnnl.primitives.fused_convolution import BETWEEN, FusedConvolutionOp
from dnnl.runtime.engine import Engine
from dnnl.runtime.implementation import Implementation


def _plan(problem: FusedConvolutionOp, engine: Engine) -> Steps:
    return Steps(engine, [Step(*stage) for stage in problem.stages], {BETWEEN: problem.dst})


implementations[FusedConvolutionOp] = [Implementation("cuda:two_convolutions", _plan)]
