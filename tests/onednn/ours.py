"""The reference engine, under the names that `oracle` gives oneDNN."""

from functools import partial

import dnnl

MemoryDesc = dnnl.MemoryDesc
CPU = dnnl.Engine("cpu")
add = partial(dnnl.Sum.PrimitiveDesc, CPU)
prelu_forward = partial(dnnl.PreluForward.PrimitiveDesc, CPU, "forward_training")
prelu_backward = partial(dnnl.PreluBackward.PrimitiveDesc, CPU)
reduction = partial(dnnl.Reduction.PrimitiveDesc, CPU)
eltwise_forward = partial(dnnl.EltwiseForward.PrimitiveDesc, CPU)
eltwise_backward = partial(dnnl.EltwiseBackward.PrimitiveDesc, CPU)
binary = partial(dnnl.Binary.PrimitiveDesc, CPU)
concat = partial(dnnl.Concat.PrimitiveDesc, CPU)
softmax_forward = partial(dnnl.SoftmaxForward.PrimitiveDesc, CPU)
softmax_backward = partial(dnnl.SoftmaxBackward.PrimitiveDesc, CPU)
shuffle_forward = partial(dnnl.ShuffleForward.PrimitiveDesc, CPU, "forward_training")
shuffle_backward = partial(dnnl.ShuffleBackward.PrimitiveDesc, CPU)
norm_forward = partial(dnnl.LayerNormalizationForward.PrimitiveDesc, CPU)
norm_backward = partial(dnnl.LayerNormalizationBackward.PrimitiveDesc, CPU)
matmul = partial(dnnl.Matmul.PrimitiveDesc, CPU)
inner_product_forward = partial(dnnl.InnerProductForward.PrimitiveDesc, CPU)
batch_norm_forward = partial(dnnl.BatchNormalizationForward.PrimitiveDesc, CPU)
batch_norm_backward = partial(dnnl.BatchNormalizationBackward.PrimitiveDesc, CPU)
group_norm_forward = partial(dnnl.GroupNormalizationForward.PrimitiveDesc, CPU)
group_norm_backward = partial(dnnl.GroupNormalizationBackward.PrimitiveDesc, CPU)


def reorder(src, dst, attr=None):
    return dnnl.Reorder.PrimitiveDesc(CPU, src, CPU, dst, attr=attr)
