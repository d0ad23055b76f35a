"""Layer normalization, forward and backward."""

from dnnl.engines.cuda.lowerings.lowering import ROWWISE, implementations, scheduled
from dnnl.engines.cuda.lowerings.normalization import backward_by_rows, forward_by_rows
from dnnl.primitives.layer_normalization import NormBackwardOp, NormForwardOp

implementations[NormForwardOp] = scheduled(forward_by_rows, ROWWISE)
implementations[NormBackwardOp] = scheduled(backward_by_rows, ROWWISE)
