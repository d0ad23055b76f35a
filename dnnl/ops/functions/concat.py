"""Concat."""

from collections.abc import Iterable
from typing import Any

from dnnl.core.errors import mismatch
from dnnl.core.values import as_int
from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.options import as_arrays
from dnnl.ops.promotion import promoted
from dnnl.ops.shapes import position
from dnnl.primitives.concat import Concat


def concat(arrays: Iterable[Any], axis: int = 0, *, dtype: Any = None, out: Any = None) -> Any:
    """The arrays, one after another along `axis`. Their types promote as in NumPy."""
    return run(bind_concat, (as_int("axis", axis),), dtype, out, *as_arrays(arrays))


@binder()
def bind_concat(call: CallDesc, axis: int) -> Binding:
    first = call.inputs[0]
    if not first.shape:
        raise mismatch(first.name, "at least one dim", "shape ()")
    axis = position(axis, first)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for name, given, *_ in call.inputs:
        if (len(given), given[:axis], given[axis + 1 :]) != (len(first.shape), before, after):
            raise mismatch(name, f"shape {first.shape} but for axis {axis}", given)
    shape = (*before, sum(each.shape[axis] for each in call.inputs), *after)
    dst = call.dst(shape, shape, promoted(call.inputs), "any")
    srcs = [each.md for each in call.inputs]
    return Binding(Concat.PrimitiveDesc(call.engine, dst, axis, srcs, attr=ATTR), shape)
