"""Shuffle."""

from typing import Any

from dnnl.core.values import as_int
from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.shapes import position
from dnnl.primitives.shuffle import ShuffleForward


def shuffle(x: Any, group_size: int, axis: int = 1, *, dtype: Any = None, out: Any = None) -> Any:
    """Cuts `axis` into groups of `group_size`, and takes the first of each, then the second..."""
    return run(
        bind_shuffle, (as_int("group_size", group_size), as_int("axis", axis)), dtype, out, x
    )


@binder("x")
def bind_shuffle(call: CallDesc, group_size: int, axis: int) -> Binding:
    [x] = call.inputs
    given = x.md, call.dst_like(x), position(axis, x), group_size
    return Binding(ShuffleForward.PrimitiveDesc(call.engine, "forward", *given, attr=ATTR), x.shape)
