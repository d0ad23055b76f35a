"""Eltwise and its gradient."""

from typing import Any

from dnnl.core.enums import Algorithm
from dnnl.ops.binding import ATTR, Binding, CallDesc, binder
from dnnl.ops.calls import run
from dnnl.ops.options import as_bits
from dnnl.primitives.eltwise import EltwiseBackward, EltwiseForward


def eltwise(
    x: Any,
    algorithm: Algorithm | str,
    alpha: float | None = None,
    beta: float | None = None,
    *,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """An eltwise algorithm, such as "gelu_erf", of each element. `out` may be `x`.

    `alpha` and `beta` are required where the algorithm uses them, except relu's alpha.
    """
    alpha_bits = None if alpha is None else as_bits("alpha", alpha)
    beta_bits = None if beta is None else as_bits("beta", beta)
    return run(bind_eltwise, (algorithm, alpha_bits, beta_bits), dtype, out, x)


@binder("x")
def bind_eltwise(call: CallDesc, algorithm: str, *hex_parameters: str | None) -> Binding:
    [x] = call.inputs
    alpha, beta = (None if each is None else float.fromhex(each) for each in hex_parameters)
    pd = EltwiseForward.PrimitiveDesc(
        call.engine, "forward", algorithm, x.md, call.dst_like(x), alpha, beta, attr=ATTR
    )
    return Binding(pd, x.shape)


@binder("x", "diff_dst")
def bind_eltwise_backward(call: CallDesc, algorithm: str) -> Binding:
    x, diff_dst = call.inputs
    descs = call.dst_like(x), diff_dst.md, x.md
    pd = EltwiseBackward.PrimitiveDesc(call.engine, algorithm, *descs, attr=ATTR)
    return Binding(pd, x.shape)
