"""Small descriptors for tests of the framework."""

import numpy as np

import dnnl
from dnnl import Arg, MemoryDesc
from tests.helpers import sum_inputs

MD = MemoryDesc((2, 3), "f32")
ROW = MemoryDesc((1, 3), "f32")
ANY = MemoryDesc((2, 3), "f32", "any")
CONDITION = MemoryDesc((2, 1), "u8")
AFFINE = "use_scale|use_shift"


def reorder_pd(engine, src=MD, dst=MD, **options):
    return dnnl.Reorder.PrimitiveDesc(engine, src, engine, dst, **options)


def sum_pd(engine, count=2, md=MD, **options):
    return dnnl.Sum.PrimitiveDesc(engine, md, [1] * count, [md] * count, **options)


def chain_pd(engine, **options):
    return sum_pd(engine, 16, **options)


def prelu_pd(engine, prop_kind="forward_inference", **options):
    return dnnl.PreluForward.PrimitiveDesc(engine, prop_kind, MD, ROW, ANY, **options)


def prelu_backward_pd(engine, weights=ROW, diff_src=ANY, diff_weights=ROW, diff_dst=MD, **options):
    descs = MD, weights, diff_src, diff_weights, diff_dst
    return dnnl.PreluBackward.PrimitiveDesc(engine, *descs, **options)


def reduction_pd(engine, dst=ROW, p=3, **options):
    return dnnl.Reduction.PrimitiveDesc(engine, "norm_lp_sum", MD, dst, p, 0.5, **options)


def eltwise_pd(engine, algorithm="linear", dst=ANY, alpha=2, beta=0.5, **options):
    given = "forward_inference", algorithm, MD, dst, alpha, beta
    return dnnl.EltwiseForward.PrimitiveDesc(engine, *given, **options)


def eltwise_backward_pd(engine, algorithm="elu", diff_src=ANY, data=MD, alpha=2, **options):
    given = algorithm, diff_src, MD, data, alpha
    return dnnl.EltwiseBackward.PrimitiveDesc(engine, *given, **options)


def binary_pd(engine, algorithm="sub", src1=ROW, dst=ANY, **options):
    return dnnl.Binary.PrimitiveDesc(engine, algorithm, MD, src1, dst, **options)


def select_pd(engine, **options):
    return binary_pd(engine, "select", src2_desc=CONDITION, **options)


def concat_pd(engine, dst=None, axis=0, srcs=(MD, ROW), **options):
    return dnnl.Concat.PrimitiveDesc(engine, dst, axis, srcs, **options)


def softmax_pd(engine, algorithm="log", dst=ANY, axis=-1, **options):
    return dnnl.SoftmaxForward.PrimitiveDesc(engine, "forward", algorithm, MD, dst, axis, **options)


def softmax_backward_pd(engine, algorithm="accurate", axis=0, **options):
    return dnnl.SoftmaxBackward.PrimitiveDesc(engine, algorithm, ANY, MD, MD, axis, **options)


def shuffle_pd(engine, **options):
    return dnnl.ShuffleForward.PrimitiveDesc(engine, "forward", MD, ANY, -1, 3, **options)


def norm_pd(engine, prop_kind="forward", dst=ANY, epsilon=0.5, flags=AFFINE, **options):
    given = prop_kind, MD, dst, epsilon, flags
    return dnnl.LayerNormalizationForward.PrimitiveDesc(engine, *given, **options)


def norm_backward_pd(engine, prop_kind="backward", epsilon=0.5, flags=AFFINE, **options):
    given = prop_kind, ANY, MD, MD, epsilon, flags
    return dnnl.LayerNormalizationBackward.PrimitiveDesc(engine, *given, **options)


def typed_norm_backward_pd(engine, **options):
    types = {"scale_shift_data_type": "bf16", "diff_scale_shift_data_type": "f16"}
    return norm_backward_pd(engine, stat_desc=MemoryDesc((2,), "f64", "any"), **types, **options)


EVERY_KIND = [
    *(reorder_pd, sum_pd, chain_pd, prelu_pd, prelu_backward_pd, reduction_pd),
    *(eltwise_pd, eltwise_backward_pd, binary_pd, select_pd, concat_pd, shuffle_pd),
    *(softmax_pd, softmax_backward_pd, norm_pd, norm_backward_pd, typed_norm_backward_pd),
]


def sum_args(count):
    """NumPy arguments for `sum_pd`, where input i is all i + 1 and dst is all -1."""
    srcs = (np.full(MD.dims, index + 1, np.float32) for index in range(count))
    return {**sum_inputs(srcs), Arg.DST: np.full(MD.dims, -1, np.float32)}
