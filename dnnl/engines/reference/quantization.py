"""The steps after the post-ops: dst's scales and zero points, and stochastic rounding."""

import math

import numpy as np

from dnnl.core.attr import PrimitiveAttr
from dnnl.core.data_type import MANTISSA_BITS, SMALLEST_NORMALS, Array, DataType, largest
from dnnl.core.enums import Arg, QuantizationMode
from dnnl.core.quantization import DYNAMIC_SCALE_RANGE, Quantization, has_dynamic_scales
from dnnl.engines.reference.philox import draws
from dnnl.engines.reference.rounding import narrow, widen
from dnnl.engines.reference.tensor import Chunk, Tensor, Tensors


def quantized(attr: PrimitiveAttr, x: Array, tensors: Tensors, chunk: Chunk) -> Array:
    """`x` as dst stores it, but for the rounding to nearest. It writes any dynamic scales."""
    scales = tensors.get(Arg.ATTR_SCALES | Arg.DST)
    if scales and has_dynamic_scales(attr.scales):
        mode, dst_type = attr.scales[Arg.DST], tensors[Arg.DST].desc.data_type
        peaks, groups = group_peaks(np.abs(x), chunk, mode.groups[-1])
        scales.write(groups, dynamic_scales(mode, peaks, dst_type))
        x = clamped(x / scales.read(chunk), dst_type)
    elif scales:
        x = x / scales.read(chunk)
    if zero_points := tensors.get(Arg.ATTR_ZERO_POINTS | Arg.DST):
        x = x + zero_points.read(chunk)
    if Arg.DST in attr.rounding_modes:
        x = rounded_stochastically(x, tensors[Arg.DST], tensors[Arg.ATTR_ROUNDING_SEED], chunk)
    return x


def group_peaks(sizes: Array, chunk: Chunk, group: int) -> tuple[Array, Chunk]:
    """The largest in each group along the last dim, and the groups' own chunk."""
    first, cut = divmod(chunk[-1].start, group)
    assert not cut, "a chunk holds whole groups"
    sizes = np.broadcast_to(sizes, [len(indices) for indices in chunk])
    peaks = np.maximum.reduceat(sizes, range(0, len(chunk[-1]), group), axis=-1)
    return peaks, (*chunk[:-1], range(first, first + peaks.shape[-1]))


def dynamic_scales(scales: Quantization, peaks: Array, dst_type: DataType) -> Array:
    """Rounded to their type."""
    top = largest(dst_type)
    if scales.mode == QuantizationMode.dynamic_mx:
        return widen(narrow(peaks / 2 ** math.floor(math.log2(top)), DataType.e8m0))
    return widen(narrow(np.clip(peaks / top, *DYNAMIC_SCALE_RANGE), DataType.f8_e4m3))


def clamped(x: Array, data_type: DataType) -> Array:
    return np.clip(x, -largest(data_type), largest(data_type))


def rounded_stochastically(x: Array, dst: Tensor, seed: Tensor, chunk: Chunk) -> Array:
    """To a value that dst's type holds. For one element, a larger `x` never gives less."""
    data_type = dst.desc.data_type
    dropped = np.uint32((1 << 23 - MANTISSA_BITS[data_type]) - 1)
    noise = draws(dst.offsets(chunk), int(seed.item())) & dropped
    bits = clamped(x, data_type).astype(np.float32).view(np.uint32)
    rounded = ((bits + noise) & ~dropped).view(np.float32)
    flushed = np.where(np.abs(rounded) < SMALLEST_NORMALS[data_type], 0.0, widen(rounded))
    return np.where(np.isnan(x), np.nan, flushed)
