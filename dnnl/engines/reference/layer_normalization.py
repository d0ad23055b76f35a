"""Layer normalization, forward and backward."""

from dnnl.engines.reference.normalization import normalize, normalize_backward
from dnnl.engines.reference.routines import routines
from dnnl.primitives.layer_normalization import NormBackwardOp, NormForwardOp

routines[NormForwardOp] = normalize
routines[NormBackwardOp] = normalize_backward
