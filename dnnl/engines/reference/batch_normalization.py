"""Batch normalization, forward and backward."""

from dnnl.engines.reference.normalization import normalize, normalize_backward
from dnnl.engines.reference.routines import routines
from dnnl.primitives.batch_normalization import BatchNormBackwardOp, BatchNormForwardOp

routines[BatchNormForwardOp] = normalize
routines[BatchNormBackwardOp] = normalize_backward
