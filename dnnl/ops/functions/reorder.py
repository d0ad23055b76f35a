"""Reorder."""

from typing import Any

from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.primitives.reorder import Reorder


def reorder(x: Any, *, dtype: Any = None, out: Any = None) -> Any:
    """A row-major copy of `x`: NHWC to NCHW is `reorder(x.transpose(0, 3, 1, 2))`."""
    return run(bind_reorder, (), dtype, out, x)


@binder("x")
def bind_reorder(call: CallDesc) -> Binding:
    [x] = call.inputs
    dst = call.dst(x.shape, x.md.dims, x.md.data_type, None)
    return Binding(Reorder.PrimitiveDesc(call.engine, x.md, call.engine, dst, attr=ATTR), x.shape)
