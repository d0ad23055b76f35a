"""The sum of many arrays."""

from collections.abc import Iterable
from typing import Any

from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.options import as_arrays, as_bits, as_items
from dnnl.ops.promotion import promoted
from dnnl.primitives.sum import Sum


def add_n(
    arrays: Iterable[Any],
    scales: Iterable[float] | None = None,
    *,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """The sum of `scales[i] * arrays[i]`, rounded once. The arrays have one shape.

    Their types promote as in NumPy. `out` may be one of them.
    """
    arrays = as_arrays(arrays)
    bits = None if scales is None else [as_bits("scales", s) for s in as_items("scales", scales)]
    return run(bind_sum, (None if bits is None else tuple(bits),), dtype, out, *arrays)


@binder()
def bind_sum(call: CallDesc, hex_scales: tuple[str, ...] | None) -> Binding:
    shape = call.inputs[0].shape
    for each in call.inputs:
        each.require_shape(shape)
    srcs = [each.md for each in call.inputs]
    scales = [1.0] * len(srcs) if hex_scales is None else map(float.fromhex, hex_scales)
    dst = call.dst(shape, srcs[0].dims, promoted(call.inputs), "any")
    pd = Sum.PrimitiveDesc(call.engine, dst, scales, srcs, attr=ATTR)
    return Binding(pd, shape, has_fractions=not all(scale.is_integer() for scale in pd.scales))
