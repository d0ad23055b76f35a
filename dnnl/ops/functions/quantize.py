"""Quantization: reductions find the scales, and a reorder applies them."""

from collections.abc import Callable
from sys import modules
from typing import Any

import numpy as np

from dnnl.core.data_type import UNSIGNED, DataType, largest
from dnnl.core.errors import mismatch
from dnnl.core.values import shown
from dnnl.ops.binding import row_major
from dnnl.ops.calls import run
from dnnl.ops.functions.binary import binary, divide, multiply
from dnnl.ops.functions.concat import concat
from dnnl.ops.functions.reduction import bind_reduction
from dnnl.ops.functions.reorder import reorder
from dnnl.ops.inputs import examined
from dnnl.ops.packing import Packing, bind_unpack, pack, packing_of
from dnnl.ops.post_ops import PostOps
from dnnl.ops.quantized import Quantized, holding
from dnnl.runtime.untraced import untraced

# No scale is 0. Nor is one subnormal in the arithmetic, where it would have too few digits.
_SMALLEST_SCALES = {
    DataType.f64: 2.0**-126,  # whose scales are f32
    DataType.f32: 2.0**-126,
    DataType.bf16: 2.0**-126,
    DataType.f16: 2.0**-24,
}
_EPSILONS = {DataType.f16: 2.0**-10, DataType.bf16: 2.0**-7}

_bind_reduction = row_major(bind_reduction)
_Keep = Callable[[Any], Any]  # `Library.temporary`


def quantize(
    x: Any, data_type: Any, *, axis: int | None = None, group: int | None = None
) -> Quantized:
    """`x` in s8, u8, s4, u4, f8_e4m3, f8_e5m2 or f4_e2m1.

    Values along `axis` share a scale: `group` at a time, or else all. With `axis=None` the whole
    array does. Unsigned types get zero points, and the others are symmetric about 0. A group that
    holds a NaN or an infinity stands for NaNs.
    """
    if "torch._dynamo" in modules and modules["torch.compiler"].is_dynamo_compiling():
        return untraced(quantize, np)(x, data_type, axis=axis, group=group)
    [(x, library, _, desc)] = examined({"x": x})
    if desc.md.data_type not in _SMALLEST_SCALES:
        raise mismatch("x", f"an array of {', '.join(_SMALLEST_SCALES)}", desc.md.data_type)
    packing = packing_of(desc, data_type, desc.md.data_type, axis, group)
    keep, is_unsigned = library.temporary, packing.data_type in UNSIGNED
    # Halves, since the whole of a range may overflow.
    below = keep(_extremes("min", x, packing, [("min", 0), ("mul", -0.5)], keep))
    above = keep(_extremes("max", x, packing, [("max", 0), ("mul", 0.5)], keep))
    steps = [("div", largest(packing.data_type) / 2), ("max", _SMALLEST_SCALES[packing.stands_for])]
    scales = binary(above, below, "add" if is_unsigned else "max", post_ops=steps)
    if packing.stands_for in _EPSILONS:
        scales = _rounded_up(keep(scales), packing.stands_for, keep)
    zero_points = divide(below, scales, dtype="u8", post_ops=[("mul", 2)]) if is_unsigned else None
    return holding(packing, desc.shape, pack(packing, x, scales, zero_points), scales, zero_points)


def dequantize(q: Quantized, *, dtype: Any = None, out: Any = None) -> Any:
    """The array that `q` stands for, with the quantized axis innermost in memory."""
    if not isinstance(q, Quantized):
        raise mismatch("q", "a dnnl.ops.Quantized", shown(q))
    return run(bind_unpack, (q._packing, q._extents), dtype, out, *q._arrays)


def _extremes(algorithm: str, x: Any, packing: Packing, steps: PostOps, keep: _Keep) -> Any:
    """One for each group, in the shape of the scales."""
    axis, group = packing.axis, packing.group

    def reduced(part: Any, along: int | None, keepdims: bool) -> Any:
        options = algorithm, None if along is None else (along,), keepdims
        return run(_bind_reduction, options, DataType.f32, None, part, post_ops=steps)

    if axis is None or group is None or 0 < x.shape[axis] <= group:
        return reduced(x, axis, True)
    count, rest = divmod(x.shape[axis], group)
    leading, split = (slice(None),) * axis, (*x.shape[:axis], count, group, *x.shape[axis + 1 :])
    whole = reduced(x[*leading, : count * group].reshape(split), axis + 1, False)
    if not rest:
        return whole
    last = reduced(x[*leading, count * group :], axis, True)
    return concat([keep(whole), keep(last)], axis)


def _rounded_up(scales: Any, dtype: DataType, keep: _Keep) -> Any:
    """A scale that was rounded down would clip its group's extremes."""
    nearest = keep(reorder(scales, dtype=dtype))
    is_low = keep(binary(nearest, scales, "lt"))
    # Anywhere between two powers of 2, this fraction of a number rounds to its last place.
    last_place = 0.625 * _EPSILONS[dtype]
    smallest = _SMALLEST_SCALES[dtype] if dtype is DataType.f16 else 0.0
    steps = [("max", smallest), ("mul", is_low), ("add", nearest)]
    return multiply(nearest, last_place, post_ops=steps)
