"""Deconvolution, each of whose passes is another pass of a convolution."""

from dnnl.engines.cuda.lowerings.convolution import IMPLEMENTATIONS
from dnnl.engines.cuda.lowerings.lowering import implementations
from dnnl.primitives.deconvolution import (
    DeconvolutionBackwardDataOp,
    DeconvolutionBackwardWeightsOp,
    DeconvolutionForwardOp,
)

implementations.of(
    DeconvolutionForwardOp, DeconvolutionBackwardDataOp, DeconvolutionBackwardWeightsOp
)(IMPLEMENTATIONS)
