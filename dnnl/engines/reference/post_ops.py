"""The scales of sources, dropout, and the post-op chain."""

import numpy as np

from dnnl.core import post_ops
from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import NUMPY_TYPES, Array
from dnnl.core.enums import Algorithm, Arg, forward_function
from dnnl.engines.reference.functions import BINARY, ELTWISE, prelu
from dnnl.engines.reference.philox import draws
from dnnl.engines.reference.quantization import quantized
from dnnl.engines.reference.tensor import Chunk, Tensor, Tensors


def scaled(x: Array, arg: int, tensors: Tensors, chunk: Chunk) -> Array:
    """`x` times the scales of the source `arg`, if it has any."""
    scales = tensors.get(Arg.ATTR_SCALES | arg)
    return x * scales.read(chunk) if scales else x


def all_scales(attr: PrimitiveAttr, tensors: Tensors, chunk: Chunk) -> list[Array]:
    return [tensors[Arg.ATTR_SCALES | arg].read(chunk) for arg in attr.scales_masks]


def finished(attr: PrimitiveAttr, x: Array, tensors: Tensors, chunk: Chunk) -> Array:
    """`x` times src's scales, and then through all the other attributes."""
    x = apply_post_ops(attr, scaled(x, Arg.SRC, tensors, chunk), tensors, chunk)
    return quantized(attr, x, tensors, chunk)


def store_result(attr: PrimitiveAttr, x: Array, tensors: Tensors, chunk: Chunk) -> None:
    """For a result that already has the scales of its sources."""
    x = apply_post_ops(attr, x, tensors, chunk)
    tensors[Arg.DST].write(chunk, quantized(attr, x, tensors, chunk))


def kept_by_dropout(tensors: Tensors, chunk: Chunk) -> Array:
    seed, offset = tensors[Arg.ATTR_DROPOUT_SEED], tensors.get(Arg.ATTR_DROPOUT_OFFSET)
    indices = tensors[Arg.DST].offsets(chunk)
    drawn = draws(indices, int(seed.item()), int(offset.item()) if offset else 0)
    return drawn > np.float64(tensors[Arg.ATTR_DROPOUT_PROBABILITY].item() * (2**32 - 1))


def after_dropout(x: Array, kept: Array, tensors: Tensors) -> Array:
    return np.where(kept, np.divide(x, 1 - tensors[Arg.ATTR_DROPOUT_PROBABILITY].item()), 0.0)


def apply_eltwise(function: post_ops.Eltwise, x: Array) -> Array:
    return ELTWISE[forward_function(function.algorithm)](x, *post_ops.parameters_of(function))


def apply_post_ops(attr: PrimitiveAttr, x: Array, tensors: Tensors, chunk: Chunk) -> Array:
    """Dropout comes first, and writes its mask."""
    if attr.dropout:
        x = after_dropout(x, kept := kept_by_dropout(tensors, chunk), tensors)
        if attr.dropout.mask_desc:
            tensors[Arg.ATTR_DROPOUT_MASK].write(chunk, kept.astype(np.int64))
    for index, post_op in enumerate(attr.post_ops):
        x = apply_post_op(index, post_op, x.astype(np.float64), tensors, chunk)
    return x


def summand(post_op: post_ops.Sum, dst: Tensor, chunk: Chunk) -> Array:
    """What dst held, read as the post-op's type."""
    data_type = post_op.data_type or dst.desc.data_type
    return dst.stored(chunk).view(NUMPY_TYPES[data_type]).astype(np.float64)


def apply_post_op(
    index: int, post_op: post_ops.PostOp, x: Array, tensors: Tensors, chunk: Chunk
) -> Array:
    match post_op:
        case post_ops.Sum(scale, zero_point):
            return np.asarray(x + scale * (summand(post_op, tensors[Arg.DST], chunk) - zero_point))
        case post_ops.Eltwise():
            return apply_eltwise(post_op, x)
        case post_ops.Binary(Algorithm.binary_select):
            other = tensors[Arg.post_op(index) | Arg.SRC_1].read_float(chunk)
            return np.where(tensors[Arg.post_op(index) | Arg.SRC_2].read(chunk) != 0, x, other)
        case post_ops.Binary(algorithm, _):
            other = tensors[Arg.post_op(index) | Arg.SRC_1].read_float(chunk)
            return np.asarray(BINARY[forward_function(algorithm)](x, other), np.float64)
        case post_ops.Prelu():
            return prelu(x, tensors[Arg.post_op(index) | Arg.WEIGHTS].read_float(chunk))
    raise AssertionError(f"{post_op} is a convolution of its own")
