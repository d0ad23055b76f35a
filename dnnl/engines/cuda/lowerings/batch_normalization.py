"""Batch normalization, forward and backward."""

from dnnl.engines.cuda.lowerings import normalization as norm
from dnnl.engines.cuda.lowerings.lowering import implementations, scheduled
from dnnl.primitives.batch_normalization import BatchNormBackwardOp, BatchNormForwardOp

# Rows in registers gain a tenth on some NCHW shapes, but their kernels depend on the batch size.
_SCHEDULES = norm.channel_schedules(1)

implementations[BatchNormForwardOp] = scheduled(norm.forward_by_channels, _SCHEDULES)
implementations[BatchNormBackwardOp] = scheduled(norm.backward_by_channels, _SCHEDULES)
