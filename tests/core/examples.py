"""Small descriptors for tests of the framework."""

import numpy as np

import dnnl
from dnnl import Arg, MemoryDesc
from tests.helpers import sum_inputs

MD = MemoryDesc((2, 3), "f32")
ROW = MemoryDesc((1, 3), "f32")
ANY = MemoryDesc((2, 3), "f32", "any")


def reorder_pd(engine, src=MD, dst=MD, **options):
    return dnnl.Reorder.PrimitiveDesc(engine, src, engine, dst, **options)


def sum_pd(engine, count=2, md=MD, **options):
    return dnnl.Sum.PrimitiveDesc(engine, md, [1] * count, [md] * count, **options)


def chain_pd(engine, **options):
    return sum_pd(engine, 16, **options)


def prelu_pd(engine, **options):
    return dnnl.PreluForward.PrimitiveDesc(engine, "forward_inference", MD, ROW, ANY, **options)


def prelu_backward_pd(engine, **options):
    return dnnl.PreluBackward.PrimitiveDesc(engine, MD, ROW, ANY, ROW, MD, **options)


def reduction_pd(engine, **options):
    return dnnl.Reduction.PrimitiveDesc(engine, "norm_lp_sum", MD, ROW, 3, 0.5, **options)


EVERY_KIND = [reorder_pd, sum_pd, chain_pd, prelu_pd, prelu_backward_pd, reduction_pd]


def sum_args(count):
    """NumPy arguments for `sum_pd`, where input i is all i + 1 and dst is all -1."""
    srcs = (np.full(MD.dims, index + 1, np.float32) for index in range(count))
    return {**sum_inputs(srcs), Arg.DST: np.full(MD.dims, -1, np.float32)}
