"""Deconvolution, whose passes are convolution's."""

from dnnl.engines.reference.convolution import backward, forward
from dnnl.engines.reference.routines import routines
from dnnl.primitives.deconvolution import (
    DeconvolutionBackwardDataOp,
    DeconvolutionBackwardWeightsOp,
    DeconvolutionForwardOp,
)

routines[DeconvolutionForwardOp] = forward
routines.of(DeconvolutionBackwardDataOp, DeconvolutionBackwardWeightsOp)(backward)
