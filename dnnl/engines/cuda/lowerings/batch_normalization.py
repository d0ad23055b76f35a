"""Batch normalization, forward and backward."""

from dnnl.engines.cuda.lowerings import normalization as norm
from dnnl.engines.cuda.lowerings.lowering import implementations
from dnnl.primitives.batch_normalization import BatchNormBackwardOp, BatchNormForwardOp

for _op, _forms in (
    (BatchNormForwardOp, (norm.forward_by_channels, norm.forward_by_rows)),
    (BatchNormBackwardOp, (norm.backward_by_channels, norm.backward_by_rows)),
):
    implementations[_op] = norm.implementations_of(*_forms, channel_dims=(1,))
